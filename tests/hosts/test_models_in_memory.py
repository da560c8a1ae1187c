"""An openvino.Model wherever the Python package takes a model, and query_model."""

import gc
import os
import subprocess
import sys
from pathlib import Path

import keel
import numpy as np
import onnx.parser
import openvino as ov
import openvino.opset13 as ops
import pytest
from ir import random
from lacking import lacking
from onnx_models import save
from openvino.preprocess import ColorFormat, PrePostProcessor, ResizeAlgorithm
from oracle import IN_F32
from test_control_flow import choice, doubling, scan
from test_openvino_state import decode, decoder

X, WEIGHTS = random(2, 8), random(8, 4, seed=1)


def on_stock(model, inputs):
    return ov.Core().compile_model(model, "CPU", IN_F32)(inputs).to_tuple()


def assert_like_stock(core, model, inputs, atol=1e-5):
    for got, right in zip(core.compile_model(model, "cpu")(inputs).to_tuple(), on_stock(model, inputs), strict=True):
        np.testing.assert_allclose(got, right, atol=atol, strict=True)


def layer(weights=WEIGHTS):
    x = ops.parameter([ov.Dimension(1, 5), 8], np.float32, name="x")
    return ov.Model([ops.relu(ops.matmul(x, weights, False, False, name="fc"), name="relu")], [x], "layer")


def test_ports_keep_their_order_names_and_bounds(core):
    first = ops.parameter([ov.Dimension(1, 5), -1], np.float32, name='<"&\n>')
    second = ops.parameter(ov.PartialShape.dynamic(), np.int64, name="any rank")
    first.output(0).set_names({"b", "a,ü"})
    model = ov.Model([ops.negative(second), ops.relu(first)], [first, second])
    model.output(1).set_names({"y"})
    read = core.read_model(model)
    assert [(port.names, str(port.partial_shape)) for port in read.inputs] == [
        ({"b", "a,ü"}, "[1..5,?]"),
        ({"any rank"}, "[...]"),
    ]
    assert read.get_node('<"&\n>').get_type_name() == "Parameter"
    results = core.compile_model(read, "cpu")({"a,ü": X, "any rank": ov.Tensor(np.int64([3]))})
    assert (results[0].tolist(), results["y"].tolist()) == ([-3], np.maximum(X, 0).tolist())


def test_an_openvino_tensor_of_another_type_is_refused(core):
    with pytest.raises(keel.InputError, match="input 'x' is f32, and its tensor is bf16"):
        core.compile_model(layer(), "cpu")(ov.Tensor(ov.Type.bf16, [2, 8]))


def test_the_model_may_change_or_go_once_it_is_read(core):
    model = layer()
    read = core.read_model(model)
    model.reshape([3, 8])
    del model
    gc.collect()
    others = [layer(WEIGHTS * 0) for _ in range(8)]
    np.testing.assert_allclose(core.compile_model(read, "cpu")(X)[0], np.maximum(X @ WEIGHTS, 0), atol=1e-6)
    assert not core.compile_model(others[0], "cpu")(X)[0].any()


def test_a_compiled_model_lets_go_of_the_weights(core):
    weights = WEIGHTS.copy()
    before = sys.getrefcount(weights)
    compiled = core.compile_model(layer(ops.constant(weights, shared_memory=True)), "cpu")
    gc.collect()
    assert sys.getrefcount(weights) == before
    weights[:] = 0
    np.testing.assert_allclose(compiled(X)[0], np.maximum(X @ WEIGHTS, 0), atol=1e-6)


