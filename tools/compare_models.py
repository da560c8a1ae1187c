"""The rows of ./dev compare for exported models. The same Python code drives both packages."""

import json
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import keel
import numpy as np
import openvino

from tools.decoding import DECODED_TOKENS, PROMPT_TOKENS, Decoder, answer
from tools.exports import export
from tools.turns import Config, Figures, in_turns, report

CONTEXTS = (800, 8000)
TURN_SECONDS = 1.0


def model_path(name: str) -> Path:
    return export(name) / "openvino_model.xml"


def chat(device: str, rounds: int, config: Config) -> None:
    path = model_path("smollm2-int4")
    ours, theirs = (
        Decoder(keel.compile_model(path, device, config)),
        Decoder(openvino.compile_model(path, "CPU", config)),
    )
    turns = in_turns(partial(answer, ours), partial(answer, theirs), rounds)
    report(f"SmolLM2 int4, {PROMPT_TOKENS}-token prompt", turns, "prompt", "tokens/s")
    report("SmolLM2 int4, decoding after it", turns, "decode", "tokens/s")


def latency(request: Any, pixels: Any) -> Figures:
    times = []
    end = time.perf_counter() + TURN_SECONDS
    while (start := time.perf_counter()) < end:
        request.infer(pixels, share_inputs=True, share_outputs=True)
        times.append(time.perf_counter() - start)
    return {"ms": 1000 * statistics.median(times)}


def classifier(title: str, name: str, device: str, rounds: int, file: str = "openvino_model.xml") -> None:
    """OpenVINO's default is bf16 on a processor that has it, so f32 is asked for, and the default is shown too."""
    path = export(name) / file
    pixels = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    ours = partial(latency, keel.compile_model(path, device).create_infer_request(), pixels)
    default = openvino.Core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
    for precision in dict.fromkeys(["f32", default]):
        request = openvino.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": precision}).create_infer_request()
        turns = in_turns(ours, partial(latency, request, pixels), rounds)
        report(title if precision == "f32" else f"{title}, OpenVINO in {precision}", turns, "ms", "ms")


def in_new_process(package: str, device: str, context: int, steps: int) -> Figures:
    words = [package, device, str(model_path("smollm2-int4")), str(context), str(steps)]
    done = subprocess.run([sys.executable, "-m", "tools.fresh_process", *words], stdout=subprocess.PIPE, check=True)
    figures: Figures = json.loads(done.stdout)
    return figures


def new_processes(device: str, rounds: int, context: int, steps: int) -> list[tuple[Figures, Figures]]:
    ours = partial(in_new_process, "keel", device, context, steps)
    return in_turns(ours, partial(in_new_process, "openvino", "CPU", context, steps), rounds)


def load(device: str, rounds: int) -> None:
    turns = new_processes(device, rounds, context=32, steps=0)
    report("SmolLM2 int4, read and compile", turns, "compiled_ms", "ms")
    report("SmolLM2 int4, to the first token", turns, "first_token_ms", "ms")


def memory(device: str, _rounds: int) -> None:
    report("SmolLM2 int4, peak memory", new_processes(device, 1, PROMPT_TOKENS, DECODED_TOKENS), "peak_mb", "MB")


def context(device: str, _rounds: int) -> None:
    """The shorter context has warmed the caches for the longer, which takes too long to run twice."""
    short, long = CONTEXTS
    report(f"SmolLM2 int4, peak at {short} tokens", new_processes(device, 1, short, 8), "peak_mb", "MB")
    turn = in_new_process("keel", device, long, 8), in_new_process("openvino", "CPU", long, 8)
    report(f"SmolLM2 int4, peak at {long} tokens", [turn], "peak_mb", "MB")
