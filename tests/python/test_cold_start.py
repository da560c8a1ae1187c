"""A first run: its builds in helpers and in the background, its progress line, and a cache that is shipped."""

import contextlib
import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keel
import numpy as np
import pytest
import spied
from apart import apart
from ir import Ir, random

from tools.keel_cli import KEEL

DEFAULT = {"KEEL_BUILD_AHEAD": "BACKGROUND"}
WIDTH, LAYERS = 160, 25


@pytest.fixture(scope="module")
def model(core, opencl, tmp_path_factory):
    """Enough matmuls for a chain, of any number of rows."""
    if not core.get_property(opencl, "FULL_DEVICE_NAME").startswith(("cpu-", "pthread-")):
        pytest.skip("only PoCL's CPU device builds in helpers")
    ir = Ir(tmp_path_factory.mktemp("deep"))
    x = ir.parameter("x", f"1,?,{WIDTH}")
    for layer in range(LAYERS):
        x = ir.op("MatMul", x, random(WIDTH, WIDTH, seed=layer) / 7)
    return ir.save(x)


def rows(count):
    return random(1, count, WIDTH)


def helpers():
    """Those of this process. A thread that ends hands its children to another."""
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            number, name, _, parent = status.read_text().split()[:4]
            found += [int(number)] if (name, parent) == ("(keel-probe)", str(os.getpid())) else []
    return found


def while_the_helpers_are_stopped(path, cache):
    compiled = keel.compile_model(path, "cl:0", {"CACHE_DIR": cache})
    request = compiled.create_infer_request()
    request.infer(rows(40))
    stopped = helpers()
    for helper in stopped:
        os.kill(helper, signal.SIGSTOP)
    # An inference that waited for a build would never end.
    signal.alarm(120)
    results = [request.infer(rows(1))[0].copy()]
    built_meanwhile = int(compiled.get_property("KEEL_PROGRAMS_BUILT"))
    for helper in stopped:
        os.kill(helper, signal.SIGCONT)

    launches = []
    while not launches or launches[-1] >= LAYERS:
        time.sleep(0.02)
        counts = spied.Counts()
        results.append(request.infer(rows(1))[0].copy())
        launches.append(counts.launches)
    # This build is still to do when the model goes.
    request.infer(rows(2))
    del request, compiled
    return len(stopped), built_meanwhile, results, helpers()


def built_for(path, lengths, properties):
    compiled = keel.compile_model(path, "cl:0", properties)
    return [compiled(rows(length))[0] for length in lengths], int(compiled.get_property("KEEL_PROGRAMS_BUILT"))


def test_a_new_length_waits_for_no_build_and_its_bits_never_change(model, tmp_path):
    spy = {"LD_PRELOAD": str(spied.LIBRARY)}
    (stopped, built, results, left), log = apart(while_the_helpers_are_stopped, model, tmp_path, **DEFAULT, **spy)
    assert (stopped > 0, built, left, log) == (True, 1, [], "")
    (right, _), later_built = built_for(model, [1, 2], {"CACHE_DIR": tmp_path})
    assert (np.abs(right).max() > 0, later_built) == (True, 0)
    for result in results:
        np.testing.assert_array_equal(result, right)


def leaves_with_a_build_in_flight(path, cache):
    compiled = keel.compile_model(path, "cl:0", {"CACHE_DIR": cache})
    compiled(rows(3))
    if (child := os.fork()) == 0:
        del compiled
        sys.exit(7)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    # Python never frees what a daemon holds, so the device is open as the process ends.
    threading.Thread(target=lambda _: time.sleep(1000), args=[compiled], daemon=True).start()


def test_a_fork_and_an_exit_with_a_build_in_flight(model, tmp_path):
    assert apart(leaves_with_a_build_in_flight, model, tmp_path, **DEFAULT) == (None, "")
    assert built_for(model, [3], {"CACHE_DIR": tmp_path})[1] == 0


