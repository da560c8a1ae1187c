import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


class Install:
    """A CMake install that was moved, used outside the checkout by someone whose home is `home`."""

    def __init__(self, prefix, home, cache, figures):
        self.prefix, self.home, self.figures = prefix, home, figures
        hidden = ("PYTHONPATH", "LD_LIBRARY_PATH", "KEEL_LLAMA_CPP_DIR", "KEEL_HOSTS_DIR", "GGML_BACKEND_PATH")
        self.env = {name: value for name, value in os.environ.items() if name not in hidden}
        self.env |= {"XDG_CACHE_HOME": str(home), "KEEL_DEVICE": "cl:0", "KEEL_SET": f"CACHE_DIR={cache}"}

    def run(self, *words, status=0, **environment):
        env = self.env | {name: str(value) for name, value in environment.items()}
        done = subprocess.run(
            list(map(str, words)), cwd=self.home, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout[-2000:] + done.stderr[-3000:]
        return done

    def build_host(self, *words, **environment):
        start = sum(os.times()[2:4])
        done = self.run(self.prefix / "bin/keel", "build-host", *words, **environment)
        self.figures(f"keel build-host took {sum(os.times()[2:4]) - start:.0f} CPU seconds")
        return Path(done.stdout.strip())

    def refusal(self, *words, status=2, **environment):
        done = self.run(self.prefix / "bin/keel", "build-host", *words, status=status, **environment)
        assert (done.stdout, done.stderr.count("\n"), list(self.home.rglob("*.so"))) == ("", 1, [])
        return done.stderr


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    subprocess.run(
        ["cmake", "--install", ROOT / "build", "--prefix", folder / "first"], check=True, capture_output=True
    )
    # So whatever runs in a host was built by the test.
    for module in (folder / "first/lib").glob("libkeel_*-*.so"):
        module.unlink()
    return (folder / "first").rename(folder / "my keel")


@pytest.fixture
def install(prefix, tmp_path, cache, opencl, figures):
    (tmp_path / "home").mkdir()
    return Install(prefix, tmp_path / "home", cache, figures)


@pytest.fixture(scope="session")
def fetched(require):
    def folder(name):
        path = Path(os.environ.get("KEEL_DEV_CACHE", "")) / name
        require(path.exists(), f"./dev test releases fetches {name}")
        return path

    return folder
