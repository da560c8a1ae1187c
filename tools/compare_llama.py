"""The rows of ./dev compare for llama.cpp: its llama-bench on Keel, and on its own CPU backend at its defaults."""

import json
import os
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tools import large_gguf, llama, tiny_gguf
from tools.ggufs import gguf
from tools.turns import Figures, in_turns, peak_megabytes, report

TYPES = ("Q4_0", "Q4_K_M")
SMALL_TYPES = ("Q2_K", "Q3_K", "IQ4_XS", "IQ4_NL", "IQ3_XXS", "IQ2_XS")
PEER = "its CPU"
UNMAPPED = ("--load-mode", "none")


def words_for(model: Path, device: str | None) -> list[str]:
    # llama-bench counts physical cores, and would give the peer half of a virtual machine's.
    return ["-m", str(model), "-dev", "KEEL0" if device else "none", "-t", str(len(os.sched_getaffinity(0)))]


def bench(model: Path, device: str | None, *options: str, repeats: int = 2) -> Figures:
    """The speeds of the last prompt, and of the last generation."""
    words = [*words_for(model, device), "-r", str(repeats), "-o", "json", *options]
    done = llama.run("llama-bench", *words, with_keel=bool(device), env={"KEEL_DEVICE": device or ""})
    return {"prompt" if test["n_prompt"] else "generation": test["avg_ts"] for test in json.loads(done.stdout)}


def speed(device: str, rounds: int, types: Sequence[str] = TYPES) -> None:
    for weights in types:
        model = gguf("smollm2", weights)
        turns = in_turns(partial(bench, model, device), partial(bench, model, None), rounds)
        report(f"llama.cpp {weights}, 512-token prompt", turns, "prompt", "tokens/s", PEER)
        report(f"llama.cpp {weights}, 128 tokens out", turns, "generation", "tokens/s", PEER)


def weight_types(device: str, rounds: int, types: Sequence[str] = SMALL_TYPES) -> None:
    """Nearly all the time of these layers is in their matmuls, and their weights fit in no cache."""
    for weights in types:
        with tempfile.TemporaryDirectory() as folder:
            model = large_gguf.write(large_gguf.TWO_LAYERS_OF_8B, Path(folder) / "wide.gguf", weights)
            ours, theirs = (partial(bench, model, side, "-p", "256", "-n", "32") for side in (device, None))
            turns = in_turns(ours, theirs, rounds)
        report(f"8B layers in {weights}, 256 rows", turns, "prompt", "tokens/s", PEER)
        report(f"8B layers in {weights}, one row", turns, "generation", "tokens/s", PEER)


def peak(model: Path, device: str | None, *options: str) -> float:
    command = [str(llama.program("llama-bench")), *words_for(model, device), "-r", "1", *options]
    env = {**llama.environment(bool(device)), "KEEL_DEVICE": device or ""}
    return peak_megabytes(command, env)


def above(small: Path, model: Path, device: str | None) -> Figures:
    whole = peak(model, device, *UNMAPPED)
    return {"whole": whole, "own": whole - peak(small, device, *UNMAPPED)}


def memory(device: str, _rounds: int) -> None:
    """The same program on a tiny model shows what the libraries take, an OpenCL compiler among them."""
    with tempfile.TemporaryDirectory() as folder:
        small = tiny_gguf.write("llama", Path(folder) / "f32.gguf")
        llama.run("llama-quantize", small, small := small.with_stem("q4"), "Q4_0", with_keel=False)
        for weights in TYPES:
            model = gguf("smollm2", weights)
            turns = in_turns(partial(above, small, model, device), partial(above, small, model, None), 1)
            report(f"llama.cpp {weights}, peak memory", turns, "whole", "MB", PEER)
            report("  above that with a tiny model", turns, "own", "MB", PEER)
