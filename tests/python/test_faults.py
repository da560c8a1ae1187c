"""Each OpenCL call fails in turn: an error or a way round, the right results at the next try, and no leak."""

import itertools
import os
import re
import subprocess
from collections import Counter

import keel
import numpy as np
import pytest
import small_models
from apart import apart
from faults import Trial, assert_same, sweep
from ir import random
from small_models import WIDTH, ids, tokens
from spied import AS_GPU, LIBRARY, current_spy

pytestmark = pytest.mark.usefixtures("opencl")
SPIED = {"LD_PRELOAD": str(LIBRARY)}
CLEAR = re.compile(r"cannot [a-z].*: the device is out of resources, or was lost \(OpenCL status -5\)$")
LOST = re.compile(r"cannot [a-z].*: device cl:0 \(.*\) is lost|^cannot open the device: .*lost")
FAILED = re.compile(r"cannot [a-z].*: the command failed on device cl:0 \(OpenCL status -59\)")
# Another variant or the fallback may stand in for a program that failed. Each sums 8 terms, in its own order.
OTHER_KERNEL = 2 * (8 + 16) * 2.0**-24


def first_load(folder, _core):
    path, cache = small_models.softmax(folder), folder / "cache"

    def work(trial):
        for entry in cache.glob("*.bin"):
            is_probe = entry.read_bytes().endswith((b"\nworks", b"\nfails"))
            if not is_probe:
                entry.unlink()
        # The second Core has only what the first one stored.
        for core in keel.Core(), keel.Core():
            compiled = trial.attempt(core.compile_model, path, "cl:0", {"CACHE_DIR": cache})
            trial.infer(trial.attempt(compiled.create_infer_request), {"x": random(3, 8)})

    return work


