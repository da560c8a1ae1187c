"""MiniLM on both routes, in the oldest and the newest OpenVINO, through modules that `keel build-host` makes."""

import sys
from pathlib import Path

import numpy as np
from oracle import openvino_outputs, worst_cosine

from tools import demo, minilm

OLDEST, NEWEST = "2025.0.0", "2026.5.1"


def check_model(install, release, headers, library, build):
    program = install.home / "encode"
    links = [library, install.prefix / "lib/libkeel_openvino.so"]
    # conda-forge brings a newer C++ runtime than the compiler has.
    paths = ["-Wl,--allow-shlib-undefined", *(f"-Wl,-rpath,{link.parent}" for link in links)]
    includes = ["-I", headers, "-I", install.prefix / "include"]
    install.run("g++", "-std=c++20", *includes, Path(__file__).with_name("encode.cpp"), *links, *paths, "-o", program)
    model, inputs = minilm.make_ir("int4"), minilm.tokenize([demo.QUERY])
    words = [program, model, links[1], *inputs["input_ids"][0]]

    refusal = install.run(*words, status=1).stderr
    assert (f"OpenVINO {release}" in refusal, "`keel build-host openvino`" in refusal) == (True, True)
    assert build().name == f"libkeel_openvino-{release}.so"
    (right,) = openvino_outputs(model, inputs)
    results = [np.array(line.split(), np.float32) for line in install.run(*words).stdout.splitlines()]
    assert [result[0] for result in results] == [42, 1]
    assert min(worst_cosine(result[1:].reshape(right.shape), right) for result in results) >= 0.995


def test_the_oldest(install, fetched):
    """PyPI's build of this release has the older std::string, so the libraries are conda-forge's."""
    headers = fetched(f"openvino-{OLDEST}") / "openvino/include"
    library = fetched(f"libopenvino-{OLDEST}") / f"lib/libopenvino.so.{OLDEST}"
    (install.home / "OpenVINOConfig.cmake").write_text(f"""set(OpenVINO_VERSION {OLDEST})
        add_library(openvino::runtime INTERFACE IMPORTED)
        target_include_directories(openvino::runtime INTERFACE "{headers}")
        target_link_libraries(openvino::runtime INTERFACE "{library}")""")
    check_model(install, OLDEST, headers, library, lambda: install.build_host("openvino", "--source", "."))


def test_the_newest_is_found_through_python(install, fetched):
    packages = fetched(f"openvino-{NEWEST}")
    (library,) = packages.glob("openvino/libs/libopenvino.so.*")

    def build():
        return install.build_host("openvino", VIRTUAL_ENV=sys.prefix, PYTHONPATH=packages)

    check_model(install, NEWEST, packages / "openvino/include", library, build)
