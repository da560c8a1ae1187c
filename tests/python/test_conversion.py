"""A value that its new type cannot hold is refused by every way in, and a model's text cannot drive the terminal."""

import keel as ov
import numpy as np
import pytest
from ir import Ir

UNFIT = [
    ("i32", np.float32([1.5])),
    ("i32", np.float64([np.nan])),
    ("i64", np.float16([np.inf])),
    ("i32", np.int64([2**32 + 1])),
    ("i32", np.float32([2**31])),
    ("i64", np.uint64([2**63])),
    ("i64", np.float64([2**63])),
    ("i64", [2**70]),
    ("u64", np.int8([-1])),
    ("u8", [256]),
    ("boolean", np.int32([2])),
    ("boolean", [0.5]),
    ("f16", np.int32([65520])),
    ("f32", [1e39]),
    ("bf16", np.float32([3.4e38])),
]
FIT = [
    ("i32", np.float64([-(2**31), 2**31 - 1, -0.0]), [-(2**31), 2**31 - 1, 0]),
    ("i64", np.uint64([2**63 - 1]), [2**63 - 1]),
    ("i64", [2**62 + 1, 1.0], [2**62 + 1, 1]),
    ("u64", [2**64 - 1, 1], [2**64 - 1, 1]),
    ("u8", np.array([True, False]), [1, 0]),
    ("i8", np.zeros(0), []),
    ("boolean", np.float32([0, 1]), [False, True]),
    ("f16", [65519, 1 + 2**-12, -np.inf], [65504, 1, -np.inf]),
    ("f32", [2**70], [2**70]),
]


def ways_in(compiled, type_name):
    request = compiled.create_infer_request()
    return [
        compiled,
        compiled.infer_new_request,
        request.infer,
        request.start_async,
        request.explain,
        request.set_input_tensor,
        ov.AsyncInferQueue(compiled, 1).start_async,
        ov.Tensor(ov.Type(type_name), [1]).copy_from,
    ]


@pytest.mark.parametrize(("type_name", "value"), UNFIT)
def test_a_value_that_does_not_fit_is_refused(echo, type_name, value):
    for way_in in ways_in(echo(type_name), type_name):
        with pytest.raises(ov.InputError, match=f"(input 'x'|Tensor.*): {type_name} cannot hold the value"):
            way_in(value)


@pytest.mark.parametrize(("type_name", "value", "right"), FIT)
def test_a_value_that_fits_is_taken(echo, type_name, value, right):
    assert echo(type_name)(value)[0].tolist() == right


def test_a_variable_takes_only_its_own_type(core, tmp_path):
    ir = Ir(tmp_path)
    past = ir.op("ReadValue", variable_id="total", variable_type="i32", variable_shape="1")
    total = ir.op("Add", past, ir.parameter("x", "1", "i32"))
    ir.op("Assign", total, variable_id="total")
    (state,) = core.compile_model(ir.save(total), "cpu").create_infer_request().query_state()
    for value in (np.float32([1.5]), ov.Tensor(np.int64([2**32 + 1]))):
        with pytest.raises(ov.InputError, match="variable 'total' is i32"):
            state.state = value


def test_control_characters_in_a_name_are_escaped(core, tmp_path):
    ir, name = Ir(tmp_path), "a\x7f\x9b2J"
    model = core.read_model(ir.save(ir.op("Negative", ir.parameter(name, "1", "i32"), name=name + "n")))
    with pytest.raises(ov.InputError) as refusal:
        core.compile_model(model, "cpu")([0.5])
    for text in map(str, [refusal.value, model, model.get_ops()]):
        assert "a\\x7f\\x9b2J" in text
        assert text.isprintable()
