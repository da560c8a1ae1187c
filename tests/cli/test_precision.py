"""The contract from each of its sources, seen in results and in `explain`."""

import json

import numpy as np
import pytest
from ir import Ir, mark, state

HALF_GPU = {"INFERENCE_PRECISION_HINT": "f16", "KEEL_NARROWEST": "YES"}


def plan(folder, nodes):
    path = folder / "plan.json"
    path.write_text(json.dumps({"version": 1, "nodes": nodes}))
    return f"--plan={path}"


def types(step):
    return step["acc"], step["src"], step["store"]


def overflowing_layer(folder, version=11):
    """The integer sum is 1016, the weight scale 127 and the activation scale 2^-7."""
    ir = Ir(folder, version)
    x = np.zeros((1, 128), np.float32)
    x[0, 0] = 127 / 128
    return ir, ir.int8_matmul(ir.parameter("x", "?,128"), np.full((2, 128), 8), 127), {"x": x}


def test_the_first_overflow(each_keel, tmp_path):
    ir, fc, inputs = overflowing_layer(tmp_path)
    model = ir.save(fc)
    half = plan(tmp_path, {"fc": {"acc": "f16", "scale_order": "weight_first"}})
    group = {"DYNAMIC_QUANTIZATION_GROUP_SIZE": 128}
    assert each_keel.run(model, inputs, half, KEEL_NARROWEST="YES", **group)[0][0, 0] == np.inf
    assert each_keel.run(model, inputs, **group)[0][0, 0] == 1008.0625
    assert each_keel.run(model, inputs, half, **group)[0][0, 0] == 1008.0625


def test_a_node_and_a_plan_combine_to_what_both_allow(keel, tmp_path):
    ir, fc, _ = overflowing_layer(tmp_path)
    model = ir.save(state(fc, acc="f16", src="q4", store="f16"))
    assert types(keel.step_of("fc", model, "--shape=x=1,128", KEEL_NARROWEST="YES")) == ("f16", "q4", "f16")
    other = plan(tmp_path, {"fc": {"acc": "bf16", "src": "f16"}})
    assert types(keel.step_of("fc", model, "--shape=x=1,128", other, KEEL_NARROWEST="YES")) == ("f32", "f16", "f16")


@pytest.mark.parametrize(
    ("version", "marked", "name", "expected"),
    [
        (11, "fc", "DisablePrecisionConversion", ("f32", "f32", "f32")),
        (11, "fc", "precise", ("f32", "f32", "f32")),
        (11, "codes", "DisablePrecisionConversion", ("f32", "f32", "f32")),
        (11, "fc", "some_other_attribute", ("f16", "q8", "f16")),
        (10, "fc", "precise", ("f16", "q8", "f16")),
    ],
)
def test_openvinos_marks(keel, tmp_path, version, marked, name, expected):
    ir, fc, inputs = overflowing_layer(tmp_path, version)
    mark(ir.layers.find(f"layer[@name='{marked}']"), name)
    assert types(keel.step_of("fc", ir.save(fc), inputs=inputs, **HALF_GPU)) == expected


@pytest.mark.parametrize(
    ("user", "expected"),
    [
        ({}, ("f16", "f16", "f16")),
        ({"DYNAMIC_QUANTIZATION_GROUP_SIZE": 32}, ("f16", "q8", "f16")),
        ({"inference_precision_hint": "F32"}, ("f32", "f32", "f32")),
        ({"EXECUTION_MODE_HINT": "ACCURACY"}, ("f32", "f32", "f32")),
    ],
)
def test_the_users_properties_come_before_the_models(keel, tmp_path, user, expected):
    ir, fc, inputs = overflowing_layer(tmp_path)
    ir.own_properties(
        INFERENCE_PRECISION_HINT="f16",
        DYNAMIC_QUANTIZATION_GROUP_SIZE=0,
        ACTIVATIONS_SCALE_FACTOR=8.0,
        KEEL_KERNEL_DIR="/a/model/may/not/set/this",
    )
    assert types(keel.step_of("fc", ir.save(fc), inputs=inputs, KEEL_NARROWEST="YES", **user)) == expected


@pytest.mark.parametrize("fusion", ["YES", "NO"])
def test_narrowest_rounds_at_every_node_fused_or_not(each_keel, tmp_path, fusion):
    ir = Ir(tmp_path)
    product = ir.op("MatMul", ir.parameter("x", "1,2"), np.eye(2, dtype=np.float32))
    model = ir.save(ir.op("Multiply", ir.op("Multiply", product, 1024.0, name="up"), 1 / 1024))
    inputs = {"x": np.float32([[100, 1]])}
    assert each_keel.run(model, inputs, KEEL_FUSION=fusion, **HALF_GPU)[0].tolist() == [[np.inf, 1]]
    repair = plan(tmp_path, {"up": {"store": "f32", "acc": "f16"}})
    assert each_keel.run(model, inputs, repair, KEEL_FUSION=fusion, **HALF_GPU)[0].tolist() == [[100, 1]]


