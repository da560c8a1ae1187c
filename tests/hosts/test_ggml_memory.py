"""The host owns the memory: it sees the bytes that it wrote, and the order of its writes."""

import itertools

import ggml
import numpy as np
import pytest
from apart import apart
from faults import Trial
from spied import LIBRARY, UNLIMITED, current_spy

pytestmark = pytest.mark.usefixtures("llama_cpp")


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def exact(node):
    ggml.call("prec_set_src", node, ggml.F32, 1)
    return node


def assert_product(got, x, weights):
    # f32 sums of a few hundred terms near 1.
    np.testing.assert_allclose(got, x @ weights.T, rtol=0, atol=2e-4)


@pytest.mark.parametrize("kind", ggml.WEIGHT_TYPES if ggml.EVERY_CASE else ggml.USUAL_TYPES)
def test_packed_weights_lose_nothing_and_read_back_as_written(kind):
    values, x = normal(37, 512), normal(3, 512)
    rows = ggml.stored(values, kind)
    with ggml.Graph() as graph:
        weights = graph.tensor(values, kind)
        plan = graph.plan(node := exact(graph.mul_mat(weights, graph.tensor(x))))
        assert graph.compute(plan) == ggml.SUCCESS
        assert_product(ggml.read(node), x, ggml.meant(rows, kind))
        np.testing.assert_array_equal(ggml.read_bytes(weights), rows.ravel())
        size = min(5003, rows.size - 1500)
        np.testing.assert_array_equal(ggml.read_bytes(weights, 1001, size), rows.ravel()[1001 : 1001 + size])

        for first, count in ((5, 2), (0, 37)):
            rows[first : first + count] = ggml.stored(normal(count, 512) / 2, kind)
            ggml.write(weights, rows[first : first + count], first * rows.shape[1])
            assert graph.compute(plan) == ggml.SUCCESS
            assert_product(ggml.read(node), x, ggml.meant(rows, kind))
            np.testing.assert_array_equal(ggml.read_bytes(weights), rows.ravel())


def test_packed_weights_can_be_read_through_a_view_and_by_rows():
    values, x = normal(48, 64), normal(2, 64)
    meant = ggml.meant(rows := ggml.stored(values, "Q4_0"), "Q4_0")
    with ggml.Graph() as graph:
        weights, inputs = graph.tensor(values, "Q4_0"), graph.tensor(x)
        assert_product(graph.run(exact(graph.mul_mat(weights, inputs))), x, meant)
        np.testing.assert_array_equal(graph.run(graph.get_rows(weights, graph.tensor([40, 3], "I32"))), meant[[40, 3]])
        part = graph.view_2d(weights, 64, 9, rows.shape[1], 7 * rows.shape[1])
        assert_product(graph.run(exact(graph.mul_mat(part, inputs))), x, meant[7:16])
        assert_product(graph.run(exact(graph.mul_mat(weights, inputs))), x, meant)


def test_a_read_before_a_write_sees_the_old_values_though_fusion_could_delay_it():
    old, new = normal(4, 32), normal(2, 32)
    with ggml.Graph() as graph:
        cache = graph.tensor(old)
        before = graph.scale(cache, 2.0)
        written = graph.set_rows(cache, graph.tensor(new), graph.tensor([3, 0], "I64"))
        got = graph.run(graph.add(before, written))
        np.testing.assert_array_equal(got, 2 * old + np.stack([new[1], old[1], old[2], new[0]]))


@pytest.mark.parametrize("tokens", [1, 40])
def test_an_expert_id_of_minus_one_gives_zeros(tokens):
    experts, x = normal(3, 32, 64), normal(tokens, 1, 64)
    ids = np.stack([np.full(tokens, -1), np.arange(tokens) % 3], axis=1)
    with ggml.Graph() as graph:
        got = graph.run(graph.mul_mat_id(graph.tensor(experts), graph.tensor(x), graph.tensor(ids, "I32")))
    got = got.reshape(tokens, 2, 32)
    assert not got[:, 0].any()
    np.testing.assert_allclose(got[:, 1], np.einsum("tnk,tk->tn", experts[ids[:, 1]], x[:, 0]), rtol=0, atol=1e-4)


