"""Writes the tests' small models into the folder given, each as its XML, a zero byte and its weights."""

import sys
import tempfile
from pathlib import Path

from bad_models import BAD_MODELS
from ir import Ir
from op_cases import GENERATORS, Draw
from sound_models import SOUND_MODELS
from test_op_properties import save, table_of_ops, versions_of

with tempfile.TemporaryDirectory() as scratch:
    for name, build in (SOUND_MODELS | {name: build for name, (build, _) in BAD_MODELS.items()}).items():
        model = Ir(Path(scratch))
        (Path(sys.argv[1]) / name).write_bytes(model.save(*build(model)).read_bytes() + b"\0" + model.weights)
    for kind in table_of_ops():
        for opset in versions_of(kind):
            d = Draw(kind, opset, 0)
            save(d, GENERATORS[kind][0](d), xml := Path(scratch) / "case.xml")
            (Path(sys.argv[1]) / f"{kind}-{opset}").write_bytes(
                xml.read_bytes() + b"\0" + xml.with_suffix(".bin").read_bytes()
            )
