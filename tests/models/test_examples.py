"""Each example under Keel, and under stock OpenVINO with only its import changed. The chat demo too."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from real_inputs import waves

from tools import demo

ROOT = Path(__file__).parents[2]


def run(*words):
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True, cwd=ROOT, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def under_both(name, folder, device, *words):
    """The lines that it prints, each as a number and a label."""
    script = ROOT / "examples" / name
    # OpenVINO would run in bf16 where the processor has it.
    stock = script.read_text().replace("import keel as ov", "import openvino as ov")
    stock = stock.replace("options.device)", "options.device, {'INFERENCE_PRECISION_HINT': 'f32'})")
    outputs = run(script, folder, *words, f"--device={device}"), run("-c", stock, folder, *words, "--device=CPU")
    lines = [re.findall(r"^ *(-?[\d.]+)%?  (.+)$", output, re.MULTILINE) for output in outputs]
    return [{label: float(number) for number, label in each} for each in lines]


def test_embeddings(exported, opencl):
    ours, theirs = under_both("embeddings.py", exported("minilm-fp32"), opencl, demo.QUERY, *demo.SENTENCES)
    assert ours == pytest.approx(theirs, abs=0.0011)
    assert set(list(ours)[1:4]) == set(demo.SENTENCES[1::2])


def test_image_classification(exported, opencl, tmp_path):
    Image.fromarray(np.uint8(128 + 100 * waves(3, 300, 400)).transpose(1, 2, 0)).save(tmp_path / "waves.png")
    ours, theirs = under_both("classify.py", exported("vit-fp32"), opencl, tmp_path / "waves.png")
    assert len(ours) == 5
    assert ours == pytest.approx(theirs, abs=0.11)


def test_the_chat_demo_answers_and_gives_its_speed(exported, opencl):
    exported("smollm2-int4")
    output = run(
        "-m", "tools.demo_chat", f"--device={opencl}", "--prompt=What is the capital of France?", "--max-tokens=24"
    )
    assert "Paris" in output
    assert re.search(r"Prompt: \d+ tokens at \d+ tokens/s\nDecode: \d+ tokens at [\d.]+ tokens/s\n$", output)


def test_audit_chat(exported, opencl):
    output = run("examples/audit_chat.py", exported("gpt2-fp16"), "A keel is", "--steps=1", f"--device={opencl}")
    # test_audit.py shows against OpenVINO that half sums there change this model's answer.
    assert "First fault: error in the accumulator stage of node '__module.lm_head/" in output
    assert "Repaired by widening 1 of" in output


def test_block_float(exported, opencl, tmp_path):
    words = [exported("minilm-fp32"), tmp_path / "plot.png", "--bits", "4", "8", "--blocks", "32", f"--device={opencl}"]
    errors = [float(each) for each in re.findall(r"error ([\d.]+)", run("examples/block_float.py", *words))]
    assert errors[1] < errors[0] / 4 < min(errors[2:])
    assert Image.open(tmp_path / "plot.png").width == 800


def test_the_audit_demo(exported, opencl):
    exported("t5-fp32")
    output = run("-m", "tools.demo_audit", f"--device={opencl}")
    assert re.search(r"In half  +nan", output)
    assert "First fault: overflow in the store stage" in output
    assert float(re.search(r"with the plan.* ([\d.]+)$", output)[1]) >= 0.999
