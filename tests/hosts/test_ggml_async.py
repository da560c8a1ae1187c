"""Work that goes on after its call has returned: its order, its waits, the bytes that cross, and its failures."""

import ctypes
import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import ggml
import numpy as np
import pytest
from apart import apart, settings
from spied import AS_GPU, LIBRARY, Counts, current_spy

pytestmark = pytest.mark.usefixtures("llama_cpp")

CARD = {"LD_PRELOAD": str(LIBRARY), **AS_GPU}
WEIGHTS_USAGE = 1


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


class Scheduled(ggml.Graph):
    """Runs its graphs through ggml's scheduler, on Keel and the CPU, as llama.cpp does."""

    def __init__(self):
        super().__init__()
        self.cpu = ggml.Graph("CPU")
        backends = np.uint64([self.backend.value, self.cpu.backend.value])
        self.scheduler = ggml.call("backend_sched_new", backends, None, 2, 2048, False, True)

    def __exit__(self, *_):
        ggml.call("backend_sched_free", self.scheduler)
        self.cpu.__exit__()
        super().__exit__()

    def weights(self, values, kind="F32", on_host=False):
        owner = self.cpu if on_host else self
        tensor = owner.tensor(values, kind)
        ggml.call("backend_buffer_set_usage", owner.buffers[-1], WEIGHTS_USAGE)
        return tensor

    def input(self, kind, *shape):
        tensor = self.new_tensor(ggml.TYPES[kind], len(shape), np.array(shape[::-1]))
        ggml.call("set_input", tensor)
        return tensor

    def plan(self, node, inputs_on_keel=()):
        graph = self.new_graph()
        ggml.call("set_output", node)
        ggml.call("build_forward_expand", graph, node)
        ggml.call("backend_sched_reset", self.scheduler)
        for tensor in inputs_on_keel:
            ggml.call("backend_sched_set_tensor_backend", self.scheduler, tensor, self.backend)
        assert ggml.call("backend_sched_alloc_graph", self.scheduler, graph, gives=ctypes.c_bool)
        return graph

    def is_on_keel(self, node):
        return ggml.call("backend_sched_get_tensor_backend", self.scheduler, node).value == self.backend.value

    def step(self, graph, node, *inputs):
        """Gives the status, and the node's values in a row."""
        for tensor, values in inputs:
            ggml.write(tensor, values)
        status = ggml.call("backend_sched_graph_compute_async", self.scheduler, graph, gives=ctypes.c_int)
        values = np.zeros(ggml.call("nelements", node, gives=ctypes.c_int64), np.float32)
        if status == ggml.SUCCESS:
            ggml.call("backend_tensor_get_async", self.backend, node, values, 0, values.nbytes)
        ggml.call("backend_sched_synchronize", self.scheduler)
        return status, values


def transfers_with_events():
    first, second = normal(1000), normal(1, 1000)[0]
    got = np.zeros((2, 1000), np.float32)
    with ggml.Graph() as graph, ggml.Graph() as other:
        source, target = graph.tensors((0 * first, "F32"), (0 * first, "F32"))
        device = ggml.call("backend_get_device", graph.backend)
        event = ggml.call("backend_event_new", device)
        seen = Counts()
        ggml.call("backend_event_synchronize", event)
        ggml.call("backend_tensor_set_async", graph.backend, source, first, 0, first.nbytes)
        ggml.call("backend_tensor_copy_async", graph.backend, graph.backend, source, target)
        ggml.call("backend_tensor_set_async", graph.backend, source, second, 0, first.nbytes)
        ggml.call("backend_event_record", event, graph.backend)
        ggml.call("backend_event_wait", other.backend, event)
        for row, tensor in zip(got, (target, source), strict=True):
            ggml.call("backend_tensor_get_async", other.backend, tensor, row, 0, row.nbytes)
        ggml.call("backend_event_record", event, other.backend)
        assert seen.waits == 0
        for _ in range(2):
            ggml.call("backend_event_synchronize", event)
            np.testing.assert_array_equal(got, [first, second])
        assert (seen.waits, seen.copies, seen.written_bytes, seen.read_bytes) == (1, 1, 8000, 8000)
        ggml.call("backend_event_free", event)


def test_transfers_keep_their_order_and_wait_only_at_an_event():
    apart(transfers_with_events, **CARD)


