"""Models and files at the edge of what Keel takes: it runs them, or refuses them with one message."""

import json
from xml.etree import ElementTree as Xml

import numpy as np
import pytest
from bad_models import BAD_MODELS
from ir import Ir, Output, random
from sound_models import SOUND_MODELS

# Past what the call stack holds, should a pass recurse along the layers.
DEEP = 40_000


@pytest.fixture
def keel(keel):
    keel.device = "cpu"
    return keel


@pytest.fixture
def ir(tmp_path):
    return Ir(tmp_path)


def chain(length, step, start):
    for _ in range(length):
        start = step(start)
    return start


@pytest.mark.parametrize("name", BAD_MODELS)
def test_a_bad_model(keel, ir, name):
    build, words = BAD_MODELS[name]
    message = keel.refusal("explain", ir.save(*build(ir)))
    assert all(word in message for word in ["model.xml", *words]), message


def test_the_fuzzers_seeds_are_sound(keel, tmp_path):
    for name, build in SOUND_MODELS.items():
        ir = Ir(tmp_path)
        model = ir.save(*build(ir))
        shapes = [
            f"--shape={layer.get('name')}={layer.find('data').get('shape')}"
            for layer in ir.layers.iterfind("layer[@type='Parameter']")
        ]
        words = (shape.replace("?", "2").replace("1..8", "2").replace("...", "1") for shape in shapes)
        assert keel.call("explain", model, *words).returncode == 0, name


def test_deep_nesting(keel, ir, tmp_path):
    model = ir.save(ir.parameter("x", "1"))
    (tmp_path / "plan.json").write_text("[" * DEEP + "]" * DEEP)
    assert "plan.json: it is nested too deeply" in keel.refusal("explain", model, "--plan", tmp_path / "plan.json")
    model.write_text(model.read_text().replace("</net>", "<a>" * DEEP + "</a>" * DEEP + "</net>"))
    assert "model.xml: it is nested too deeply" in keel.refusal("explain", model)


def test_files_that_are_too_large_are_not_read(keel, ir, tmp_path):
    model, huge = ir.save(ir.parameter("x", "1")), tmp_path / "huge"
    with huge.open("wb") as file:
        file.truncate(2**33)
    assert "huge: it is larger than the 512 MiB" in keel.refusal("explain", huge)
    assert "huge: it is larger than the 128 MiB" in keel.refusal("explain", model, "--plan", huge)
    assert "huge: this is not a .npy file" in keel.refusal("explain", model, "-i", f"x={huge}")


def test_an_attribute_given_twice(keel, ir):
    model = ir.save(ir.op("Softmax", ir.parameter("x", "2,2"), axis=0, name="soft"))
    model.write_text(model.read_text().replace('axis="0"', 'axis="0" axis="1"'))
    assert "node 'soft' (Softmax): attribute axis is given twice" in keel.refusal("explain", model)


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ({"shape": (2**62, 4)}, "too large"),
        ({"shape": (-1,)}, "the size '-1'"),
        ({"shape": (1,) * 65}, "65 axes"),
        ({"descr": "|O"}, "its type is '|O'"),
        ({"descr": [("a", "<f4")]}, "it holds records"),
        ({"fortran_order": 1}, "neither True nor False"),
    ],
)
def test_a_bad_npy_header(keel, ir, tmp_path, header, cause):
    text = repr({"descr": "<f4", "fortran_order": False, "shape": (1,), **header}).encode()
    (tmp_path / "x.npy").write_bytes(b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text + bytes(4))
    message = keel.refusal("explain", ir.save(ir.parameter("x", "...")), "-i", f"x={tmp_path / 'x.npy'}")
    assert ("x.npy" in message, cause in message) == (True, True), message


def test_a_long_chain_of_scales_before_a_softmax(keel, ir):
    x, flip = ir.parameter("x", "2,2"), ir.const(-1.0)
    scores = chain(DEEP, lambda last: ir.op("Multiply", last, flip), ir.op("MatMul", x, x))
    model = ir.save(ir.op("MatMul", ir.op("Softmax", scores, axis=-1), x))
    values = random(2, 2)
    weights = np.exp(values @ values)
    expected = weights / weights.sum(-1, keepdims=True) @ values
    np.testing.assert_allclose(keel.run(model, {"x": values})[0], expected, rtol=1e-5)


def test_a_long_chain_of_views_after_a_norm(keel, ir):
    normed = ir.op("MVN", ir.parameter("x", "1,2"), [-1], eps=0)
    model = ir.save(ir.op("MatMul", chain(DEEP, lambda last: ir.op("Identity", last), normed), np.float32([[1], [3]])))
    assert keel.run(model, {"x": np.float32([[0, 2]])})[0].tolist() == [[2]]


def test_a_long_chain_of_constants_that_are_all_read(keel, ir):
    total, constant, one = ir.parameter("x", "2", "i64"), ir.const([0, 1]), ir.const(1)
    for _ in range(2000):
        constant = ir.op("Add", constant, one)
        total = ir.op("Add", total, constant)
    assert keel.run(ir.save(total), {"x": np.int64([0, 0])})[0].tolist() == [2_001_000, 2_003_000]


def test_an_empty_batch_through_many_residual_sums(keel, ir):
    def residual(x):
        return ir.op("Add", x, ir.op("CumSum", x))

    assert keel.run(ir.save(chain(100, residual, ir.parameter("x", "?,2"))), {"x": random(0, 2)})[0].shape == (0, 2)


def test_an_empty_tensor_with_a_huge_axis(keel, ir):
    x = ir.op("Transpose", ir.parameter("x", "?,?"), [1, 0])
    assert keel.run(ir.save(ir.op("ReduceSum", x, [0, 1])), {"x": np.empty((0, 2**44), np.float32)})[0] == 0


@pytest.mark.parametrize("kind", ["Roll", "Split"])
def test_what_only_looks_like_a_rotation(keel, ir, kind):
    x, values = ir.parameter("x", "?,?,2"), random(3, 1, 2)
    if kind == "Roll":
        part, expected = ir.op("Roll", x, 1, 0), np.roll(values, 1, 0)
    else:
        part, expected = Output(ir.op("Split", x, 0, num_splits=3, outputs=3), 1), values[1:2]
    nothing = ir.op("Slice", part, [0], [0], [1], [2])
    turned = ir.op("Concat", ir.op("Negative", part), nothing, axis=-1)
    model = ir.save(ir.op("Add", ir.op("Multiply", x, 1.0), ir.op("Multiply", turned, 1.0)))
    np.testing.assert_array_equal(keel.run(model, {"x": values})[0], values - expected)


def test_a_plan_for_every_layer_of_a_large_model(keel, ir, tmp_path):
    model = ir.save(chain(DEEP, lambda last: ir.op("Negative", last), ir.parameter("x", "1")))
    nodes = {layer.get("name"): {"store": "f16"} for layer in Xml.parse(model).iterfind("*/layer[@type='Negative']")}
    (tmp_path / "plan.json").write_text(json.dumps({"version": 1, "nodes": nodes}))
    [y] = keel.run(model, {"x": np.float32([0.1])}, "--plan", tmp_path / "plan.json", KEEL_NARROWEST="YES")
    assert y == np.float16(0.1)
