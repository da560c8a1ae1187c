"""Each kind of pip install from sources, in an environment of its own. The model gives 23."""

import sys
from pathlib import Path

import numpy as np
import pytest
import user_programs

WHEELS = Path(__file__).parents[2] / "build/wheels"


@pytest.fixture
def install(outside, tmp_path):
    # The checkout's objects are not for the stable ABI.
    settings = ["--config-settings", "wheel.py-api="]
    options = " ".join(outside.cmake_options)
    return lambda *packages: outside.install(sys.executable, tmp_path, *settings, *packages, CMAKE_ARGS=options)


@pytest.mark.parametrize("kind", ["sdist", "git"])
def test_an_install_runs_a_model_in_every_way(outside, sources, install, kind, tmp_path):
    python = install(
        f"git+{sources.as_uri()}" if kind == "git" else next(WHEELS.glob("*.tar.gz")), "openvino==2026.4.1"
    )
    assert outside(python, "-c", user_programs.ALONE).startswith(f"[[23.]] {tmp_path}")
    assert outside(python, "-c", user_programs.IN_OPENVINO) == user_programs.FROM_OPENVINO
    outside(tmp_path / "bin/keel", "run", "model.xml", "--device", "cl:0", "-i", "x=x.npy", "-o", tmp_path / "out")
    assert np.load(tmp_path / "out/0.npy").item() == 23
    assert "1 passed" in outside(tmp_path / "bin/keel", "report", "-o", "report", "--only=check", "--variant=gather")


@pytest.mark.parametrize("kind", ["checkout", "wheel"])
def test_the_provider_installs_alone(outside, sources, install, kind, tmp_path):
    package = sources / "plugin/hosts/onnxruntime" if kind == "checkout" else next(WHEELS.glob("onnxruntime_ep_keel-*"))
    python = install(package, "onnxruntime")
    assert outside(python, "-c", user_programs.PROVIDER_ALONE).startswith(f"cl:0 [[23.]] {tmp_path}")
    assert len(list(tmp_path.rglob("onnxruntime_ep_keel/libexec/keel-probe"))) == 1