def after_the_helpers_have_died(path, cache):
    reading, writing = os.pipe()
    os.set_inheritable(writing, True)
    os.set_blocking(reading, False)
    compiled = keel.compile_model(path, "cl:0", {"CACHE_DIR": cache, "KEEL_CHAIN": False})
    compiled(rows(40))
    os.close(writing)
    # No helper holds it open.
    assert os.read(reading, 1) == b""
    for helper in helpers():
        os.kill(helper, signal.SIGKILL)
    signal.alarm(120)
    results = []
    while int(compiled.get_property("KEEL_PROGRAMS_BUILT")) < 2:
        time.sleep(0.02)
        results.append(compiled(rows(1))[0])
    return [*results, compiled(rows(1))[0]]


def test_a_helper_holds_no_file_of_the_hosts_and_may_die(model, tmp_path):
    results, log = apart(after_the_helpers_have_died, model, tmp_path, **DEFAULT)
    assert (log, len({result.tobytes() for result in results})) == ("", 1)


def test_a_shipped_cache_leaves_nothing_to_build(model, cache, tmp_path):
    shipped, pocl = tmp_path / "shipped", tmp_path / "pocl"
    words = [KEEL, "build", model, "-o", shipped, "-d", "cl:0", f"--set=CACHE_DIR={cache}", "--json"]
    assert 1 in json.loads(subprocess.check_output(words, umask=0))["lengths"]
    assert {path.stat().st_mode & 0o777 for path in shipped.iterdir()} == {0o644}
    for path in shipped, *shipped.iterdir():
        path.chmod(path.stat().st_mode & 0o555)
        if os.geteuid() == 0:
            shutil.chown(path, "nobody")

    properties, lengths = {"CACHE_DIR": "", "KEEL_SHIPPED_CACHE": shipped}, [1, 2, 5, 9, 600]
    (results, built), log = apart(built_for, model, lengths, properties, POCL_CACHE_DIR=str(pocl), POCL_DEBUG="timing")
    # PoCL reports the time of each launch, and of each kernel that it compiles.
    assert (built, "NDRange" in log, "llvm_codegen" in log) == (0, True, False)
    for got, right in zip(results, built_for(model, lengths, {"CACHE_DIR": cache})[0], strict=True):
        np.testing.assert_array_equal(got, right)

    shipped.chmod(0o777)
    (_, built), log = apart(built_for, model, [9], properties)
    assert (built, log.count("others can write to")) == (1, 1)
    with pytest.raises(keel.Error, match=r"KEEL_SHIPPED_CACHE: .* is not a folder"):
        built_for(model, [], {"KEEL_SHIPPED_CACHE": tmp_path / "missing"})


def output_of_a_slow_build(path, cache, on_terminal, progress):
    compiled = keel.compile_model(path, "cl:0", {"CACHE_DIR": cache, "KEEL_PROGRESS": progress, "KEEL_CHAIN": False})
    compiled(rows(40))
    ours, theirs = pty.openpty() if on_terminal else os.pipe()
    os.dup2(theirs, 2)
    for helper in helpers():
        os.kill(helper, signal.SIGSTOP)
        threading.Timer(2.5, os.kill, [helper, signal.SIGCONT]).start()
    compiled(rows(1))
    os.write(2, b"end")
    output = b""
    while not output.endswith(b"end"):
        output += os.read(ours, 4096)
    return output.removesuffix(b"end").decode()


def test_a_long_wait_shows_only_on_a_terminal(model, tmp_path):
    def output(name, *arguments):
        return apart(output_of_a_slow_build, model, tmp_path / name, *arguments, KEEL_BUILD_AHEAD="NO")[0]

    with ThreadPoolExecutor() as pool:
        shown, turned_off, piped = pool.map(output, "abc", [True, True, False], [True, False, True])
    assert int(re.match(r"\x1b\[Kkeel: building kernels.*? 0 of 1 \((\d+) s\)\r", shown)[1]) >= 2
    assert (shown.endswith("\x1b[K\r"), turned_off, piped) == (True, "", "")
