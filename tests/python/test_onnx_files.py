"""ONNX files as tools really write them, and damaged ones."""

import json
import os

import numpy as np
import onnx.parser
import pytest
from ir import random
from keel import InputError
from onnx import TensorProto, helper, numpy_helper
from onnx_models import assert_like_host, assert_same, make_model, on_keel, one_node, save

X, WEIGHTS, BIAS = random(3, 8), random(8, 4, seed=1), random(4, seed=2)
RIGHT = np.maximum(X.astype(np.float64) @ WEIGHTS + BIAS, 0).astype(np.float32)


def layer():
    nodes = [helper.make_node("Gemm", ["x", "w", "b"], ["sum"], "fc"), helper.make_node("Relu", ["sum"], ["y"])]
    return make_model(nodes, {"x": X}, ["y"], {"w": WEIGHTS, "b": BIAS})


def with_external_data(folder, location="weights.data", **entries):
    """The weights lie at an odd offset."""
    model = layer()
    [weights] = (tensor for tensor in model.graph.initializer if tensor.name == "w")
    weights.ClearField("raw_data")
    weights.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": 3, **entries}.items():
        weights.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "weights.data").write_bytes(b"..." + WEIGHTS.tobytes())
    return save(model, folder)


def assert_right(core, path, device="cpu"):
    assert_same(core.compile_model(path, device)(X).to_tuple(), [RIGHT])


def refusal(core, path):
    with pytest.raises(InputError) as error:
        core.read_model(path)
    assert str(error.value).startswith(str(path))
    return str(error.value)


def test_every_command_takes_it(keel, tmp_path):
    path = save(layer(), tmp_path)
    assert_same(keel.run(path, {"x": X}), [RIGHT])
    [step] = keel.steps(path)
    assert {"fc", "y"} <= set(step["nodes"])
    assert keel.json("bench", path, "--runs=2")["median_ms"] > 0
    assert keel.json("audit", path, inputs={"x": X})["first_fault"] is None


def test_the_audit_repairs_an_overflow_with_a_plan(keel, tmp_path):
    nodes = [helper.make_node("Gemm", ["x", "w", "b"], ["sum"], "fc"), helper.make_node("Softsign", ["sum"], ["y"])]
    inputs = {"x": np.full((3, 8), 200, np.float32)}
    path = save(make_model(nodes, inputs, ["y"], {"w": np.full((8, 4), 200, np.float32), "b": BIAS}), tmp_path)
    half = {"INFERENCE_PRECISION_HINT": "f16", "KEEL_NARROWEST": "YES"}
    assert np.isnan(keel.run(path, inputs, **half)[0]).all()
    report = keel.json("audit", path, "--plan-out", plan := tmp_path / "plan.json", inputs=inputs, **half)
    assert (report["first_fault"]["node"], report["repaired"]) == ("fc", True)
    np.testing.assert_array_equal(keel.run(path, inputs, "--plan", plan, **half)[0], 1)
    assert "write a plan" in keel.refusal("audit", path, "--mark", tmp_path / "marked.xml", inputs=inputs)


def test_the_audit_spares_external_data(keel, tmp_path):
    path = with_external_data(tmp_path)
    assert "does not overwrite" in keel.refusal("audit", path, "--html", tmp_path / "weights.data", inputs={"x": X})


def test_a_contract_in_a_nodes_metadata(keel, tmp_path):
    model = layer()
    model.graph.node[0].metadata_props.add(key="keel.acc", value="f32")
    half = {"INFERENCE_PRECISION_HINT": "f16", "KEEL_NARROWEST": "YES"}
    assert keel.step_of("fc", save(layer(), tmp_path), **half)["acc"] == "f16"
    assert keel.step_of("fc", save(model, tmp_path), **half)["acc"] == "f32"


def test_names_and_folders(core, tmp_path):
    assert_right(core, save(layer(), tmp_path, "download"))
    save(layer(), tmp_path, "Größe.ONNX")
    assert_right(core, tmp_path)
    save(layer(), tmp_path, "other.onnx")
    assert "holds 2 models" in refusal(core, tmp_path)


def test_nodes_in_any_order_and_with_one_name(core, tmp_path):
    model = layer()
    model.graph.node[1].name = "fc"
    model.graph.node.reverse()
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, WEIGHTS.shape))
    assert_right(core, path := save(model, tmp_path))
    assert [node.get_name() for node in core.read_model(path).get_ops()] == ["x", "b", "w", "fc", "fc_2"]


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_elements_as_lists(core, tmp_path, dtype):
    values = np.array([[-3, 0, 1], [100, -128, 7]]).astype(dtype)
    tensor = helper.make_tensor("c", helper.np_dtype_to_tensor_dtype(values.dtype), values.shape, values.flatten())
    assert not tensor.raw_data
    model = make_model([helper.make_node("Constant", [], ["y"], value=tensor)], {}, ["y"])
    assert_same(on_keel(core, "cpu", model, {}, tmp_path), [values], rtol=0, atol=0)


def test_external_data(core, device, tmp_path):
    assert_right(core, with_external_data(tmp_path, "./weights.data", length=WEIGHTS.nbytes), device)


