"""The command line with no linker, no home folder, or a parent that ignores SIGCHLD."""

import os
import stat

import numpy as np
import pytest
import small_models

INPUTS = {"x": np.zeros((1, 2), np.float32)}
RIGHT = [[0.5, 0.5]]


@pytest.fixture
def on_pocl(keel):
    if keel.json("devices")["devices"][0]["platform"] != "Portable Computing Language":
        pytest.skip("only PoCL runs a linker and needs a folder")


@pytest.mark.usefixtures("on_pocl")
def test_a_kernel_that_cannot_be_linked_fails_the_run_and_an_ignored_sigchld_does_not(keel, tmp_path):
    keel.cache = tmp_path / "programs"
    model, out = small_models.softmax(tmp_path), tmp_path / "out"
    cold = {"POCL_CACHE_DIR": str(tmp_path / "pocl")}
    done = keel.call("run", model, "-o", out, inputs=INPUTS, env=cold | {"PATH": str(tmp_path)})
    # Some builds of PoCL bring their own linker, or know where it is.
    if done.returncode == 0:
        assert np.load(out / "0.npy").tolist() == RIGHT
    else:
        assert (done.returncode, "needs `ld` on PATH" in done.stderr, (out / "0.npy").exists()) == (1, True, False)
    # With the same caches, which that run must not have spoiled.
    ignoring = ["bash", "-c", 'trap "" CHLD; exec "$@"', "-"]
    assert keel.run(model, INPUTS, env=cold, wrapper=ignoring)[0].tolist() == RIGHT


def without_home(tmp_path, *variables):
    unset = [word for name in ("HOME", "XDG_CACHE_HOME", "POCL_CACHE_DIR") for word in ("-u", name)]
    # The last word, which is the fixture's CACHE_DIR, is left out.
    return ["env", "-C", tmp_path, *unset, f"TMPDIR={tmp_path}", *variables, "bash", "-c", 'exec "${@:1:$#-1}"', "-"]


def test_without_a_home_the_caches_go_to_a_private_temporary_folder(keel, tmp_path):
    model = small_models.softmax(tmp_path)
    assert keel.run(model, INPUTS, wrapper=without_home(tmp_path, "HOME=/dev/null"))[0].tolist() == RIGHT
    for variables in [], ["XDG_CACHE_HOME=relative"], ["HOME=/proc/none"]:
        timed = keel.json("bench", model, "--runs=1", inputs=INPUTS, wrapper=without_home(tmp_path, *variables))
        assert timed["programs_built"] == 0
    spare = tmp_path / f"keel-cache-{os.geteuid()}"
    assert stat.S_IMODE(spare.stat().st_mode) == 0o700
    assert list(tmp_path.rglob("keel/programs")) == [spare / "keel/programs"]


def test_a_temporary_folder_that_others_can_write_is_not_used(keel, tmp_path):
    spare = tmp_path / f"keel-cache-{os.geteuid()}"
    spare.mkdir()
    spare.chmod(0o777)
    keel.device = "cpu"
    assert keel.steps(small_models.softmax(tmp_path), inputs=INPUTS, wrapper=without_home(tmp_path))
    (instead,) = set(tmp_path.glob("keel-cache-*")) - {spare}
    assert stat.S_IMODE(instead.stat().st_mode) == 0o700
