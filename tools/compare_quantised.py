"""The rows of ./dev compare for models that state 8-bit activations."""

import os
from functools import partial

import keel
import openvino

from tools import ort
from tools.compare_models import latency, model_path
from tools.compare_onnx import timed
from tools.onnx_workloads import WORKLOADS, noise
from tools.turns import in_turns, report


def resnet(device: str, rounds: int) -> None:
    path, pixels = model_path("resnet18-int8"), noise(1, 3, 224, 224)
    ours = partial(latency, keel.compile_model(path, device).create_infer_request(), pixels)
    theirs = partial(latency, openvino.compile_model(path, "CPU").create_infer_request(), pixels)
    report("ResNet-18 after nncf.quantize", in_turns(ours, theirs, rounds), "ms", "ms")


def encoder(device: str, rounds: int) -> None:
    os.environ["KEEL_DEVICE"] = device
    floats, inputs = WORKLOADS["minilm"].load()
    path = floats.with_name("model_quantized.onnx")
    turns = in_turns(timed(ort.keel_session(path), inputs), timed(ort.host_session(path), inputs), rounds)
    report("MiniLM quantised, 128 tokens", turns, "ms", "ms", "its CPU provider")
