"""Makes GGUF files from models of the Hugging Face hub, with llama.cpp's own converter and llama-quantize."""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.utils import disable_progress_bars
from safetensors.numpy import load_file, save_file

from tools import exporter, exports, llama

MODELS = {
    "smollm2": exports.SMOLLM2,
    "gpt2": "openai-community/gpt2",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
}
FILES = ["model.safetensors", "*config.json", "tokenizer.json", "vocab.*", "merges.txt", "modules.json"]
# The importance of each weight is measured on this, and the tests measure perplexity on another licence.
CALIBRATION = Path("/usr/share/common-licenses/Apache-2.0")


def convert(name: str, target: Path) -> None:
    source = target.parent / name
    disable_progress_bars()
    shutil.copytree(snapshot_download(MODELS[name], allow_patterns=FILES, ignore_patterns="onnx/*"), source)
    if name == "gpt2":
        # These causal masks stop the converter.
        tensors = load_file(source / "model.safetensors")
        weights = {key: tensor for key, tensor in tensors.items() if not key.endswith(".attn.bias")}
        save_file(weights, source / "model.safetensors")
    python = exporter.programs() / "python"
    converter = llama.source_tree() / "convert_hf_to_gguf.py"
    exporter.run(f"converting {MODELS[name]}, once", python, converter, source, "--outtype", "f16", "--outfile", target)


def kept(name: str, make: Callable[[Path], object]) -> Path:
    """The file appears whole or not at all, and is kept."""
    path = Path(os.environ["KEEL_DEV_CACHE"]) / "ggufs" / f"{name}.gguf"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as stage:
            make(staged := Path(stage) / path.name)
            staged.rename(path)
    return path


def importance(name: str) -> Path:
    def measure(target: Path) -> None:
        llama.run("llama-imatrix", "-m", gguf(name), "-f", CALIBRATION, "--chunks", 2, "-o", target, with_keel=False)

    return kept(f"{name}-imatrix", measure)


def gguf(name: str, weights: str = "F16", with_importance: bool = False) -> Path:
    if weights == "F16":
        return kept(f"{name}-F16", lambda target: convert(name, target))

    def quantise(target: Path) -> None:
        options = ["--imatrix", importance(name)] if with_importance else []
        llama.run("llama-quantize", *options, gguf(name), target, weights, with_keel=False)

    return kept(f"{name}-{weights}{'-imatrix' if with_importance else ''}", quantise)


def expanded(model: Path, target: Path) -> Path:
    """The same weights in F16, which any backend multiplies without quantising the activations."""
    llama.run("llama-quantize", "--allow-requantize", model, target, "F16", with_keel=False)
    return target
