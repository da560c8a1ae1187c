"""Times an ONNX model under tinygrad or OpenCV's DNN on OpenCL, in a process of its own, and prints JSON.

Both take the first device of the first platform. `opencl` is the proof that they did: its name, and the kernels that
they ran or built there. The first output is saved, for the caller to check.
"""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tools.onnx_workloads import WORKLOADS, Inputs
from tools.turns import milliseconds

Peer = tuple[Callable[[], Any], Callable[[], tuple[str, int]]]


def tinygrad(path: Path, inputs: Inputs, _scratch: Path) -> Peer:
    os.environ["DEV"] = "CL"
    from tinygrad import Device, GlobalCounters, Tensor, TinyJit
    from tinygrad.nn.onnx import OnnxRunner

    runner = OnnxRunner(path)
    replayed = TinyJit(lambda **tensors: [each.realize() for each in runner(tensors).values()])

    def infer() -> Any:
        GlobalCounters.reset()
        return next(iter([each.numpy() for each in replayed(**{key: Tensor(inputs[key]) for key in inputs})]))

    # The JIT records the second run, and replays it from then on.
    infer()
    infer()
    return infer, lambda: (Device[Device.DEFAULT].device_name, GlobalCounters.kernel_count)


def with_fixed_shapes(path: Path, inputs: Inputs, scratch: Path) -> str:
    """OpenCV reads no dynamic shapes. As its users do, this fixes them and folds their arithmetic."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnx
    import onnxruntime

    model = onnx.load(path)
    for port in model.graph.input:
        for dim, size in zip(port.type.tensor_type.shape.dim, inputs[port.name].shape, strict=True):
            dim.dim_value = size
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = fixed = str(scratch / "fixed.onnx")
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    return fixed


def opencv(path: Path, inputs: Inputs, scratch: Path) -> Peer:
    # Without the first two, it quietly runs on the CPU unless it finds an Intel GPU.
    os.environ["OPENCV_DNN_OPENCL_ALLOW_ALL_DEVICES"] = "1"
    os.environ["OPENCV_OPENCL_DEVICE"] = ":ALL:0"
    os.environ["OPENCV_OPENCL_CACHE_DIR"] = str(scratch)
    import cv2

    net = cv2.dnn.readNetFromONNX(with_fixed_shapes(path, inputs, scratch))
    net.setPreferableBackend(cv2.dnn.DNN_BACKEND_OPENCV)
    net.setPreferableTarget(cv2.dnn.DNN_TARGET_OPENCL)

    def infer() -> Any:
        for name, value in inputs.items():
            net.setInput(value, name)
        return net.forward()

    return infer, lambda: (cv2.ocl.Device.getDefault().name(), len(list(scratch.rglob("dnn--*.bin"))))


def main() -> None:
    peer, workload, result = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        infer, proof = {"tinygrad": tinygrad, "OpenCV": opencv}[peer](*WORKLOADS[workload].load(), Path(scratch))
        np.save(result, infer())
        print(json.dumps({"ms": milliseconds(infer, seconds=1), "opencl": proof()}))


if __name__ == "__main__":
    main()
