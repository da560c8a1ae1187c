"""GGUF models with the shapes of real Llamas, and seeded random weights."""

import ctypes
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from tools import llama

HEADS, KV_HEADS = 32, 8
RUN = 256  # weights in the longest block of any type


@dataclass(frozen=True)
class Sizes:
    width: int
    hidden: int
    layers: int
    vocabulary: int

    def matrices(self) -> dict[str, tuple[int, int]]:
        """With no output.weight, llama.cpp takes the embedding for the output head."""
        kv_width = self.width // HEADS * KV_HEADS
        rows = {"attn_q": self.width, "attn_k": kv_width, "attn_v": kv_width, "attn_output": self.width}
        rows |= {"ffn_gate": self.hidden, "ffn_up": self.hidden}
        layer = {name: (count, self.width) for name, count in rows.items()} | {"ffn_down": (self.width, self.hidden)}
        layers = {f"blk.{number}.{name}": shape for number in range(self.layers) for name, shape in layer.items()}
        return {"token_embd": (self.vocabulary, self.width)} | layers


LLAMA_3_2_1B = Sizes(width=2048, hidden=8192, layers=16, vocabulary=128256)
TWO_LAYERS_OF_8B = Sizes(width=4096, hidden=14336, layers=2, vocabulary=259)


# What llama-quantize writes in Q6_K, for each mix of Llama 3.2 1B.
IN_Q6_K = {
    "Q4_0": ["token_embd"],
    "Q4_K_M": [
        "token_embd",
        *(f"blk.{layer}.{part}" for layer in (0, 1, 4, 7, 10, 13, 14, 15) for part in ("attn_v", "ffn_down")),
    ],
}


@cache
def random_runs(kind: gguf.GGMLQuantizationType, width: int) -> NDArray[np.uint8]:
    """From ggml's own quantiser. It would take minutes over a whole model, so the matrices are drawn from these."""
    values = np.random.default_rng(0).normal(0, width**-0.5, (1024, RUN)).astype(np.float32)
    runs = np.empty(gguf.quant_shape_to_byte_shape(values.shape, kind), np.uint8)
    importance = np.ones(RUN, np.float32)
    quantise = ctypes.CDLL(str(llama.program("libggml-base.so"))).ggml_quantize_chunk
    quantise.argtypes = [ctypes.c_int, *2 * [ctypes.c_void_p], *3 * [ctypes.c_int64], ctypes.c_void_p]
    quantise(kind, values.ctypes.data, runs.ctypes.data, 0, *values.shape, importance.ctypes.data)
    return runs


def write(sizes: Sizes, path: Path, weights: str, in_q6_k: Collection[str] = ()) -> Path:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(8192)
    writer.add_embedding_length(sizes.width)
    writer.add_block_count(sizes.layers)
    writer.add_feed_forward_length(sizes.hidden)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(sizes.vocabulary)

    random = np.random.default_rng(0)
    for name, (rows, depth) in sizes.matrices().items():
        kind = gguf.GGMLQuantizationType["Q6_K" if name in in_q6_k else weights]
        blocks = random.choice(random_runs(kind, sizes.width), rows * depth // RUN)
        writer.add_tensor(f"{name}.weight", blocks.reshape(rows, -1), raw_dtype=kind)
    for name in ["output", *(f"blk.{layer}.{part}" for layer in range(sizes.layers) for part in ("attn", "ffn"))]:
        writer.add_tensor(f"{name}_norm.weight", np.ones(sizes.width, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
