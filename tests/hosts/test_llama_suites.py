"""llama.cpp's tests of buffers and of its scheduler, and a sample of its architectures. `./dev test ggml` runs all."""

import pytest

from tools import llama_suites

pytestmark = pytest.mark.usefixtures("llama_cpp")


def test_buffers():
    assert "KEEL0" in llama_suites.buffers_passed()


def test_the_scheduler():
    passed, _ = llama_suites.scheduler_cases()
    assert passed >= 40


# Recurrent state that is cleared in place, masks that are written by index, and frequency factors for RoPE.
@pytest.mark.parametrize(("device", "names"), [("cl:0", ["mamba"]), ("cpu", ["lfm2", "deepseek32", "arcee"])])
def test_architectures(monkeypatch, device, names):
    if device == "cpu":
        monkeypatch.setenv("KEEL_DEVICE", device)
    models = list(llama_suites.models("|".join(names)))
    assert [str(model) for model in models if not model.is_right()] == []
    assert {model.architecture: model.splits for model in models if not model.is_whole()} == {}
    assert {model.architecture for model in models} == set(names)