def test_external_data_in_a_hubs_cache(core, tmp_path):
    with_external_data(tmp_path / "blobs")
    (snapshot := tmp_path / "snapshot").mkdir()
    for name in ("model.onnx", "weights.data"):
        (snapshot / name).symlink_to(f"../blobs/{name}")
    assert_right(core, snapshot / "model.onnx")


def test_external_data_stays_in_the_models_folder(core, tmp_path):
    (secret := tmp_path / "secret").write_bytes(bytes(1000))
    (folder := tmp_path / "model").mkdir()
    (folder / "link").symlink_to(secret)
    (folder / "up").symlink_to(tmp_path)
    for location in ("../secret", secret, "a/../../secret", "link", "up/secret"):
        assert "outside the model's folder" in refusal(core, with_external_data(folder, location))


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "gone.data"}, "gone.data, which has to stay beside the model"),
        ({"location": ""}, "names no file"),
        ({"offset": 4}, "truncated"),
        ({"offset": 2**63 - 1}, "truncated"),
        ({"offset": -1}, "the offset of its data is '-1'"),
        ({"length": 5}, "it takes 128 bytes, and the length of its data is 5"),
    ],
)
def test_bad_external_data(core, tmp_path, entries, cause):
    message = refusal(core, with_external_data(tmp_path, **entries))
    assert "tensor 'w'" in message
    assert cause in message


def test_a_compiled_model_needs_its_files_no_more(core, tmp_path):
    compiled = core.compile_model(path := with_external_data(tmp_path), "cpu")
    for file in (path, tmp_path / "weights.data"):
        file.write_bytes(b"")
    assert_same(compiled(X).to_tuple(), [RIGHT])


def test_every_truncation_is_refused(core, tmp_path):
    model = layer()
    del model.opset_import[1:]
    whole = model.SerializeToString()
    for length in range(len(whole)):
        (path := tmp_path / f"{length}.onnx").write_bytes(whole[:length])
        refusal(core, path)


def short_weights(model):
    model.graph.initializer[0].raw_data = b"1234"


def set_opset(model, version):
    model.opset_import[0].version = version


def add_nodes(model, *types):
    model.graph.node.extend(helper.make_node(op, ["x"], [op]) for op in types)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (short_weights, "tensor 'w': f32 of shape [8,4] takes 128 bytes, and it has 4"),
        (lambda m: m.graph.initializer[0].dims.append(-1), "tensor 'w': it has a negative size"),
        (
            lambda m: setattr(m.graph.initializer[0], "data_type", 14),
            "node 'fc' (Gemm): tensor 'w': Keel has no type complex64",
        ),
        (lambda m: m.graph.node[0].input.__setitem__(0, "y"), "is computed from itself"),
        (lambda m: m.graph.node[0].input.__setitem__(0, "z"), "node 'fc' (Gemm): nothing makes tensor 'z'"),
        (lambda m: m.graph.node[1].output.__setitem__(0, "x"), "computed from itself"),
        (lambda m: m.graph.node[1].input.append("x"), "Keel does not act on its input 1"),
        (lambda m: m.graph.node[1].output.append("z"), "Keel does not give its output 1"),
        (
            lambda m: m.graph.node[0].attribute.append(helper.make_attribute("gamma", 1)),
            "does not act on its attribute gamma",
        ),
        (
            lambda m: m.graph.node[0].attribute.append(helper.make_attribute("alpha", "2")),
            "attribute alpha must be a float",
        ),
        (lambda m: set_opset(m, 99), "it is of opset 99"),
        (lambda m: set_opset(m, 6), "Keel takes Gemm from opset 7 on"),
        (lambda m: add_nodes(m, "StringSplit"), "StringSplit: it works on text"),
        (lambda m: add_nodes(m, "Two", "One\x1b"), "does not have the ops One\\x1b, Two"),
        (lambda m: setattr(m.graph.output[0].type.tensor_type, "elem_type", 7), "output 'y': it is stated as i64"),
        (lambda m: m.graph.input[0].type.sequence_type.SetInParent(), "input 'x': it is a sequence"),
        (lambda m: m.graph.ClearField("output"), "the model has no output"),
    ],
)
def test_a_damaged_model_gets_its_cause(core, tmp_path, damage, cause):
    damage(model := layer())
    assert cause in refusal(core, save(model, tmp_path))


def function(name, nodes, inputs=("x",), **more):
    return helper.make_function(
        "own", name, inputs, ["y"], nodes, [helper.make_opsetid("", 21), helper.make_opsetid("own", 1)], **more
    )


def test_functions(core, tmp_path):
    leaky = helper.make_node("LeakyRelu", ["clipped"], ["y"])
    leaky.attribute.append(helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT))
    leaky.attribute[0].ref_attr_name = "slope"
    body = [helper.make_node("Clip", ["x", "", "most"], ["clipped"]), leaky]
    bent = function("Bent", body, ("x", "most"), attribute_protos=[helper.make_attribute("slope", 0.5)])
    nodes = [
        helper.make_node("Bent", ["x"], ["first"], domain="own"),
        helper.make_node("Bent", ["x", "most"], ["second"], domain="own", slope=3.0),
    ]
    model = make_model(nodes, {"x": X}, ["first", "second"], {"most": np.float32(0.25)}, functions=[bent])
    expected = [np.where(X < 0, X / 2, X), np.where(X < 0, X * 3, np.minimum(X, 0.25))]
    assert_same(on_keel(core, "cpu", model, {"x": X}, tmp_path), expected)


