"""Programs that load the execution provider: the examples, GenAI, and a host that is too old."""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime_ep_keel as ep
import pytest
from apart import apart
from provider_models import parse, write_decoder
from spied import AS_GPU, LIBRARY

from tools.ort import onnxruntime

ROOT = Path(__file__).parents[2]
(HOST,) = (Path(onnxruntime.__file__).parent / "capi").glob("libonnxruntime.so.*")


@pytest.fixture(scope="module", autouse=True)
def programs(cache, opencl):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KEEL_SET", f"CACHE_DIR={cache}")
        patch.setenv("KEEL_DEVICE", opencl)
        yield


@pytest.fixture
def model(tmp_path):
    onnx.save(parse("(float[1,2] x) => (float[1,2] y) { y = Add(x, w) }", w=np.float32([4, 5])), tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


@pytest.mark.parametrize("environment", [{}, {"LD_PRELOAD": str(LIBRARY), **AS_GPU}], ids=["cpu", "gpu"])
def test_the_python_example(model, environment, tmp_path):
    words = [sys.executable, ROOT / "examples/in_onnxruntime.py", model, f"KEEL_EXPLAIN_DIR={tmp_path}"]
    printed = subprocess.check_output(words, env=os.environ | environment, text=True)
    assert re.fullmatch(r"running on cl:0: .+\ny \[1, 2\] 5.0 6.0\n", printed)
    assert (tmp_path / "steps-0.json").exists()


def test_the_cpp_example(model, tmp_path):
    headers = re.search(r"^ONNXRUNTIME_INCLUDE_DIR:\w+=(.*)", (ROOT / "build/CMakeCache.txt").read_text(), re.M)[1]
    (tmp_path / "libonnxruntime.so.1").symlink_to(HOST)
    source, program = ROOT / "examples/cpp/provider.cpp", tmp_path / "provider"
    subprocess.run(
        ["g++", "-std=c++20", "-I", headers, source, HOST, f"-Wl,-rpath,{tmp_path}", "-o", program], check=True
    )
    assert subprocess.check_output([program, ep.get_library_path(), model], text=True) == "5\n"


def generate(folder):
    """Gives the logits of each step from the CPU provider, and then from Keel."""
    import onnxruntime_genai as genai

    genai.register_execution_provider_library(ep.get_ep_name(), ep.get_library_path())
    answers = []
    for on_keel in (False, True):
        config = genai.Config(str(folder))
        if on_keel:
            config.append_provider(ep.get_ep_name())
            config.set_provider_option(ep.get_ep_name(), "KEEL_EXPLAIN_DIR", str(folder / "steps"))
        model = genai.Model(config)
        generator = genai.Generator(model, genai.GeneratorParams(model))
        answers.append([])
        for tokens in ([3, 1, 4], [1], [5], [9], [2], [6]):
            generator.append_tokens(tokens)
            answers[-1].append(generator.get_output("logits")[0, -1])
    return answers


@pytest.mark.parametrize("shares_buffers", [True, False])
def test_genai_decodes_on_keel(shares_buffers, tmp_path):
    write_decoder(tmp_path, shares_buffers)
    (theirs, ours), log = apart(generate, tmp_path)
    assert "Keel leaves" not in log
    assert '"op": "attention"' in (tmp_path / "steps/steps-0.json").read_text()
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_a_host_that_is_too_old_is_told_so():
    class Base(ctypes.Structure):
        _fields_ = (
            ("get_api", ctypes.CFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.c_uint32)),
            ("get_version", ctypes.CFUNCTYPE(ctypes.c_void_p)),
        )

    real = ctypes.CFUNCTYPE(ctypes.POINTER(Base))(("OrtGetApiBase", ctypes.CDLL(str(HOST))))().contents
    version = ctypes.create_string_buffer(b"1.26.0")
    old = Base(real.get_api, type(real.get_version)(lambda: ctypes.addressof(version)))
    create = ctypes.CDLL(ep.get_library_path()).CreateEpFactories
    create.restype = ctypes.c_void_p
    status = create(b"keel", ctypes.byref(old), None, None, ctypes.c_size_t(0), None)
    get_error_message = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_void_p)(real.get_api(1)[2])
    assert get_error_message(status) == b"Keel needs ONNX Runtime 1.27 or later, and this is 1.26.0"
