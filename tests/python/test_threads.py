"""Asynchronous requests, queues and the GIL."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import keel as ov
import numpy as np
import pytest
from ir import Ir, random

PATIENCE = 60


@pytest.fixture(scope="module")
def slow(tmp_path_factory):
    """A model that takes the fallback long enough to compile and to run for another thread to be given a turn."""
    ir = Ir(tmp_path_factory.mktemp("slow"))
    return ir.save(ir.op("MatMul", ir.parameter("x", "?,2048"), random(2048, 2048)))


@pytest.fixture
def lookup(core, tmp_path):
    """Fails only once it runs, for an index of 3 or more."""
    ir = Ir(tmp_path)
    return core.compile_model(ir.save(ir.op("Gather", np.int64([10, 11, 12]), ir.parameter("i", "1", "i64"), 0)), "cpu")


@pytest.fixture
def no_forced_switch():
    """Another thread then runs only where this one lets go of the GIL."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(PATIENCE)
    yield
    sys.setswitchinterval(interval)


def lets_others_run(call):
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    other.start()
    go.set()
    call()
    during = bool(ran)
    other.join()
    return during


@pytest.mark.usefixtures("no_forced_switch")
def test_the_gil_is_released(core, slow):
    model, x = core.read_model(slow), random(64, 2048)
    request = core.compile_model(model, "cpu").create_infer_request()
    assert not lets_others_run(lambda: sum(range(10**6)))
    assert lets_others_run(lambda: core.compile_model(model, "cpu"))
    assert lets_others_run(lambda: request.infer(x))
    request.start_async(x)
    assert lets_others_run(request.wait)


@pytest.mark.usefixtures("no_forced_switch")
def test_a_running_request_is_busy(core, slow):
    request = core.compile_model(slow, "cpu").create_infer_request()
    request.start_async(random(64, 2048))
    with pytest.raises(ov.Error, match="busy"):
        request.infer()
    assert not request.wait_for(0)
    assert request.wait_for(1000 * PATIENCE)
    assert request.get_output_tensor().shape == [64, 2048]


def test_an_asynchronous_request_copies_its_input_unless_told_to_share(echo):
    request = echo("f32").create_infer_request()
    for share in (False, True):
        x = np.ones(2, np.float32)
        request.start_async(x, share_inputs=share)
        request.wait()
        assert np.shares_memory(request.get_input_tensor().data, x) == share


def test_a_callback_can_read_the_result_and_start_again(lookup):
    request = lookup.create_infer_request()

    def collect(seen):
        seen.append(int(request.results[0][0]))
        if len(seen) < 3:
            request.start_async([len(seen)])

    request.set_callback(collect, [])
    request.start_async([0])
    request.wait()
    assert request.userdata == [10, 11, 12]


def test_wait_raises_what_the_inference_or_the_callback_raised(lookup):
    request = lookup.create_infer_request()
    request.set_callback(lambda divisor: 1 / divisor, 0)
    for index, error in [(3, ov.InputError), (0, ZeroDivisionError)]:
        request.start_async([index])
        with pytest.raises(error):
            request.wait()
    request.wait()
    assert request.infer([1])[0] == 11


def test_a_queue_runs_every_job(core, layer, device):
    queue, results = ov.AsyncInferQueue(core.compile_model(layer.path, device), 3), {}
    queue.set_callback(lambda request, job: results.update({job: request.get_tensor("sum").data}))
    x = np.empty_like(layer.x)
    for job in range(20):
        x[:] = random(3, 8, seed=job)
        queue.start_async([x, layer.bias], job)
    queue.wait_all()
    assert (len(queue), queue.is_ready()) == (3, True)
    assert results == {job: layer.right(random(3, 8, seed=job)) for job in range(20)}


@pytest.mark.usefixtures("no_forced_switch")
def test_a_wait_on_a_request_of_a_queue_ends_with_its_result(core, slow):
    queue = ov.AsyncInferQueue(core.compile_model(slow, "cpu"), 1)
    queue.start_async(random(64, 2048))
    assert not queue[0].wait_for(0)
    queue[0].wait()
    assert (queue.is_ready(), queue[0].get_output_tensor().shape) == (True, [64, 2048])


def test_a_queue_outlives_jobs_that_fail(lookup):
    queue = ov.AsyncInferQueue(lookup, 1)
    with pytest.raises(ov.InputError, match="shape"):
        queue.start_async([1, 2])
    queue.start_async([3])
    queue.start_async([2], "last")
    with pytest.raises(ov.InputError, match="Gather"):
        queue.wait_all()
    assert (queue[0].results[0], queue.userdata) == (12, ["last"])


def test_threads_share_a_compiled_model(core, layer, device):
    compiled = core.compile_model(layer.path, device)
    xs = [random(3, 8, seed=seed) for seed in range(24)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: compiled.infer_new_request([x, layer.bias])[0], xs))
    assert results == [layer.right(x) for x in xs]


FORKING = """
import keel, os, sys, threading
compiled, go = keel.compile_model(sys.argv[1], "cpu"), threading.Event()
request = compiled.create_infer_request()
queue, idle = keel.AsyncInferQueue(compiled, 1), keel.AsyncInferQueue(compiled, 1)
inputs, started = [[[1] * 8], [1] * 4], threading.Barrier(3)
for each in request, queue:
    each.set_callback(lambda *_: (started.wait(), go.wait()))
    each.start_async(inputs)
started.wait()
idle.start_async(inputs)
idle.wait_all()
if os.fork() == 0:
    for call in request.wait, queue.wait_all, queue.get_idle_request_id, lambda: queue.start_async(inputs):
        try:
            call()
        except keel.Error as error:
            print(error)
    idle.start_async(inputs)
    idle.wait_all()
    print(idle[0].results[0].shape, flush=True)
    os._exit(0)
os.wait()
go.set()
"""


def test_a_forked_process_never_waits_for_its_parents_threads(layer):
    output = subprocess.check_output([sys.executable, "-c", FORKING, layer.path], text=True, timeout=PATIENCE)
    assert (output.count("when this process was forked"), output.splitlines()[-1]) == (4, "(1, 4)")


def test_a_script_may_end_while_a_request_runs(slow):
    script = f"""
import keel, numpy
request = keel.compile_model({str(slow)!r}, "cpu").create_infer_request()
request.set_callback(print, "done")
request.start_async(numpy.ones((64, 2048)))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (0, "done\n", "")
