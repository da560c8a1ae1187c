"""Where `keel build-host` cannot build, it says why in one line."""

import shutil
import sys

import pytest

from tools import llama


def only(folder, *programs):
    """A PATH with just these."""
    for name in programs:
        (folder / name).symlink_to(shutil.which(name))
    return folder


def ggml_tree(folder, version):
    (folder / "ggml/src").mkdir(parents=True)
    (folder / "ggml/src/ggml-backend-impl.h").write_text("#error this header is damaged\n")
    parts = zip(("MAJOR", "MINOR", "PATCH"), version.split("."), strict=False) if version else []
    (folder / "ggml/CMakeLists.txt").write_text("".join(f"set(GGML_VERSION_{name} {n})\n" for name, n in parts))
    return folder


@pytest.mark.parametrize(
    ("programs", "cause"),
    [
        ([], "there is no cmake on the PATH"),
        (["cmake", "g++"], "needs make or ninja"),
        (["cmake", "make"], "there is no C++ compiler"),
    ],
)
def test_a_missing_tool(install, tmp_path, programs, cause):
    assert cause in install.refusal("llama", "--source", llama.source_tree(), PATH=only(tmp_path, *programs), CXX="")


def test_missing_headers(install, fetched):
    assert "with --source" in install.refusal("llama")
    assert "no binary package has" in install.refusal("llama", "--source", fetched("llama-9222"))
    assert "has no OpenVINOConfig.cmake" in install.refusal("openvino", "--source", install.home)


def test_a_path_that_cmake_would_split(install, tmp_path):
    assert "the semicolon in" in install.refusal("llama", "--source", ggml_tree(tmp_path / "a;b", "1.0.0"))


def test_a_python_without_openvino(install, tmp_path):
    install.run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare")
    assert "install openvino, or give its folder" in install.refusal("openvino", VIRTUAL_ENV=tmp_path / "bare")


@pytest.mark.parametrize(("version", "named"), [("", "before 0.9"), ("0.9.11", "0.9.11"), ("2.0.0", "2.0.0")])
def test_a_ggml_outside_the_range(install, tmp_path, version, named):
    line = install.refusal("llama", "--source", ggml_tree(tmp_path, version))
    assert f"has ggml {named}, and Keel takes 0.10 to 1.x" in line


def test_an_openvino_outside_the_range(install, fetched, tmp_path):
    assert "OpenVINO 2025.0.0 has another std::string" in install.refusal(
        "openvino", "--source", fetched("openvino-2025.0.0") / "openvino"
    )
    (tmp_path / "OpenVINOConfig.cmake").write_text("set(OpenVINO_VERSION 2024.6.0)")
    assert "OpenVINO 2024.6.0, and Keel takes 2025.0" in install.refusal("openvino", "--source", tmp_path)


def test_a_failed_build_quotes_its_first_error_and_keeps_the_log(install, tmp_path):
    line = install.refusal("llama", "--source", ggml_tree(tmp_path, "1.0.0"), status=1, CXXFLAGS="-fmax-errors=1")
    (log,) = install.home.rglob("llama.log")
    assert (str(log) in line, "this header is damaged" in line) == (True, True)
    assert "this header is damaged" in log.read_text()
