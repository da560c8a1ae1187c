"""Measures Keel and a peer in turns, and prints their ratio."""

import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence

Figures = dict[str, float]
Config = Mapping[str, str]

# Under these, Keel and OpenVINO both keep activations and the KV cache in f32.
IN_F32 = {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0", "KV_CACHE_PRECISION": "f32"}


def in_turns(ours: Callable[[], Figures], theirs: Callable[[], Figures], rounds: int) -> list[tuple[Figures, Figures]]:
    """A first turn, which is not counted, warms every cache."""
    return [(ours(), theirs()) for _ in range(1 + rounds)][1:]


def milliseconds(work: Callable[[], object], seconds: float) -> float:
    """The median of the runs that start within this time."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or not times:
        work()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def peak_megabytes(words: Sequence[str], env: Mapping[str, str] | None = None) -> float:
    """GNU time keeps this process's own size out of the figure."""
    timed = subprocess.run(["time", "-f", "%M", *words], env=env, capture_output=True, check=True)
    return int(timed.stderr.split()[-1]) / 1024


def report(name: str, turns: Sequence[tuple[Figures, Figures]], key: str, unit: str, peer: str = "OpenVINO") -> None:
    """The ratio is above 1 where Keel is the faster or the smaller."""
    ours, theirs = ([side[key] for side in sides] for sides in zip(*turns, strict=True))
    ratios = [own / other if unit.endswith("/s") else other / own for own, other in zip(ours, theirs, strict=True)]
    spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else ""
    print(
        f"{name:34} Keel {statistics.median(ours):7.1f} {unit}  {peer} {statistics.median(theirs):7.1f} {unit}  "
        f"{statistics.median(ratios):.2f}x{spread}",
        flush=True,
    )
