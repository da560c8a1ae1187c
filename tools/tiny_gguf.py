"""GGUF models of two layers with random weights, whose tokens are bytes."""

from collections.abc import Mapping
from pathlib import Path

import gguf
import numpy as np

WIDTH, HEADS, HEAD, HIDDEN, CONTEXT, LAYERS = 256, 4, 64, 512, 1024, 2
EXPERTS, EXPERTS_USED = 6, 2
TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]

Shapes = dict[str, tuple[int, ...]]


def norms(*names: str) -> Shapes:
    return {f"{name}.weight": (WIDTH,) for name in names}


def with_biases(weights: Shapes) -> Shapes:
    return weights | {name.replace("weight", "bias"): shape[:-1] or shape for name, shape in weights.items()}


def attention(kv_heads: int) -> Shapes:
    rows = {"q": WIDTH, "k": kv_heads * HEAD, "v": kv_heads * HEAD, "output": WIDTH}
    return {f"attn_{name}.weight": (count, WIDTH) for name, count in rows.items()}


PLAIN: Shapes = {"ffn_up.weight": (HIDDEN, WIDTH), "ffn_down.weight": (WIDTH, HIDDEN)}
GATED: Shapes = PLAIN | {"ffn_gate.weight": (HIDDEN, WIDTH)}
ROUTED: Shapes = {name.replace(".", "_exps."): (EXPERTS, *shape) for name, shape in GATED.items()}
ROUTED["ffn_gate_inp.weight"] = (EXPERTS, WIDTH)
FUSED: Shapes = {"attn_qkv.weight": (3 * WIDTH, WIDTH), "attn_output.weight": (WIDTH, WIDTH)}
LLAMA = attention(2) | norms("attn_norm", "ffn_norm")
POSITIONS: Shapes = {"position_embd.weight": (CONTEXT, WIDTH)}
HEAD_OF_ITS_OWN = norms("output_norm") | {"output.weight": (len(TOKENS), WIDTH)}

# The architecture, the tensors of a layer, and the others.
MODELS: dict[str, tuple[str, Shapes, Shapes]] = {
    "llama": ("llama", LLAMA | GATED, HEAD_OF_ITS_OWN),
    "mixtral": ("llama", LLAMA | ROUTED, HEAD_OF_ITS_OWN),
    "gemma2": ("gemma2", LLAMA | GATED | norms("post_attention_norm", "post_ffw_norm"), norms("output_norm")),
    "gpt-oss": (
        "gpt-oss",
        with_biases(attention(2) | ROUTED)
        | norms("attn_norm", "post_attention_norm")
        | {"attn_sinks.weight": (HEADS,)},
        HEAD_OF_ITS_OWN,
    ),
    "gpt2": (
        "gpt2",
        with_biases(FUSED | PLAIN | norms("attn_norm", "ffn_norm")),
        with_biases(norms("output_norm")) | POSITIONS,
    ),
    "bert": (
        "bert",
        with_biases(attention(HEADS) | PLAIN | norms("attn_output_norm", "layer_output_norm")),
        with_biases(norms("token_embd_norm")) | POSITIONS | {"token_types.weight": (2, WIDTH)},
    ),
}


def add_tokens(writer: gguf.GGUFWriter) -> None:
    writer.add_tokenizer_model("llama")
    writer.add_token_list(TOKENS)
    writer.add_token_scores([0.0] * len(TOKENS))
    writer.add_token_types([gguf.TokenType.UNKNOWN] + 2 * [gguf.TokenType.CONTROL] + 256 * [gguf.TokenType.BYTE])


def describe(writer: gguf.GGUFWriter, architecture: str, layer: Shapes) -> None:
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(LAYERS)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(layer.get("attn_k.weight", (WIDTH,))[0] // HEAD)
    writer.add_layer_norm_eps(1e-5)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_causal_attention(architecture != "bert")
    if "ffn_gate_inp.weight" in layer:
        writer.add_expert_count(EXPERTS)
        writer.add_expert_used_count(EXPERTS_USED)
        writer.add_expert_feed_forward_length(HIDDEN)
    if architecture in ("gemma2", "gpt-oss"):
        writer.add_sliding_window(16)
    if architecture == "gemma2":
        writer.add_attn_logit_softcapping(2.0)
        writer.add_final_logit_softcapping(5.0)
    add_tokens(writer)
    writer.add_token_type_count(2)


def write(name: str, path: Path, gains: Mapping[str, float] | None = None) -> Path:
    """In f32. `gains` multiply the tensors that they name, for a model that overflows in half precision."""
    architecture, layer, others = MODELS[name]
    writer = gguf.GGUFWriter(path, architecture)
    describe(writer, architecture, layer)
    shapes = {"token_embd.weight": (len(TOKENS), WIDTH), **others}
    shapes |= {f"blk.{number}.{key}": shape for number in range(LAYERS) for key, shape in layer.items()}
    random = np.random.default_rng(0)
    for key, shape in shapes.items():
        is_matrix = key.endswith("weight") and len(shape) > 1
        values = random.standard_normal(shape) * (shape[-1] ** -0.5 if is_matrix else 0.2)
        writer.add_tensor(key, ((values + key.endswith("norm.weight")) * (gains or {}).get(key, 1)).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
