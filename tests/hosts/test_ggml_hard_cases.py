"""The hard cases of docs/precision.md through ggml's API. What ggml's CPU backend gives is noted as a figure."""

from functools import partial

import ggml
import numpy as np
import pytest
from numpy import inf, nan

pytestmark = pytest.mark.usefixtures("llama_cpp")

# f32 sums of a few thousand terms. ggml's own quantiser rounds each scale to half, and so do the right answers.
TOLERANCE = 1e-5
COLUMNS = 16


def product(weights, kind, x, graph, rows, through_experts):
    length = max(len(weights), len(x)) + (-len(weights) % 32 if kind[0] == "Q" else 0)
    weights, x = (
        np.tile(np.pad(row, (0, length - len(row))), (count, 1)) for row, count in ((weights, COLUMNS), (x, rows))
    )
    right = x @ ggml.meant(ggml.stored(weights, kind), kind).T
    if not through_experts:
        return graph.run(graph.mul_mat(graph.tensor(weights, kind), graph.tensor(x))), right
    experts, ids = graph.tensor([weights, weights], kind), graph.tensor(np.arange(rows)[:, None] % 2, "I32")
    return graph.run(graph.mul_mat_id(experts, graph.tensor(x[:, None]), ids)), right


PRODUCTS = {
    "2049 ones": ([1.0] * 2049, "F16", [1.0] * 2049),
    "256 products of 16 and 16": ([16.0] * 256, "F16", [16.0] * 256),
    "40000 + 40000 - 40000": ([200.0, 200, -200], "F16", [200.0] * 3),
    "70000 times a half": ([2.0**-10] * 32, "F16", [70000.0]),
    "10000 times code 7": ([7 * 2.0**-7, -8 * 2.0**-7], "Q4_0", [10000.0]),
    "32 of 2048 beside an offset": (np.arange(32) % 16 / 16 + 1, "Q4_1", [2048.0] * 32),
    "the largest codes": ([127.0] * 128, "Q8_0", [127.0] * 128),
    "a row of zeros": ([1.0] * 32, "Q4_0", [0.0] * 32),
    "a large weight scale": ([127.0 * 127], "Q8_0", [127 * 2.0**-7]),
    "a large activation scale": ([-8 * 2.0**-7], "Q4_0", [127.0 * 128]),
    "a large integer sum": ([-8 * 2.0**-7] * 128, "Q4_0", [127 * 2.0**-7] * 128),
    "two small scales": ([127 * 2.0**-13], "Q8_0", [127 * 2.0**-13]),
    "two large scales and no sum": ([127.0 * 256, 0], "Q8_0", [0, 127.0 * 256]),
    "an activation scale above half's range": ([1.0] * 32, "Q8_0", [1e7] * 32),
}


def spoiled_row(value, graph, rows):
    x = np.ones((rows, 64))
    x[-1, 5] = value
    got = graph.run(graph.mul_mat(graph.tensor(np.ones((COLUMNS, 64)), "Q4_0"), graph.tensor(x))).reshape(rows, -1)
    return np.where(np.isfinite(got), got, nan), np.where(np.isfinite(x @ np.ones((64, COLUMNS))), 64.0, nan)


def softmax(x, right, graph):
    return graph.run(graph.soft_max(graph.tensor(x))), right


def alibi(graph):
    scores = graph.tensor(np.tile([724.077, 0], (12, 1, 1)))
    got = graph.run(graph.soft_max_ext(scores, graph.tensor([[-1024, 0]], "F16"), 1.0, 8.0))
    # The logit is a difference of two numbers near 724, whose last digit is 6e-5.
    return got[8].round(3), 0.5


def over_nan(graph):
    plan = graph.plan(node := graph.soft_max(graph.tensor([0, 0])))
    ggml.write(node, np.full(2, nan, np.float32))
    assert graph.compute(plan) == ggml.SUCCESS
    return ggml.read(node), 0.5


def long_softmax(length, graph):
    return graph.run(graph.soft_max(graph.tensor(np.sin(np.arange(length)) * 9))).sum(dtype=np.float64), 1


def attention(graph, queries, *, keys, q, k, v, right, mask=0.0, cap=0.0):
    """One component of each query is q, and of the last key k. The last key's values are v[1], the others' v[0]."""
    all_q, all_k, all_v = np.zeros((queries, 64)), np.zeros((keys, 64)), np.full((keys, 64), v[0])
    all_q[:, 0], all_k[-1, 0], all_v[-1] = q, k, v[1]
    halves = [graph.tensor(values, "F16") for values in (all_k, all_v, np.full((queries, keys), mask))]
    return graph.run(graph.flash_attn_ext(graph.tensor(all_q), *halves, 0.125, 0.0, cap)), right


