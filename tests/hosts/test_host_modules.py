"""What must hold for a host's module to be built, and to work, apart from libkeel.so."""

import re
import subprocess
from pathlib import Path

import pytest

BUILD = Path(__file__).parents[2] / "build"


def local_statics(library):
    """Those that can change, in Keel's functions."""
    listed = subprocess.check_output(["nm", "--defined-only", library], text=True)
    return set(re.findall(r" [bBdDuV] (_ZZNK?4keel\w+)", listed))


@pytest.mark.parametrize("host", ["ggml", "openvino"])
def test_a_module_has_no_second_copy_of_an_inline_functions_variable(host):
    module = max(BUILD.glob(f"lib/libkeel_{host}-*.so"), key=lambda path: path.stat().st_mtime)
    assert local_statics(module)
    assert local_statics(module) & local_statics(BUILD / "lib/libkeel.so") == set()


def test_the_staged_sources_need_no_library_but_fmt_and_their_host():
    sources = [path.read_text() for path in BUILD.glob("share/keel/hosts/**/*.[ch]pp")]
    libraries = {name for text in sources for name in re.findall(r"^#include <([^./>-]+)[./-]", text, re.M)}
    assert libraries == {"fmt", "ggml", "openvino"}
