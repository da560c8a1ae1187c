"""IR as stock OpenVINO writes it, against stock OpenVINO's own results."""

import numpy as np
import openvino as ov
import openvino.opset1 as opset1
import openvino.opset13 as ops
import pytest
from ir import random
from oracle import openvino_outputs, worst_cosine

from tools import minilm, tiny_encoder

F = np.float32
INPUTS = {
    "x": 3 * random(2, 3, 4, 5),
    "y": random(3, 1, 5, seed=1) + F(2),
    "i": np.random.default_rng(2).integers(-3, 3, (2, 3, 4, 5)),
}
UNARY = "abs negative sign relu floor ceiling exp sin cos tanh erf sigmoid softplus mish hswish hsigmoid swish"
BINARY = "add subtract multiply divide minimum maximum squared_difference floor_mod mod"
COMPARISONS = "equal not_equal less less_equal greater greater_equal"


def each(names, *arguments):
    return [getattr(ops, name)(*arguments) for name in names.split()]


def unary(x, y, _):
    rounded = [ops.round(x, mode) for mode in ("half_to_even", "half_away_from_zero")]
    others = [ops.gelu(x, "erf"), ops.gelu(x, "tanh"), ops.elu(x, 0.5), ops.clamp(x, -1, 2), ops.swish(x, F(2))]
    return [*each(UNARY, x), *each("sqrt log", y), *rounded, *others, ops.prelu(x, random(3)), ops.prelu(x, random(5))]


def binary(x, y, i):
    powers = [ops.power(y, x), ops.power(x, F(2)), ops.power(x, F(3))]
    # OpenVINO's CPU plugin rounds a negative quotient toward zero, though its Divide is specified to round down.
    halved = ops.divide(ops.abs(i), np.int64(2))
    on_integers = [*each("add multiply floor_mod mod", i, np.int64(2)), halved, ops.clamp(i, -1.5, 1.5)]
    return [*each(BINARY, x, y), *powers, *on_integers]


def logic(x, y, i):
    a, b = ops.less(x, y), ops.greater(i, np.int64(0))
    casts = [ops.convert(x, np.int32), ops.convert(i, F), ops.convert(b, F), ops.convert(x, np.float16)]
    reduced = each("reduce_logical_and reduce_logical_or", a, [1])
    truths = [*each("logical_and logical_or logical_xor bitwise_and", a, b), ops.logical_not(a)]
    return [*each(COMPARISONS, i, np.int64(1)), *truths, ops.select(a, x, y), *casts, *reduced]


def views(x, y, _):
    # Begin, end, new axis, shrink and ellipsis, for x[1, None, ..., 4::-1].
    masks = [0, 0, 0, 0], [0, 0, 0, 1], [0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0]
    turned = ops.transpose(x, [3, 1, 0, 2])
    return [
        ops.reshape(turned, [0, -1], True),
        ops.reshape(turned, ops.shape_of(x), False),
        ops.squeeze(ops.unsqueeze(x, [-1, 1]), [1]),
        ops.slice(x, [-1, 1], [-100, 2**62], [-2, 2], [3, 2]),
        ops.strided_slice(x, [1, 0, 0, 4], [0] * 4, [1, 1, 1, -1], *masks),
        ops.broadcast(y, ops.shape_of(x)),
        ops.broadcast(y, [4, 1], broadcast_spec="BIDIRECTIONAL"),
        ops.broadcast(y, [3, 2, 1, 5], [0, 2, 3], "EXPLICIT"),
        *ops.split(x, 2, 2).outputs(),
        *ops.variadic_split(x, -1, [1, -1, 2]).outputs(),
    ]


def movement(x, y, i):
    length = ops.gather(ops.shape_of(x), 3, 0)
    return [
        ops.concat([x, ops.negative(x), x], 2),
        ops.tile(y, [2, 1, 3, 2]),
        ops.gather(x, [[2, -1], [0, 1]], 2),
        ops.gather(x, i, 3, 2),
        ops.gather(i, 1, 0),
        ops.gather_elements(x, ops.floor_mod(i, np.int64(3)), 1),
        ops.add(x, ops.range(F(0.5), ops.convert(length, F), F(1), "f32")),
        ops.range(length, np.int64(-3), np.int64(-2), "i64"),
    ]


def sums(x, _, i):
    names = "reduce_sum reduce_mean reduce_prod reduce_min reduce_max reduce_l1 reduce_l2"
    norms = [ops.mvn(x, axes, True, 0.1, mode) for axes, mode in [([-1], "inside_sqrt"), ([1, 2, 3], "outside_sqrt")]]
    return [
        *each(names, x, [0, 2], True),
        ops.reduce_sum(i, [-1]),
        ops.reduce_max(x, [0, 1, 2, 3]),
        *norms,
        ops.mvn(x, [2, 3], False, 0.1, "inside_sqrt"),
        ops.softmax(x, -2),
        opset1.softmax(x, 1),
    ]


