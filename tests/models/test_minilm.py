"""all-MiniLM-L6-v2 against stock OpenVINO in f32 on the same IR, and the demo."""

import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from oracle import openvino_outputs, worst_cosine

from tools import demo, minilm


@pytest.fixture(scope="module")
def inputs(require):
    try:
        return minilm.tokenize([demo.QUERY, *demo.SENTENCES, " ".join(demo.SENTENCES)])
    except minilm.HubUnreachableError as error:
        require(False, f"the model hub cannot be reached: {error}")


@pytest.mark.parametrize(("weights", "least"), [("f32", 0.9999), ("int8", 0.995), ("int4", 0.995), ("nf4", 0.995)])
def test_it_matches_openvino(each_keel, inputs, weights, least):
    path = minilm.make_ir(weights)
    cosine = worst_cosine(each_keel.run(path, inputs)[0], openvino_outputs(path, inputs)[0])
    print(f"{weights} on {each_keel.device}: cosine {cosine:.7f}")
    assert cosine >= least


@pytest.mark.parametrize("weights", ["f32", "int8", "int4"])
def test_every_matmul_and_softmax_runs_on_the_device(keel, inputs, weights):
    path = minilm.make_ir(weights)
    layers = ElementTree.parse(path).iter("layer")
    heavy = {layer.get("name") for layer in layers if layer.get("type") in ("MatMul", "SoftMax")}
    steps = keel.steps(path, inputs=inputs)
    assert len(heavy) == 54
    assert heavy <= {node for step in steps for node in step["nodes"]}
    assert {step["device"] for step in steps} == {"cl:0"}


@pytest.mark.usefixtures("inputs")
def test_a_second_process_and_a_new_length_build_nothing(keel):
    def built(length):
        shapes = [f"--shape={name}=1,{length}" for name in ("input_ids", "attention_mask", "token_type_ids")]
        return keel.json("bench", minilm.make_ir("int4"), "--runs=1", *shapes)["programs_built"]

    built(128)
    assert [built(128), built(9), built(77), built(512)] == [0, 0, 0, 0]


def run_demo(**env):
    done = subprocess.run([sys.executable, "-m", "tools.demo"], capture_output=True, text=True, env=os.environ | env)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.usefixtures("inputs")
def test_the_demo_ranks_the_related_sentences_first():
    ranking = run_demo().split(demo.QUERY)[1].splitlines()[1:7]
    assert {line.split(maxsplit=1)[1] for line in ranking[:3]} == set(demo.SENTENCES[1::2])


def test_without_the_hub_the_demo_says_so_and_runs_a_generated_model(tmp_path):
    output = run_demo(HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path), KEEL_DEV_CACHE=str(tmp_path))
    assert ("cannot be reached" in output, "fc_bf_tiled" in output) == (True, True)
