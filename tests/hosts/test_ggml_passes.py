"""Every pass runs on ggml's graphs too. None may move a read past a write in place, or change what a node states."""

import re

import ggml
import numpy as np
import pytest
from apart import apart, settings

pytestmark = pytest.mark.usefixtures("llama_cpp")

NEIGHBOURS, HALVES = 0, 2


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def softmax(x):
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def rotated(x, mode):
    """x is [tokens, heads, size], and a token's position is its place."""
    half = x.shape[-1] // 2
    angles = np.arange(len(x))[:, None, None] * 10000.0 ** (-np.arange(half) / half)
    first, second = (np.s_[..., :half], np.s_[..., half:]) if mode == HALVES else (np.s_[..., ::2], np.s_[..., 1::2])
    turned = (x[first] + 1j * x[second]) * np.exp(1j * angles)
    result = np.empty(x.shape)
    result[first], result[second] = turned.real, turned.imag
    return result


def rope(graph, x, mode):
    size, _, tokens, _ = ggml.fields(x).ne
    return graph.rope(x, graph.tensor(np.arange(tokens), "I32"), size, mode)


def run_in_order(graph, *nodes):
    """Only the last is an output, so the passes are free to fuse the others."""
    plan = graph.new_graph()
    ggml.call("set_output", nodes[-1])
    for node in nodes:
        ggml.call("build_forward_expand", plan, node)
    assert ggml.call("gallocr_alloc_graph", graph.allocator, plan, gives=ggml.c_bool)
    assert graph.compute(plan) == ggml.SUCCESS
    return ggml.read(nodes[-1])


def test_a_norm_in_steps_reads_its_input_before_that_is_overwritten():
    x = normal(3, 32)
    with ggml.Graph() as graph:
        centred = graph.sub(state := graph.tensor(x), graph.mean(state))
        normed = graph.div(centred, graph.sqrt(graph.mean(graph.mul(centred, centred))))
        got = run_in_order(graph, centred, graph.cpy(graph.tensor(normal(3, 32, seed=1)), state), normed)
    np.testing.assert_allclose(got, (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True), atol=1e-5)


def test_a_mask_is_computed_before_its_source_is_overwritten():
    q, k, v, bias = normal(3, 32), normal(4, 32), normal(4, 32, seed=1), np.float32(np.arange(12).reshape(3, 4) % 5)
    with ggml.Graph() as graph:
        mask = graph.cast(state := graph.tensor(bias), ggml.TYPES.F16)
        result = graph.flash_attn_ext(*map(graph.tensor, (q, k, v)), mask, 0.25, 0.0, 0.0)
        got = run_in_order(graph, mask, graph.fill_inplace(state, 0.0), result)
    np.testing.assert_allclose(got, softmax(q @ k.T / 4 + bias) @ v, atol=1e-5)


@pytest.mark.parametrize("is_overwritten", [False, True])
def test_queries_are_rotated_before_they_are_overwritten(is_overwritten):
    q, k, v = normal(3, 2, 32), normal(2, 4, 32), normal(2, 4, 32, seed=1)
    with ggml.Graph() as graph:
        turned = rope(graph, state := graph.tensor(q), HALVES)
        heads = graph.permute(turned, 0, 2, 1, 3)
        result = graph.flash_attn_ext(heads, graph.tensor(k), graph.tensor(v), None, 0.25, 0.0, 0.0)
        got = run_in_order(graph, turned, *[graph.fill_inplace(state, 0.0)] * is_overwritten, result)
    weights = softmax(np.einsum("thd,hkd->thk", rotated(q, HALVES), k) / 4)
    np.testing.assert_allclose(got, np.einsum("thk,hkd->thd", weights, v), atol=1e-5)


def test_rows_that_are_rotated_back_into_their_own_table_are_read_first():
    x = normal(2, 1, 32)
    with ggml.Graph() as graph:
        rows = graph.reshape_2d(rope(graph, table := graph.tensor(x), HALVES), 32, 2)
        run_in_order(graph, graph.set_rows(graph.reshape_2d(table, 32, 2), rows, graph.tensor([1, 0], "I64")))
        np.testing.assert_allclose(ggml.read(table), rotated(x, HALVES)[::-1, 0], atol=1e-5)


def test_a_result_that_nothing_reads_does_not_overwrite_the_one_that_took_its_memory():
    y = normal(4, 16)
    with ggml.Graph() as graph:
        x = graph.new_tensor_2d(0, 16, 4)
        ggml.call("set_input", x)
        unread, result = graph.cast(graph.cont(x), 0), graph.neg(graph.tensor(y))
        got = run_in_order(graph, unread, result)
        assert ggml.call("get_data", unread).value == ggml.call("get_data", result).value
    np.testing.assert_array_equal(got, -y)


