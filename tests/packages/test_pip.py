"""Each kind of pip install, in an environment of its own. The model gives 23."""

import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import openvino
import pytest
from provider_models import parse

SCRIPT = """
import keel, numpy, openvino
x = numpy.load("x.npy")
core = openvino.Core()
core.add_extension(keel.openvino.extension_path())
by_extension, by_regions = core.read_model("model.xml"), openvino.Core().read_model("model.xml")
keel.openvino.offload(by_regions)
for model in (by_extension, by_regions):
    ours = [op.get_type_name() for op in model.get_ops() if "Keel" in op.get_type_name()]
    print(*ours, core.compile_model(model, "CPU")(x)[0])
print(keel.compile_model("model.xml", "cl:0")(x)[0], keel.__file__)
"""


@pytest.fixture(scope="module")
def building(outside):
    return {"CMAKE_ARGS": " ".join(outside.cmake_options), "SKBUILD_BUILD_DIR": "build"}


@pytest.fixture
def package(request, outside, sources, building):
    if request.param == "git":
        return f"git+{sources.as_uri()}"
    outside(sys.executable, "-m", "build", f"--{request.param}", "--outdir", request.param, sources, **building)
    (made,) = (outside.folder / request.param).iterdir()
    return made


@pytest.mark.parametrize("package", ["wheel", "sdist", "git"], indirect=True)
def test_an_install_runs_a_model_in_every_way(outside, package, building, tmp_path):
    outside(sys.executable, "-m", "venv", "--without-pip", tmp_path)
    python = tmp_path / "bin/python"
    outside(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-compile",
        package,
        "openvino==2026.4.1",
        **building,
    )
    assert outside(python, "-c", SCRIPT).startswith(f"KeelMatMul [[23.]]\nKeelRegion [[23.]]\n[[23.]] {tmp_path}")
    outside(tmp_path / "bin/keel", "run", "model.xml", "--device", "cl:0", "-i", "x=x.npy", "-o", tmp_path / "out")
    assert np.load(tmp_path / "out/0.npy").item() == 23
    assert "1 passed" in outside(tmp_path / "bin/keel", "report", "-o", "report", "--only=check", "--variant=gather")


PROVIDER_SCRIPT = """
import numpy, onnxruntime as ort, onnxruntime_ep_keel as ep
ort.register_execution_provider_library("keel", ep.get_library_path())
device = next(d for d in ort.get_ep_devices() if d.ep_name == ep.get_ep_name())
options = ort.SessionOptions()
options.add_provider_for_devices([device], {})
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
session = ort.InferenceSession("model.onnx", options, enable_fallback=0)
print(device.ep_metadata["device"], session.run(None, {"x": numpy.load("x.npy")})[0], ep.get_library_path())
"""


def test_the_provider_installs_alone(outside, sources, building, tmp_path):
    model = parse("(float[1,2] x) => (float[1,1] y) { y = MatMul(x, w) }", w=np.float32([[2], [3]]))
    onnx.save(model, outside.folder / "model.onnx")
    outside(sys.executable, "-m", "venv", "--without-pip", tmp_path)
    python, package = tmp_path / "bin/python", sources / "plugin/hosts/onnxruntime"
    # The compiler's cache has the objects for a build folder at the root, and with a flag that OpenVINO's package adds.
    flagged = f"-DKEEL_BUILD_OPENVINO=ON -DOpenVINO_DIR={Path(openvino.__file__).parent / 'cmake'}"
    settings = {"CMAKE_ARGS": f"{building['CMAKE_ARGS']} {flagged}", "SKBUILD_BUILD_DIR": str(sources / "build")}
    shutil.rmtree(sources / "build", ignore_errors=True)
    outside(
        sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", package, "onnxruntime", **settings
    )
    printed = outside(python, "-c", PROVIDER_SCRIPT, ORT_DISABLE_TELEMETRY="1")
    assert printed.startswith(f"cl:0 [[23.]] {tmp_path}")
    assert len(list(tmp_path.rglob("onnxruntime_ep_keel/libexec/keel-probe"))) == 1
