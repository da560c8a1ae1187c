"""A GGUF with two layers of an 8B Llama and bytes as its tokens, whose matrices all have one type."""

import ctypes
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from tools import llama
from tools.tiny_gguf import TOKENS

WIDTH, HIDDEN, HEADS, KV_HEADS, LAYERS = 4096, 14336, 32, 8, 2
KV_WIDTH = WIDTH // HEADS * KV_HEADS
MATRICES = {
    "attn_q": (WIDTH, WIDTH),
    "attn_k": (KV_WIDTH, WIDTH),
    "attn_v": (KV_WIDTH, WIDTH),
    "attn_output": (WIDTH, WIDTH),
    "ffn_gate": (HIDDEN, WIDTH),
    "ffn_up": (HIDDEN, WIDTH),
    "ffn_down": (WIDTH, HIDDEN),
}


def random_blocks(kind: gguf.GGMLQuantizationType) -> NDArray[np.uint8]:
    """From ggml's own quantiser. It would take minutes over a whole layer, so the matrices repeat these."""
    values = np.random.default_rng(0).normal(0, WIDTH**-0.5, (1009, 256)).astype(np.float32)
    blocks = np.empty(gguf.quant_shape_to_byte_shape(values.shape, kind), np.uint8)
    importance = np.ones(values.shape[1], np.float32)
    quantise = ctypes.CDLL(str(llama.program("libggml-base.so"))).ggml_quantize_chunk
    quantise.argtypes = [ctypes.c_int, *2 * [ctypes.c_void_p], *3 * [ctypes.c_int64], ctypes.c_void_p]
    quantise(kind, values.ctypes.data, blocks.ctypes.data, 0, *values.shape, importance.ctypes.data)
    return blocks


def write(weights: str, path: Path) -> Path:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(8192)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(LAYERS)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(TOKENS)

    kind = gguf.GGMLQuantizationType[weights]
    blocks = random_blocks(kind)
    matrices = {f"blk.{layer}.{name}": shape for layer in range(LAYERS) for name, shape in MATRICES.items()}
    for name, shape in (matrices | dict.fromkeys(["token_embd", "output"], (len(TOKENS), WIDTH))).items():
        rows = np.resize(blocks, gguf.quant_shape_to_byte_shape(shape, kind))
        writer.add_tensor(f"{name}.weight", rows, raw_dtype=kind)
    for name in ["output", *(f"blk.{layer}.{part}" for layer in range(LAYERS) for part in ("attn", "ffn"))]:
        writer.add_tensor(f"{name}_norm.weight", np.ones(WIDTH, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
