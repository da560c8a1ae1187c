"""Runs the `keel` command on NumPy arrays."""

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Inputs = Mapping[str, Array]

KEEL = Path(os.environ.get("KEEL", Path(__file__).parent.parent / "build/bin/keel"))


def input_arguments(inputs: Inputs, folder: Path) -> list[str]:
    arguments = []
    for index, (name, array) in enumerate(inputs.items()):
        file = folder / f"input{index}.npy"
        np.save(file, array)
        arguments += ["-i", f"{name}={file}"]
    return arguments


def command(name: str, model: Path, inputs: Inputs, *options: str) -> dict[str, Any]:
    """One command's JSON. Its messages and its progress go to this process's standard error."""
    with tempfile.TemporaryDirectory() as folder:
        words = [str(KEEL), name, str(model), "--json", *input_arguments(inputs, Path(folder)), *options]
        result: dict[str, Any] = json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout)
        return result


def run(model: Path, inputs: Inputs, *options: str) -> list[Array]:
    with tempfile.TemporaryDirectory() as folder:
        return [np.load(output["file"]) for output in command("run", model, inputs, "-o", folder, *options)["outputs"]]
