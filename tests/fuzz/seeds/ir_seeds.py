"""Writes the tests' small models into the folder given, each as its XML, a zero byte and its weights."""

import sys
import tempfile
from pathlib import Path

from ir import Ir
from sound_models import SOUND_MODELS

with tempfile.TemporaryDirectory() as scratch:
    for name, build in SOUND_MODELS.items():
        model = Ir(Path(scratch))
        (Path(sys.argv[1]) / name).write_bytes(model.save(*build(model)).read_bytes() + b"\0" + model.weights)
