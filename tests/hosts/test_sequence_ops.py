"""Rankings, scans, scatters, padding and the rarer standard ops, against stock OpenVINO and NumPy."""

import numpy as np
import openvino as ov
import openvino.opset1 as opset1
import openvino.opset3 as opset3
import openvino.opset5 as opset5
import openvino.opset13 as ops
import openvino.opset15 as opset15
import openvino.opset16 as opset16
import pytest
from ir import random
from openvino.utils.node_factory import NodeFactory
from oracle import openvino_outputs

from tools import minilm

F = np.float32
INPUTS = {
    "x": 3 * random(2, 8, 4, 6),
    "y": random(2, 8, 4, 6, seed=1),
    "i": np.random.default_rng(2).integers(-4, 4, (2, 8, 4, 6)),
}
# oneDNN has no part in most of these ops, so that device would only repeat the fallback.
on_device_and_fallback = pytest.mark.parametrize("each_keel", ["cl:0", "cpu"], indirect=True)


def save(folder, make, inputs=INPUTS):
    """The first axis of each input is dynamic."""
    shapes = {name: [-1, *array.shape[1:]] if array.ndim else [] for name, array in inputs.items()}
    parameters = [ops.parameter(shapes[name], array.dtype, name=name) for name, array in inputs.items()]
    results = [ops.result(output) for output in make(*parameters)]
    return minilm.save(ov.Model(results, parameters), folder / "ops.xml"), results


def assert_outputs(results, got, right):
    for number, (result, ours, theirs) in enumerate(zip(results, got, right, strict=True)):
        where = f"output {number}: {result.input_value(0).get_node()}"
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), where
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5, err_msg=where)


def corner(x, *sizes):
    return ops.slice(x, [0] * len(sizes), list(sizes), [1] * len(sizes))


def rankings(x, _, i):
    length = ops.gather(ops.shape_of(x), 0, 0)
    nodes = [
        opset1.topk(x, 3, 1, "max", "value"),
        opset3.topk(x, 1, -1, "min", "value", "i64"),
        ops.topk(x, 1, 0, "max", "none"),
        ops.topk(x, 5, 1, "min", "index"),
        ops.topk(x, length, 2, "max", "value"),
        ops.topk(i, 8, 1, "max", "value", "i64", stable=True),
    ]
    return [output for node in nodes for output in node.outputs()]


def scans(x, _, i):
    flags = [(False, False), (True, False), (False, True), (True, True)]
    return [*(ops.cum_sum(x, axis, *flags[axis]) for axis in range(4)), ops.cum_sum(i, -1), ops.cum_sum(i, 1, True)]


def scatters(x, y, i):
    tuples = np.int64([[[1, 7], [0, -2]], [[-1, 0], [0, 3]]])
    repeated = np.int64([[1, 2, 3], [0, 0, 0], [1, 2, 3]])
    lines = ops.reshape(corner(y, 1, 1, 3), [3, 6], False)
    places, updates = corner(i, 2, 5, 3), corner(y, 2, 5, 3)
    return [
        ops.scatter_update(x, np.int32([[5, 0]]), ops.unsqueeze(corner(y, 2, 2), 1), 1),
        ops.scatter_update(i, np.int64([3]), ops.gather(i, [0], 3), -1),
        opset15.scatter_nd_update(x, tuples, ops.reshape(corner(y, 2, 2), [2, 2, 4, 6], False)),
        ops.scatter_nd_update(x, np.int64([[1, 2, 3, 4], [0, 7, 0, 5]]), F([10, 20])),
        ops.scatter_nd_update(x, np.int32([[1]]), corner(y, 1)),
        *(opset15.scatter_nd_update(x, repeated, lines, how) for how in ("sum", "sub", "prod", "min", "max")),
        opset3.scatter_elements_update(x, ops.abs(corner(i, 2, 1)), corner(y, 2, 1), 1),
        *(
            ops.scatter_elements_update(x, places, updates, 2, how, with_data)
            for how in ("sum", "prod", "min", "max", "mean")
            for with_data in (True, False)
        ),
        ops.scatter_elements_update(i, i, i, 3, "sum"),
        ops.scatter_elements_update(i, i, ops.abs(i), 3, "mean", False),
    ]


def indexing(x, _, i):
    pairs = corner(i, 2, 8, 3, 2)
    return [
        ops.gather_nd(x, np.int32([[1, -1], [0, 3], [1, 3]])),
        ops.gather_nd(i, np.int64([1, 2, 3, 4])),
        ops.gather_nd(x, pairs, 2),
        ops.gather_nd(x, corner(i, 2, 3, 1, 1), 1),
        opset5.gather_nd(x, ops.floor_mod(pairs, np.int64(4)), 2),
        ops.gather(x, [0, 4, -5, -1], 2),
        ops.one_hot(ops.abs(i), 3, F(5), F(-1), -1),
        ops.one_hot(i, 3, np.int32(1), np.int32(0), 1),
        opset16.one_hot(i, 3, F(1), F(0), 0, "normalize"),
        ops.non_zero(ops.greater(x, F(2))),
        ops.non_zero(i, "i32"),
    ]