def products(x, y, _):
    vector = ops.gather(ops.reshape(y, [-1, 5], False), 0, 0)
    return [
        ops.matmul(x, y, False, True),
        ops.transpose(ops.matmul(x, x, True, False), [2, 0, 1, 3]),
        ops.matmul(x, vector, False, False),
        ops.matmul(vector, x, False, True),
        ops.matmul(vector, random(5, 7), False, False),
        ops.matmul(x, random(4, 7), True, False),
        ops.matmul(x, random(3, 5, 2), False, False),
        ops.matmul(random(6, 4), x, False, False),
    ]


@pytest.mark.parametrize("family", [unary, binary, logic, views, movement, sums, products])
def test_ops(each_keel, tmp_path, family):
    parameters = [ops.parameter([-1, *array.shape[1:]], array.dtype, name=name) for name, array in INPUTS.items()]
    results = [ops.result(node) for node in family(*parameters)]
    path = minilm.save(ov.Model(results, parameters), tmp_path / "ops.xml")
    for result, got, right in zip(results, each_keel.run(path, INPUTS), openvino_outputs(path, INPUTS), strict=True):
        assert (got.dtype, got.shape) == (right.dtype, right.shape), result.input_value(0)
        np.testing.assert_allclose(got, right, rtol=1e-5, atol=1e-5, err_msg=str(result.input_value(0)))


def codes(kind, shape, seed):
    tensor = ov.Tensor(kind, shape)
    # This leaves out the NaN codes of f8e4m3, and the codes of f8e5m2 from 512 up.
    bits = np.random.default_rng(seed).integers(0, 256, tensor.byte_size, np.uint8)
    tensor.data.view(np.uint8).reshape(-1)[:] = np.where(
        bits & 0x7F >= (0x60 if kind == ov.Type.f8e5m2 else 0x7F), 0, bits
    )
    return ops.convert(ops.constant(tensor), F)


def chain(kind, shape, zero):
    """Compressed weights whose groups lie along the axis of size 32 or 96."""
    per_group = [1 if size in (32, 96) else size for size in shape]
    weights = codes(kind, shape, 0)
    if zero:
        weights = ops.subtract(weights, codes(kind, per_group if zero == "each" else [1], 1))
    return ops.multiply(weights, ops.convert((random(*per_group) / 64).astype(np.float16), F))


@pytest.mark.parametrize(
    ("kind", "zero", "form"),
    [
        ("u8", "each", "channel"),
        ("i8", None, "columns"),
        ("u8", "one", "groups"),
        ("u4", "each", "groups"),
        ("u4", "each", "column groups"),
        ("u4", "one", "transposed"),
        ("i4", "each", "groups"),
        ("i4", None, "channel"),
        ("nf4", None, "groups"),
        ("f4e2m1", None, "groups"),
        ("f8e4m3", None, "channel"),
        ("f8e5m2", None, "groups"),
    ],
)
def test_compressed_weights(keel, tmp_path, kind, zero, form):
    shape = {"channel": [21, 96], "columns": [96, 21], "column groups": [3, 32, 21]}.get(form, [21, 3, 32])
    by_rows = shape[0] == 21
    table = ops.reshape(chain(getattr(ov.Type, kind), shape, zero), [21, 96] if by_rows else [96, 21], False)
    x, ids = ops.parameter([-1, 96], F, name="x"), ops.parameter([-1], np.int32, name="ids")
    if form == "transposed":
        product = ops.matmul(x, ops.transpose(table, [1, 0]), False, False)
    else:
        product = ops.matmul(x, table, False, by_rows)
    path = minilm.save(ov.Model([product, ops.gather(table, ids, 0)], [x, ids]), tmp_path / "weights.xml")

    inputs = {"x": random(9, 96), "ids": np.int32([20, 0, 7])}
    # OpenVINO's own Gather misreads a table whose groups lie along its rows, so it only decompresses.
    plain = minilm.save(ov.Model([product, table], [x, ids]), tmp_path / "plain.xml")
    right = openvino_outputs(plain, inputs)
    right[1] = right[1][inputs["ids"]]
    for got, wanted in zip(keel.run(path, inputs, EXECUTION_MODE_HINT="ACCURACY"), right, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5 * np.abs(wanted).max())
    assert worst_cosine(keel.run(path, inputs)[0], right[0]) > 0.9999
    steps = [(step["op"], step["src"]) for step in keel.steps(path, inputs=inputs)]
    has_integer_path = kind[0] in "ui" or kind == "f4e2m1"
    assert steps == [("fully_connected", "q8" if has_integer_path else "f32"), ("embedding", "f32")]


@pytest.mark.parametrize(("weights", "least"), [("f16", 0.9999), ("int4", 0.995)])
def test_a_small_encoder(each_keel, tmp_path, weights, least):
    model = tiny_encoder.make_model()
    path = tmp_path / "encoder.xml"
    ov.save_model(model if weights == "f16" else minilm.compress(model, weights), path, weights == "f16")
    inputs = tiny_encoder.tokenize(["a short one", "and one that is a good deal longer than that, to force padding"])
    assert worst_cosine(each_keel.run(path, inputs)[0], openvino_outputs(path, inputs)[0]) > least
