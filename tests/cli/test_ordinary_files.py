"""Files as people, editors and other programs save them."""

import re
import shutil

import numpy as np
import pytest
from ir import Ir, random

X, WEIGHTS = np.float32([[1, 2, 3], [4, 5, 6]]), np.float32([[1, 0], [0, 2], [-1, 4]])
ONNX, GGUF = b"\x08\x0a\x12\x07pytorch", b"GGUF\3\0\0\0"


@pytest.fixture
def keel(keel):
    keel.device = "cpu"
    return keel


def product(folder, version=11):
    folder.mkdir(exist_ok=True)
    ir = Ir(folder, version)
    ir.op("Result", ir.op("MatMul", ir.parameter("x", "?,3"), WEIGHTS, name="größe"))
    return ir


def assert_runs(keel, model, *words, inputs=None, **options):
    [y] = keel.run(model, {"x": X} if inputs is None else inputs, *words, **options)
    np.testing.assert_array_equal(y, X @ WEIGHTS)


SPELLINGS = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "Latin-1": lambda text: ('<?xml version="1.0" encoding="ISO-8859-1"?>' + text).encode("latin-1"),
    "CRLF": lambda text: text.replace("><", ">\r\n\t<").encode(),
    "comments": lambda text: ("<!-- <net> -->" + text.replace("><", "><!-- a note --><")).encode(),
    "single quotes": lambda text: text.replace('"', "'").encode(),
    "spaces in lists": lambda text: text.replace("?,3", " -1, 3").replace("3,2", "3, 2 ").encode(),
    "old type names": lambda text: text.replace('"f32"', '"FP32"').encode(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_text_of_an_ir(keel, tmp_path, spelling):
    model = product(tmp_path).save()
    model.write_bytes(SPELLINGS[spelling](model.read_text("utf-8")))
    assert_runs(keel, model)
    assert "größe" in keel.steps(model, "--shape=x=2,3")[0]["nodes"]


def test_layers_and_edges_in_any_order(keel, tmp_path):
    ir = product(tmp_path)
    for parent in (ir.layers, ir.edges, ir.net):
        parent[:] = reversed(parent)
    assert_runs(keel, ir.save())


def test_version_10_names_its_ports_after_layers(keel, tmp_path):
    ir = product(tmp_path, version=10)
    ir.layers.find("layer/output/port").set("names", "x:0")
    assert_runs(keel, ir.save(), inputs={"x:0": X})
    assert [output["name"] for output in keel.json("run", ir.path, "-o", tmp_path, inputs={"x": X})["outputs"]] == [
        "größe"
    ]


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", ">f8", "<f2"])
@pytest.mark.parametrize("order", "CF")
def test_every_form_of_npy(keel, tmp_path, version, dtype, order):
    with (tmp_path / "given.npy").open("wb") as file:
        np.lib.format.write_array(file, X.astype(dtype, order=order), version=(version, 0))
    assert_runs(keel, product(tmp_path).save(), "-i", f"x={tmp_path / 'given.npy'}", inputs={})


def identity(folder, element_type):
    ir = Ir(folder)
    return ir.save(ir.op("Identity", ir.parameter("x", "?", element_type)))


@pytest.mark.parametrize(
    ("given", "element_type", "dtype"),
    [
        (np.int32([-(2**31), 2**31 - 1]), "i64", np.int64),
        (np.array([-(2**31), 2**31 - 1], ">i8"), "i32", np.int32),
        (np.uint64([0, 2**63 - 1]), "i64", np.int64),
        (np.int64([0, 255]), "u8", np.uint8),
        (np.int64([0, 1]), "boolean", np.bool_),
        (np.bool_([0, 1]), "i64", np.int64),
        (np.float64([0.1, 1 + 2**-24 + 2**-40, 1e-60, -np.inf, np.nan]), "f32", np.float32),
    ],
)
def test_an_input_of_another_type(keel, tmp_path, given, element_type, dtype):
    [y] = keel.run(identity(tmp_path, element_type), {"x": given})
    np.testing.assert_array_equal(y, given.astype(dtype), strict=True)


@pytest.mark.parametrize(
    ("given", "element_type", "cause"),
    [
        (np.int64([0, 2**31]), "i32", "element 1 is 2147483648, which does not fit the model's i32"),
        (np.int8([-1]), "u64", "element 0 is -1,"),
        (np.uint64([2**63]), "i64", "element 0 is 9223372036854775808,"),
        (np.int32([1, 2]), "boolean", "element 1 is 2,"),
        (np.float64([1e39]), "f32", "element 0 is 1e+39,"),
        (np.float32([1]), "i64", "its type is f32, and the model needs i64"),
        (np.float32([1]), "f16", "its type is f32, and the model needs f16"),
    ],
)
def test_an_input_that_would_change(keel, tmp_path, given, element_type, cause):
    message = keel.refusal("explain", identity(tmp_path, element_type), inputs={"x": given})
    assert all(word in message for word in ["input 'x'", ".npy", cause]), message


def test_paths_with_spaces_and_accents(keel, tmp_path):
    keel.folder = tmp_path / "mes modèles, été=1 [模型]"
    model = product(keel.folder).save()
    for suffix in (".bin", ".xml"):
        renamed = model.with_suffix(suffix).rename(keel.folder / f"Größe 1.5{suffix}")
    plan = keel.folder / "à faire.json"
    plan.write_text('// Mine\r\n{"version": 1, "nodes": {"größe": {"ACC": "F32"}}}', "utf-8-sig")
    assert_runs(keel, renamed, "--plan", plan, CACHE_DIR=keel.folder / "caché")


def test_properties_in_any_case(keel, tmp_path):
    ir = product(tmp_path)
    ir.own_properties(Inference_Precision_Hint="F16")
    [step] = keel.steps(ir.save(), "--shape=x=2,3", keel_narrowest="Yes", Execution_Mode_Hint="performance")
    assert step["store"] == "f16"


def test_a_folder_stands_for_its_model(keel, core, tmp_path):
    folder = tmp_path / "export"
    model = product(folder).save()
    for name in ("openvino_tokenizer.xml", "openvino_detokenizer.xml", "._model.xml", "model.onnx"):
        (folder / name).write_text("not the model")
    assert_runs(keel, folder)
    np.testing.assert_array_equal(core.compile_model(folder, "cpu")(X)[0], X @ WEIGHTS)
    np.save(tmp_path / "x.npy", X)
    assert keel.call("explain", "-i", f"x={tmp_path / 'x.npy'}", folder).returncode == 0

    shutil.copy(model, folder / "encoder.XML")
    assert "holds 2 models: give one of encoder.XML, model.xml" in keel.refusal("explain", folder)


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("model.onnx", ONNX, "no ONNX model: it holds no graph"),
        ("download", ONNX, "no ONNX model: it holds no graph"),
        ("model.onnx", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("model.onnx_data", b"", "give the model's .onnx"),
        ("model.ort", b"", "give the .onnx file"),
        ("model.gguf", GGUF, "GGUF.*llama.cpp"),
        ("download", GGUF, "GGUF.*llama.cpp"),
        ("model.safetensors", b"", "optimum-cli"),
        ("model.bin", random(4).tobytes(), "give the model's .xml"),
        ("model.xml", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_another_format_gets_advice(keel, tmp_path, name, content, advice):
    (tmp_path / name).write_bytes(content)
    assert re.search(f"{name}: .*{advice}", keel.refusal("explain", tmp_path / name))


def test_a_folder_with_no_ir(keel, tmp_path):
    assert "holds no model's .xml" in keel.refusal("explain", tmp_path)
    (tmp_path / "model.gguf").write_bytes(GGUF)
    assert "model.gguf: this is a GGUF model" in keel.refusal("explain", tmp_path)