ATTENTIONS = {
    "two values of 40000": {"keys": 2, "q": 0, "k": 0, "v": (40000, 40000), "right": 40000},
    "a score of 131072": {"keys": 9, "q": 1024, "k": 1024, "v": (1, 3), "right": 3},
    "all keys masked": {"keys": 9, "q": 1, "k": 1, "v": (1, 1), "mask": -inf, "right": 0},
    "all of many keys masked": {"keys": 4096, "q": 1, "k": 1, "v": (1, 1), "mask": -inf, "right": 0},
    "a masked key that is not finite": {"keys": 2, "q": 1, "k": nan, "v": (1.0, inf), "mask": [0, -inf], "right": 1},
    "100 times the cap": {"keys": 2, "q": 200, "k": 200, "v": (1, 3), "cap": 50.0, "right": 3},
    "-100 times the cap": {"keys": 2, "q": 200, "k": -200, "v": (1, 3), "cap": 50.0, "right": 1},
}


def argmax(x, graph):
    return graph.run(graph.argmax(graph.tensor(x))), np.argmax(x)


def far_ties(length):
    return np.isin(np.arange(length), [length // 3, length // 3 + 1, length // 2, length - 1]) * 1.0


def activation(op, x, right, graph):
    return graph.run(op(graph, graph.tensor(x))), right


CASES = {
    **{
        f"{name}, {rows} rows{', experts' * experts}": partial(product, *case, rows=rows, through_experts=experts)
        for name, case in PRODUCTS.items()
        for rows in (1, 8, 65)
        for experts in (False, True)
    },
    **{
        f"{value} in one of {rows} rows": partial(spoiled_row, value, rows=rows)
        for value in (nan, inf)
        for rows in (1, 8, 65)
    },
    "ALiBi": alibi,
    "softmax near 4096": partial(softmax, [4096, 4097, 4098], np.exp([0, 1, 2]) / np.exp([0, 1, 2]).sum()),
    "softmax of -inf": partial(softmax, [-inf] * 3, 0),
    "softmax with inf": partial(softmax, [0, inf, 1], nan),
    "softmax with NaN": partial(softmax, [0, nan, 1], nan),
    "softmax over NaN": over_nan,
    **{f"softmax of {length}": partial(long_softmax, length) for length in (1, 17, 4097, 200_000)},
    **{
        f"{name}, {count} queries": partial(attention, queries=count, **case)
        for name, case in ATTENTIONS.items()
        for count in (1, 65)
    },
    **{f"argmax of {x}": partial(argmax, x) for x in ([1, 1], [0, 1, 1], [-inf, -inf], [-0.0, 0.0], [1, nan, 2, nan])},
    "argmax of 58 NaNs": partial(argmax, [nan] * 58),
    **{f"argmax with ties in {length}": partial(argmax, far_ties(length)) for length in (58, 4097, 200_000)},
    "top-k with ties": partial(activation, lambda graph, x: graph.top_k(x, 3), far_ties(4097), [1365, 1366, 2048]),
    "sort with ties and NaN": partial(
        activation, lambda graph, x: graph.argsort(x, 1), [1, 2, nan, 2, 1], [2, 1, 3, 0, 4]
    ),
    "softplus of 100": partial(activation, lambda graph, x: graph.softplus(x), [100], 100),
    "mish of 12": partial(activation, lambda graph, x: graph.mul(x, graph.tanh(graph.softplus(x))), [12], 12),
    "norm of 65792": partial(activation, lambda graph, x: graph.norm(x, 0.0), [1, -1] * 32896, [1, -1] * 32896),
    "RMS norm of 24000": partial(activation, lambda graph, x: graph.rms_norm(x, 0.0), [24000] * 576, 1),
}


@pytest.mark.parametrize("name", CASES)
def test_hard_case(name, figures):
    with ggml.Graph() as graph:
        got, right = (np.ravel(side) for side in np.broadcast_arrays(*map(np.squeeze, CASES[name](graph))))
    np.testing.assert_allclose(got, right, rtol=TOLERANCE, atol=0)

    with ggml.Graph("CPU") as graph:
        theirs = np.broadcast_arrays(*map(np.squeeze, CASES[name](graph)))[0].ravel()
    # The peer is held only to the digits of a half.
    wrong = ~np.isclose(theirs, right, rtol=2.0**-9, atol=0, equal_nan=True)
    if wrong.any() and "experts" not in name:
        figures(f"ggml's CPU backend gives {theirs[wrong][0]:g} for {right[wrong][0]:g}")
