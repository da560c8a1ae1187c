"""Bad input gets status 2 and one message that names the file, the node and the cause."""

import numpy as np
import pytest
from ir import Ir, random, state

X = {"x": np.zeros((2, 4), np.float32)}


@pytest.fixture
def ir(tmp_path):
    made = Ir(tmp_path)
    made.op("Result", made.op("MatMul", made.parameter("x", "1..8,4"), made.const(random(4, 3), "w"), name="fc"))
    return made


def refusal(keel, model, *words, inputs=X, **options):
    message = keel.refusal("run", model, "-o", keel.folder / "out", *words, inputs=inputs, **options)
    assert not (keel.folder / "out").exists()
    return message


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('type="MatMul"', 'type="Frobnicate"', ["node 'fc'", "unknown op"]),
        ('type="MatMul" version="opset8"', 'type="MatMul" version="extension"', ["node 'fc'", "unknown op"]),
        ('type="MatMul"', 'type="Sqrt"', ["node 'fc'", "2 inputs"]),
        ('offset="0"', 'offset="8"', ["node 'w'", "model.bin", "outside"]),
        ('offset="0"', 'offset="-8"', ["node 'w'", "outside"]),
        ('offset="0"', 'offset="first"', ["node 'w'", "not an integer"]),
        ('shape="4,3"', 'shape="4,30"', ["node 'w'", "takes 480 bytes"]),
        ('shape="4,3"', 'shape="4294967296,4294967296"', ["node 'w'", "too large"]),
        ('shape="4,3"', 'shape="3,4"', ["node 'fc'", "do not multiply"]),
        ('from-layer="1"', 'from-layer="2"', ["node 'fc'", "cycle"]),
        ('from-layer="1"', 'from-layer="77"', ["no such layer"]),
        ('to-port="8"', 'to-port="9"', ["node 'fc'", "two edges"]),
        ('version="11"', 'version="7"', ["version is '7'"]),
        ("</net>", "", ["damaged"]),
    ],
)
def test_a_damaged_model(keel, ir, old, new, words):
    model = ir.save()
    assert old in model.read_text()
    model.write_text(model.read_text().replace(old, new))
    message = refusal(keel, model)
    assert all(word in message for word in ["model.xml", *words]), message


def test_missing_files(keel, ir, tmp_path):
    model = ir.save()
    assert "absent.xml: cannot open" in refusal(keel, tmp_path / "absent.xml")
    assert "input 'x': absent.npy: cannot open" in refusal(keel, model, "-i", "x=absent.npy", inputs={})
    assert "absent.json: cannot open" in refusal(keel, model, "--plan=absent.json")
    model.with_suffix(".bin").unlink()
    assert "model.bin: cannot open" in refusal(keel, model)


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({}, "input 'x': it was not given"),
        ({"y": X["x"]}, "no input 'y'"),
        ({"x": np.zeros((2, 4), np.int64)}, "input 'x': its type is i64, and the model needs f32"),
        ({"x": np.zeros((2, 5), np.float32)}, "input 'x': its shape is [2,5], and the model needs [?,4]"),
        ({"x": np.zeros(4, np.float32)}, "its shape is [4]"),
        ({"x": np.zeros((9, 4), np.float32)}, "axis 0 at most 8"),
    ],
)
def test_wrong_inputs(keel, ir, inputs, cause):
    message = refusal(keel, ir.save(), inputs=inputs)
    assert ("model.xml" in message, cause in message) == (True, True), message


@pytest.mark.parametrize("length", [0, 7, 9, 60, 128, 159])
def test_a_truncated_npy(keel, ir, tmp_path, length):
    file = tmp_path / "short.npy"
    np.save(file, X["x"])
    file.write_bytes(file.read_bytes()[:length])
    assert "input 'x': " + str(file) in refusal(keel, ir.save(), "-i", f"x={file}", inputs={})


@pytest.mark.parametrize("spell", [np.asfortranarray, lambda x: x.astype(">f4")])
def test_other_npy_layouts_give_the_same_result(keel, ir, spell):
    model, x = ir.save(), random(2, 4)
    np.testing.assert_array_equal(keel.run(model, {"x": spell(x)})[0], keel.run(model, {"x": x})[0])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"version": 1, "nodes": {"nope": {"acc": "f32"}}}', "node 'nope': the model has no node"),
        ('{"version": 1, "nodes": {"fc": {"acc": "q8"}}}', "node 'fc': acc cannot be 'q8'"),
        ('{"version": 1, "nodes": {"fc": {"sum": "f32"}}}', "'sum' is no field"),
        ('{"version": 1, "nodes": {"fc": {}, "fc": {}}}', "given twice"),
        ('{"version": 2, "nodes": {}}', "version is 2"),
        ('{"nodes": {}}', "version"),
        ('{"version": 1,', "not JSON"),
    ],
)
def test_a_bad_plan(keel, ir, tmp_path, text, cause):
    (tmp_path / "plan.json").write_text(text)
    message = refusal(keel, ir.save(), "--plan", tmp_path / "plan.json")
    assert ("plan.json" in message, cause in message) == (True, True), message


def test_a_bad_contract_in_the_model(keel, ir):
    state(ir.layers.find("layer[@name='fc']"), acc="q4")
    assert "model.xml: node 'fc' (MatMul): acc cannot be 'q4'" in refusal(keel, ir.save())


@pytest.mark.parametrize(
    "setting", ["NO_SUCH=1", "KEEL_NARROWEST=maybe", "KEEL_VARIANT=x", "DYNAMIC_QUANTIZATION_GROUP_SIZE=-1", "BARE"]
)
def test_a_bad_property(keel, ir, setting):
    assert setting.split("=")[0] in refusal(keel, ir.save(), "--set", setting)


def test_bad_usage(keel, ir):
    assert "--output is required" in keel.refusal("run", ir.save())
    assert "no op 'x'" in keel.refusal("check", "--op=x")
    assert "not a shape" in keel.refusal("explain", ir.path, "--shape=x=1,four")
    keel.device = "cl:99"
    assert "no device 'cl:99'" in refusal(keel, ir.path)


def test_inputs_that_do_not_fit_each_other(keel, tmp_path):
    ir = Ir(tmp_path)
    model = ir.save(ir.op("Add", ir.parameter("a", "?"), ir.parameter("b", "?"), name="sum"))
    message = refusal(keel, model, inputs={"a": random(2), "b": random(3)})
    assert "model.xml: node 'sum' (Add): shapes [2] and [3] do not broadcast" in message


@pytest.mark.parametrize("table_type", [np.float32, np.float16])
def test_an_index_outside_the_table(each_keel, tmp_path, table_type):
    ir = Ir(tmp_path)
    model = ir.save(ir.op("Gather", random(5, 8).astype(table_type), ir.parameter("ids", "?", "i64"), 0, name="embed"))
    message = refusal(each_keel, model, inputs={"ids": np.int64([1, 5])})
    assert "model.xml: node 'embed' (Gather): an index is outside the axis of size 5" in message
