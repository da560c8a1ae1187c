"""The rows of ./dev compare for a model of Llama 3.2 1B's shape, which no cache holds, in llama-bench."""

import json
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import gguf

from tools import ggufs, keel_cli, large_gguf
from tools.compare_llama import PEER, TYPES, bench, peak
from tools.turns import Figures, in_turns, report

LONG_PROMPT, GENERATED = 4096, 64


def model(mix: str) -> Path:
    def write(path: Path) -> None:
        large_gguf.write(large_gguf.LLAMA_3_2_1B, path, mix.removesuffix("_M"), large_gguf.IN_Q6_K[mix])

    return ggufs.kept(f"random-1b-{mix}", write)


def prompt(device: str, rounds: int) -> None:
    for mix in TYPES:
        ours, theirs = (partial(bench, model(mix), side, "-n", "0", repeats=1) for side in (device, None))
        report(f"1B {mix}, 512-token prompt", in_turns(ours, theirs, rounds), "prompt", "tokens/s", PEER)


def long_prompt(device: str, _rounds: int) -> None:
    """It takes too long to run twice, so a short prompt before it warms the caches."""
    for mix in TYPES:
        options = ["-p", f"512,{LONG_PROMPT}", "-n", "0", "--no-warmup"]
        ours, theirs = (bench(model(mix), side, *options, repeats=1) for side in (device, None))
        report(f"1B {mix}, {LONG_PROMPT}-token prompt", [(ours, theirs)], "prompt", "tokens/s", PEER)


def plain_read(device: str) -> float:
    """Bytes each second, by the fastest of three kernels that only read, on the same threads and pages."""
    with tempfile.TemporaryDirectory() as folder:
        words = [str(keel_cli.KEEL), "report", "--device", device, "--only", "roofline", "--json", "-o", folder]
        done = subprocess.run(words, stdout=subprocess.PIPE, check=True)
    return 1e9 * float(json.loads(done.stdout)["roofline"]["memory_gb_s"])


def generated(path: Path, device: str | None) -> Figures:
    return bench(path, device, "-p", "0", "-n", str(GENERATED), repeats=1)


def between_reads(path: Path, device: str) -> Figures:
    before, figures, after = plain_read(device), generated(path, device), plain_read(device)
    return figures | {"read": (before + after) / 2}


def generation(device: str, rounds: int) -> None:
    """The embedding is the output head, so a token reads every tensor once."""
    for mix in TYPES:
        path = model(mix)
        size = sum(int(tensor.n_bytes) for tensor in gguf.GGUFReader(path).tensors)
        turns = in_turns(partial(between_reads, path, device), partial(generated, path, None), rounds)
        report(f"1B {mix}, {GENERATED} tokens out", turns, "generation", "tokens/s", PEER)
        reads = [(ours, {"generation": ours["read"] / size}) for ours, _ in turns]
        report(f"  against reading {size / 1e6:.0f} MB", reads, "generation", "tokens/s", "a plain read")


def memory(device: str, _rounds: int) -> None:
    """A first run warms Keel's cache, since compiling takes memory too."""
    for mix in TYPES:
        peak(model(mix), device)
        for mode in ("auto", "none"):
            ours, theirs = ({"peak": peak(model(mix), side, mode)} for side in (device, None))
            report(f"1B {mix}, peak, --load-mode {mode}", [(ours, theirs)], "peak", "MB", PEER)
