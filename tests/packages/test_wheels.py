"""The wheels of ./dev wheel, with only their own environment and a linker on the PATH. The model gives 23."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import user_programs

from tools import llama, tiny_gguf

WHEELS = Path(__file__).parents[2] / "build/wheels"
DOWNLOADS = Path(os.environ["KEEL_DEV_CACHE"])
PLATFORM = "manylinux_2_28_x86_64"


def install(outside, folder, version, *hosts):
    """pip chooses among the wheels, and may build nothing."""
    python = DOWNLOADS / f"python-{version}/bin/python"
    outside.install(python, folder, "--only-binary=:all:", "--no-index", "--no-deps", "--find-links", WHEELS, "keel")
    outside.install(python, folder, "--only-binary=:all:", "numpy", *hosts)
    # PoCL links each kernel with it.
    (folder / "bin/ld").symlink_to(shutil.which("ld"))
    return lambda *words, **environment: outside.run(*words, PATH=str(folder / "bin"), **environment)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return tmp_path_factory.mktemp("installed here")


@pytest.fixture(scope="module")
def run(outside, prefix):
    """On a later Python than the one that built the wheel."""
    return install(outside, prefix, "3.13", "openvino==2026.4.1", "onnxruntime")


@pytest.fixture(scope="module")
def package(run, prefix):
    return next(prefix.glob("lib/*/site-packages/keel"))


@pytest.fixture(scope="module")
def llama_tool(run, outside):
    """Runs a program of stock llama.cpp on a tiny model, with the wheel's backend."""
    tiny_gguf.write("llama", outside.folder / "model.gguf")
    backend = run("python", "-c", "import keel; print(keel.llama.backend_path())").stdout.strip()
    return lambda name, *words, **environment: run(
        llama.program(name), "-m", "model.gguf", *words, GGML_BACKEND_PATH=backend, **environment
    )


@pytest.mark.parametrize(
    "name", ["keel-*-cp310-cp310", "keel-*-cp311-cp311", "keel-*-cp312-abi3", "onnxruntime*-py3-none"]
)
def test_auditwheel_finds_nothing_outside_manylinux_but_the_host(outside, name):
    (wheel,) = WHEELS.glob(f"{name}-{PLATFORM}.whl")
    audit = json.loads(outside(sys.executable, "-m", "auditwheel", "show", "--json", wheel))
    assert int(audit["sym_tag"].split("_")[2]) <= 28
    assert not audit["unsupported_isa"]
    assert [library for library in audit["external_libs"] if not library.startswith("libopenvino.so.")] == []


def test_it_brings_no_library_that_could_hide_a_drivers(outside, package):
    """A driver that needs a newer library than one that the process has loaded fails to load."""
    libraries = list(package.parent.glob("keel*/**/lib*.so*"))
    assert len(libraries) >= 4
    assert [path for path in libraries if "keel" not in path.name] == []
    for path in [*libraries, *package.glob("_native*.so"), *package.glob("bin/*"), *package.glob("libexec/*")]:
        headers = outside("objdump", "--private-headers", path)
        ((kind, folder),) = re.findall(r"(R\w*PATH) +(\S+)", headers)
        assert (kind, folder) in [("RUNPATH", "$ORIGIN/../lib"), ("RUNPATH", "$ORIGIN/lib")], path


def test_it_finds_the_drivers_that_the_system_has_registered(run):
    listed = json.loads(run("keel", "devices", "--json", OCL_ICD_VENDORS=None).stdout)["devices"]
    assert "Portable Computing Language" in [device["platform"] for device in listed]


def test_it_has_the_licences_of_what_is_compiled_in(package):
    assert {"fmtlib", "pugixml", "nanobind"} <= {path.name for path in package.parent.glob("keel-*/licenses/*")}


def test_by_itself(run, prefix, tmp_path):
    assert run("python", "-c", user_programs.ALONE).stdout.startswith(f"[[23.]] {prefix}")
    run("keel", "run", "model.xml", "--device", "cl:0", "-i", "x=x.npy", "-o", tmp_path)
    assert np.load(tmp_path / "0.npy").item() == 23
    assert "1 passed" in run("keel", "report", "-o", tmp_path, "--only=check", "--variant=gather").stdout


def test_errors_cross_its_libraries(run):
    script = "import keel\ntry: keel.Core().read_model('absent.xml')\nexcept keel.InputError as error: print(error)"
    assert "absent.xml" in run("python", "-c", script).stdout


@pytest.mark.parametrize("version", ["3.10", "3.11"])
def test_on_an_older_python(outside, version, tmp_path):
    run = install(outside, tmp_path, version)
    assert run("python", "-c", user_programs.ALONE).stdout.startswith(f"[[23.]] {tmp_path}")


def test_in_openvino(run):
    assert run("python", "-c", user_programs.IN_OPENVINO, KEEL_DEVICE="cl:0").stdout == user_programs.FROM_OPENVINO


def test_in_onnxruntime(run, prefix):
    assert run("python", "-c", user_programs.IN_ONNXRUNTIME).stdout.startswith(f"cl:0 [[23.]] {prefix}")


def test_in_llama_cpp(llama_tool):
    words = ["llama-completion", "-p", "abc", "-n", "4", "--temp", "0", "-no-cnv", "-lv", "4", "--device"]
    on_keel = llama_tool(*words, "KEEL0")
    assert "KEEL0 model buffer size" in on_keel.stderr
    assert on_keel.stdout == llama_tool(*words, "none").stdout
    assert len(on_keel.stdout.strip()) > len("abc")


def test_on_the_oldest_system_that_its_tag_promises(run, package, tmp_path):
    """The real glibc 2.28 and GCC 7's C++ runtime, with no libOpenCL within reach."""
    sysroot = next(DOWNLOADS.glob("manylinux-*/*/sysroot/lib64"))
    libraries = f"{sysroot}:{DOWNLOADS}/libstdcxx-7.5/lib:{sysroot.parents[1]}/lib"
    loader = [sysroot / "ld-linux-x86-64.so.2", "--inhibit-cache", "--library-path", libraries]
    done = run(*loader, package / "bin/keel", "run", "model.xml", "-i", "x=x.npy", "-o", tmp_path)
    assert "install ocl-icd-libopencl1" in done.stderr.splitlines()[0]
    assert np.load(tmp_path / "0.npy").item() == 23


@pytest.fixture(params=["no driver", "no loader"])
def bare(request, tmp_path):
    """The environment of such a machine, and the advice that it must get."""
    if request.param == "no driver":
        return {"OCL_ICD_VENDORS": f"{tmp_path}/"}, "install "
    # The search ends at these, which cannot be loaded.
    for name in ("libOpenCL.so.1", "libOpenCL.so"):
        (tmp_path / name).touch()
    return {"LD_LIBRARY_PATH": str(tmp_path)}, "install ocl-icd-libopencl1"


@pytest.mark.parametrize("program", ["ALONE", "IN_OPENVINO", "IN_ONNXRUNTIME"])
def test_without_opencl_it_says_what_to_install_and_goes_on(run, bare, program):
    environment, advice = bare
    done = run("python", "-c", getattr(user_programs, program), **environment)
    assert advice in done.stderr.splitlines()[0]
    assert "[[23.]]" in done.stdout


def test_without_opencl_llama_cpp_says_what_to_install_and_goes_on(llama_tool, bare):
    environment, advice = bare
    done = llama_tool("llama-bench", "-p", "8", "-n", "0", "-r", "1", "-o", "json", **environment)
    assert advice in done.stderr.splitlines()[0]
    assert [row["backends"] for row in json.loads(done.stdout)] == ["CPU"]