def test_a_function_that_calls_itself_is_refused(core, tmp_path):
    call = helper.make_node("Again", ["x"], ["y"], domain="own")
    model = make_model([call], {"x": X}, ["y"], functions=[function("Again", [call])])
    assert "nested at most 32 deep" in refusal(core, save(model, tmp_path))


def test_a_node_stands_for_all_that_it_became(core, tmp_path):
    model = core.read_model(save(layer(), tmp_path))
    assert model.get_node("fc").get_type_name() == "Gemm"
    model.add_outputs("fc")
    model.reshape({"x": [5, 8]})
    x = random(5, 8, seed=3)
    assert_same(core.compile_model(model, "cpu")(x).to_tuple(), [np.maximum(x @ WEIGHTS + BIAS, 0), x @ WEIGHTS + BIAS])


def test_reshape_may_change_a_rank_that_a_rule_built_on(core, tmp_path):
    model = core.read_model(save(one_node("GlobalMaxPool", [random(1, 2, 3)])[0], tmp_path))
    model.reshape({"x0": [1, 2, 3, 4]})
    x = random(1, 2, 3, 4)
    assert_same(core.compile_model(model, "cpu")(x).to_tuple(), [x.max(axis=(2, 3), keepdims=True)])


def test_a_plan_may_name_a_node_that_does_nothing(keel, tmp_path):
    (plan := tmp_path / "plan.json").write_text(json.dumps({"version": 1, "nodes": {"node": {"store": "f32"}}}))
    assert_same(keel.run(save(one_node("Identity", [X])[0], tmp_path), {"x0": X}, "--plan", plan), [X])


def test_a_stated_rank_serves_where_none_can_be_inferred(core, tmp_path):
    inputs = {"x": random(2, 1, 3, 4)}
    nodes = [helper.make_node("Squeeze", ["x"], ["planes"]), helper.make_node("GlobalMaxPool", ["planes"], ["y"])]
    model = make_model(nodes, inputs, ["y"])
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    assert "Keel needs the rank of what node 'planes' (Squeeze) gives" in refusal(core, save(model, tmp_path))
    model.graph.value_info.append(helper.make_tensor_value_info("planes", TensorProto.FLOAT, ["batch", 3, 4]))
    assert_like_host(core, "cpu", model, inputs, tmp_path)
    with pytest.raises(InputError, match="the model states rank 3"):
        on_keel(core, "cpu", model, {"x": inputs["x"][:1]}, tmp_path)


def test_a_weight_under_two_names_stays_packed(keel, tmp_path):
    nodes = [helper.make_node("Identity", ["w"], ["same"]), helper.make_node("MatMul", ["x", "same"], ["y"])]
    model = make_model(nodes, {"x": X}, ["y"])
    model.graph.initializer.append(numpy_helper.from_array(WEIGHTS, "w"))
    assert [step["op"] for step in keel.steps(save(model, tmp_path))] == ["fully_connected"]


def test_an_added_output_follows_the_branch_that_new_shapes_pick(core, tmp_path):
    text = """<ir_version: 10, opset_import: ["": 21]> test (float[1] x) => (float[?] y) {
        size = Size(x)
        one = Constant<value_int = 1>()
        is_single = Equal(size, one)
        picked = If(is_single) <then_branch = a () => (float[?] b) { b = Identity(x) },
                                else_branch = c () => (float[?] d) { d = Neg(x) }>
        y = Abs(picked)
    }"""
    model = core.read_model(save(onnx.parser.parse_model(text), tmp_path))
    model.add_outputs("picked")
    model.reshape({"x": [4]})
    assert_same(core.compile_model(model, "cpu")(BIAS).to_tuple(), [abs(BIAS), -BIAS])


def test_functions_cannot_multiply_a_small_file_without_end(core, tmp_path):
    def call(level, source, result):
        return helper.make_node(f"Level{level}", [source], [result], domain="own")

    leaf = function("Level0", [helper.make_node("Constant", [], ["y"], value_ints=[1] * 50_000)])
    levels = [function(f"Level{n + 1}", [call(n, "x", "half"), call(n, "half", "y")]) for n in range(18)]
    model = make_model([call(18, "x", "y")], {"x": X}, ["y"], functions=[leaf, *levels])
    assert "take over 256 MiB" in refusal(core, save(model, tmp_path))


def test_external_data_must_be_a_file(core, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "which is no file" in refusal(core, with_external_data(tmp_path, "pipe"))


def test_a_node_wins_over_an_initializer_of_its_name(core, tmp_path):
    model = layer()
    model.graph.node[0].name = "w"
    assert core.read_model(save(model, tmp_path)).get_node("w").get_type_name() == "Gemm"
