import importlib
import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from keel import Core
from keel.llama import load as load_into_llama

from tools import keel_cli

# Tests count launches and programs, and few of them need a second length. test_cold_start.py has the default.
os.environ.setdefault("KEEL_BUILD_AHEAD", "NO")


class Keel:
    """The command line on one device, with a private program cache."""

    def __init__(self, folder, cache, device):
        self.folder, self.cache, self.device = folder, cache, device

    def call(self, command, *words, inputs=None, env=None, wrapper=(), **properties):
        settings = [f"--set={key}={value}" for key, value in {"CACHE_DIR": self.cache, **properties}.items()]
        files = keel_cli.input_arguments(inputs or {}, self.folder)
        line = [*wrapper, keel_cli.KEEL, command, *words, "--device", self.device, *files, *settings]
        return subprocess.run(line, capture_output=True, text=True, env={**os.environ, **(env or {})}, check=False)

    def json(self, command, *words, **options):
        done = self.call(command, *words, "--json", **options)
        warnings = [line for line in done.stderr.splitlines() if "runs in the slow fallback" not in line]
        assert (done.returncode, warnings) == (0, [])
        return json.loads(done.stdout)

    def run(self, model, inputs, *words, **options):
        result = self.json("run", model, "-o", self.folder / "out", *words, inputs=inputs, **options)
        return [np.load(output["file"]) for output in result["outputs"]]

    def steps(self, model, *words, **options):
        return self.json("explain", model, *words, **options)["steps"]

    def step_of(self, node, model, *words, **options):
        return next(step for step in self.steps(model, *words, **options) if node in step["nodes"])

    def refusal(self, command, *words, **options):
        """The one message of a run that ends with status 2."""
        done = self.call(command, *words, **options)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
        return done.stderr


@pytest.fixture(scope="session")
def require():
    def check(present, why):
        if not present:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(why)

    return check


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("programs")


@pytest.fixture(scope="session")
def devices(cache):
    listed = subprocess.check_output([keel_cli.KEEL, "devices", "--json", f"--set=CACHE_DIR={cache}"])
    return {device["id"] for device in json.loads(listed)["devices"] if device["usable"]}


@pytest.fixture
def keel(tmp_path, cache, devices, require):
    require("cl:0" in devices, "there is no OpenCL device")
    return Keel(tmp_path, cache, "cl:0")


@pytest.fixture(params=["cl:0", "cpu", "onednn"])
def each_keel(request, tmp_path, cache, devices, require):
    require(request.param in devices, f"there is no device {request.param}")
    return Keel(tmp_path, cache, request.param)


@pytest.fixture(scope="session")
def core(cache):
    """The Python package, whose programs all tests share."""
    shared = Core()
    shared.set_property({"CACHE_DIR": cache})
    return shared


@pytest.fixture(scope="session")
def opencl(devices, require):
    require("cl:0" in devices, "there is no OpenCL device")
    return "cl:0"


@pytest.fixture(scope="session", params=["cl:0", "cpu", "onednn"])
def device(request, devices, require):
    require(request.param in devices, f"there is no device {request.param}")
    return request.param


@pytest.fixture
def oclgrind(require):
    require(shutil.which("oclgrind"), "Oclgrind is not installed")
    return ["oclgrind", "--data-races", "--uniform-writes", "--check-api"]


@pytest.fixture(scope="session")
def llama_cpp(cache, opencl, require):
    """The llama-cpp-python package with Keel loaded. llama.cpp's programs get the same device and program cache."""
    require("KEEL_LLAMA_BIN" in os.environ, "llama.cpp is built by ./dev test hosts")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KEEL_SET", f"CACHE_DIR={cache}")
        patch.setenv("KEEL_DEVICE", opencl)
        assert load_into_llama() == ["KEEL0"]
        yield importlib.import_module("llama_cpp")


def pytest_addoption(parser):
    parser.addoption("--longer", type=int, default=1, metavar="N", help="run N times the property tests' cases")


@pytest.fixture(scope="session")
def cases(request):
    """The seeds of a property test, given how many a quick run takes."""
    return lambda count: range(count * request.config.getoption("longer"))


@pytest.fixture
def figures(request):
    """Notes a measurement for the end of the run's report."""
    return lambda text: request.node.user_properties.append(("figure", text))


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.getreports("passed") + terminalreporter.getreports("failed")
    for report in reports:
        for key, text in report.user_properties:
            if key == "figure":
                terminalreporter.write_line(f"{report.head_line}: {text}")
