"""cmake --install, and projects that use Keel. The model gives 23."""

import re
from pathlib import Path

import numpy as np
import openvino
import pytest

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/cpp"


@pytest.fixture(scope="module")
def prefix(outside):
    """It is moved after the install, to show that nothing holds its path."""
    outside("cmake", "--install", ROOT / "build", "--prefix", outside.folder / "first")
    return (outside.folder / "first").rename(outside.folder / "prefix")


def test_the_installed_command_runs_a_model(outside, prefix):
    outside(prefix / "bin/keel", "run", "model.xml", "--device", "cl:0", "-i", "x=x.npy", "-o", "out")
    assert np.load(outside.folder / "out/0.npy").item() == 23


def test_the_installed_command_finds_the_reports_helper(outside, prefix, tmp_path):
    assert "1 passed" in outside(prefix / "bin/keel", "report", "-o", tmp_path, "--only=check", "--variant=gather")


def test_a_cmake_project_links_and_runs(outside, prefix, tmp_path):
    host = Path(openvino.__file__).parent
    outside("cmake", "-S", EXAMPLE, "-B", tmp_path, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix};{host}")
    outside("cmake", "--build", tmp_path)
    assert outside(tmp_path / "run", "model.xml") == "5\n"
    assert outside(tmp_path / "offload", "model.xml") == "regions: 1, nodes left: 0\n5\n"


def test_pkg_config(outside, prefix, tmp_path):
    flags = outside("pkg-config", "--cflags", "--libs", "keel", PKG_CONFIG_PATH=str(prefix / "lib/pkgconfig"))
    outside("g++", "-std=c++20", EXAMPLE / "run.cpp", *flags.split(), "-o", tmp_path / "run")
    assert outside(tmp_path / "run", "model.xml", LD_LIBRARY_PATH=str(prefix / "lib")) == "5\n"


def test_add_subdirectory_builds_only_what_is_asked_for(outside, sources, tmp_path):
    (sources / "parent").mkdir()
    (sources / "parent/CMakeLists.txt").write_text(f"""cmake_minimum_required(VERSION 3.22)
        project(parent CXX)
        add_subdirectory(.. keel)
        add_executable(run {EXAMPLE / "run.cpp"})
        target_link_libraries(run PRIVATE keel::keel)""")
    options = [*outside.cmake_options, "-DCMAKE_BUILD_TYPE=Release", "-DKEEL_BUILD_CLI=OFF"]
    outside("cmake", "-S", sources / "parent", "-B", built := sources / "built", "-G", "Ninja", *options)
    outside("cmake", "--build", built)
    assert outside(built / "run", "model.xml") == "5\n"
    assert [path.name for path in built.glob("keel/[bl]i[nb]/*")] == ["libkeel.so"]


PUBLIC_CLASSES = "AuditReport|Core|Model|ModelNode|CompiledModel|InferRequest|VariableState|Tensor|Error|InputError"
PUBLIC_CLASSES += "|Cancelled|RemoteContext|RemoteTensor"
EXPORTS = {
    "libkeel.so": rf"keel::(({PUBLIC_CLASSES})::|to_string|bit_width|is_float).*",
    "libkeel_openvino.so": "create_extensions|keel_openvino_offload|keel::(Error::|(InputError|Cancelled)::~).*",
    "libonnxruntime_ep_keel.so": "CreateEpFactories|ReleaseEpFactory",
    "libggml-keel.so": "ggml_backend_(init|score)",
}


@pytest.mark.parametrize("library", EXPORTS)
def test_only_public_symbols_are_exported(outside, prefix, library):
    symbols = outside(
        "nm", "--dynamic", "--defined-only", "--demangle", "--format=just-symbols", prefix / "lib" / library
    ).splitlines()
    allowed = rf"{EXPORTS[library]}|(typeinfo|typeinfo name|vtable) for keel::({PUBLIC_CLASSES})"
    # The hosts' modules use libkeel.so's internals, under versions that say so.
    symbols = [symbol.removesuffix("@@KEEL") for symbol in symbols if not re.search("^KEEL|@KEEL_PRIVATE", symbol)]
    assert len(symbols) >= 2
    assert [symbol for symbol in symbols if not re.fullmatch(allowed, symbol)] == []
