"""Ops that sort, search or invert: on an OpenCL device, in ONNX, and with bad indices."""

import keel
import numpy as np
import openvino as ov
import openvino.opset16 as ops
import pytest
from ir import random
from onnx.reference import ReferenceEvaluator
from onnx_models import assert_like_host, assert_same, on_keel, one_node

REPEATS = np.float32([[[2, 1], [0, 7], [5, 5]], [[2, 0], [0, 7], [5, 5]]])[[0, 1, 0, 0, 1]]
MAXIMA, PLACES = random(1, 2, 2, 2), np.int64([5, 3, 8, 15, 16, 22, 29, 30]).reshape(1, 2, 2, 2)
SINGULAR_AND_SWAPPED = np.float32([[[1, 2, 3], [2, 4, 6], [0, 0, 1]], [[0, 1, 0], [3, 0, 0], [0, 0, 2]]])


@pytest.mark.parametrize(
    ("op", "arguments", "options"),
    [
        ("Unique", [REPEATS], {"outputs": 4, "sorted": 0}),
        ("Unique", [REPEATS], {"outputs": 4, "axis": 0}),
        ("Unique", [np.int64(REPEATS)], {"axis": -2}),
        ("LRN", [random(2, 6, 3, 2)], {"size": 3, "alpha": 0.5}),
        ("Det", [random(2, 3, 5, 5)], {}),
        ("Det", [SINGULAR_AND_SWAPPED], {}),
        ("Det", [np.float32([[0, np.nan], [0, 1]])], {}),
        ("MaxUnpool", [MAXIMA, PLACES], {"kernel_shape": [2, 2], "strides": [2, 2]}),
        ("MaxUnpool", [MAXIMA, PLACES, np.int64([1, 2, 5, 4])], {"kernel_shape": [2, 2], "strides": [2, 2]}),
        ("Col2Im", [random(2, 8, 12), np.int64([5, 4]), np.int64([2, 2])], {"strides": [2, 1], "pads": [1, 0, 0, 1]}),
    ],
)
def test_onnx_ops_agree_with_onnx_runtime(core, tmp_path, op, arguments, options):
    assert_like_host(core, "cpu", *one_node(op, arguments, **options), tmp_path)


def test_max_unpool_counts_no_index_from_the_end(core, tmp_path):
    with pytest.raises(keel.InputError, match="an index is outside the axis of size 32"):
        on_keel(core, "cpu", *one_node("MaxUnpool", [MAXIMA, -PLACES], kernel_shape=[2, 2], strides=[2, 2]), tmp_path)


def test_col2im_of_a_volume(core, tmp_path):
    """ONNX Runtime 1.32 differs from ONNX's own reference here."""
    model, inputs = one_node("Col2Im", [random(1, 4, 12), [3, 4, 3], [2, 2, 1]], dilations=[1, 2, 1])
    assert_same(on_keel(core, "cpu", model, inputs, tmp_path), ReferenceEvaluator(model).run(None, inputs))


def compiled(core, device, build, *arrays):
    parameters = [ops.parameter([-1] * array.ndim, array.dtype) for array in arrays]
    return core.compile_model(ov.Model(build(*parameters).outputs(), parameters), device)


def test_unique_stays_on_the_device_and_follows_each_input(core, opencl):
    values = np.random.default_rng(0).integers(-900, 900, 5000)
    request = compiled(core, opencl, ops.unique, values).create_infer_request()
    for given in (values, values[:0], values[:7] * 0, values[::-1] // 100):
        right = np.unique(given, return_index=True, return_inverse=True, return_counts=True)
        assert [got.tolist() for got in request.infer([given]).values()] == [each.tolist() for each in right]
    assert {step.device for step in request.explain([values])} == {opencl}


def test_a_large_inverse(core):
    matrices = random(2, 48, 48)
    inverses = compiled(core, "cpu", ops.inverse, matrices)(matrices)[0]
    error = 48 * 2.0**-24 * np.linalg.cond(matrices).max()
    np.testing.assert_allclose(inverses @ matrices, np.broadcast_to(np.eye(48), matrices.shape), atol=error)


def test_no_rows_give_only_empty_segments(core):
    data, ids = np.zeros((0, 3), np.float32), np.zeros(0, np.int64)
    assert compiled(core, "cpu", maxima, data, ids)([data, ids])[0].tolist() == [[0] * 3] * 2
    assert compiled(core, "cpu", segments, ids, ids)([ids, ids])[0].tolist() == [[0] * 3] * 2
    results = compiled(core, "cpu", lambda x: ops.unique(x, np.int64([1])), data)(data)
    assert [results[0].shape, *(results[i].tolist() for i in (1, 2, 3))] == [(0, 1), [0], [0, 0, 0], [3]]


def bags(indices, offsets):
    return ops.embedding_bag_offsets(random(5, 3), indices, offsets)


def segments(indices, ids):
    return ops.embedding_segments_sum(random(5, 3), indices, ids, np.int64(2))


def maxima(data, ids):
    return ops.segment_max(data, ids, np.int64(2), "ZERO")


def sparse(values, rows):
    places = ops.concat([ops.unsqueeze(rows, 1)] * 2, 1)
    return ops.sparse_fill_empty_rows(values, np.int64([2, 2]), places, np.int64(0))


@pytest.mark.parametrize(
    ("name", "build", "first", "second"),
    [
        ("cl:0", bags, [0, 1], [1, 0]),
        ("cpu", bags, [0, 5], [0, 1]),
        ("cpu", bags, [0, -1], [0, 1]),
        ("cpu", bags, [0, 1], [0, 3]),
        ("cpu", segments, [0, 1], [0, 2]),
        ("cpu", maxima, [0, 1], [-1, 0]),
        ("cpu", sparse, [0, 1], [0, 2]),
    ],
)
def test_an_index_out_of_range_is_an_error_and_the_request_goes_on(core, opencl, name, build, first, second):
    good = np.int64([0, 1])
    model = compiled(core, name, build, good, good)
    before = model([good, good])[0]
    with pytest.raises(keel.InputError, match="an index is outside the axis"):
        model([np.int64(first), np.int64(second)])
    np.testing.assert_array_equal(model([good, good])[0], before)