def test_products_are_not_joined_across_a_write_through_another_tensor():
    old, new, first, second = normal(1, 64), normal(1, 64, seed=1), normal(16, 64), normal(16, 64, seed=1)
    with ggml.Graph() as graph:
        weights = graph.tensors((first, "F32"), (second, "F32"))
        written, read = graph.tensor(old), graph.new_tensor_2d(0, 64, 1)
        ggml.call("backend_tensor_alloc", graph.buffers[-1], read, ggml.call("get_data", written))
        before, after = (graph.mul_mat(each, read) for each in weights)
        got = run_in_order(graph, before, graph.cpy(graph.tensor(new), written), graph.concat(before, after, 1))
    np.testing.assert_allclose(got, np.vstack([old @ first.T, new @ second.T]), atol=1e-4)


def cached_keys(kind, head_size):
    x = normal(3, 64 // head_size, head_size)
    with ggml.Graph() as graph:
        rows = graph.reshape_2d(rope(graph, graph.tensor(x), NEIGHBOURS), 64, 3)
        written = graph.set_rows(graph.tensor(np.zeros((3, 64)), kind), rows, graph.tensor([2, 0, 1], "I64"))
        got = graph.run(graph.cast(written, ggml.TYPES.F32))
    # Q8_0 has 127 steps up to the largest value of a block, which is below 4.
    np.testing.assert_allclose(got[[2, 0, 1]], rotated(x, NEIGHBOURS).reshape(3, 64), atol=4 / 127 / 2)


@pytest.mark.parametrize(("kind", "head_size", "steps"), [("F32", 16, 1), ("Q8_0", 32, 1), ("Q8_0", 16, 2)])
def test_keys_are_rotated_as_they_are_written_where_a_head_is_whole_blocks(kind, head_size, steps):
    _, log = apart(cached_keys, kind, head_size, **settings("PERF_COUNT=YES"))
    reads_back = kind != "F32"
    assert sum(map(int, re.findall(r"(\d+) x  \S+ +rope", log))) == steps + reads_back


@pytest.mark.parametrize(("scale", "has_mask", "has_sinks"), [(1.0, 0, 0), (0.5, 0, 0), (1.0, 1, 0), (1.0, 0, 1)])
def test_a_softmax_of_a_sum_keeps_its_scale_its_mask_and_its_sinks(scale, has_mask, has_sinks):
    a, b, mask = (normal(3, 8, seed=seed) for seed in range(3))
    with ggml.Graph() as graph:
        total = graph.add(graph.tensor(a), graph.tensor(b))
        node = graph.soft_max_ext(total, graph.tensor(mask) if has_mask else None, scale, 0.0)
        ggml.call("soft_max_add_sinks", node, graph.tensor([1.5]) if has_sinks else None)
        got = graph.run(node)
    logits = np.hstack([(a + b) * scale + mask * has_mask, np.full((3, has_sinks), 1.5)])
    np.testing.assert_allclose(got, softmax(logits)[:, :8], atol=1e-6)


def test_a_pad_of_nothing_is_a_copy():
    x = normal(2, 8)
    with ggml.Graph() as graph:
        same = graph.pad(state := graph.tensor(x), 0, 0, 0, 0)
        got = run_in_order(graph, same, graph.fill_inplace(state, 0.0), graph.neg(same))
    np.testing.assert_array_equal(got, -x)


def large_fill():
    with ggml.Graph() as graph:
        return set(graph.run(graph.fill(graph.new_tensor_2d(ggml.TYPES.F32, 1024, 1024), 3.0)).ravel().tolist())


def test_a_large_fill_is_a_step_of_the_device():
    values, log = apart(large_fill, **settings("PERF_COUNT=YES"))
    assert values == {3}
    assert re.search(r" x  cl:\d+ +elementwise", log)


@pytest.mark.parametrize(("kind", "is_packed"), [("F32", False), ("I32", False), ("Q8_0", True)])
def test_a_negative_row_is_outside_the_table(capfd, kind, is_packed):
    with ggml.Graph() as graph:
        table = graph.tensor(np.ones((16, 32)), kind)
        if is_packed:
            graph.run(graph.mul_mat(table, graph.tensor(np.ones(32))))
        assert graph.compute(graph.plan(graph.get_rows(table, graph.tensor([-1], "I32")))) == ggml.FAILED
    assert "an index is outside the axis of size 16" in capfd.readouterr().err


@pytest.mark.parametrize("kind", ["I32", "I64"])
def test_a_negative_row_is_not_written(capfd, kind):
    with ggml.Graph() as graph:
        table = graph.tensor(np.ones((16, 32)))
        written = graph.set_rows(table, graph.tensor(np.zeros((1, 32))), graph.tensor([-1], kind))
        assert graph.compute(graph.plan(written)) == ggml.FAILED
    assert "an index is outside the axis of size 16" in capfd.readouterr().err
