"""Models that state 8-bit activations. One code that rounds the other way moves all that follows it."""

import json

import numpy as np
import openvino
from real_inputs import LEAST_SHARE_ON_DEVICE, encoder_inputs, share_on, waves

from tools import ort
from tools.onnx_workloads import cosine


def products(kernels):
    return sum(kernel.startswith("integer_convolution") for kernel in kernels)


def test_a_resnet_from_nncf_runs_as_integers(core, opencl, exported, figures):
    path, pixels = exported("resnet18-int8") / "openvino_model.xml", 2 * waves(1, 3, 224, 224)
    request = core.compile_model(path, opencl).create_infer_request()
    # OpenVINO's own integer kernels saturate on AVX2, so it computes what the model states, in floats.
    stated = openvino.compile_model(path, "CPU", {"LP_TRANSFORMS_MODE": False, "INFERENCE_PRECISION_HINT": "f32"})
    agreement, steps = cosine(request.infer(pixels)[0], stated(pixels)[0]), request.explain()
    figures(f"cosine {agreement:.5f}, {share_on(opencl, steps):.1%} of {len(steps)} steps on {opencl}")
    assert agreement >= 0.99
    assert share_on(opencl, steps) == 1
    assert products(step.kernel for step in steps) == 21


def test_the_quantised_minilm_matches_the_host(opencl, cache, exported, figures, tmp_path):
    folder = exported("minilm-onnx")
    path, inputs = folder / "model_quantized.onnx", encoder_inputs("minilm", folder, 2)
    ours = ort.keel_session(path, opencl, CACHE_DIR=cache, KEEL_EXPLAIN_DIR=tmp_path).run(None, inputs)[0]
    theirs = ort.host_session(path).run(None, inputs)[0]
    floats = ort.host_session(folder / "model.onnx").run(None, inputs)[0]
    steps = [step for file in tmp_path.glob("steps-*.json") for step in json.loads(file.read_text())["steps"]]
    share = np.mean([step["device"] == opencl for step in steps])
    figures(f"cosine {cosine(ours, theirs):.5f}, {share:.1%} of {len(steps)} steps on {opencl}")
    figures(f"to the float model: Keel {cosine(ours, floats):.5f}, the host {cosine(theirs, floats):.5f}")
    assert cosine(ours, theirs) >= max(0.99, cosine(theirs, floats))
    assert share >= LEAST_SHARE_ON_DEVICE
    assert products(step["kernel"] for step in steps) == 36
