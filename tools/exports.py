"""Exports a model of the Hugging Face hub to IR with optimum-cli, as its users would, and prints the folder."""

import argparse
import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"

# The repository, and what follows --weight-format.
MODELS = {
    "smollm2-int4": (SMOLLM2, "int4 --group-size 64 --ratio 1.0"),
    "smollm2-fp16": (SMOLLM2, "fp16"),
    "gpt2-fp16": ("openai-community/gpt2", "fp16"),
    "gpt2-int8": ("openai-community/gpt2", "int8"),
    "t5-fp32": ("google/flan-t5-small", "fp32"),
    "whisper-fp32": ("openai/whisper-tiny", "fp32"),
    "minilm-fp32": ("sentence-transformers/all-MiniLM-L6-v2", "fp32"),
    "vit-fp32": ("google/vit-base-patch16-224", "fp32"),
    "resnet-fp32": ("microsoft/resnet-50", "fp32"),
}
REQUIREMENTS = Path(__file__).parent / "requirements/exporter.txt"
LOG_LINES_SHOWN = 8


class ExportError(Exception):
    pass


def run(doing: str, *words: str | Path) -> None:
    print(f"dev: {doing}", file=sys.stderr, flush=True)
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if done.returncode != 0:
        raise ExportError("\n".join([f"this failed: {doing}", *done.stdout.splitlines()[-LOG_LINES_SHOWN:]]))


def install_exporter(cache: Path) -> Path:
    """In an environment of its own, since it pins old releases of large packages."""
    folder = cache / "exporter"
    installed = folder / REQUIREMENTS.name
    if not installed.exists() or installed.read_text() != REQUIREMENTS.read_text():
        if not (folder / "bin/pip").exists():
            run(f"making {folder}", sys.executable, "-m", "venv", "--clear", folder)
        pip = [str(folder / "bin/python"), "-m", "pip", "install", "--no-cache-dir", "--requirement"]
        run("installing optimum-intel and PyTorch, once: about 6 GB and 3 minutes", *pip, REQUIREMENTS)
        shutil.copy(REQUIREMENTS, installed)
    return folder / "bin/optimum-cli"


def export(name: str) -> Path:
    """The folder appears whole or not at all, and is kept."""
    cache = Path(os.environ["KEEL_DEV_CACHE"])
    folder = cache / "exports" / name
    if folder.exists():
        return folder
    repository, weights = MODELS[name]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (
        (folder.parent / ".lock").open("w") as lock,
        tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as stage,
    ):
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            staged = Path(stage) / name
            options = ["export", "openvino", "--model", repository, "--weight-format", *weights.split()]
            run(f"exporting {repository} as {name}, once: about a minute", install_exporter(cache), *options, staged)
            staged.rename(folder)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev export", description=__doc__)
    parser.add_argument("name", choices=MODELS)
    try:
        print(export(parser.parse_args().name))
    except ExportError as error:
        sys.exit(f"dev: {error}")


if __name__ == "__main__":
    main()
