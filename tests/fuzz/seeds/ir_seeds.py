"""Writes the tests' small models into the folder given, each as its XML, a zero byte and its weights."""

import sys
import tempfile
from pathlib import Path

from bad_models import BAD_MODELS
from ir import Ir
from sound_models import SOUND_MODELS

with tempfile.TemporaryDirectory() as scratch:
    for name, build in (SOUND_MODELS | {name: build for name, (build, _) in BAD_MODELS.items()}).items():
        model = Ir(Path(scratch))
        (Path(sys.argv[1]) / name).write_bytes(model.save(*build(model)).read_bytes() + b"\0" + model.weights)
