"""Models, properties, and the small value types."""

import os
import subprocess
import sys
from pathlib import Path

import keel as ov
import numpy as np
import pytest
from ir import Ir, random
from keel import properties
from keel.properties import hint


def test_ports_describe_themselves(core, layer):
    model = core.read_model(layer.path)
    x, bias = model.inputs
    assert (x.any_name, x.element_type, str(x.partial_shape), bias.shape) == ("x", ov.Type.f32, "[?,8]", (4,))
    assert model.output("total").get_names() == {"sum", "total"}
    with pytest.raises(RuntimeError, match="dynamic"):
        x.get_shape()
    with pytest.raises(ov.InputError, match="2 outputs"):
        model.output()


def test_reshape_narrows_and_widens_again(core, layer):
    model = core.read_model(layer.path)
    output = model.output(0)
    model.reshape({"x": [5, 8]})
    assert (output.shape, model.is_dynamic()) == ([5, 4], False)
    model.reshape([[(2, 3), 8], [4]])
    compiled = core.compile_model(model, "cpu")
    assert compiled.input(0).partial_shape == ov.PartialShape("2..3,8")
    assert compiled(layer.inputs)[0] == layer.right()
    with pytest.raises(ov.InputError, match="at most 3"):
        compiled({"x": random(4, 8)})


def test_reshape_changes_a_fixed_batch(core, tmp_path, device):
    ir, weights, x = Ir(tmp_path), random(8, 4), random(3, 8)
    model = core.read_model(ir.save(ir.op("MatMul", ir.parameter("x", "1,8"), weights)))
    model.reshape([-1, 8])
    assert model.output().partial_shape == [-1, 4]
    assert core.compile_model(model, device)(x)[0] == pytest.approx(x @ weights, abs=64 * 2.0**-24)


def shaped_like_its_input(folder, shape):
    ir = Ir(folder)
    return ir.save(ir.op("Broadcast", 1.0, ir.op("ShapeOf", ir.parameter("x", shape), name="sizes")))


@pytest.mark.parametrize("shape", ["?,8", "1,8"])
def test_reshape_follows_shape_arithmetic(core, tmp_path, shape):
    model = core.read_model(shaped_like_its_input(tmp_path, shape))
    for rows in (2, 3):
        model.reshape([rows, 8])
        assert model.output().shape == core.compile_model(model, "cpu")(random(rows, 8))[0].shape == (rows, 8)


def test_a_reshape_that_cannot_be_right_is_refused_and_changes_nothing(core, layer):
    model = core.read_model(layer.path)
    with pytest.raises(ov.InputError, match="'fc'"):
        model.reshape({"x": [3, 9]})
    assert core.compile_model(model, "cpu")(layer.inputs)[0] == layer.right()


def test_nodes_take_contracts_and_can_be_exposed(core, layer):
    model = core.read_model(layer.path)
    node = next(node for node in model.get_ops() if node.get_type_name() == "MatMul")
    assert [node.set_acc("q8"), node.set_src("f32", 0), node.set_acc(ov.Type.f16)] == [False, False, True]
    assert (node.friendly_name, node.get_contract().acc) == ("fc", ov.Precision.f16)
    with pytest.raises(ov.InputError, match="not one of"):
        node.set_store("f17")
    added = model.add_outputs(["add", node.output(0), "sum"])
    results = core.compile_model(model, "cpu")(layer.inputs)
    assert added == [model.output(2), model.output(1), model.output(0)]
    assert results[added[0]] == pytest.approx(results["fc"] + layer.bias)


def test_properties_take_and_give_python_values(layer, tmp_path):
    core = ov.Core()
    core.set_property({properties.cache_dir: tmp_path, hint.dynamic_quantization_group_size: 64})
    core.set_property("cpu", hint.execution_mode(hint.ExecutionMode.ACCURACY))
    config = {properties.enable_profiling(): True, hint.inference_precision: ov.Type.f16, "PERFORMANCE_HINT": "latency"}
    compiled = core.compile_model(layer.path, "cpu", config)
    expected = {
        "CACHE_DIR": str(tmp_path),
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 64,
        "EXECUTION_MODE_HINT": hint.ExecutionMode.ACCURACY,
        "PERF_COUNT": True,
        "INFERENCE_PRECISION_HINT": ov.Type.f16,
        "PERFORMANCE_HINT": hint.PerformanceMode.LATENCY,
    }
    assert {name: compiled.get_property(name) for name in expected} == expected
    for name in core.get_property("cpu", properties.supported_properties):
        assert core.get_property("cpu", name) is not None


def test_a_hint_about_threads_warns_and_an_unknown_property_is_refused(core, layer):
    with pytest.warns(UserWarning, match="NUM_STREAMS has no effect"):
        core.compile_model(layer.path, "cpu", {properties.streams.num: 2})
    with pytest.raises(ov.InputError, match="no property 'PERF_CUONT'"):
        core.compile_model(layer.path, "cpu", {"PERF_CUONT": True})


def test_bad_files_and_devices_are_named(core, layer, tmp_path):
    with pytest.raises(ov.InputError, match=r"absent\.xml"):
        core.read_model(tmp_path / "absent.xml")
    (tmp_path / "odd.xml").write_bytes(b"<\xff\xfe/>")
    with pytest.raises(ov.InputError, match="not an OpenVINO IR"):
        core.read_model(tmp_path / "odd.xml")
    with pytest.raises(ov.InputError, match="no device 'GPU'"):
        core.compile_model(layer.path, "GPU")


def test_a_tensor_copies_or_shares():
    array = np.arange(6, dtype=np.int32).reshape(2, 3)
    copied, shared = ov.Tensor(array), ov.Tensor(array, shared_memory=True)
    halves = ov.Tensor(array, ov.Shape([12]), ov.Type.u16)
    array[0, 0] = 0x70007
    assert (copied.data[0, 0], shared.data[0, 0], halves.data[1]) == (0, 0x70007, 7)
    assert (shared.element_type, shared.shape, shared.size, shared.byte_size) == (ov.Type.i32, [2, 3], 6, 24)
    assert ov.Tensor(type=np.float16, shape=[2]).data.dtype == np.float16
    for arguments in [(array.T, True), (array, [7]), (ov.Type.u4, [2]), (np.array([1j]),), (ov.Type.f32, [-1])]:
        with pytest.raises(ov.InputError):
            ov.Tensor(*arguments)


@pytest.mark.parametrize("size", [-2, (3, 2), "1...2", "x", (1, 2, 3), 2**63])
def test_a_dimension_must_make_sense(size):
    with pytest.raises(ov.InputError):
        ov.Dimension(size)


def test_the_package_needs_no_library_path_and_may_come_after_numpy(layer, device, cache):
    """NumPy loads the system's C++ runtime, which is older than the one that conda-forge's libraries bring."""
    script = f"""
import numpy, keel
compiled = keel.compile_model({str(layer.path)!r}, {device!r}, dict(CACHE_DIR={str(cache)!r}))
print(compiled([numpy.ones((3, 8)), numpy.ones(4)])[0].shape)
"""
    env = {**os.environ, "LD_LIBRARY_PATH": "", "PYTHONPATH": str(Path(ov.__file__).parents[1])}
    assert subprocess.check_output([sys.executable, "-c", script], env=env, text=True) == "(3, 4)\n"