def paddings(x, _, i):
    modes = ("constant", "edge", "reflect", "symmetric")
    return [
        *(opset1.pad(x, [0, 1, 3, 0], [1, 0, 2, 5], mode) for mode in modes),
        *(ops.pad(x, [0, -3, 2, -1], [0, -2, -1, 3], mode) for mode in modes),
        ops.pad(i, [0, 0, 0, 2], ops.shape_of(x), "constant", np.int64(7)),
        ops.pad(x, [0, -1, 0, 0], [0, 0, -1, 0], "constant"),
    ]


def rearrangements(x, _, i):
    modes = ("blocks_first", "depth_first")
    return [
        *(ops.depth_to_space(x, mode, 2) for mode in modes),
        *(ops.space_to_depth(x, mode, 2) for mode in modes),
        ops.depth_to_space(ops.gather(i, 0, 3), "blocks_first", 4),
        ops.shuffle_channels(x, 1, 4),
        ops.shuffle_channels(x, -1, 2),
        ops.roll(x, [-1, 9, 1], [1, -1, 1]),
        ops.roll(i, [4], [2]),
    ]


def formulas(x, y, i):
    def each(names, *arguments):
        return [getattr(ops, name)(*arguments) for name in names.split()]

    special = ops.divide(ops.convert(i, F), ops.floor(ops.abs(x)))
    counts = ops.convert(ops.abs(i), np.int32)
    whole = ops.convert(ops.multiply(x, F(100)), np.int32)
    low = -np.abs(random(8, 1, 1)) - F(1)
    return [
        *each("tan asin acos atan sinh cosh asinh atanh softsign", y),
        ops.acosh(ops.add(x, F(4))),
        ops.selu(x, F([1.67]), F([1.05])),
        ops.hard_sigmoid(x, F(0.2), F(0.5)),
        *each("is_nan is_finite is_inf", special),
        ops.is_inf(special, {"detect_negative": False, "detect_positive": True}),
        opset15.bitwise_left_shift(whole, counts),
        opset15.bitwise_right_shift(whole, counts),
        ops.convert_like(i, x),
        ops.convert_like(x, whole),
        ops.convert_like(x, y),
        ops.fake_quantize(x, low, -2 * low, F(-1), F(1), 16),
        ops.matmul(x, ops.fake_quantize(random(5, 6), F(-0.9), F(0.9), F(-0.9), F(0.9), 255), False, True),
    ]


def normalisations(x, *_):
    gain, bias, mean = (random(8, seed=seed) for seed in range(3))
    return [
        ops.log_softmax(x, -1),
        ops.log_softmax(ops.multiply(x, F(100)), 1),
        ops.normalize_l2(x, [1], 0.5, "add"),
        ops.normalize_l2(x, [1, 2, 3], 590, "max"),
        ops.grn(x, 0.5),
        ops.group_normalization(x, gain, bias, 4, 0.1),
        ops.batch_norm_inference(x, gain, bias, mean, np.abs(gain), 0.1),
    ]


@on_device_and_fallback
@pytest.mark.parametrize(
    "family", [rankings, scans, scatters, indexing, paddings, rearrangements, formulas, normalisations]
)
def test_ops(each_keel, tmp_path, family):
    path, results = save(tmp_path, family)
    assert_outputs(results, each_keel.run(path, INPUTS), openvino_outputs(path, INPUTS))


@on_device_and_fallback
def test_rare_forms(each_keel, tmp_path):
    """NumPy is the oracle, since OpenVINO's CPU plugin refuses several of these or gives noise."""

    def make(x, y, i):
        return [
            ops.scatter_update(x, np.int64(3), ops.gather(y, 3, 3), -1),
            ops.pad(x, [1] * 4, [1] * 4, "constant", ops.reduce_max(y, [0, 1, 2, 3])),
            ops.roll(i, 5, [2, 3]),
            ops.fake_quantize(x, F(0), F(0), F(-1), F(1), 2),
            NodeFactory("opset1").create("Reverse", [x, ops.constant(np.array([3, 1]))], {"mode": "index"}),
            NodeFactory("opset1").create(
                "Reverse", [x, ops.constant(np.array([True, False, False, True]))], {"mode": "mask"}
            ),
            ops.normalize_l2(ops.convert(i, F), np.int64([]), 0.5, "add"),
        ]

    x, y, i = INPUTS.values()
    right = [
        np.where(np.arange(6) == 3, y, x),
        np.pad(x, 1, constant_values=y.max()),
        np.roll(i, 5, (2, 3)),
        np.sign(x),
        np.flip(x, (1, 3)),
        np.flip(x, (0, 3)),
        F(i != 0),
    ]
    path, results = save(tmp_path, make)
    assert_outputs(results, each_keel.run(path, INPUTS), right)


