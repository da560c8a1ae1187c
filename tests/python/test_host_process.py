"""Keel leaves its host's process as it was, and works in one that ignores its children or was forked."""

import ctypes
import multiprocessing
import signal
import subprocess
from pathlib import Path

import keel
import numpy as np
import pytest
import small_models
from apart import apart
from ir import Ir, random

pytestmark = pytest.mark.usefixtures("opencl")
X, RIGHT = np.zeros((1, 2), np.float32), [[0.5, 0.5]]


def handlers():
    """As the C library has them. Python would answer from a table of its own."""

    def address(number):
        action = (ctypes.c_void_p * 32)()
        assert ctypes.CDLL(None).sigaction(number, None, action) == 0
        return action[0]

    return {number.name: address(number) for number in signal.Signals}


def in_an_untidy_host(folder):
    signal.signal(signal.SIGTERM, lambda *_: None)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    before = handlers()
    compiled = keel.compile_model(small_models.softmax(folder), "cl:0", {"CACHE_DIR": folder / "programs"})
    assert handlers() == before
    # It ends while the driver compiles, and the host counts on the system to reap it.
    child = subprocess.Popen(["sleep", "0.1"])
    assert compiled(X)[0].tolist() == RIGHT
    assert handlers() == before
    child.wait()
    assert not Path(f"/proc/{child.pid}").exists()


def test_handlers_stay_the_hosts_and_an_ignored_sigchld_costs_no_result(tmp_path):
    # The second process has Keel's binaries, and PoCL compiles only as a kernel first runs.
    for pocl in "first", "second":
        _, log = apart(in_an_untidy_host, tmp_path, POCL_CACHE_DIR=str(tmp_path / pocl))
        assert log == ""


def kernel_of_int8_matmul(folder, handler):
    signal.signal(signal.SIGCHLD, handler)
    ir = Ir(folder)
    path = ir.save(ir.int8_matmul(ir.parameter("x", "1,64"), np.ones((64, 64)), 0.5))
    request = keel.compile_model(path, "cl:0", {"CACHE_DIR": folder / "programs"}).create_infer_request()
    request.set_input_tensor(keel.Tensor(np.ones((1, 64), np.float32)))
    return [step.kernel for step in request.explain()]


def test_probes_work_with_sigchld_ignored(tmp_path_factory):
    usual, ignoring = (
        apart(kernel_of_int8_matmul, tmp_path_factory.mktemp("probes"), handler)
        for handler in (signal.SIG_DFL, signal.SIG_IGN)
    )
    assert ignoring == usual


def in_a_fork(work):
    """Gives the worker's exit status, which is None where it hangs."""
    worker = multiprocessing.get_context("fork").Process(target=work)
    worker.start()
    worker.join(60)
    status = worker.exitcode
    worker.kill()
    return status


def forking_after_inferences(folder, cache):
    ir, x, weights = Ir(folder), random(256, 256), random(256, 256, seed=1)
    product, path, core = (
        ir.save(ir.op("MatMul", ir.parameter("x", "256,256"), weights)),
        small_models.softmax(folder),
        keel.Core(),
    )
    core.set_property({"CACHE_DIR": cache})

    def before_any_driver():
        assert core.compile_model(path, "cl:0")(X)[0].tolist() == RIGHT

    assert in_a_fork(before_any_driver) == 0
    models = [core.compile_model(path, "cl:0")]
    requests = [models[0].create_infer_request()]
    requests[0].infer(X)
    on_host = core.compile_model(product, "onednn" if "onednn" in core.available_devices else "cpu")
    right = on_host(x)[0]

    def after_the_driver():
        for call in (
            lambda: requests[0].infer(X),
            models[0].create_infer_request,
            lambda: core.compile_model(path, "cl:0"),
        ):
            with pytest.raises(keel.Error, match="fork"):
                call()
        del call
        requests.clear()
        models.clear()
        assert "cl:0" not in core.available_devices
        assert np.array_equal(on_host(x)[0], right)
        for device in "AUTO", "CPU":
            assert np.array_equal(core.compile_model(product, device)(x)[0], right)

    assert in_a_fork(after_the_driver) == 0
    assert requests[0].infer(X)[0].tolist() == RIGHT


def test_a_forked_worker_gets_a_result_or_an_error_and_never_hangs(tmp_path, cache):
    _, log = apart(forking_after_inferences, tmp_path, cache)
    assert log.count("OpenCL does not survive a fork") == 1