def encoding(folder, core):
    path = small_models.encoder(folder)

    def work(trial):
        compiled = trial.attempt(core.compile_model, path, "cl:0", {"KEEL_FALLBACK": "relu", "PERF_COUNT": True})
        request = trial.attempt(compiled.create_infer_request)
        trial.infer(request, ids(3))
        with pytest.raises(keel.InputError, match="outside"):
            trial.infer(request, {"ids": np.int64([1, 999, 2])})
        # An output this large is handed over, and not copied.
        trial.infer(request, ids(2**18 // WIDTH))
        assert all(0 <= step.real_time.total_seconds() < 3600 for step in request.get_profiling_info())

    return work


def decoding(folder, core):
    compiled = core.compile_model(small_models.decoder(folder), "cl:0")

    def work(trial):
        request = trial.attempt(compiled.create_infer_request)
        states = {state.name: state for state in request.query_state()}
        trial.infer(request, tokens(2))
        # The cache outgrows its buffer.
        trial.infer(request, tokens(260, seed=1))
        # K is replaced, and V must stay.
        states["keys"].state = 2 * trial.attempt(lambda: states["keys"].state).data
        states["total"].state = random(1, 2, WIDTH)
        trial.infer(request, tokens(1, seed=2))
        trial.results += [trial.attempt(lambda state=state: state.state).data for state in states.values()]

    return work


def many_steps(folder, core):
    compiled = core.compile_model(small_models.deep(folder), "cl:0")
    return lambda trial: trial.infer(trial.attempt(compiled.create_infer_request), {"x": random(1, WIDTH)})


def reading_back(folder, core):
    compiled = core.compile_model(small_models.counted(folder), "cl:0")
    return lambda trial: trial.infer(trial.attempt(compiled.create_infer_request), {"x": np.float32([2, 3])})


def swept(scenario, folder, cache, loses_device):
    core = keel.Core()
    core.set_property({"CACHE_DIR": cache})
    return sweep(scenario(folder, core), OTHER_KERNEL if scenario is first_load else 0, loses_device)


KINDS = pytest.mark.parametrize("kind", [{}, AS_GPU], ids=["cpu", "gpu"])


@KINDS
@pytest.mark.parametrize("scenario", [first_load, encoding, decoding, many_steps, reading_back])
def test_any_call_may_fail(tmp_path, cache, figures, scenario, kind):
    (failed, errors), _ = apart(swept, scenario, tmp_path, cache, False, **SPIED, **kind)
    assert failed["clEnqueueNDRangeKernel"] > 0
    assert errors
    assert [error for error in errors if not CLEAR.search(error)] == []
    figures(f"{failed.total()} calls of {len(failed)} functions failed")


@pytest.mark.parametrize(("scenario", "kind"), [(first_load, {}), (encoding, {}), (decoding, AS_GPU), (many_steps, {})])
def test_the_device_may_be_lost_at_any_call(tmp_path, cache, figures, scenario, kind):
    (failed, errors), _ = apart(swept, scenario, tmp_path, cache, True, **SPIED, **kind)
    assert errors
    assert [error for error in errors if not LOST.search(error) or "no room" in error] == []
    figures(f"the device was lost at {failed.total()} calls")


def dropping_each_command(scenario, folder, cache):
    """The driver accepts each command in turn, and then fails to run it. Only its event tells."""
    core, spy = keel.Core(), current_spy()
    core.set_property({"CACHE_DIR": cache})
    work = scenario(folder, core)
    work(Trial())
    work(sound := Trial())
    references, dropped = spy.references, Counter()
    for command in itertools.count(1):
        trial = Trial()
        spy.commands, spy.dropped_command = 0, command
        trial.run(work)
        if trial.failed is None:
            return dropped
        # Where the first write to a new KV cache fails, a smaller one is tried.
        may_recover = scenario is decoding and trial.failed == b"clEnqueueWriteBuffer"
        assert len(trial.errors) == 1 or (may_recover and not trial.errors), (command, trial.failed, trial.errors)
        assert all(FAILED.search(error) for error in trial.errors), trial.errors
        assert_same(trial.results, sound.results, 0)
        assert (spy.references, spy.mappings) == (references, 0)
        dropped[trial.failed.decode()] += 1


@pytest.mark.parametrize(
    ("scenario", "kind"), [(encoding, {}), (decoding, {}), (decoding, AS_GPU), (many_steps, {}), (reading_back, AS_GPU)]
)
def test_a_command_that_fails_fails_its_request_and_the_next_try_is_right(tmp_path, cache, figures, scenario, kind):
    dropped, _ = apart(dropping_each_command, scenario, tmp_path, cache, **SPIED, **kind)
    assert dropped["clEnqueueNDRangeKernel"] > 0
    figures(f"{dropped.total()} commands of {len(dropped)} kinds failed")


def losing_and_loading_again(folder):
    core, path, spy = keel.Core(), small_models.softmax(folder), current_spy()

    def load():
        return core.compile_model(path, "cl:0", {"CACHE_DIR": ""})

    contexts, x = [], np.zeros((1, 2), np.float32)
    for loses_device in False, True:
        request = load().create_infer_request()
        request.infer(x)
        Trial(1, loses_device)
        with pytest.raises(keel.Error):
            request.infer(x)
        Trial()
        assert load()(x)[0].tolist() == [[0.5, 0.5]]
        contexts.append(spy.contexts)
    return contexts


def test_only_a_device_that_was_lost_is_opened_again(tmp_path):
    assert apart(losing_and_loading_again, tmp_path, **SPIED)[0] == [1, 2]


def launches_while_broken_and_after(folder, function, broken_requests):
    compiled = keel.compile_model(small_models.deep(folder), "cl:0", {"CACHE_DIR": ""})
    spy, launches, results = current_spy(), [], []
    os.environ["OPENCL_SPY_BROKEN"] = function
    for number in range(20):
        if number == broken_requests:
            del os.environ["OPENCL_SPY_BROKEN"]
        spy.launches = 0
        results.append(compiled.create_infer_request().infer(np.ones((1, WIDTH), np.float32))[0])
        launches.append(spy.launches)
    return launches, results


@pytest.mark.parametrize(
    ("function", "broken_requests"), [("clBuildProgram", 1), ("clCompileProgram", 1), ("clLinkProgram", 3)]
)
def test_a_failed_build_is_tried_again(core, tmp_path, function, broken_requests):
    if not core.get_property("cl:0", "FULL_DEVICE_NAME").startswith(("cpu-", "pthread-")):
        pytest.skip("only PoCL's CPU device links programs")
    (launches, results), log = apart(launches_while_broken_and_after, tmp_path, function, broken_requests, **SPIED)
    # At first the fallback does all, or each step has a launch. In the end they are a chain.
    assert launches[0] == (0 if function == "clBuildProgram" else 30)
    assert 0 < launches[-1] < 30
    assert "failed to build" in log
    # 30 layers that each sum WIDTH terms, in any order.
    np.testing.assert_allclose(results[0], results[-1], atol=30 * WIDTH * 2.0**-24 * np.abs(results[-1]).max())


def test_the_spy_has_every_function_that_keel_calls():
    def functions(library):
        return set(re.findall(r" (cl[A-Z]\w+)", subprocess.check_output(["nm", "--defined-only", library], text=True)))

    # Each call goes through a function of the same name, in backends/ocl/loader.cpp.
    called = functions(LIBRARY.with_name("libkeel.so"))
    assert "clFinish" in called
    assert called <= functions(LIBRARY)