@on_device_and_fallback
def test_einsum(each_keel, tmp_path):
    inputs = {"a": random(3, 4, 5), "b": random(3, 5, 4, seed=1), "c": random(4, 4, seed=2), "d": random(1, 5, 1)}
    cases = {
        "bij,bjk->bik": "ab",
        "bij,cjk->kcib": "ab",
        "...ij,...ji->...": "ab",
        "bij,bjk->bki": "ad",
        "bij,bjk,kl->lb": "abc",
        "bij,kl->ik": "ac",
        "bij,ii->bji": "ac",
        "biA,ia": "ac",
        "i...j->j...": "a",
        "ii": "c",
    }

    def make(*parameters):
        named = dict(zip(inputs, parameters, strict=True))
        return [ops.einsum([named[name] for name in names], equation) for equation, names in cases.items()]

    path, results = save(tmp_path, make, inputs)
    right = [np.einsum(equation, *(inputs[name] for name in names)) for equation, names in cases.items()]
    assert_outputs(results, each_keel.run(path, inputs), right)


@on_device_and_fallback
@pytest.mark.parametrize("k", [0, 1, 50, 10**6])
def test_the_first_index_wins_in_a_vocabulary(each_keel, tmp_path, k):
    logits = np.round(100 * random(2, 50000))
    logits[1, [40000, 7]] = np.nan
    inputs = {"logits": logits, "k": np.array(k)}
    path, _ = save(tmp_path, lambda x, k: ops.topk(x, k, -1, "max", "value", "i64").outputs(), inputs)
    values, indices = each_keel.run(path, inputs)
    np.testing.assert_array_equal(indices, np.argsort(-np.nan_to_num(logits, nan=1000), kind="stable")[:, :k])
    np.testing.assert_array_equal(values, np.take_along_axis(logits, indices, -1))


@on_device_and_fallback
def test_the_last_update_wins(each_keel, tmp_path):
    inputs = {"data": F([[1, 2], [3, 4]]), "rows": np.int64([0, 0, -2]), "updates": F([[5, 6], [7, 8], [9, 10]])}

    def make(data, rows, updates):
        column = ops.unsqueeze(rows, 1)
        return [
            ops.scatter_update(data, rows, updates, 0),
            opset15.scatter_nd_update(data, column, updates),
            ops.scatter_elements_update(data, ops.tile(column, [1, 2]), updates, 0),
        ]

    assert [got.tolist() for got in each_keel.run(save(tmp_path, make, inputs)[0], inputs)] == [[[9, 10], [3, 4]]] * 3


@on_device_and_fallback
def test_shifts_drop_every_bit_past_the_width(each_keel, tmp_path):
    inputs = {"a": np.uint64([2**63 + 5] * 5), "b": np.uint64([0, 1, 63, 64, 2**63])}
    path, _ = save(tmp_path, lambda *ab: [opset15.bitwise_right_shift(*ab), opset15.bitwise_left_shift(*ab)], inputs)
    right, left = each_keel.run(path, inputs)
    assert (right.tolist(), left.tolist()) == ([2**63 + 5, 2**62 + 2, 1, 0, 0], [2**63 + 5, 10, 2**63, 0, 0])


@on_device_and_fallback
def test_empty_tensors(each_keel, tmp_path):
    def make(x, y, i):
        others = [ops.scatter_elements_update(x, i, y, 2, "mean"), ops.gather_nd(x, corner(i, 9, 8, 3, 2), 2)]
        products = [ops.einsum([x, y], "bcij,bcik->jk"), ops.pad(x, [1, 0, 0, 0], [0] * 4, "constant")]
        return [*products, *rankings(x, y, i), *scans(x, y, i), *rearrangements(x, y, i), *normalisations(x), *others]

    product, padded, *rest = each_keel.run(save(tmp_path, make)[0], {name: x[:0] for name, x in INPUTS.items()})
    np.testing.assert_array_equal(product, np.zeros((6, 6), F), strict=True)
    np.testing.assert_array_equal(padded, np.zeros((1, 8, 4, 6), F), strict=True)
    assert {got.size for got in rest} == {0}