def copy_between_devices():
    # Larger than the memory through which it passes.
    values = normal(5, 1 << 19)
    with ggml.Graph("KEEL0") as first, ggml.Graph("KEEL1") as second:
        source, target = first.tensor(values), second.tensor(0 * values)
        seen = Counts()
        ggml.call("backend_tensor_copy_async", first.backend, second.backend, source, target)
        assert (seen.read_bytes, seen.written_bytes, seen.pinned_bytes) == (values.nbytes,) * 2 + (2 * values.nbytes,)
        np.testing.assert_array_equal(ggml.read(target), values)

        current_spy().dropped_command = current_spy().commands + 1
        ggml.call("backend_tensor_copy", source, target)
        assert np.isnan(ggml.read(target)).all()


def test_a_copy_between_devices_goes_through_pinned_memory_and_carries_a_failure_along():
    _, log = apart(copy_between_devices, KEEL_DEVICE="cl:0,cl:0", **CARD)
    assert "cannot copy a tensor: earlier work on KEEL0 failed" in log


def test_a_copy_of_packed_weights_is_of_the_bytes_that_were_written():
    values = normal(32, 64)
    with ggml.Graph() as graph:
        weights, copy = graph.tensor(values), graph.tensor(0 * values)
        graph.run(graph.mul_mat(weights, graph.tensor(normal(1, 64))))
        ggml.call("backend_tensor_copy_async", graph.backend, graph.backend, weights, copy)
        np.testing.assert_array_equal(ggml.read(copy), values)


def test_an_expert_that_is_replaced_in_a_cache_counts_from_the_next_graph():
    experts, x = normal(3, 32, 64), normal(1, 1, 64)
    with ggml.Graph() as graph:
        bank = graph.tensor(experts)
        plan = graph.plan(node := graph.mul_mat_id(bank, graph.tensor(x), graph.tensor([[1, 2]], "I32")))
        for slot in (0, 1, 2):
            experts[slot] = normal(32, 64) * (slot + 1)
            ggml.write(bank, experts[slot], slot * experts[0].nbytes)
            assert graph.compute(plan) == ggml.SUCCESS
            np.testing.assert_allclose(ggml.read(node), experts[1:] @ x[0, 0], rtol=0, atol=1e-4)
        np.testing.assert_array_equal(ggml.read(bank), experts)


def test_a_graph_that_fails_after_its_call_gives_nan_and_stops_the_next(capfd):
    table = normal(4, 32)
    for index, is_sound in ((4, False), (2, True)):
        with Scheduled() as graph:
            row = graph.input("I32", 1)
            plan = graph.plan(node := graph.get_rows(graph.weights(table), row))
            status, values = graph.step(plan, node, (row, np.int32([index])))
            assert status == ggml.SUCCESS
            np.testing.assert_array_equal(values, table[2] if is_sound else np.nan)
            np.testing.assert_array_equal(ggml.read(node), values)
            assert graph.step(plan, node, (row, np.int32([2])))[0] == (ggml.SUCCESS if is_sound else ggml.FAILED)
        assert ("keel: cannot finish a graph: " in capfd.readouterr().err) != is_sound


def with_each_failing(field, counter):
    """A cache is written in one step and read in the next, so a failure that was lost would show there."""
    spy, outcomes = current_spy(), set()
    for number in itertools.count():
        with Scheduled() as graph:
            cache, row, place = graph.tensor(np.zeros((3, 32))), graph.input("F32", 1, 32), graph.input("I64", 1)
            plan = graph.plan(node := graph.scale(graph.set_rows(cache, row, place), 2.0))
            right, has_failed = np.zeros((3, 32), np.float32), False
            for step in range(3):
                spy.failed = spy.failed if step == 2 else None
                setattr(spy, field, getattr(spy, counter) + number if step == 1 and number else 0)
                right[step] = normal(32) + step
                inputs = (row, right[step]), (place, np.int64([step]))
                status, values = graph.step(plan, node, *inputs)
                setattr(spy, field, 0)
                if status != ggml.SUCCESS and not has_failed:
                    outcomes.add("status")
                    status, values = graph.step(plan, node, *inputs)
                if status == ggml.SUCCESS and np.isnan(values).all():
                    outcomes.add("NaN")
                    assert not has_failed
                elif status == ggml.SUCCESS:
                    assert not has_failed
                    np.testing.assert_array_equal(values, 2 * right.ravel())
                    continue
                has_failed = True
        if number > 0 and spy.failed is None:
            return outcomes


@pytest.mark.parametrize(
    ("field", "counter", "outcomes"),
    [("failing_call", "calls", {"status", "NaN"}), ("dropped_command", "commands", {"NaN"})],
)
def test_no_failure_in_a_scheduled_graph_is_lost(field, counter, outcomes):
    assert apart(with_each_failing, field, counter, **CARD)[0] == outcomes


