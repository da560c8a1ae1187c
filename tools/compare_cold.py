"""The rows of ./dev compare for a new process with empty caches. As a program, this is that process."""

import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from functools import partial

import numpy as np

from tools.decoding import Decoder, random_tokens
from tools.exports import export
from tools.turns import Figures, in_turns, report

# Each with the length of its first input, and of its longest. MiniLM has no more positions.
MODELS = {"minilm-fp32": ("MiniLM f32", 128, 512), "smollm2-int4": ("SmolLM2 int4", 32, 600)}
# Planning is a part worth counting only of an inference that is this short.
SHORT, REPEATS = 16, 5


def run_apart(package: str, device: str, name: str, lengths: Sequence[int], **variables: str) -> list[float]:
    """Seconds from the start of the process to its first result, and then those of each later length."""
    words = [sys.executable, "-m", "tools.compare_cold", package, device, str(export(name) / "openvino_model.xml")]
    with tempfile.TemporaryDirectory() as caches:
        inherited = {
            key: value for key, value in os.environ.items() if key not in {"KEEL_BUILD_AHEAD", "POCL_CACHE_DIR"}
        }
        environment = {**inherited, "XDG_CACHE_HOME": caches, **variables}
        start = time.monotonic()
        first_end, *later = json.loads(subprocess.check_output([*words, *map(str, lengths)], env=environment))
    return [first_end - start, *later]


def first_result(device: str, rounds: int) -> None:
    for name, (title, length, _) in MODELS.items():

        def turn(package: str, on: str, name: str = name, length: int = length) -> Figures:
            return {"ms": 1000 * run_apart(package, on, name, [length])[0]}

        turns = in_turns(partial(turn, "keel", device), partial(turn, "openvino", "CPU"), rounds)
        report(f"{title}, cold, to a result", turns, "ms", "ms")


def later_lengths(device: str, _rounds: int, step: int = 1) -> None:
    """Each length comes once, straight after the first result. The peer is a process that has every program."""
    for name, (title, first, longest) in MODELS.items():
        short = list(range(1, SHORT + 1))
        lengths = [*short, *range(longest, SHORT, -step)[::-1]]
        repeats = np.repeat(lengths, [REPEATS if length <= SHORT else 1 for length in lengths])
        cold = np.array(run_apart("keel", device, name, [first, *lengths])[1:])
        # The last of these push the short lengths' schedules out of the request.
        warm_up = [*short, *range(SHORT + 1, SHORT + 17)]
        times = np.array(run_apart("keel", device, name, [*warm_up, *repeats], KEEL_BUILD_AHEAD="NO")[len(warm_up) :])
        for what, pick in ("as a new length", lambda runs: runs[0]), ("repeated", np.median):
            ratios = cold / [pick(times[repeats == length]) for length in lengths]
            worst = ratios.argmax()
            print(
                f"{title}, cold over warm {what}: {np.median(ratios):.2f}x in the median, and at most "
                f"{ratios[worst]:.2f}x, with {1000 * cold[worst]:.1f} ms at length {lengths[worst]}",
                flush=True,
            )


def main() -> None:
    package, device, path, *lengths = sys.argv[1:]
    model = Decoder(importlib.import_module(package).Core().compile_model(path, device))
    figures: list[float] = []
    for length in map(int, lengths):
        ids = random_tokens(length)
        model.reset()
        model.fixed = {"token_type_ids": np.zeros_like(ids)}
        start = time.monotonic()
        model.feed(ids)
        figures.append(time.monotonic() - (start if figures else 0))
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
