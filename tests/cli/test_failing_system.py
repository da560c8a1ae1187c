"""The command line where the disk is full, the process is killed, or the driver fails to say what it has."""

import itertools
import json
import os
import signal
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import small_models
from ir import Ir
from spied import LIBRARY

INPUTS = {"x": np.zeros((1, 2), np.float32)}
SPIED = {"LD_PRELOAD": str(LIBRARY)}


def full_disk(pattern):
    return {"LD_PRELOAD": str(LIBRARY.with_name("libdisk-spy.so")), "DISK_SPY_PATH": str(pattern)}


def kill(pattern):
    return full_disk(pattern) | {"DISK_SPY_KILLS": "1"}


def leftovers(folder):
    return list(folder.glob("*.keel-part"))


def let_a_day_pass(paths):
    for path in paths:
        os.utime(path, (path.stat().st_mtime - 24 * 3600,) * 2)


@pytest.fixture
def programs(tmp_path):
    return tmp_path / "new/programs"


@pytest.fixture
def run(keel, tmp_path, programs):
    """Checks the result, and gives the programs that were built and the warnings."""
    model = small_models.softmax(tmp_path)
    np.save(tmp_path / "x.npy", INPUTS["x"])

    def checked(out="out", **options):
        words = [model, "-i", f"x={tmp_path}/x.npy", "-o", tmp_path / out, "--json"]
        done = keel.call("run", *words, **{"CACHE_DIR": programs, **options})
        assert done.returncode == 0, done.stderr
        assert np.load(tmp_path / out / "0.npy").tolist() == [[0.5, 0.5]]
        return json.loads(done.stdout)["programs_built"], done.stderr

    return checked


def test_an_altered_entry_and_another_drivers_are_built_again(run, programs):
    assert [run(), run()] == [(1, ""), (0, "")]
    entry = max(programs.iterdir(), key=lambda path: path.stat().st_size)
    content = bytearray(entry.read_bytes())
    content[len(content) // 2] ^= 1
    entry.write_bytes(content)
    assert [run(), run()] == [(1, ""), (0, "")]
    assert run(env=SPIED | {"OPENCL_SPY_DRIVER": "z"}) == (1, "")
    assert run(env=SPIED | {"OPENCL_SPY_BROKEN": "clCreateProgramWithBinary"}) == (1, "")


def test_the_cache_is_private_whatever_the_umask(run, programs):
    run(wrapper=["sh", "-c", 'umask 0; exec "$@"', "-"], CACHE_DIR=f"{programs}/")
    assert {stat.S_IMODE(path.stat().st_mode) for path in (programs, programs.parent)} == {0o700}
    assert {stat.S_IMODE(path.stat().st_mode) for path in programs.iterdir()} == {0o600}
    for entry in programs.iterdir():
        entry.chmod(0o666)
    assert [run(), run()] == [(1, ""), (0, "")]


def test_the_limit_spares_what_is_not_a_program(run, programs):
    run()
    (programs / "tuning").mkdir()
    for entry in programs.glob("*.bin"):
        (programs / "tuning" / entry.name).hardlink_to(entry)
    (programs / f"{'0' * 32}.bin").write_bytes(b"a model's weights")
    spared = {programs / f"{'0' * 32}.bin", *(programs / "tuning").iterdir()}
    assert run(env=SPIED | {"OPENCL_SPY_DRIVER": "z"}, KEEL_CACHE_LIMIT=0) == (1, "")
    assert set(programs.rglob("*.bin")) == spared


def test_a_limit_must_be_a_count(keel):
    assert "KEEL_CACHE_LIMIT: '-1' is not a count" in keel.refusal("devices", KEEL_CACHE_LIMIT=-1)


def test_a_full_cache_gives_one_warning(run, programs):
    built, warnings = run(env=full_disk(programs / "*"))
    assert (built, warnings.count("\n"), "No space left" in warnings) == (1, 1, True)
    assert list(programs.iterdir()) == []


def test_a_kill_leaves_no_entry_and_its_file_goes_later(keel, run, tmp_path, programs):
    killed = keel.call("explain", small_models.softmax(tmp_path), env=kill(programs / "*"), CACHE_DIR=programs)
    assert killed.returncode == -signal.SIGKILL
    (abandoned,) = programs.iterdir()
    assert run() == (1, "")
    # It might still have been another process's.
    assert leftovers(programs) == [abandoned]
    let_a_day_pass([abandoned])
    for entry in programs.glob("*.bin"):
        entry.unlink()
    assert (run(), leftovers(programs)) == ((1, ""), [])


def test_processes_may_fill_one_cache_at_once(run, programs):
    with ThreadPoolExecutor(4) as pool:
        assert {warnings for _, warnings in pool.map(run, "abcd")} == {""}
    assert (run(), leftovers(programs)) == ((0, ""), [])


def test_any_query_about_the_devices_may_fail(keel, figures):
    right = keel.json("devices")
    for call in itertools.count(1):
        done = keel.call("devices", "--json", env=SPIED | {"OPENCL_SPY_FAILING_CALL": str(call)})
        assert (done.returncode, json.loads(done.stdout)) == (0, right), done.stderr
        if "spy:" not in done.stderr:
            break
    assert call > 20
    figures(f"{call - 1} calls failed")


def test_a_device_that_answers_no_query_is_not_used(keel, tmp_path):
    broken = SPIED | {"OPENCL_SPY_BROKEN": "clGetDeviceInfo"}
    assert "'cl:0' is unusable" in keel.refusal("explain", small_models.softmax(tmp_path), env=broken)


def test_a_probe_is_not_blamed_for_a_broken_compiler(keel, programs):
    broken = keel.call("devices", env=SPIED | {"OPENCL_SPY_BROKEN": "clBuildProgram"}, CACHE_DIR=programs)
    assert broken.returncode == 0
    assert keel.json("devices", CACHE_DIR=programs) == keel.json("devices")


@pytest.fixture
def write(keel, tmp_path):
    """Writes three outputs that hold one value, and gives the status and what the folder's files then hold."""
    ir, out = Ir(tmp_path), tmp_path / "out"
    x = ir.parameter("x", "1")
    model = ir.save(x, x, x)

    def written(value, env=None):
        done = keel.call("run", model, "-o", out, inputs={"x": np.float32([value])}, env=env)
        assert done.stderr.count("\n") == (done.returncode == 1), done.stderr
        return done.returncode, [np.load(file).item() for file in sorted(out.glob("*.npy")) if file.is_file()]

    return written


def test_outputs_appear_together_or_not_at_all(write, tmp_path):
    out = tmp_path / "out"
    assert write(1, full_disk(out / "*1.npy*")) == (1, [])
    assert write(2) == (0, [2, 2, 2])
    assert (write(3, full_disk(out / "*2.npy*")), leftovers(out)) == ((1, [2, 2, 2]), [])
    assert write(4, kill(out / "*1.npy*")) == (-signal.SIGKILL, [2, 2, 2])
    (abandoned,) = leftovers(out)
    let_a_day_pass([abandoned])
    assert (write(5), leftovers(out)) == ((0, [5, 5, 5]), [])

    (out / "1.npy").unlink()
    (out / "1.npy").mkdir()
    assert write(6) == (1, [5, 5])
