"""The examples of docs/openvino.md that put Keel under Optimum, NNCF, GenAI and benchmark_app, on exported models."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tools import exporter

PAGE = (Path(__file__).parents[2] / "docs/openvino.md").read_text()
NO_REPORTS = {"CI": "true", "NNCF_CI": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1"}


def example(words):
    (text,) = (text for text in re.findall(r"^```\w+\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL) if words in text)
    return text


@pytest.fixture
def run(exported, opencl, cache, tmp_path):
    """In a folder that has the exports under their names. Gives the output and the errors."""

    def start(names, *words):
        for name in names:
            (tmp_path / name).symlink_to(exported(name))
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        keel = {"KEEL_DEVICE": opencl, "KEEL_SET": "PERF_COUNT=YES", "XDG_CACHE_HOME": str(cache), "PATH": path}
        done = subprocess.run(words, cwd=tmp_path, env=os.environ | NO_REPORTS | keel, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout, done.stderr

    return start


@pytest.fixture
def with_torch(run):
    """Only the exporter's environment has PyTorch and Optimum."""
    return lambda names, script: run(names, exporter.programs() / "python", "-c", script)[0]


def test_optimums_example(with_torch):
    check = "\nprint(model.request.get_compiled_model().get_property('EXECUTION_DEVICES'))"
    printed = with_torch(["smollm2-int4"], example("OVModelForCausalLM") + check)
    assert "Paris" in printed
    assert printed.endswith("['cl:0']\n")


BESIDE_STOCK = """
import json, keel, numpy, optimum.intel, torch, transformers
keel.optimum.register()
folder, kind = {folder!r}, getattr(optimum.intel, {kind!r})
if "whisper" in folder:
    seconds = numpy.arange(32000) / 16000
    sound = numpy.sin(900 * seconds * (1 + seconds)) * numpy.sin(9 * seconds)
    inputs = transformers.AutoProcessor.from_pretrained(folder)(sound, sampling_rate=16000, return_tensors="pt")
else:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, padding_side="left" if "gpt2" in folder else "right")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    texts = ["translate English to German: The ship is old.", "translate English to French: Thank you."]
    inputs = tokenizer(texts, padding=True, return_tensors="pt")

def generate(model):
    return [model.generate(**inputs, max_new_tokens=6, num_beams=beams, do_sample=False).tolist() for beams in (1, 2)]

exact = dict(EXECUTION_MODE_HINT="ACCURACY", INFERENCE_PRECISION_HINT="f32", KV_CACHE_PRECISION="f32")
model = kind.from_pretrained(folder, ov_config=exact)
stock = generate(model)
got = generate(model.to("KEEL.cl:0"))
requests = [part.request for part in model.components.values()] or [model.request]
print(json.dumps([stock, got, [type(request).__module__ for request in requests]]))
"""


@pytest.mark.parametrize(
    ("kind", "folder"),
    [
        ("OVModelForCausalLM", "gpt2-fp16"),
        ("OVModelForSeq2SeqLM", "t5-fp32"),
        ("OVModelForSpeechSeq2Seq", "whisper-fp32"),
    ],
)
def test_optimum_generates_the_same_tokens_as_on_openvino(with_torch, kind, folder):
    """Greedily and with two beams."""
    printed = with_torch([folder], BESIDE_STOCK.format(kind=kind, folder=folder))
    stock, got, modules = json.loads(printed.splitlines()[-1])
    assert got == stock
    assert all(module.startswith("keel.") for module in modules)


def test_a_pytorch_module_through_convert_model_nncf_and_a_preprocessor(with_torch, figures):
    check = """
# In floats, since OpenVINO's 8-bit sums saturate on a CPU with no VNNI.
in_floats = {"INFERENCE_PRECISION_HINT": "f32", "LP_TRANSFORMS_MODE": "NO"}
right = openvino.compile_model(model, "CPU", in_floats)(picture)[0]
assert "FakeQuantize" in {node.get_type_name() for node in model.get_ops()}
print(abs(scores - right).max() / abs(right).max())
"""
    seeds = "import numpy, torch\nnumpy.random.seed(0)\ntorch.manual_seed(0)\n"
    error = float(with_torch([], seeds + example("nncf.quantize") + check).splitlines()[-1])
    figures(f"largest error {error:.2g} of the largest score")
    assert error < 0.02


def test_genais_example(run):
    printed, steps = run(["smollm2-int4"], sys.executable, "-c", example("LLMPipeline") + "\ndel pipeline")
    assert "Paris" in printed
    assert "cl:0  fc_bf_tiled_q8" in steps


def test_benchmark_app_runs_both_routes(run):
    short = example("benchmark_app").replace("-t 10", "-niter 2")
    printed, steps = run(["resnet-fp32"], "bash", "-ec", short)
    assert printed.count("Throughput:") == 2
    assert "cl:0  fc_bf_tiled" in steps
    assert "cl:0  convolution" in steps