def test_a_half_store_rounds_values_and_not_indices(keel, tmp_path):
    inputs = {"x": np.arange(4100, dtype=F)}
    path, _ = save(tmp_path, lambda x: ops.topk(x, 1, 0, "max", "value").outputs(), inputs)
    values, indices = keel.run(path, inputs, INFERENCE_PRECISION_HINT="f16", KEEL_NARROWEST="YES")
    assert (values.tolist(), indices.tolist()) == ([4100], [4099])


def test_the_steps_are_kernels(keel, tmp_path):
    def make(x, y, i):
        return [*rankings(x, y, i), *scans(x, y, i), ops.scatter_elements_update(x, i, y, 2)]

    steps = keel.steps(save(tmp_path, make)[0], inputs=INPUTS)
    assert {step["op"] for step in steps} == {"argmax", "top_k", "gather", "scan", "scatter"}
    assert {step["device"] for step in steps} == {"cl:0"}


def pairs(n):
    return ops.reshape(n, [-1, 2], False)


@on_device_and_fallback
@pytest.mark.parametrize(
    ("make", "numbers", "cause"),
    [
        (lambda x, n: ops.scatter_update(x, n, x, 0), [0, 2], "outside the axis of size 2"),
        (lambda x, n: ops.scatter_elements_update(x, pairs(n), corner(x, 1, 2), 1), [0, -4], "axis of size 3"),
        # Joined into one index, (0, 3) would pass for (1, 0).
        (lambda x, n: ops.scatter_nd_update(x, pairs(n), F([1])), [0, 3], "outside the axis of size 3"),
        (lambda x, n: ops.gather_nd(x, pairs(n)), [0, 3], "outside the axis of size 3"),
        (lambda x, n: ops.gather_nd(x, pairs(n)), [2**62, 0], "outside the axis of size 2"),
        (lambda x, n: ops.gather(x, n, 0), [2], "outside the axis of size 2"),
        (lambda x, n: ops.gather(random(2, 4), ops.shape_of(x), 0), [0], "outside the axis of size 2"),
        (lambda x, n: ops.scatter_update(x, n, x, 0), [0], "do not fit data of shape [2,3]"),
        (lambda x, n: ops.topk(x, ops.gather(n, 0, 0), 1, "max", "value"), [-1], "k is -1"),
        (lambda x, n: ops.cum_sum(x, ops.gather(n, 0, 0)), [2], "axis 2 is outside"),
        (lambda x, n: ops.pad(x, n, n, "reflect"), [0, 3], "pads of 3 and 3 do not fit an axis of size 3"),
        (lambda x, n: ops.pad(x, n, n, "constant"), [0, -2], "pads of -2 and -2 do not fit"),
        (lambda x, n: ops.pad(x, n, n, "edge"), [0, 2**62], "do not fit an axis of size 3"),
        (lambda x, n: ops.pad(x, n, n, "edge"), [1], "it has 1 and 1 pads for shape [2,3]"),
        (lambda x, n: ops.one_hot(n, ops.gather(n, 0, 0), F(1), F(0), 0), [-3], "its depth is -3"),
        (lambda x, n: ops.roll(x, n, [0, 1]), [1, 2, 3], "3 shifts for 2 axes"),
        (lambda x, n: ops.shuffle_channels(x, 0, 3), [0], "size 2 does not split into 3"),
        (lambda x, n: ops.einsum([x, x], "ij,jk->ik"), [0], "pairs axes of sizes 3 and 2"),
    ],
)
def test_bad_input(each_keel, tmp_path, make, numbers, cause):
    inputs = {"x": random(2, 3), "n": np.int64(numbers)}
    path, _ = save(tmp_path, lambda x, n: make(x, n).outputs(), inputs)
    assert cause in each_keel.refusal("run", path, "-o", tmp_path / "out", inputs=inputs)


@pytest.mark.parametrize("make", [lambda x, n: ops.pad(x, n, n, "edge"), lambda x, n: ops.pad(x, n, n, "constant")])
def test_padding_past_all_memory_is_one_message(keel, tmp_path, make):
    inputs = {"x": random(1), "n": np.int64([2**46])}
    path, _ = save(tmp_path, lambda x, n: [make(x, n)], inputs)
    done = keel.call("run", path, "-o", tmp_path / "out", inputs=inputs)
    assert (done.returncode in (1, 2), done.stderr.count("\n")) == (True, 1)
    assert "memory" in done.stderr or "allocate" in done.stderr


def test_a_gpu_scatter_reports_an_index_outside_its_axis(keel, tmp_path):
    inputs = {"x": random(2, 3), "n": np.int64([0, 2**40])}
    path, _ = save(tmp_path, lambda x, n: [ops.scatter_update(x, n, x, 0)], inputs)
    message = keel.refusal("run", path, "-o", tmp_path / "out", inputs=inputs, KEEL_VARIANT="scatter_claimed_portable")
    assert "(ScatterUpdate): an index is outside the axis of size 2" in message
