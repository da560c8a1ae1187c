"""The cache of exported models, with a script in the place of optimum-cli."""

import shutil

import pytest

from tools import exports
from tools.exporter import REQUIREMENTS


@pytest.fixture
def exporter(tmp_path, monkeypatch):
    monkeypatch.setenv("KEEL_DEV_CACHE", str(tmp_path))
    program = tmp_path / "exporter/bin/optimum-cli"
    program.parent.mkdir(parents=True)
    shutil.copy(REQUIREMENTS / "exporter.txt", tmp_path / "exporter")

    def ending_with(line):
        program.write_text(f'#!/bin/sh\nfor last; do :; done\necho "$*" >"$last/words"\n{line}\n')
        program.chmod(0o755)

    return ending_with


def test_an_export_is_made_once(exporter):
    exporter("true")
    folder = exports.export("smollm2-int4")
    assert f"{exports.SMOLLM2} --weight-format int4 --group-size 64" in (folder / "words").read_text()
    exporter("false")
    assert exports.export("smollm2-int4") == folder


def test_a_failed_export_says_why_and_leaves_nothing(exporter, tmp_path):
    exporter("echo no hub; false")
    with pytest.raises(exports.ExportError, match="no hub"):
        exports.export("vit-fp32")
    assert [path.name for path in (tmp_path / "exports").iterdir()] == [".lock"]
