"""The rows of ./dev compare for float ONNX models, with Keel as a provider of ONNX Runtime."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tools import ort
from tools.onnx_workloads import WORKLOADS, cosine
from tools.turns import Figures, in_turns, milliseconds, report

TURN_SECONDS = 0.3
LEAST_COSINE = 0.999
# For a peer to read a model, build its kernels, and run it a few times.
PEER_SECONDS = 300


def timed(session: Any, inputs: dict[str, Any]) -> Callable[[], Figures]:
    return lambda: {"ms": milliseconds(partial(session.run, None, inputs), TURN_SECONDS)}


def against_host(names: Sequence[str], device: str, rounds: int) -> None:
    """The host's threads spin during its own runs, and stop when one returns."""
    os.environ["KEEL_DEVICE"] = device
    ratios = []
    for name in names:
        path, inputs = WORKLOADS[name].load()
        turns = in_turns(timed(ort.keel_session(path), inputs), timed(ort.host_session(path), inputs), rounds)
        report(WORKLOADS[name].title, turns, "ms", "ms", "its CPU provider")
        ratios.append(statistics.median(theirs["ms"] / ours["ms"] for ours, theirs in turns))
    if len(ratios) > 1:
        print(f"{'Geometric mean':34} {statistics.geometric_mean(ratios):.2f}x, and the least {min(ratios):.2f}x")


def run_peer(peer: str, name: str, expected: Any) -> dict[str, Any] | str:
    """Its figures, or why it has none."""
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder) / "result.npy"
        words = [sys.executable, "-m", "tools.opencl_peers", peer, name, str(result)]
        try:
            done = subprocess.run(
                words, env=os.environ | {"TMPDIR": folder}, capture_output=True, text=True, timeout=PEER_SECONDS
            )
        except subprocess.TimeoutExpired:
            return f"takes over {PEER_SECONDS} s to start"
        if done.returncode != 0:
            said = [line for line in done.stderr.splitlines() if line.strip("> ")]
            return f"fails: {said[-1][:160] if said else done.returncode}"
        figures: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
        if figures["opencl"][1] == 0:
            return "runs no OpenCL kernel"
        agreement = cosine(np.load(result), expected)
        return figures if agreement >= LEAST_COSINE else f"is wrong, with a cosine of {agreement:.3f}"


def against_peer(peer: str, names: Sequence[str], device: str, _rounds: int) -> None:
    """One turn each, since a peer takes a minute to start."""
    os.environ["KEEL_DEVICE"] = device
    for name in names:
        path, inputs = WORKLOADS[name].load()
        theirs = run_peer(peer, name, ort.host_session(path).run(None, inputs)[0])
        if isinstance(theirs, str):
            print(f"{WORKLOADS[name].title:34} {peer} {theirs}", flush=True)
            continue
        session = ort.keel_session(path)
        session.run(None, inputs)
        report(WORKLOADS[name].title, [(timed(session, inputs)(), theirs)], "ms", "ms", peer)
        own = next(iter(ort.keel_devices().values())).ep_metadata["name"]
        print(f"{'':34} on {own}; {peer} has {theirs['opencl'][1]} kernels on {theirs['opencl'][0]}", flush=True)


ROWS: dict[str, Callable[[Sequence[str], str, int], None]] = {
    "onnx": against_host,
    "tinygrad": partial(against_peer, "tinygrad"),
    "opencv": partial(against_peer, "OpenCV"),
}
