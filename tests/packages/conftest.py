import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import ir
import numpy as np
import onnx
import pytest
from provider_models import parse

ROOT = Path(__file__).parents[2]


class Outside:
    """Runs commands outside the checkout, with nothing of its build on any path."""

    def __init__(self, folder):
        self.folder = folder
        hidden = dict.fromkeys(["PYTHONPATH", "LD_LIBRARY_PATH", "KEEL_LLAMA_CPP_DIR"])
        self.env = os.environ | hidden | {"TMPDIR": str(folder), "XDG_CACHE_HOME": str(folder / "cache")}
        self.env |= {"KEEL_BUILD_DIR": str(ROOT / "build"), "ORT_DISABLE_TELEMETRY": "1"}
        # With these a build has the same objects as the checkout's, so it can take those and compile nothing.
        kept = "CMAKE_CXX_COMPILER|KEEL_UNITY_BUILD|KEEL_ONNXRUNTIME_DIR|nanobind_DIR"
        found = re.findall(rf"^({kept}):\w+=(.*)$", (ROOT / "build/CMakeCache.txt").read_text(), re.MULTILINE)
        options = {"KEEL_PRECOMPILED_HEADERS": "OFF"} | dict(found)
        options["CMAKE_CXX_COMPILER_LAUNCHER"] = Path(__file__).with_name("reuse_objects.sh")
        self.cmake_options = [f"-D{name}={value}" for name, value in options.items()]

    def run(self, *words, **environment):
        """A variable that is None is left out."""
        env = {name: value for name, value in (self.env | environment).items() if value is not None}
        done = subprocess.run(
            words,
            cwd=self.folder,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="backslashreplace",
            check=False,
        )
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done

    def __call__(self, *words, **environment):
        return self.run(*words, **environment).stdout

    def install(self, python, folder, *words, **environment):
        """Runs pip install in a virtual environment of that Python, and gives the environment's own."""
        self(python, "-m", "venv", "--without-pip", folder)
        own = folder / "bin/python"
        self(sys.executable, "-m", "pip", "--python", own, "install", "--no-compile", *words, **environment)
        return own


@pytest.fixture(scope="session")
def outside(tmp_path_factory, opencl):
    folder = tmp_path_factory.mktemp("outside")
    model = ir.Ir(folder)
    product = model.op("MatMul", model.parameter("x", "1,2"), np.float32([[2], [3]]))
    model.save(product)
    ir.for_openvino(model)
    same = parse("(float[1,2] x) => (float[1,1] y) { y = MatMul(x, w) }", w=np.float32([[2], [3]]))
    onnx.save(same, folder / "model.onnx")
    np.save(folder / "x.npy", np.float32([[10, 1]]))
    return Outside(folder)


@pytest.fixture(scope="session")
def sources(outside):
    """A repository of the working tree's files."""
    copy = outside.folder / "sources"
    listed = subprocess.check_output(
        ["git", "ls-files", "--cached", "--others", "--exclude-standard"], cwd=ROOT, text=True
    )
    for name in listed.splitlines():
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    for words in (["init"], ["add", "."], ["commit", "--message", "Sources"]):
        outside("git", "-C", copy, "-c", "user.name=Keel", "-c", "user.email=keel@localhost", *words)
    return copy
