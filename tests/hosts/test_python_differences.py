"""The calls that differ between `keel` and `openvino` on purpose. docs/python.md lists them for users."""

import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
from twins import REFUSED, Twins


def fraction_for_an_integer(s):
    return s.request.infer(np.float32([1.5]))[0].tolist()


def integer_out_of_range(s):
    return s.request.infer(np.int64([2**32 + 1]))[0].tolist()


def array_after_a_shared_one(s):
    s.request.infer(first := np.int32([1]), share_inputs=True)
    s.request.infer(np.int32([2]))
    return first.tolist()


def array_after_a_tensor(s):
    s.request.infer(first := s.ov.Tensor(np.int32([1])))
    s.request.infer(np.int32([2]))
    return first.data.tolist()


def array_of_an_earlier_output(s):
    s.request.infer(np.int32([1]))
    earlier = s.request.get_output_tensor().data
    s.request.infer(np.int32([2]))
    return earlier.tolist()


def shared_outputs(s):
    earlier = s.request.infer(np.int32([1]), share_outputs=True)[0]
    s.request.infer(np.int32([2]))
    return earlier.tolist()


def input_that_was_never_given(s):
    return s.request.infer()[0].shape


def list_of_numbers(s):
    return s.request.infer([1, 2])[0].tolist()


def port_with_an_array_of_another_type(s):
    return s.ov.Tensor(s.request.model_inputs[0], np.float32([1])).element_type.type_name


def open_port_with_an_array(s):
    return list(s.ov.Tensor(s.request.model_inputs[0], np.int32([1, 2])).shape)


def region_of_a_tensor(s):
    return s.ov.Tensor(s.ov.Tensor(np.int32([1, 2])), [1], [2]).data.tolist()


def name_of_an_added_output(s):
    return sorted(s.model.add_outputs([("inner", 0)])[0].names)


def name_of_an_inner_tensor(s):
    return len(s.model.add_outputs("inner_tensor"))


def bounds_of_an_output(s):
    s.model.reshape([(1, 4)])
    return str(s.model.output().partial_shape)


def open_shape_against_a_list(s):
    return s.ov.PartialShape([-1, 2]) == [-1, 2]


# Keel's outcome, and OpenVINO's.
DIFFERENCES = [
    (fraction_for_an_integer, REFUSED, [1]),
    (integer_out_of_range, REFUSED, [1]),
    (array_after_a_shared_one, [1], [2]),
    (array_after_a_tensor, [1], [2]),
    (array_of_an_earlier_output, [1], [2]),
    (shared_outputs, [1], [2]),
    (input_that_was_never_given, REFUSED, [0]),
    (list_of_numbers, [1, 2], REFUSED),
    (port_with_an_array_of_another_type, REFUSED, "i32"),
    (open_port_with_an_array, [2], [0]),
    (region_of_a_tensor, REFUSED, [2]),
    (name_of_an_added_output, ["inner"], ["inner_tensor"]),
    (name_of_an_inner_tensor, REFUSED, 1),
    (bounds_of_an_output, "[?]", "[1..4]"),
    (open_shape_against_a_list, True, REFUSED),
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    x = ops.parameter([-1], np.int32, name="x")
    inner = ops.negative(x, name="inner")
    inner.output(0).set_names({"inner_tensor"})
    ov.save_model(ov.Model([ops.abs(inner)], [x]), path := tmp_path_factory.mktemp("differences") / "m.xml")
    return path


@pytest.mark.parametrize(("call", "ours", "theirs"), DIFFERENCES, ids=[row[0].__name__ for row in DIFFERENCES])
def test_difference(path, call, ours, theirs):
    t = Twins(0, {"device": "cpu"}, {"device": "CPU"})
    t.make("model", lambda s: s.ov.Core().read_model(path))
    t.make("request", lambda s: s.ov.compile_model(path, s.device).create_infer_request())
    assert t.outcomes(call) == [ours, theirs]
