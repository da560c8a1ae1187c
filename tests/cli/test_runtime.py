"""Fusion, folding, dynamic shapes and the fallback, against NumPy."""

import numpy as np
import pytest
from ir import Ir, random


def dense_block(folder):
    ir = Ir(folder)
    x = ir.parameter("x", "?,?,32")
    weights, bias = random(32, 32, seed=1), random(32, seed=2)
    product = ir.op("MatMul", x, ir.op("Transpose", weights.T.copy(), [1, 0], name="folded"), name="fc")
    active = ir.op("ReLU", ir.op("Add", product, bias, name="bias"), name="relu")
    scaled = ir.op("Multiply", ir.op("Add", active, x, name="residual"), 0.5)

    def reference(values):
        exponentials = np.exp((np.maximum(values.astype(np.float64) @ weights + bias, 0) + values) / 2)
        return exponentials / exponentials.sum(axis=-1, keepdims=True)

    return ir.save(ir.op("SoftMax", scaled, axis=-1, name="softmax")), reference


@pytest.mark.parametrize("shape", [(1, 1, 32), (2, 3, 32), (3, 23, 32), (0, 4, 32)])
def test_dynamic_shapes(each_keel, tmp_path, shape):
    model, reference = dense_block(tmp_path)
    x = random(*shape)
    np.testing.assert_allclose(each_keel.run(model, {"x": x})[0], reference(x), rtol=1e-5)


def test_explain_names_what_is_fused_and_folded(keel, tmp_path):
    first, second = keel.steps(dense_block(tmp_path)[0], "--shape=x=1,20,32")
    assert {"fc", "folded", "bias", "relu", "residual"} <= set(first["nodes"])
    assert (first["op"], first["device"], second["op"]) == ("fully_connected", "cl:0", "softmax")
    assert all(entry["kernel"] != first["kernel"] and entry["reason"] for entry in first["rejected"])
    assert len(first["rejected"]) > 10


@pytest.mark.parametrize(
    ("properties", "places"),
    [
        ({"KEEL_FALLBACK": "relu"}, ["cl:0", "cpu", "cl:0", "cl:0"]),
        ({"KEEL_FALLBACK": "MatMul,softmax"}, ["cpu", "cl:0", "cpu"]),
        ({"KEEL_FUSION": "NO"}, ["cl:0"] * 5),
    ],
)
def test_node_by_node(keel, tmp_path, properties, places):
    model, reference = dense_block(tmp_path)
    inputs = {"x": random(1, 20, 32)}
    assert [step["device"] for step in keel.steps(model, inputs=inputs, **properties)] == places
    np.testing.assert_allclose(keel.run(model, inputs, **properties)[0], reference(inputs["x"]), rtol=1e-5)


def test_a_forced_variant_runs(keel, tmp_path):
    model, reference = dense_block(tmp_path)
    inputs, forced = {"x": random(1, 20, 32)}, ["fc_bf_tiled_f32_32x32_local", "softmax_team64"]
    assert [step["kernel"] for step in keel.steps(model, inputs=inputs, KEEL_VARIANT=",".join(forced))] == forced
    got = keel.run(model, inputs, KEEL_VARIANT=",".join(forced))[0]
    np.testing.assert_allclose(got, reference(inputs["x"]), rtol=1e-5)
    refused = keel.call("explain", model, inputs=inputs, KEEL_VARIANT="fc_bf_tiled_q8_1x1_portable")
    assert "cannot run node 'fc' (MatMul): f32 weights are not integers" in refused.stderr


def test_a_fused_operand_may_widen_the_output(each_keel, tmp_path):
    ir = Ir(tmp_path)
    weights = random(5, 7)
    model = ir.save(ir.op("Add", ir.op("MatMul", ir.parameter("x", "?,5"), weights), ir.parameter("y", "?,?,?")))
    inputs = {"x": random(1, 5), "y": random(2, 3, 1)}
    np.testing.assert_allclose(each_keel.run(model, inputs)[0], inputs["x"] @ weights + inputs["y"], atol=1e-6)


