"""The row of ./dev compare for what ONNX Runtime and the provider add to Keel's own runtime."""

import time
from collections.abc import Callable
from functools import partial
from statistics import median

import keel

from tools import minilm
from tools.compare_encoders import tokens
from tools.turns import Figures, in_turns, report

RUNS = 20


def latency(run: Callable[[], object]) -> Figures:
    times = []
    for _ in range(RUNS):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return {"ms": median(times) * 1000}


def encoder(device: str, rounds: int) -> None:
    # The other rows work without the provider.
    from tools import ort

    path = minilm.download("onnx/model.onnx")
    session, request = ort.keel_session(path, device), keel.compile_model(path, device).create_infer_request()
    for length in (16, 128):
        inputs = tokens(length)
        inside, alone = partial(session.run, None, inputs), partial(request.infer, inputs)
        turns = in_turns(partial(latency, inside), partial(latency, alone), rounds)
        report(f"MiniLM in ONNX Runtime, {length} tokens", turns, "ms", "ms", "Keel alone")
