"""What the region pass takes and leaves, and the loading of the extension."""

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
from lacking import REASON, TYPE, lacking
from onnx.numpy_helper import from_array
from oracle import IN_F32

RANDOM = np.random.default_rng(0)
X, FIRST, SECOND = (RANDOM.standard_normal(shape).astype(np.float32) for shape in [(2, 8, 4, 4), (4, 4), (4, 4)])


@pytest.fixture
def offload(opencl, cache):
    return lambda model: keel.openvino.offload(model, opencl, {"CACHE_DIR": cache})


def run(model, *inputs):
    return ov.Core().compile_model(model, "CPU", IN_F32)(inputs)


def test_an_op_that_keel_lacks_stays_with_openvino(offload, tmp_path):
    source = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        around (float[N, 8, 4, 4] x) => (float[N, 8, 4, 4] y, float[N, 8, 4, 4] early) {
            product = MatMul(x, first)
            early = Relu(product)
            normalised = LRN<size = 3>(early)
            skipped = Add(normalised, product)
            y = MatMul(skipped, second)
        }""")
    source.graph.initializer.extend([from_array(FIRST, "first"), from_array(SECOND, "second")])
    onnx.save(source, tmp_path / "m.onnx")
    model = ov.Core().read_model(tmp_path / "m.onnx")
    (norm,) = (node for node in model.get_ops() if node.get_type_name() == "LRN")
    norm.output(0).replace(lacking(norm.input_value(0).node).output(0))
    right = run(model, X)

    report = offload(model)
    assert [len(region.nodes) for region in report.regions] == [2, 2]
    assert [(left.type, left.reason) for left in report.left] == [(TYPE, REASON)]
    assert "Keel took 4 nodes in 2 regions, and left 1" in str(report)
    assert {node.get_type_name() for node in model.get_ops()} == {
        "Parameter",
        "Constant",
        "KeelRegion",
        TYPE,
        "Result",
    }
    got = run(model, X)
    for name in ("y", "early"):
        np.testing.assert_allclose(got[name], right[name], atol=1e-5)


def test_a_declined_op_is_left_with_its_reason_whatever_its_types(offload):
    text = ops.parameter([2], ov.Type.string)
    (left,) = offload(ov.Model([ov.opset15.string_tensor_unpack(text).output(0)], [text])).left
    assert left.reason.startswith("unknown op: Keel has no StringTensorUnpack: its tensors hold strings")


def test_outputs_of_types_that_the_host_changes_and_shapes_that_depend_on_data(offload):
    x = ops.parameter([-1, 4], np.float32)
    positive = ops.greater(x, np.float32(0))
    indices = ops.topk(x, 2, 1, "max", "value", "i64").output(1)
    model = ov.Model([positive.output(0), indices, ops.non_zero(positive).output(0)], [x])
    assert offload(model).left == []
    for rows in (FIRST, FIRST[:1] * 0, SECOND[1:]):
        got = run(model, rows)
        for output, right in zip(
            got.values(), [rows > 0, np.argsort(-rows, stable=True)[:, :2], np.array(np.nonzero(rows > 0))], strict=True
        ):
            np.testing.assert_array_equal(output, right, strict=True)


@pytest.mark.parametrize(
    ("kind", "value"), [(np.int64, 1_700_000_000_000), (np.uint64, 2**40), (np.uint32, 3_000_000_000)]
)
def test_a_large_integer_input_reaches_floats_whole(offload, kind, value):
    x = ops.parameter([1], kind)
    model = ov.Model([ops.multiply(ops.convert(x, np.float32), np.float32(0.5))], [x])
    assert len(offload(model).regions) == 1
    assert run(model, kind([value]))[0] == np.float32(value / 2)


def test_an_integer_output_that_the_host_would_cut_is_an_error_but_for_the_ends_of_i64(offload):
    def chosen(value):
        x = ops.parameter([99], np.float32)
        model = ov.Model([ops.select(ops.greater(ops.tanh(x), np.float32(0)), np.int64(value), np.int64(0))], [x])
        offload(model)
        return run(model, np.ones(99, np.float32))[0][0]

    assert chosen(2**63 - 1) == 2**31 - 1
    with pytest.raises(RuntimeError, match="does not fit the i32"):
        chosen(2**40)


def test_weights_in_a_form_that_keel_lacks_keep_their_matmul_with_openvino(offload):
    x = ops.parameter([4, 4], np.float32)
    bits = ops.convert(ops.constant(FIRST > 0, ov.Type.u1), np.float32)
    model = ov.Model([ops.tanh(ops.matmul(x, ops.multiply(bits, np.float32(2)), False, False))], [x])
    report = offload(model)
    assert [left.type for left in report.left if "Constant" not in left.type] == ["Convert", "Multiply", "MatMul"]
    np.testing.assert_allclose(run(model, SECOND)[0], np.tanh(SECOND @ (2 * (FIRST > 0))), atol=1e-5)


def test_a_refusal_leaves_the_model_as_it_was(opencl, core):
    x = ops.parameter([4], np.float32)
    model = ov.Model([ops.relu(x)], [x])
    for device, properties, cause in [
        ("cl:99", {}, "cl:99"),
        (opencl, {"NO_SUCH": 1}, "NO_SUCH"),
        (opencl, {"KEEL_FALLBACK": "relu,absent"}, "KEEL_FALLBACK names 'absent'"),
    ]:
        with pytest.raises(keel.InputError, match=cause):
            keel.openvino.offload(model, device, properties)
    assert "Relu" in {node.get_type_name() for node in model.get_ops()}
    with pytest.raises(keel.InputError, match=r"takes an openvino\.Model, not a keel"):
        keel.openvino.offload(core)


def test_a_bad_index_is_an_exception_of_the_hosts_and_the_request_goes_on(offload):
    index = ops.parameter([1], np.int64)
    model = ov.Model([ops.gather(FIRST, index, 0)], [index])
    offload(model)
    request = ov.Core().compile_model(model, "CPU", IN_F32).create_infer_request()
    with pytest.raises(RuntimeError, match="outside"):
        request.infer([np.int64([4])])
    np.testing.assert_array_equal(request.infer([np.int64([3])])[0], FIRST[3:])


WITHOUT_A_DRIVER = """
import keel, numpy, openvino as ov
core, by_regions = ov.Core(), ov.Core().read_model("model.xml")
core.add_extension(keel.openvino.extension_path())
print(keel.openvino.offload(by_regions))
x = numpy.float32([[10, 1]])
for model in (core.read_model("model.xml"), by_regions):
    print(any("Keel" in op.get_type_name() for op in model.get_ops()), core.compile_model(model, "CPU")(x)[0])