def test_an_op_with_no_kernel_falls_back_inside_the_graph(keel, tmp_path):
    ir = Ir(tmp_path)
    a, b = ir.parameter("a", "3", "i64"), ir.parameter("b", "3", "i64")
    model = ir.save(ir.op("Add", ir.op("Divide", ir.op("Negative", a), b, name="ratio"), a))
    inputs = {"a": np.int64([7, -7, 8]), "b": np.int64([2, 2, 4])}
    assert [step["device"] for step in keel.steps(model)] == ["cl:0", "cpu", "cl:0"]
    assert keel.run(model, inputs)[0].tolist() == [3, -4, 6]
    inputs["b"][1] = 0
    assert "'ratio' (Divide): an integer is divided by zero" in keel.refusal(
        "run", model, "-o", tmp_path, inputs=inputs
    )


def test_a_shape_that_depends_on_data(keel, tmp_path):
    ir = Ir(tmp_path)
    length = ir.op("ReduceSum", ir.parameter("mask", "?", "i64"), [0], keep_dims="true")
    model = ir.save(ir.op("Negative", ir.op("Slice", ir.parameter("x", "?"), [0], length, [1])))
    assert keel.run(model, {"mask": np.int64([1, 1, 0]), "x": np.float32([1, 2, 3])})[0].tolist() == [-1, -2]


def test_results_that_no_kernel_makes(each_keel, tmp_path):
    ir = Ir(tmp_path)
    x = ir.parameter("x", "?,3", "f16")
    model = ir.save(x, ir.op("ShapeOf", x), ir.const(np.float32([5])), ir.op("Transpose", x, [1, 0]), x)
    values = random(2, 3).astype(np.float16)
    right = [values, np.int64([2, 3]), np.float32([5]), values.T, values]
    for got, wanted in zip(each_keel.run(model, {"x": values}), right, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_bench_times_each_step(keel, tmp_path):
    result = keel.json("bench", dense_block(tmp_path)[0], "--shape=x=1,20,32", "--runs=3")
    assert result["runs"] == 3
    assert 0 < result["min_ms"] <= result["median_ms"]
    assert result["compile_ms"] > 0
    assert [step["ms"] > 0 for step in result["steps"]] == [True, True]


def test_a_shape_that_the_device_computes(keel, tmp_path):
    ir = Ir(tmp_path)
    product = ir.op("MatMul", ir.parameter("x", "1,2"), np.float32([[1, 0], [0, 7]]), name="fc")
    model = ir.save(ir.op("Range", 0.0, ir.op("ReduceMax", product, [0, 1]), 0.75))
    np.testing.assert_allclose(keel.run(model, {"x": np.float32([[1, 1]])})[0], 0.75 * np.arange(10), rtol=1e-6)
    assert keel.step_of("fc", model)["device"] == "cl:0"


def test_weights_stay_packed_behind_a_half_cast_and_a_leading_axis(keel, tmp_path):
    ir = Ir(tmp_path)
    scaled = ir.op("Multiply", ir.op("Convert", np.int8([[[1, 2], [3, 4]]]), destination_type="f32"), 0.5)
    weights = ir.op("Convert", scaled, destination_type="f16")
    model = ir.save(ir.op("MatMul", ir.parameter("x", "1,2", "f16"), weights, name="fc"))
    assert keel.step_of("fc", model)["src"] == "q8"
    assert keel.run(model, {"x": np.float16([[127, 1]])})[0].tolist() == [[[65, 129]]]


def test_integer_arithmetic_on_codes_wraps(keel, tmp_path):
    ir = Ir(tmp_path)
    wrapped = ir.op("Convert", ir.op("Subtract", np.uint8([[1, 9]]), np.uint8([2])), destination_type="f32")
    model = ir.save(ir.op("MatMul", ir.parameter("x", "1,1"), ir.op("Multiply", wrapped, 2.0)))
    assert keel.run(model, {"x": np.float32([[1]])})[0].tolist() == [[510, 14]]


def test_the_model_may_follow_an_option_that_takes_several_values(keel, tmp_path):
    model = dense_block(tmp_path)[0]
    assert len(keel.json("explain", "--shape", "x=1,20,32", model)["steps"]) == 2
