"""Runs llama.cpp's own test suites on KEEL0."""

import argparse
import re
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

from tools import backend_ops, llama

# test-llama-archs has the same bound, but lets a NaN pass it.
LARGEST_NMSE = 1e-4
# The input embedding stays on the CPU, so a model that is otherwise all on the device has two.
FEWEST_SPLITS = 2
LEAST_SHARE_WHOLE = 0.95
COLOUR = re.compile(r"\x1b\[[0-9;]*m")
ROW = re.compile(r"\| *([\w.-]+)\|([^|\n]+)\| *(Dense|MoE)\|(.*)")


@dataclass(frozen=True)
class Model:
    """A row of test-llama-archs' table."""

    architecture: str
    placement: str
    layers: str
    result: str
    splits: int | None = None  # the most of any graph of its architecture, with every layer on the device
    causes: tuple[str, ...] = ()  # Keel's lines on what fell to the CPU

    def __str__(self) -> str:
        return f"{self.architecture} ({self.layers}, {self.placement}): {self.result}"

    def is_skipped(self) -> bool:
        return self.result.startswith("SKIP")

    def is_whole(self) -> bool:
        return self.splits is not None and self.splits <= FEWEST_SPLITS

    def is_right(self) -> bool:
        errors = [float(error) for error in re.findall(r"\((-?nan|inf|\d\.\d+e[-+]\d+)\)", self.result)]
        return self.result.startswith("OK") and "FAIL" not in self.result and all(e <= LARGEST_NMSE for e in errors)


def splits_in(log: str) -> dict[str, tuple[int, tuple[str, ...]]]:
    """For each architecture. A model is loaded on the CPU, then wholly on the device, then in other placements."""
    found: dict[str, tuple[int, tuple[str, ...]]] = {}
    follows_cpu = False
    for load in re.split(r"print_info: arch += ", log)[1:]:
        on_device = "KEEL0 model buffer size" in load
        counts = [
            int(count) for pair in re.findall(r"graph.*splits = (\d+)(?: / (\d+))?", load) for count in pair if count
        ]
        if on_device and follows_cpu and counts:
            most, causes = found.get(load.split()[0], (0, ()))
            found[load.split()[0]] = max(most, *counts), (*causes, *re.findall(r"\w+ falls to the CPU.*", load))
        follows_cpu = not on_device
    return found


def model_of(row: list[str], splits: dict[str, tuple[int, tuple[str, ...]]]) -> Model:
    architecture, placement, layers, result = row
    return Model(architecture, placement, layers, result, *splits.get(architecture, (None, ())))


def models(pattern: str = ".*") -> Iterator[Model]:
    """Of the architectures whose whole name matches. After one that ends the program, it goes on with the next."""
    seen: set[str] = set()
    while True:
        remaining = f"^(?!({'|'.join(map(re.escape, seen))})$)({pattern})$"
        with tempfile.TemporaryDirectory() as folder:
            # The program asks for four threads, which would spin while Keel's work.
            env = {"TMPDIR": folder, "OMP_THREAD_LIMIT": "1", "KEEL_BUILD_AHEAD": "NO"}
            words = ["-b", "KEEL0", "-s", 1, "-v", 4, "-a", remaining]
            done = llama.run("test-llama-archs", *words, env=env, check=False)
        splits = splits_in(done.stderr)
        rows = [[" ".join(cell.split()) for cell in row] for row in ROW.findall(COLOUR.sub("", done.stdout))]
        if "Summary:" in done.stdout and done.returncode in (0, 1):
            yield from (model_of(row, splits) for row in rows)
            return
        cause = f"ended with status {done.returncode}\n{done.stderr[-2000:]}"
        if not rows:
            raise llama.LlamaError(f"test-llama-archs {cause}")
        rows[-1][-1] = cause
        yield from (model_of(row, splits) for row in rows)
        seen |= {row[0] for row in rows}


def scheduler_cases() -> tuple[int, int]:
    """Those that passed, and those skipped since they need SLEEP, an op for backends that return before they finish."""
    log = llama.run("test-backend-sched", "--verbose", env={"OMP_THREAD_LIMIT": "1", "KEEL_BUILD_AHEAD": "NO"}).stdout
    counts = re.search(r"(\d+)/(\d+) tests passed", log)
    if "backend: KEEL0" not in log or not counts:
        raise llama.LlamaError(f"test-backend-sched did not run on KEEL0\n{log[-2000:]}")
    return int(counts[1]), int(counts[2]) - int(counts[1])


def buffers_passed() -> list[str]:
    """The devices whose buffers test-backend-tensor found right."""
    return re.findall(r"(\S+) PASSED", llama.run("test-backend-tensor").stdout)


def run_archs(names: list[str]) -> bool:
    ran = [model for model in models("|".join(names) or ".*") if not model.is_skipped()]
    failed = [model for model in ran if not model.is_right()]
    for model in failed:
        print(f"failed: {model}")
    architectures = {model.architecture: model for model in ran}
    divided = [model for model in architectures.values() if not model.is_whole()]
    for model in divided:
        print(f"{model.architecture} has {model.splits} graph splits", *model.causes, sep="\n  ")
    whole = len(architectures) - len(divided)
    print(f"{len(ran)} models of {len(architectures)} architectures, {len(failed)} failed")
    print(f"{whole} architectures in {FEWEST_SPLITS} graph splits or fewer")
    return bool(ran) and not failed and whole >= LEAST_SHARE_WHOLE * len(architectures)


def run_sched(_names: list[str]) -> bool:
    passed, skipped = scheduler_cases()
    print(f"{passed} cases passed, {skipped} skipped since Keel has no SLEEP")
    return passed > 0


def run_tensor(_names: list[str]) -> bool:
    passed = buffers_passed()
    print(f"passed on {', '.join(passed)}")
    return "KEEL0" in passed


SUITES = {"tensor": run_tensor, "sched": run_sched, "archs": run_archs, "ops": backend_ops.run}


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev test ggml", description=__doc__)
    parser.add_argument("suite", nargs="?", choices=SUITES, help="all by default")
    parser.add_argument("names", nargs="*", help="of architectures or of ops; all by default")
    arguments = parser.parse_args()
    failed = []
    for suite in [arguments.suite] if arguments.suite else SUITES:
        print(f"== {suite}", flush=True)
        try:
            if not SUITES[suite](arguments.names):
                failed.append(suite)
        except llama.LlamaError as error:
            print(error)
            failed.append(suite)
    if failed:
        print(f"dev: failed: {', '.join(failed)}", file=sys.stderr)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
