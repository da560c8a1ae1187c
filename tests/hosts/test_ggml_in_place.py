"""What the host does to tensors that Keel holds: it writes them in place, and its callbacks read them."""

import ctypes
from ctypes import c_bool, c_int, c_void_p

import ggml
import numpy as np
import pytest
from numpy import inf, nan

pytestmark = pytest.mark.usefixtures("llama_cpp")

Callback = ctypes.CFUNCTYPE(c_bool, c_void_p, c_bool, c_void_p)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize("kind", ["F32", "F16"])
def test_a_fill_clears_one_row_of_a_state_whatever_it_held(kind):
    with ggml.Graph() as graph:
        state = graph.tensor([[1, 2], [nan, inf], [5, 6]], kind)
        before = graph.get_rows(state, graph.tensor([1], "I32"))
        cleared = graph.fill_inplace(graph.view_1d(state, 2, ggml.fields(state).nb[1]), 0.0)
        graph.run(before, cleared)
        np.testing.assert_array_equal(ggml.read(before), [nan, inf])
        np.testing.assert_array_equal(ggml.read(state), [[1, 2], [0, 0], [5, 6]])


@pytest.mark.parametrize("rows", [1, 4])
def test_a_filled_mask_starts_anew_in_each_run(rows):
    with ggml.Graph() as graph:
        value, index = graph.tensor([[0]]), graph.tensor([0], "I32")
        mask = graph.fill(graph.new_tensor_2d(ggml.TYPES.F32, 1, rows), -inf)
        plan = graph.plan(before := graph.exp(mask), after := graph.exp(graph.set_rows(mask, value, index)))
        for row in (0, rows - 1):
            ggml.write(index, np.int32([row]))
            assert graph.compute(plan) == ggml.SUCCESS
            assert not ggml.read(before).any()
            np.testing.assert_array_equal(ggml.read(after).ravel(), np.eye(rows)[row])


@pytest.mark.parametrize("op", ["set", "set_inplace", "acc", "acc_inplace"])
def test_a_window_is_set_or_added_to(op):
    old, part = normal(4, 6), normal(2, 3)
    right = old.copy()
    right[1:3, 2:5] = part + old[1:3, 2:5] * op.startswith("acc")
    with ggml.Graph() as graph:
        whole = graph.tensor(old)
        np.testing.assert_array_equal(graph.run(getattr(graph, op)(whole, graph.tensor(part), 24, 96, 96, 32)), right)
        np.testing.assert_array_equal(ggml.read(whole), right if op.endswith("inplace") else old)