def test_an_explicit_src_widens_its_producer_through_views(keel, tmp_path):
    ir = Ir(tmp_path)
    large = ir.op("Reshape", ir.op("Multiply", ir.parameter("x", "2"), 1000.0), [1, 2])
    model = ir.save(ir.op("MatMul", large, np.eye(2, dtype=np.float32) / 1024, name="fc"))
    inputs = {"x": np.float32([128, 128])}
    assert not np.isfinite(keel.run(model, inputs, **HALF_GPU)[0]).any()
    assert keel.run(model, inputs, plan(tmp_path, {"fc": {"src": "f32"}}), **HALF_GPU)[0].tolist() == [[125, 125]]


def test_nodes_that_only_move_data_round_too(keel, tmp_path):
    ir = Ir(tmp_path)
    x = ir.parameter("x", "2")
    model = ir.save(ir.op("Reshape", x, [1, 2]), ir.op("Concat", x, x, axis=0))
    reshaped, joined = keel.run(model, {"x": np.float32([2049, 1e5])}, **HALF_GPU)
    assert (reshaped.tolist(), joined.tolist()) == ([[2048, np.inf]], [2048, np.inf] * 2)


def test_a_default_narrowing_carries_a_scale_and_an_explicit_one_does_not(each_keel, tmp_path):
    ir = Ir(tmp_path)
    weights = ir.op("Convert", np.float16([[2**-10]]), destination_type="f32")
    model = ir.save(ir.op("MatMul", ir.parameter("x", "1,1"), weights, name="fc"))
    inputs = {"x": np.float32([[70000]])}
    assert each_keel.run(model, inputs, KEEL_NARROWEST="YES")[0].item() == 70016 / 1024
    explicit = plan(tmp_path, {"fc": {"src": "f16"}})
    assert each_keel.run(model, inputs, explicit, KEEL_NARROWEST="YES")[0].item() == np.inf


def test_constants_are_never_narrowed(each_keel, tmp_path):
    ir = Ir(tmp_path)
    x, large = ir.parameter("x", "1,1"), ir.const(np.float32([[2**20]]))
    model = ir.save(ir.op("MatMul", x, large), ir.op("MatMul", large, x), ir.op("Multiply", x, large))
    assert [y.item() for y in each_keel.run(model, {"x": np.float32([[2**-10]])}, **HALF_GPU)] == [1024] * 3


@pytest.mark.parametrize("spelling", ["usual", "sum", "epsilon outside", "open rank"])
def test_a_decomposed_rms_norm_is_one_node_that_sums_in_f32(keel, tmp_path, spelling):
    ir = Ir(tmp_path)
    x = ir.parameter("x", "..." if spelling == "open rank" else "1,64")
    mean = ir.op("ReduceSum" if spelling == "sum" else "ReduceMean", ir.op("Power", x, 2.0), [-1], keep_dims="true")
    if spelling == "sum":
        mean = ir.op("Divide", mean, 64.0)
    outside = spelling == "epsilon outside"
    root = ir.op("Add", ir.op("Sqrt", mean), 1e-5) if outside else ir.op("Sqrt", ir.op("Add", mean, 1e-5))
    model = ir.save(ir.op("Multiply", np.full(64, 3, np.float32), ir.op("Multiply", x, ir.op("Divide", 1.0, root))))
    assert [step["op"] for step in keel.steps(model, "--shape=x=1,64")] == ["norm"]
    assert (keel.run(model, {"x": np.full((1, 64), 24000, np.float32)}, **HALF_GPU)[0] == 3).all()


def test_rounding_keeps_a_half_models_type(keel, tmp_path):
    ir = Ir(tmp_path)
    model = ir.save(ir.op("Reshape", ir.parameter("x", "2", "f16"), [1, 2]))
    assert keel.run(model, {"x": np.float16([1, 2])}, **HALF_GPU)[0].dtype == np.float16


def test_nodes_made_of_several_ops_round_only_their_output(each_keel, tmp_path):
    ir = Ir(tmp_path)
    x = ir.parameter("x", "1,2")
    centred = ir.op("MVN", x, [1], eps=0, normalize_variance="false")
    model = ir.save(ir.op("PReLU", x, np.float32([2])), centred)
    results = each_keel.run(model, {"x": np.float32([[70000, 74098]])}, **HALF_GPU)
    assert [y.tolist() for y in results] == [[[np.inf, np.inf]], [[-2048, 2048]]]


def test_a_constant_cannot_narrow_its_readers(keel, tmp_path):
    ir, fc, inputs = overflowing_layer(tmp_path)
    narrow = plan(tmp_path, {"codes": {"acc": "f16", "store": "f16"}})
    assert types(keel.step_of("fc", ir.save(fc), narrow, inputs=inputs, KEEL_NARROWEST="YES")) == ("f32", "q8", "f32")


def test_the_users_hint_beats_the_models_accuracy_mode(keel, tmp_path):
    ir, fc, inputs = overflowing_layer(tmp_path)
    ir.own_properties(EXECUTION_MODE_HINT="ACCURACY", KV_CACHE_PRECISION="f8e4m3")
    model = ir.save(fc)
    assert keel.step_of("fc", model, inputs=inputs)["src"] == "f32"
    assert keel.step_of("fc", model, inputs=inputs, INFERENCE_PRECISION_HINT="f16")["src"] == "q8"
