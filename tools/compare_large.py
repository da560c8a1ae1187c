"""The rows of ./dev compare for a model of Llama 3.2 1B's shape, which no cache holds, in llama.cpp."""

import importlib
import logging
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keel
import numpy as np

from tools import ggufs, large_gguf, plain_read
from tools.compare_llama import PEER, TYPES, UNMAPPED, bench, peak
from tools.llama import LlamaError
from tools.turns import Figures, in_turns, milliseconds, report

LONG_PROMPT, GENERATED = 4096, 32
TURN_SECONDS, TURNS_IN_ROUND = 0.1, 4


def model(mix: str) -> Path:
    def write(path: Path) -> None:
        large_gguf.write(large_gguf.LLAMA_3_2_1B, path, mix.removesuffix("_M"), large_gguf.IN_Q6_K[mix])

    return ggufs.kept(f"random-1b-{mix}", write)


def prompt(device: str, rounds: int) -> None:
    for mix in TYPES:
        ours, theirs = (partial(bench, model(mix), side, "-n", "0", repeats=1) for side in (device, None))
        report(f"1B {mix}, 512-token prompt", in_turns(ours, theirs, rounds), "prompt", "tokens/s", PEER)


def long_prompt(device: str, _rounds: int) -> None:
    """It takes too long to run twice, so a short prompt before it builds Keel's programs."""
    for mix in TYPES:
        run = partial(bench, model(mix), repeats=1)
        ours = run(device, "-p", f"512,{LONG_PROMPT}", "-n", "0", "--no-warmup")
        theirs = run(None, "-p", str(LONG_PROMPT), "-n", "0", "--no-warmup")
        report(f"1B {mix}, {LONG_PROMPT}-token prompt", [(ours, theirs)], "prompt", "tokens/s", PEER)


def generation(device: str, rounds: int) -> None:
    for mix in TYPES:
        options = ["-p", "0", "-n", str(GENERATED)]
        ours, theirs = (partial(bench, model(mix), side, *options, repeats=1) for side in (device, None))
        report(f"1B {mix}, {GENERATED} tokens out", in_turns(ours, theirs, rounds), "generation", "tokens/s", PEER)


def token_time(host: Any, context: Any) -> Figures:
    """The median in one turn, from an empty cache."""
    token = (host.llama_token * 1)(1)

    def decode() -> None:
        if host.llama_decode(context, host.llama_batch_get_one(token, 1)) != 0:
            raise LlamaError("llama_decode failed")
        host.llama_synchronize(context)

    host.llama_memory_clear(host.llama_get_memory(context), False)
    return {"ms": milliseconds(decode, TURN_SECONDS)}


def read_time(read: Callable[[], object]) -> Figures:
    return {"ms": milliseconds(read, TURN_SECONDS)}


def against_a_read(device: str, rounds: int) -> None:
    """The embedding is the output head, so a token reads the whole file. A shared machine's memory changes its speed
    within a second, so the turns are short, and in one process."""
    os.environ["KEEL_DEVICE"] = device
    host = importlib.import_module("llama_cpp")
    logging.getLogger("llama-cpp-python").setLevel(logging.ERROR)
    keel.llama.load()
    for mix in TYPES:
        options = host.llama_model_default_params()
        options.n_gpu_layers = -1
        weights = host.llama_model_load_from_file(os.fsencode(model(mix)), options)
        context = weights and host.llama_init_from_model(weights, host.llama_context_default_params())
        if not context:
            raise LlamaError(f"llama.cpp did not open {model(mix)}")
        read = plain_read.reader(np.fromfile(model(mix), np.uint8))
        turns = in_turns(partial(token_time, host, context), partial(read_time, read), TURNS_IN_ROUND * rounds)
        report(f"1B {mix}, one token", turns, "ms", "ms", "a plain read")
        host.llama_free(context)
        host.llama_model_free(weights)


def memory(device: str, _rounds: int) -> None:
    """Compiling takes memory too, so Keel's figures are those of a second run."""
    for mix in TYPES:
        run = partial(peak, model(mix))
        short = ["--no-warmup", "-n", "8"]
        mapped, unmapped = (run(None, *short, *options) for options in ((), UNMAPPED))
        ours, with_one_embedding = (
            [run(device, *short, *options) for _ in range(2)][1] for options in ((), ("-ot", "token_embd=KEEL0"))
        )
        for name, own, other in (
            (f"1B {mix}, peak at the defaults", ours, mapped),
            ("  to the peer with no mapping", ours, unmapped),
            ("  and with -ot token_embd=KEEL0", with_one_embedding, unmapped),
        ):
            report(name, [({"peak": own}, {"peak": other})], "peak", "MB", PEER)