"""


def test_with_no_opencl_device_openvino_keeps_the_model(tmp_path):
    x = ops.parameter([1, 2], np.float32)
    ov.save_model(ov.Model([ops.matmul(x, np.float32([[2], [3]]), False, False)], [x]), tmp_path / "model.xml", False)
    env = os.environ | {"OCL_ICD_VENDORS": f"{tmp_path}/", "KEEL_DEVICE": "", "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_A_DRIVER], cwd=tmp_path, env=env, capture_output=True, text=True, check=True
    )
    assert done.stdout.endswith("(MatMul): there is no usable OpenCL device\n" + 2 * "False [[23.]]\n")
    assert (done.stderr.count("\n"), "so OpenVINO keeps the model" in done.stderr) == (1, True)


OTHER_RELEASE = """
import keel, numpy, openvino as ov, openvino.opset13 as ops
x = ops.parameter([1], numpy.float32)
model = ov.Model([ops.relu(x)], [x])
for way_in in (lambda: ov.Core().add_extension(keel.openvino.extension_path()), lambda: keel.openvino.offload(model)):
    try:
        way_in()
    except RuntimeError as error:
        print(error)
print(ov.compile_model(model, "CPU")(numpy.float32([7]))[0])
"""


def test_another_release_is_told_what_to_build_and_carries_on(require):
    folder = Path(os.environ.get("KEEL_DEV_CACHE", "")) / "openvino-2025.4.1"
    require(folder.exists(), "./dev test hosts installs another release of OpenVINO")
    path = os.pathsep.join([str(folder), *sys.path])
    output = subprocess.check_output(
        [sys.executable, "-c", OTHER_RELEASE], env=os.environ | {"PYTHONPATH": path}, text=True
    )
    assert [output.count("OpenVINO 2025.4.1"), output.count("`keel build-host openvino`")] == [2, 2]
    assert output.endswith("[7.]\n")