def test_optimisers_update_packed_weights_and_both_means():
    start, gradient, mean, square = (normal(16, 32, seed=seed) ** (1 + seed // 3) for seed in range(4))
    rate, beta1, beta2, epsilon, decay, correction1, correction2 = settings = [0.1, 0.9, 0.8, 1e-3, 0.2, 1.5, 2.5]
    with ggml.Graph() as graph:
        weights, *others = (graph.tensor(values) for values in (start, gradient, mean, square, settings))
        ggml.call("set_param", weights)
        product = graph.mul_mat(weights, graph.tensor(np.eye(32)))
        graph.run(product)
        graph.run(graph.opt_step_adamw(weights, *others))
        mean, square = beta1 * mean + (1 - beta1) * gradient, beta2 * square + (1 - beta2) * gradient**2
        right = start * (1 - rate * decay) - rate * mean * correction1 / (np.sqrt(square * correction2) + epsilon)
        for tensor, values in ((weights, right), (others[1], mean), (others[2], square)):
            np.testing.assert_allclose(ggml.read(tensor), values, rtol=1e-5, atol=1e-6)
        graph.run(graph.opt_step_sgd(weights, others[0], graph.tensor([rate, decay])))
        right = right * (1 - rate * decay) - rate * gradient
        np.testing.assert_allclose(ggml.read(weights), right, rtol=1e-5, atol=1e-6)


def test_a_write_into_another_backends_result_is_left_to_that_backend():
    with ggml.Graph() as graph:
        x = graph.tensor(normal(4, 4))
        assert graph.supports(graph.add_inplace(graph.exp(x), x))
        assert not graph.supports(theirs := graph.silu_back(x, x))
        assert graph.supports(graph.add(theirs, x))
        assert not graph.supports(graph.add_inplace(theirs, x))


def every_f8_case():
    """Each value, each tie between two, their neighbours, and what lies outside the range."""
    values = ggml.meant(np.arange(127, dtype=np.uint8), "F8_E4M3").astype(np.float32)
    ties = (values[:-1] + values[1:]) / 2
    sizes = np.concatenate([values, ties, np.nextafter(ties, 0), np.nextafter(ties, 999), [465, 1e30, inf, 1e-30]])
    return np.concatenate([sizes, -sizes, [nan]])[None]


@pytest.mark.parametrize("kind", ["F8_E4M3", "IQ4_NL"])
def test_a_cache_is_written_and_read_by_ggmls_own_rule(kind):
    values = every_f8_case() if kind == "F8_E4M3" else normal(3, 256) * [[1], [1e-3], [500]]
    results = {}
    for device in ("CPU", "KEEL0"):
        with ggml.Graph(device) as graph:
            cache, order = graph.tensor(np.zeros_like(values), kind), np.arange(len(values))
            written = graph.set_rows(cache, graph.tensor(values), graph.tensor(order, "I64"))
            got = graph.run(graph.cast(written, ggml.TYPES.F32))
            results[device] = ggml.read_bytes(cache).reshape(len(values), -1)
            np.testing.assert_array_equal(got.reshape(values.shape), ggml.meant(results[device], kind))
    np.testing.assert_array_equal(results["KEEL0"], results["CPU"])


@pytest.mark.parametrize("kind", ["F8_E4M3", "IQ4_NL"])
def test_the_types_of_a_cache_are_weights_too(kind):
    with ggml.Graph() as graph:
        matrix, x = graph.tensor(normal(16, 64), kind), graph.tensor(normal(2, 64))
        assert graph.supports(graph.mul_mat(matrix, x))
        assert graph.supports(graph.mul_mat(graph.view_2d(matrix, 64, 8, ggml.fields(matrix).nb[1], 0), x))


def test_a_callback_finds_every_result_that_is_still_in_memory():
    x, gain, weights = normal(3, 64), normal(64), normal(16, 64)
    seen = {}
    with ggml.Graph() as graph:
        normed = graph.mul(graph.rms_norm(graph.tensor(x), 0.0), graph.tensor(gain))
        watched = graph.mul_mat(graph.tensor(weights), normed)
        ggml.call("set_output", result := graph.relu(watched))
        ggml.call("build_forward_expand", plan := graph.new_graph(), result)

        def callback(tensor, asks, _):
            if not asks:
                seen.update(source=ggml.read(normed), result=ggml.read(watched))
            return tensor == watched.value

        backends = (c_void_p * 2)(graph.backend, cpu := ggml.call("backend_init_by_name", b"CPU", None))
        scheduler = ggml.call("backend_sched_new", backends, None, 2, 2048, False, False)
        ggml.call("backend_sched_set_eval_callback", scheduler, kept := Callback(callback), None)
        status = ggml.call("backend_sched_graph_compute", scheduler, plan, gives=c_int)
        ggml.call("backend_sched_free", scheduler)
        ggml.call("backend_free", cpu)
        del kept
    assert status == ggml.SUCCESS
    right = x / np.sqrt((x**2).mean(axis=1, keepdims=True)) * gain
    np.testing.assert_allclose(seen["source"], right, rtol=0, atol=1e-5)
    np.testing.assert_allclose(seen["result"], right @ weights.T, rtol=0, atol=1e-4)


def test_a_name_cannot_drive_the_terminal(capfd):
    with ggml.Graph() as graph:
        node = graph.silu_back(x := graph.tensor(normal(4, 4)), x)
        ggml.call("set_name", node, b"a\x1b[2Jb")
        assert graph.compute(graph.plan(node)) == ggml.FAILED
    log = capfd.readouterr().err
    assert "[2Jb" in log
    assert "\x1b" not in log
