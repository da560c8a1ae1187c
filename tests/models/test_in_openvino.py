"""Real models in stock OpenVINO with Keel's ops, by both routes, and under OpenVINO GenAI."""

import json
import os
import subprocess
import sys

import numpy as np
import openvino as ov
import pytest
from oracle import IN_F32, openvino_outputs, oracle_model, worst_cosine, worst_step_cosine
from real_inputs import encoder_inputs, least_cosine

from tools import demo, minilm, routes
from tools.decoding import Decoder, random_tokens

GENAI = """
import sys, keel, openvino_genai
pipeline = openvino_genai.LLMPipeline(sys.argv[1], "CPU", extensions=[keel.openvino.extension_path()])
print(pipeline.generate("What is the capital of France?", max_new_tokens=16))
del pipeline
"""


def with_keel(route, path, device, cache):
    model = routes.read(route, path, device, {"CACHE_DIR": cache})
    ours = {node.get_friendly_name() for node in model.get_ops() if node.get_type_name().startswith("Keel")}
    return ov.Core().compile_model(model, "CPU", {**IN_F32, "PERF_COUNT": "YES"}), ours


def ran(request):
    return {step.node_name for step in request.profiling_info if step.status == ov.ProfilingInfo.Status.EXECUTED}


@pytest.mark.parametrize(("route", "count"), [("extension", 42), ("regions", 1)])
def test_minilm(route, count, opencl, cache, require, figures):
    try:
        path, inputs = minilm.make_ir("int4"), minilm.tokenize([demo.QUERY, *demo.SENTENCES])
    except minilm.HubUnreachableError as error:
        require(False, f"the model hub cannot be reached: {error}")
    compiled, ours = with_keel(route, path, opencl, cache)
    request = compiled.create_infer_request()
    cosine = worst_cosine(request.infer(inputs)[0], openvino_outputs(path, inputs)[0])
    figures(f"cosine {cosine:.4f}")
    assert cosine >= 0.995
    assert len(ours & ran(request)) == count


@pytest.mark.parametrize(("route", "count"), [("extension", 211), ("regions", 31)])
def test_smollm2(route, count, exported, opencl, cache, figures):
    path = exported("smollm2-int4") / "openvino_model.xml"
    compiled, ours = with_keel(route, path, opencl, cache)
    steps = [{"ids": random_tokens(24)}, *({"ids": np.int64([[token]])} for token in (504, 2531, 314))]
    cosine = worst_step_cosine(decoder := Decoder(compiled), Decoder(oracle_model(path)), steps)
    figures(f"cosine {cosine:.4f}")
    assert cosine >= 0.98
    assert len(ours & ran(decoder.request)) == count


def generate(decoder, start, count=8):
    """The greedy tokens, and their logits."""
    tokens, logits = [start], []
    for _ in range(count):
        logits.append(decoder.feed([tokens[-1:]])[0, -1].copy())
        tokens.append(int(logits[-1].argmax()))
    return tokens, np.array(logits)


@pytest.mark.parametrize("name", ["whisper-fp32", "t5-fp32"])
def test_a_decoder_with_cross_attention_generates_the_same_text(name, exported, opencl, cache, figures):
    folder = exported(name)
    inputs, path = encoder_inputs(name, folder, 1), folder / "openvino_decoder_model.xml"
    fixed = {"encoder_hidden_states": openvino_outputs(folder / "openvino_encoder_model.xml", inputs)[0]}
    if "attention_mask" in inputs:
        fixed["encoder_attention_mask"] = inputs["attention_mask"]
    start = json.loads((folder / "config.json").read_text())["decoder_start_token_id"]
    compiled, ours = with_keel("regions", path, opencl, cache)
    tokens, logits = generate(Decoder(compiled, **fixed), start)
    right_tokens, right_logits = generate(Decoder(oracle_model(path), **fixed), start)
    figures(f"{len(ours)} regions")
    assert ours
    assert tokens == right_tokens
    assert worst_cosine(logits, right_logits) >= least_cosine(name)


def test_genai_answers_with_keels_ops(exported, opencl, cache):
    environment = os.environ | {"KEEL_DEVICE": opencl, "KEEL_SET": f"CACHE_DIR={cache} PERF_COUNT=YES"}
    words = [sys.executable, "-c", GENAI, exported("smollm2-int4")]
    done = subprocess.run(words, env=environment, capture_output=True, text=True, check=False)
    assert "Paris" in done.stdout, done.stderr
    assert "cl:0  fc_bf_tiled_q8" in done.stderr


PYTORCH = """
import keel, numpy, openvino as ov, torch
torch.manual_seed(0)
torch.backends.mha.set_fastpath_enabled(False)
layer, x = torch.nn.TransformerEncoderLayer(64, 4, 128, batch_first=True).eval(), torch.randn(2, 9, 64)
model = ov.convert_model(layer, example_input=x)
print(keel.openvino.offload(model))
got = ov.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(x.numpy())[0]
numpy.testing.assert_allclose(got, layer(x).detach().numpy(), atol=1e-5)
"""


def test_a_pytorch_module(exported):
    """Only the exporter's environment has PyTorch."""
    python = exported("minilm-fp32").parents[1] / "exporter/bin/python"
    assert "in 1 regions, and left 0" in subprocess.check_output([python, "-c", PYTORCH], text=True)