def inputs_lost_beside_a_graph_that_cannot_start():
    spy = current_spy()
    with Scheduled() as first, Scheduled() as second:
        runs = []
        for graph in (first, second):
            x = graph.input("F32", 1, 32)
            plan = graph.plan(node := graph.mul(graph.weights(normal(1, 32)), x), inputs_on_keel=[x])
            assert graph.step(plan, node, (x, normal(32)))[0] == ggml.SUCCESS
            runs.append((plan, node))
        spy.dropped_command = spy.commands + 1
        ggml.write(x, 2 * normal(32))
        assert spy.failed == b"clEnqueueWriteBuffer"
        spy.failing_launch = spy.launches + 1
        failed, _ = first.step(*runs[0])
        spy.failing_launch = 0
        return failed, second.step(*runs[1])[0]


def test_a_graph_that_cannot_start_hides_no_failure_of_another_context():
    assert apart(inputs_lost_beside_a_graph_that_cannot_start, **CARD)[0] == (ggml.FAILED, ggml.FAILED)


def contexts_in_threads():
    """Each new context frees buffers and packs weights while the others have graphs under way."""

    def work(gain):
        for _ in range(10):
            with Scheduled() as graph:
                values, x = gain * normal(32, 64), graph.input("F32", 1, 64)
                plan = graph.plan(node := graph.mul_mat(graph.weights(values), x))
                for step in range(10):
                    status, got = graph.step(plan, node, (x, normal(64) + step))
                    assert status == ggml.SUCCESS
                    np.testing.assert_allclose(got, values @ (normal(64) + step), rtol=0, atol=1e-3)

    ggml.library()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, (1, 2, 3)))


def test_contexts_in_several_threads_share_a_device():
    apart(contexts_in_threads, **CARD)


def test_a_kernel_of_an_earlier_graph_does_not_change_the_sign_of_a_zero():
    for factor in (0.0, -0.0):
        with ggml.Graph() as graph:
            got = graph.run(graph.scale(graph.tensor(np.ones(8)), factor))
        np.testing.assert_array_equal(np.signbit(got), np.signbit(factor))


def products_with_weights_on_the_host():
    """Each step has other weights, which no program may keep."""
    with Scheduled() as graph:
        for tokens, is_offloaded in ((31, False), (32, True)):
            weights, x = graph.weights(normal(48, 64), "Q8_0", on_host=True), graph.input("F32", tokens, 64)
            ggml.call("prec_set_src", node := graph.mul_mat(weights, x), ggml.F32, 1)
            plan = graph.plan(node)
            assert graph.is_on_keel(node) == is_offloaded
        launches = []
        for gain in (1, 2, 3):
            rows = ggml.stored(normal(48, 64) / gain, "Q8_0")
            seen = Counts()
            status, got = graph.step(plan, node, (weights, rows), (x, normal(32, 64)))
            assert status == ggml.SUCCESS
            np.testing.assert_allclose(got, (normal(32, 64) @ ggml.meant(rows, "Q8_0").T).ravel(), rtol=0, atol=1e-4)
            launches.append(seen.launches)
        assert (seen.written_bytes, seen.read_bytes, seen.mapped_bytes) == (rows.nbytes + 32 * 64 * 4, got.nbytes, 0)
        # The last run is replayed, and must not pack twice.
        assert launches[2] == launches[1] == launches[0]


def test_a_prompt_takes_its_weights_from_the_host_and_packs_them_on_the_card(tmp_path):
    apart(products_with_weights_on_the_host, **CARD, **settings(f"KEEL_EXPLAIN_DIR={tmp_path}"))
    (steps,) = (json.loads(file.read_text())["steps"] for file in tmp_path.iterdir())
    # Weights that are read as they came would make it a gemm.
    assert [step["op"] for step in steps] == ["fully_connected"]


def what_is_offered():
    with Scheduled() as graph:
        graph.plan(node := graph.mul_mat(graph.weights(normal(48, 64), on_host=True), graph.input("F32", 8, 64)))
        host_type = ggml.call("backend_dev_host_buffer_type", ggml.call("backend_get_device", graph.backend))
        name = ggml.call("backend_buft_name", host_type, gives=ctypes.c_char_p) if host_type else None
        return graph.is_on_keel(node), name


def test_only_a_gpu_asks_for_products_and_pins_memory():
    from_8 = {"GGML_OP_OFFLOAD_MIN_BATCH": "8"}
    assert apart(what_is_offered, **from_8, **CARD)[0] == (True, b"KEEL0_Host")
    assert apart(what_is_offered, **from_8)[0] == (False, None)
