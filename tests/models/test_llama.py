"""Real models as GGUF in stock llama.cpp, against its CPU backend."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from llama_runs import embeddings, logits, most_splits, opened
from oracle import worst_cosine

from tools import demo, exports, ggufs, llama

ROOT = Path(__file__).parents[2]
TEXT = Path("/usr/share/common-licenses/GPL-3")


@pytest.fixture(scope="module")
def gguf(llama_cpp, require):
    def path(*names):
        try:
            return ggufs.gguf(*names)
        except exports.ExportError as error:
            return require(False, str(error))

    return path


def perplexity(model, device, chunks=4):
    words = ["-m", model, "-f", TEXT, "--chunks", chunks, "-t", "2", "--device", device, "-lv", "4"]
    log = llama.run("llama-perplexity", *words).stderr
    return float(re.search(r"Final estimate: PPL = ([\d.]+)", log)[1]), log


@pytest.mark.parametrize("weights", ["Q4_0", "Q8_0", "Q4_K_M", "F16"])
def test_perplexity(gguf, figures, require, weights):
    require(TEXT.exists(), f"there is no {TEXT}")
    (ours, log), (theirs, _) = (perplexity(gguf("smollm2", weights), device) for device in ("KEEL0", "none"))
    figures(f"perplexity {ours:.3f}, and {theirs:.3f} on the CPU backend; {most_splits(log)} splits")
    assert ours == pytest.approx(theirs, rel=0.02)
    assert most_splits(log) <= 2


@pytest.mark.parametrize("weights", ["Q2_K", "Q3_K_M", "IQ4_XS", "IQ4_NL", "IQ3_XXS", "IQ2_XS"])
def test_perplexity_of_small_types(gguf, figures, require, tmp_path, weights):
    """GPT-2's rows are whole blocks of 256. On the file itself the CPU backend is no oracle: it gives the activations
    of such a block one scale, and GPT-2's have outliers."""
    require(TEXT.exists() and ggufs.CALIBRATION.exists(), f"there is no {TEXT} or {ggufs.CALIBRATION}")
    gguf("gpt2")
    model = ggufs.gguf("gpt2", weights, with_importance=True)
    ours, log = perplexity(model, "KEEL0", chunks=2)
    in_halves = ggufs.expanded(model, tmp_path / "f16.gguf")
    theirs, _ = perplexity(in_halves, "none", chunks=2)
    in_halves.unlink()
    figures(f"perplexity {ours:.3f}, and {theirs:.3f} expanded to F16; {most_splits(log)} splits")
    assert f"type {weights.removesuffix('_M').lower()}:" in " ".join(log.lower().split())
    assert ours == pytest.approx(theirs, rel=0.02)
    assert most_splits(log) <= 2


def test_gpt2(llama_cpp, gguf, figures, capfd):
    with opened(llama_cpp, gguf("gpt2"), False, vocab_only=True) as model:
        tokens = model.tokenize(" ".join(demo.SENTENCES).encode())
    got = logits(llama_cpp, gguf("gpt2"), tokens, True, flash_attn=True)
    assert most_splits(capfd.readouterr().err) <= 2
    cosine = worst_cosine(got, logits(llama_cpp, gguf("gpt2"), tokens, False))
    figures(f"cosine {cosine:.6f}")
    assert cosine >= 0.999


def test_an_embedder(llama_cpp, gguf, figures, capfd):
    got = embeddings(llama_cpp, gguf("minilm"), list(demo.SENTENCES), True, flash_attn=True)
    assert most_splits(capfd.readouterr().err) <= 2
    cosine = worst_cosine(got, embeddings(llama_cpp, gguf("minilm"), list(demo.SENTENCES), False))
    figures(f"cosine {cosine:.6f}")
    assert cosine >= 0.999


@pytest.mark.usefixtures("gguf")
def test_the_demo():
    words = [
        sys.executable,
        "-m",
        "tools.demo_llama",
        "--prompt",
        "What is the capital of France?",
        "--max-tokens",
        "16",
    ]
    done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "Paris" in done.stdout
    assert "tokens/s" in done.stdout