def test_marks_and_the_models_own_properties_come_along(core, tmp_path):
    model = layer()
    nodes = {node.friendly_name: node for node in model.get_ops()}
    nodes["fc"].get_rt_info()["keel.acc"] = "bf16"
    nodes["relu"].get_rt_info()["precise_0"] = ""
    model.set_rt_info("f16", ["runtime_options", "KV_CACHE_PRECISION"])
    assert core.read_model(model).get_node("fc").get_contract().acc == keel.Precision.bf16
    # OpenVINO's reader keeps a mark under another key.
    ov.serialize(model, tmp_path / "m.xml")
    for each in (model, ov.Core().read_model(tmp_path / "m.xml")):
        assert core.read_model(each).get_node("relu").get_contract().store == keel.Precision.f32
        assert core.compile_model(each, "cpu").get_property("KV_CACHE_PRECISION") == keel.Type.f16


def test_openvinos_own_values_serve_as_properties(core):
    hint = ov.properties.hint
    config = {hint.inference_precision: ov.Type.f16, hint.performance_mode: hint.PerformanceMode.THROUGHPUT}
    compiled = core.compile_model(layer(), "cpu", config)
    assert compiled.get_property("INFERENCE_PRECISION_HINT") == keel.Type.f16
    assert compiled.get_property("PERFORMANCE_HINT").name == "THROUGHPUT"


def test_state(core):
    right = decode(ov.Core().compile_model(decoder("plain"), "CPU", IN_F32))
    np.testing.assert_allclose(decode(core.compile_model(decoder("plain"), "cpu")), right, atol=1e-4 * abs(right).max())


@pytest.mark.parametrize(
    ("write", "inputs"),
    [
        (lambda folder: scan(folder, -1, 0, -1), [random(2, 6), random(2, 1), np.array(4), np.array(True)]),
        (lambda folder: doubling(folder, 3), [np.float32([1, -2, 3])]),
        (choice, [random(2, 3), np.array(False)]),
    ],
)
def test_bodies_give_what_their_file_does(core, tmp_path, write, inputs):
    path = write(tmp_path)
    got, right = (core.compile_model(model, "cpu")(inputs) for model in (ov.Core().read_model(path), path))
    assert [each.tolist() for each in got.values()] == [each.tolist() for each in right.values()]


def test_a_tensor_iterator(core):
    x, part, total = (ops.parameter(shape, np.float32) for shape in ([2, 8], [2, 1], [2, 1]))
    step = ops.add(ops.tanh(total), part).output(0)
    iterator = ops.tensor_iterator()
    iterator.set_body(ov.Model([step], [total, part]))
    iterator.set_sliced_input(part, x.output(0), 0, 1, 1, -1, 1)
    iterator.set_merged_input(total, ops.constant(random(2, 1)).output(0), step)
    outputs = [iterator.get_concatenated_slices(step, 0, 1, 1, -1, 1), iterator.get_iter_value(step, -1)]
    assert_like_stock(core, ov.Model(outputs, [x]), X)


def test_what_a_preprocessor_built(core):
    x = ops.parameter([1, 3, 4, 4], np.float32)
    steps = PrePostProcessor(ov.Model([ops.convolution(x, random(2, 3, 3, 3), [1, 1], [0, 0], [0, 0], [1, 1])], [x]))
    given = steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    given.set_color_format(ColorFormat.BGR).set_spatial_dynamic_shape()
    changes = steps.input().preprocess().convert_element_type(ov.Type.f32).convert_color(ColorFormat.RGB)
    changes.resize(ResizeAlgorithm.RESIZE_LINEAR).mean([120, 110, 100]).scale(60)
    steps.input().model().set_layout(ov.Layout("NCHW"))
    assert_like_stock(core, steps.build(), np.uint8(random(1, 9, 7, 3) * 127 + 128), atol=1e-4)


