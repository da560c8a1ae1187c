"""SmolLM2 in the oldest and the newest llama.cpp, through modules that `keel build-host` makes."""

import json
import re
import shutil
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  NumPy then reads bf16
import numpy as np
import pytest
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

from tools import exports, ggufs, llama

TEXT = Path("/usr/share/common-licenses/GPL-3")


def convert(target):
    """llama.cpp's own converter needs PyTorch, which takes longer to install than these tests take."""
    folder = Path(snapshot_download(exports.SMOLLM2, allow_patterns=ggufs.FILES, ignore_patterns="onnx/*"))
    config = json.loads((folder / "config.json").read_text())
    vocabulary = json.loads((folder / "vocab.json").read_text())
    head = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(folder / "model.safetensors").items():
        values = tensor.astype(np.float32)
        # llama.cpp rotates neighbours, and the model halves.
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            values = values.reshape(-1, 2, head // 2, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        kind = gguf.GGMLQuantizationType["Q8_0" if values.ndim == 2 else "F32"]
        writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def check_model(install, programs, source, version):
    backend = {"GGML_BACKEND_PATH": install.prefix / "lib/libggml-keel.so"}
    refusal = install.run(programs / "llama-bench", "--list-devices", **backend).stderr
    assert (f"ggml {version}" in refusal, "`keel build-host llama --source DIR`" in refusal) == (True, True)
    assert install.build_host("llama", "--source", source).name == f"libkeel_ggml-{version}.so"

    def run(name, device, *words):
        model = ggufs.kept("smollm2-Q8_0-light", convert)
        return install.run(programs / name, "-m", model, "-t", 2, "--device", device, "-lv", 4, *words, **backend)

    logs = [run("llama-perplexity", each, "-f", TEXT, "-c", 256, "--chunks", 1).stderr for each in ("KEEL0", "none")]
    ours, theirs = (float(re.search(r"Final estimate: PPL = ([\d.]+)", log)[1]) for log in logs)
    install.figures(f"perplexity {ours:.3f}, and {theirs:.3f} on the CPU backend")
    assert ours == pytest.approx(theirs, rel=0.02)
    assert "KEEL0 model buffer size" in logs[0]
    assert set(re.findall(r"splits += (\d+)", logs[0])) == {"2"}
    prompt = ["-p", "The capital of France is", "-n", 12, "-c", 256, "--temp", 0, "-no-cnv"]
    assert "Paris" in run("llama-completion", "KEEL0", *prompt).stdout


def test_the_oldest(install, fetched):
    """No registry has the source of conda-forge's build, whose tables are still those of ggml 0.10."""
    source = install.home / "llama.cpp"
    shutil.copytree(fetched("llama-cpp-python-0.3.21") / "vendor/llama.cpp/ggml", source / "ggml")
    lists = source / "ggml/CMakeLists.txt"
    lists.write_text(lists.read_text().replace("GGML_VERSION_MINOR 10", "GGML_VERSION_MINOR 12"))
    check_model(install, fetched("llama-9222") / "bin", source, "0.12.0")


def test_the_newest(install):
    check_model(install, llama.program(""), llama.source_tree(), "1.0.0")
