"""What `reshape` and `add_outputs` must keep, and the broadcasts that a pass must not drop."""

import keel
import numpy as np
import pytest
from ir import Ir, Output

F = np.float32


def test_a_size_that_was_folded_follows_reshape(core, tmp_path):
    ir = Ir(tmp_path)
    x = ir.parameter("x", "?,2")
    length = ir.op("Convert", ir.op("Gather", ir.op("ShapeOf", x), 1, 0), destination_type="f32")
    model = core.read_model(ir.save(ir.op("Divide", ir.op("ReduceSum", x, 1), length)))
    for shape, columns in [([-1, 4], 4), ([1, 8], 8), ([-1, -1], 16), ([-1, 2], 2)]:
        model.reshape(shape)
        assert core.compile_model(model, "cpu")(np.ones((1, columns), F))[0].tolist() == [1]


def test_an_output_is_added_once_and_each_has_a_name_of_its_own(core, tmp_path):
    ir = Ir(tmp_path)
    halves = ir.op("Split", ir.parameter("x", "?"), 0, name="halves", outputs=2, num_splits=2)
    model = core.read_model(ir.save(ir.op("Add", halves, Output(halves, 1), name="sum")))
    model.reshape([2])
    added = model.add_outputs([("sum", 0), ("halves", 0), ("halves", 1), ("halves", 0)])
    assert added == [model.output(index) for index in (0, 1, 2, 1)]
    assert [output.shape for output in model.outputs] == [[1]] * 3
    results = core.compile_model(model, "cpu")(F([1, 2]))
    assert [results[name].tolist() for name in ("sum", "halves", "halves.1")] == [[3], [1], [2]]


def averaging_decoder(folder, cuts_mask=False):
    """All its scores are equal, so it gives the mean of the values that it sees."""
    ir = Ir(folder)
    x, parts = ir.parameter("x", "1,1,?,8"), []
    for name, new in (("keys", ir.op("Subtract", x, x)), ("values", x)):
        past = ir.op("ReadValue", variable_id=f"past_{name}", variable_type="f32", variable_shape="1,1,?,8")
        parts.append(ir.op("Concat", past, new, name=name, axis=2))
        ir.op("Assign", parts[-1], variable_id=f"past_{name}")
    if cuts_mask:
        length = ir.op("Gather", ir.op("ShapeOf", parts[0]), [2], 0)
        parts.append(ir.op("Slice", ir.parameter("attention_mask", "?,?"), [0], length, [1], [1]))
    return ir.save(ir.op("ScaledDotProductAttention", x, *parts, opset=13, causal=str(not cuts_mask).lower()))


def last_means(compiled, **others):
    request = compiled.create_infer_request()
    for values in ([1, 2], [6]):
        result = request.infer({"x": np.repeat(F(values), 8).reshape(1, 1, -1, 8), **others})[0]
    return result[0, 0, 0]


@pytest.mark.parametrize("added", [[], ["keys"], ["values"]])
def test_causal_attention_sees_a_cache_that_is_also_an_output(core, tmp_path, added):
    model = core.read_model(averaging_decoder(tmp_path))
    model.add_outputs(added)
    assert last_means(core.compile_model(model, "cpu")) == pytest.approx([3] * 8)


def test_a_variable_is_no_node(core, tmp_path):
    model = core.read_model(averaging_decoder(tmp_path))
    assert "past_keys" not in [node.name for node in model.get_ops()]
    with pytest.raises(keel.InputError, match="'past_keys' is a variable"):
        model.add_outputs("past_keys")


def test_a_mask_that_the_model_cuts_may_be_longer_than_the_cache(core, tmp_path):
    compiled = core.compile_model(averaging_decoder(tmp_path, cuts_mask=True), "cpu")
    assert last_means(compiled, attention_mask=F([[0, -np.inf, 0, 0, 0]])) == pytest.approx([3.5] * 8)


def test_a_repeat_of_heads_that_also_repeats_the_batch(core, tmp_path, device):
    ir = Ir(tmp_path)
    q, parts = ir.parameter("q", "?,2,1,8"), []
    for name in "kv":
        copies = ir.op("Broadcast", ir.op("Unsqueeze", ir.parameter(name, "?,1,1,8"), [2]), [2, 1, 2, 1, 8])
        parts.append(ir.op("Reshape", copies, [2, 2, 1, 8], special_zero="false"))
    model = core.compile_model(ir.save(ir.op("ScaledDotProductAttention", q, *parts, opset=13)), device)
    ones = np.ones((1, 1, 1, 8), F)
    assert model([np.ones((1, 2, 1, 8), F), ones, 3 * ones])[0] == pytest.approx(np.full((2, 2, 1, 8), 3))


def test_a_rotation_whose_reshape_moves_the_rows_is_not_rope(core, tmp_path):
    ir = Ir(tmp_path)
    x = ir.parameter("x", "?,?,2")
    even, odd = (ir.op("Slice", x, [start], [2], [2], [-1]) for start in (0, 1))
    pairs = ir.op("Concat", *(ir.op("Unsqueeze", part, [-1]) for part in (ir.op("Negative", odd), even)), axis=-1)
    turned = ir.op("Reshape", pairs, [-1, 1, 2], special_zero="false")
    path = ir.save(ir.op("Add", ir.op("Multiply", x, F([2, 3])), ir.op("Multiply", turned, F([5, 7]))))
    rows = F([[[1, 2], [3, 4]]])
    right = rows * [2, 3] + F([[[-2, 1]], [[-4, 3]]]) * [5, 7]
    assert core.compile_model(path, "cpu")(rows)[0].tolist() == right.tolist()
