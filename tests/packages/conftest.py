import os
import re
import shutil
import subprocess
from pathlib import Path

import ir
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


class Outside:
    """Runs commands outside the checkout, with nothing of its build on any path but the compiler's cache."""

    def __init__(self, folder):
        self.folder = folder
        hidden = ("PYTHONPATH", "LD_LIBRARY_PATH", "KEEL_LLAMA_CPP_DIR")
        self.env = {name: value for name, value in os.environ.items() if name not in hidden}
        self.env |= {"CCACHE_BASEDIR": str(folder), "TMPDIR": str(folder), "XDG_CACHE_HOME": str(folder / "cache")}
        # With the flags of ./dev, most objects come from that cache.
        kept = "CMAKE_CXX_COMPILER|CMAKE_CXX_COMPILER_LAUNCHER|CMAKE_CXX_FLAGS_RELEASE|KEEL_WARNINGS_AS_ERRORS"
        kept += "|KEEL_PRECOMPILED_HEADERS|KEEL_ONNXRUNTIME_DIR"
        found = re.findall(rf"^({kept}):\w+=(.*)$", (ROOT / "build/CMakeCache.txt").read_text(), re.MULTILINE)
        self.cmake_options = [f"-D{name}={value}" for name, value in found]

    def __call__(self, *words, **environment):
        done = subprocess.run(
            words, cwd=self.folder, env=self.env | environment, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout


@pytest.fixture(scope="session")
def outside(tmp_path_factory, opencl):
    folder = tmp_path_factory.mktemp("outside")
    model = ir.Ir(folder)
    product = model.op("MatMul", model.parameter("x", "1,2"), np.float32([[2], [3]]))
    model.save(product)
    ir.for_openvino(model)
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