def test_a_row_outside_the_table_fails_the_graph_and_the_next_one_works(capfd):
    with ggml.Graph() as graph:
        index = graph.tensor([4], "I32")
        plan = graph.plan(node := graph.get_rows(graph.tensor(normal(4, 32)), index))
        assert graph.compute(plan) == ggml.FAILED
        assert "keel: cannot compute a graph" in capfd.readouterr().err
        ggml.write(index, np.int32([2]))
        assert graph.compute(plan) == ggml.SUCCESS
        np.testing.assert_array_equal(ggml.read(node), normal(4, 32)[2])


def test_a_deep_graph_follows_its_inputs_and_its_weights_from_run_to_run():
    """It is deep enough to be chained and replayed on PoCL."""
    shift = np.roll(np.eye(64), 1, axis=0)
    with ggml.Graph() as graph:
        weights, x, index = graph.tensor(shift), graph.tensor(normal(2, 64)), graph.tensor([0], "I32")
        node = graph.get_rows(x, index)
        for _ in range(30):
            node = graph.mul_mat(weights, node)
        plan = graph.plan(node)
        for row, places in [(0, 1), (1, 1), (2, 1), (0, 1), (1, 2), (0, 2)]:
            ggml.write(index, np.int32([row]))
            if places == 2:
                ggml.write(weights, np.float32(shift @ shift))
            assert graph.compute(plan) == (ggml.FAILED if row == 2 else ggml.SUCCESS)
            if row < 2:
                np.testing.assert_array_equal(ggml.read(node), np.roll(normal(2, 64)[row], 30 * places))


def with_faults():
    spy = current_spy()
    with ggml.Graph() as graph:
        weights = graph.tensor(np.eye(64))
        plan = graph.plan(
            node := graph.mul_mat(weights, graph.soft_max(graph.mul_mat(weights, graph.tensor(np.zeros((64, 64))))))
        )
        spy.largest_buffer = 1000
        buffer = ggml.call("backend_alloc_buffer", graph.backend, 2000).value
        statuses = [graph.compute(plan)]
        spy.largest_buffer, spy.failing_launch = UNLIMITED, spy.launches + 2
        statuses += [graph.compute(plan), graph.compute(plan)]
        spy.buffers = spy.waits = 0
        statuses.append(graph.compute(plan))
        return buffer, statuses, (spy.buffers, spy.waits), set(ggml.read(node).ravel().tolist())


def with_each_call_failing():
    spy, statuses = current_spy(), set()
    for call in itertools.count():
        with ggml.Graph() as graph:
            weights, x = graph.tensor(np.eye(64)), graph.tensor(normal(3, 64))
            # This packs the weights. A failure in that spoils their buffer for good.
            assert graph.compute(graph.plan(graph.mul_mat(weights, x))) == ggml.SUCCESS
            plan = graph.plan(node := graph.soft_max(graph.mul_mat(weights, x)))
            Trial(call)
            status = graph.compute(plan)
            spy.failing_call = 0
            statuses.add(status)
            assert status == ggml.SUCCESS or graph.compute(plan) == ggml.SUCCESS
            result = ggml.read(node)
        if call == 0:
            right, references = result, spy.references
        np.testing.assert_array_equal(result, right)
        assert spy.references == references
        if call > 0 and spy.failed is None:
            return call - 1, statuses


def test_each_call_of_a_graph_may_fail_and_the_next_graph_is_right(figures):
    (calls, statuses), _ = apart(with_each_call_failing, LD_PRELOAD=str(LIBRARY))
    assert statuses == {ggml.SUCCESS, ggml.FAILED}
    figures(f"{calls} calls failed")


def test_a_failed_allocation_or_launch_gives_a_status_and_a_cause():
    (buffer, statuses, calls, result), log = apart(with_faults, LD_PRELOAD=str(LIBRARY))
    assert buffer is None
    assert statuses == [ggml.ALLOC_FAILED, ggml.FAILED, ggml.SUCCESS, ggml.SUCCESS]
    assert result == {1 / 64}
    assert calls == (0, 1)
    assert "keel: cannot allocate a buffer" in log
    assert "the device is out of memory" in log
    assert "cannot launch " in log
