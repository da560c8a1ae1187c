"""The rows of ./dev compare for single layers and MiniLM, with Keel run from its command line."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import openvino as ov
import openvino.opset13 as ops

from tools import keel_cli, minilm
from tools.keel_cli import Inputs
from tools.turns import Config, peak_megabytes

TURN_SECONDS = 1.0
WEIGHT_GROUP = 128

# The peer as a program of its own, so that its peak memory can be read.
OPENVINO_PROGRAM = """
import sys, numpy, openvino
inputs = dict(argument.split("=") for argument in sys.argv[3::2])
openvino.Core().compile_model(sys.argv[1], "CPU")({name: numpy.load(file) for name, file in inputs.items()})
"""


def int4_layer(folder: Path, rows: int, columns: int, depth: int) -> tuple[Path, Inputs]:
    """One MatMul with asymmetric 4-bit weights, in the form that NNCF writes."""
    random = np.random.default_rng(0)
    groups = (columns, depth // WEIGHT_GROUP)

    def codes(length: int) -> ov.Node:
        return ops.convert(ops.constant(random.integers(0, 16, (*groups, length), np.uint8), ov.Type.u4), np.float16)

    scales = random.uniform(0.005, 0.01, (*groups, 1)).astype(np.float16)
    weights = ops.reshape(ops.multiply(ops.subtract(codes(WEIGHT_GROUP), codes(1)), scales), [columns, depth], False)
    x = ops.parameter([rows, depth], np.float32, name="x")
    model = ov.Model([ops.matmul(x, ops.convert(weights, np.float32), False, True)], [x])
    path = minilm.save(model, folder / f"int4-{rows}x{columns}x{depth}.xml")
    return path, {"x": random.standard_normal((rows, depth), np.float32)}


def tokens(length: int) -> Inputs:
    ids = np.random.default_rng(0).integers(1000, 20000, (1, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def openvino_milliseconds(request: ov.InferRequest) -> float:
    request.infer(share_outputs=True)
    times = []
    end = time.perf_counter() + TURN_SECONDS
    while (start := time.perf_counter()) < end:
        request.infer(share_outputs=True)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def race(name: str, model: Path, inputs: Inputs, device: str, rounds: int, config: Config) -> None:
    settings = [f"--set={key}={value}" for key, value in config.items()]
    request = ov.Core().compile_model(model, "CPU", config).create_infer_request()
    request.infer(dict(inputs))
    ours, theirs = [], []
    for _ in range(rounds):
        ours.append(keel_cli.command("bench", model, inputs, "--device", device, *settings)["median_ms"])
        theirs.append(openvino_milliseconds(request))
    ratios = [peer / own for own, peer in zip(ours, theirs, strict=True)]
    print(
        f"{name:32} Keel {statistics.median(ours):7.2f} ms  OpenVINO {statistics.median(theirs):7.2f} ms  "
        f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})",
        flush=True,
    )


def warm_peak(words: list[str]) -> float:
    """Of a second run, when every cache is warm."""
    subprocess.run(words, capture_output=True, check=True)
    return peak_megabytes(words)


def peaks(model: Path, inputs: Inputs, device: str, folder: Path) -> tuple[float, float]:
    files = keel_cli.input_arguments(inputs, folder)
    return (
        warm_peak([str(keel_cli.KEEL), "run", str(model), "--device", device, "-o", str(folder), *files]),
        warm_peak([sys.executable, "-c", OPENVINO_PROGRAM, str(model), *files]),
    )


def compare_memory(device: str, folder: Path) -> None:
    """Each side less its peak on a tiny model, which leaves out the OpenCL runtime, Python and the libraries."""
    ours, theirs = peaks(minilm.make_ir("int8"), tokens(128), device, folder)
    our_base, their_base = peaks(*int4_layer(folder, 16, 16, WEIGHT_GROUP), device, folder)
    print(
        f"{'MiniLM int8, peak memory':32} Keel {ours - our_base:.0f} MB ({ours:.0f} in all)  "
        f"OpenVINO {theirs - their_base:.0f} MB ({theirs:.0f} in all)"
    )


def layers(device: str, rounds: int, config: Config) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for shape in [(128, 4096, 4096), (384, 4096, 4096), (128, 1536, 384), (16, 4096, 4096)]:
            race(f"int4 layer {shape}", *int4_layer(Path(folder), *shape), device, rounds, config)


def encoder(device: str, rounds: int, config: Config) -> None:
    for weights in ["int8", "int4", "f32"]:
        race(f"MiniLM {weights}, 128 tokens", minilm.make_ir(weights), tokens(128), device, rounds, config)
    with tempfile.TemporaryDirectory() as folder:
        compare_memory(device, Path(folder))
