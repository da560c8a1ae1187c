"""The environment that exports models, and the cache that keeps them."""

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

REQUIREMENTS = Path(__file__).parent / "requirements"
LOG_LINES_SHOWN = 8


class ExportError(Exception):
    pass


def cache() -> Path:
    return Path(os.environ["KEEL_DEV_CACHE"])


def run(doing: str, *words: str | Path, **variables: str) -> None:
    print(f"dev: {doing}", file=sys.stderr, flush=True)
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"} | variables
    done = subprocess.run(words, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != 0:
        raise ExportError("\n".join([f"this failed: {doing}", *done.stdout.splitlines()[-LOG_LINES_SHOWN:]]))


def install(group: str, doing: str, *options: str | Path) -> Path:
    """Installs a file of tools/requirements, and returns the folder of the environment's programs."""
    folder, wanted = cache() / "exporter", REQUIREMENTS / f"{group}.txt"
    installed = folder / wanted.name
    if not installed.exists() or installed.read_text() != wanted.read_text():
        if not (folder / "bin/pip").exists():
            run(f"making {folder}", sys.executable, "-m", "venv", "--clear", folder)
        run(doing, folder / "bin/python", "-m", "pip", "install", "--no-cache-dir", *options, "--requirement", wanted)
        shutil.copy(wanted, installed)
    return folder / "bin"


def programs() -> Path:
    """The exporters have an environment of their own, since they pin old releases of large packages."""
    return install("exporter", "installing the exporters and PyTorch, once: about 6 GB and 3 minutes")


def kept(name: str, write: Callable[[Path], None]) -> Path:
    """The folder that `write` fills. It appears whole or not at all, and is kept."""
    folder = cache() / "exports" / name
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (
        (folder.parent / ".lock").open("w") as lock,
        tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as stage,
    ):
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            staged = Path(stage) / name
            staged.mkdir()
            write(staged)
            staged.rename(folder)
    return folder