def test_what_convert_model_gave(core, tmp_path, monkeypatch):
    monkeypatch.setenv("CI", "true")  # OpenVINO's converter then sends no usage report
    source = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        m (float[N, 8] x) => (float[N, 8] y) { t = Tanh(x)  y = Softmax(t) }""")
    assert_like_stock(core, ov.convert_model(save(source, tmp_path)), {"x": X})


def test_an_audit_can_write_a_marked_copy(core, tmp_path):
    model, x = layer(np.full((8, 4), 1000, np.float32)), np.full((2, 8), 100, np.float32)
    report = keel.audit(model, x, "cpu", half=True, mark=tmp_path / "marked.xml", core=core)
    assert (report.first_fault.node, report.repaired) == ("fc", True)
    assert core.read_model(tmp_path / "marked.xml").get_node("fc").get_contract().acc == keel.Precision.f32
    assert on_stock(tmp_path / "marked.xml", x)[0].tolist() == [[8e5] * 4] * 2


ANOTHER_RELEASE = """
import keel, numpy, openvino as ov, openvino.opset13 as ops, resource
x = ops.parameter([1], numpy.float32)
model = ov.Model([ops.add(x, numpy.float32([2]))], [x])
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
print(ov.get_version()[:6], keel.compile_model(model, "cpu")(numpy.float32([7]))[0])
"""


def test_a_model_of_another_release_is_read_and_no_file_is_written(require):
    folder = Path(os.environ.get("KEEL_DEV_CACHE", "")) / "openvino-2025.4.1"
    require(folder.exists(), "./dev test hosts installs another release of OpenVINO")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path])}
    assert subprocess.check_output([sys.executable, "-c", ANOTHER_RELEASE], env=environment) == b"2025.4 [9.]\n"


def with_lacking_ops():
    x, text = ops.parameter([1, 1, 2, 8], np.float32, name="x"), ops.parameter([2], ov.Type.string, name="text")
    after = ops.tanh(lacking(ops.relu(x, name="before"), name="old"), name="after")
    lengths = ops.negative(ov.opset15.string_tensor_unpack(text, name="unpack").output(1), name="ends")
    return ov.Model([ops.result(after, name="y"), ops.result(lengths, name="z")], [x, text], "mixed")


def test_a_refusal_names_the_model_the_node_and_the_reason(core):
    with pytest.raises(keel.InputError, match=r"^openvino.Model 'mixed': .*StringTensorUnpack \(node 'unpack': its t"):
        core.compile_model(with_lacking_ops(), "cpu")
    with pytest.raises(TypeError, match=r"from a path or from an openvino\.Model, not from Core"):
        core.read_model(ov.Core())


def test_query_model_leaves_out_what_keel_lacks(core, tmp_path, opencl):
    ov.save_model(model := with_lacking_ops(), tmp_path / "m.xml")
    for source in (model, tmp_path / "m.xml", tmp_path):
        supported = core.query_model(source, opencl)
        assert {node.friendly_name for node in model.get_ops()} - set(supported) == {"old", "text", "unpack"}
        assert set(supported.values()) == {opencl}


def test_query_model_lists_what_openvino_does_of_a_model_that_both_run(core):
    model = layer()
    for source in (model, core.read_model(model)):
        assert core.query_model(source, "cpu") == dict.fromkeys(ov.Core().query_model(model, "CPU"), "cpu")


def test_query_model_of_onnx(core, tmp_path):
    source = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17, "own": 1]>
        m (float[4] x) => (float[4] y) <float[4] odd> { t = Tanh(x)  odd = own.Twist(t)  [last] y = Relu(odd) }""")
    assert core.query_model(save(source, tmp_path), "cpu") == {"t": "cpu", "last": "cpu"}


def test_query_model_refuses_damage_and_bad_arguments(core, tmp_path):
    ov.save_model(layer(), path := tmp_path / "m.xml")
    for device, properties, cause in [("cl:99", {}, "cl:99"), ("cpu", {"NO_SUCH": 1}, "NO_SUCH")]:
        with pytest.raises(keel.InputError, match=cause):
            core.query_model(path, device, properties)
    path.with_suffix(".bin").write_bytes(b"short")
    with pytest.raises(keel.InputError, match=r"m\.xml: node .* truncated"):
        core.query_model(path, "cpu")
