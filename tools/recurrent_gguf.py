"""GGUF models of Mamba-2 layers or of gated delta nets, with random weights. Their tokens are those of tiny_gguf."""

from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np

from tools.tiny_gguf import TOKENS, Shapes, add_tokens

TAPS, CONTEXT = 4, 1024
# Qwen3.5 must have feed-forward blocks and a layer of attention. They are small, so that they take next to no time.
HIDDEN, ATTENTION_HEAD = 64, 64


@dataclass(frozen=True)
class Sizes:
    width: int
    heads: int
    head: int
    state: int
    groups: int  # of heads that share their keys
    layers: int

    @property
    def inner(self) -> int:
        return self.heads * self.head

    @property
    def channels(self) -> int:
        return self.inner + 2 * self.groups * self.state


def mamba2_layer(sizes: Sizes) -> Shapes:
    return {
        "attn_norm.weight": (sizes.width,),
        "ssm_in.weight": (sizes.inner + sizes.channels + sizes.heads, sizes.width),
        "ssm_conv1d.weight": (sizes.channels, TAPS),
        "ssm_conv1d.bias": (sizes.channels,),
        "ssm_dt.bias": (sizes.heads,),
        "ssm_a": (sizes.heads, 1),
        "ssm_d": (sizes.heads, 1),
        "ssm_norm.weight": (sizes.groups, sizes.inner // sizes.groups),
        "ssm_out.weight": (sizes.width, sizes.inner),
    }


def qwen_block(width: int) -> Shapes:
    norms: Shapes = {f"{name}_norm.weight": (width,) for name in ("attn", "post_attention")}
    rising: Shapes = {f"ffn_{name}.weight": (HIDDEN, width) for name in ("gate", "up")}
    return norms | rising | {"ffn_down.weight": (width, HIDDEN)}


def delta_layer(sizes: Sizes) -> Shapes:
    return qwen_block(sizes.width) | {
        "attn_qkv.weight": (sizes.channels, sizes.width),
        "attn_gate.weight": (sizes.inner, sizes.width),
        "ssm_conv1d.weight": (sizes.channels, TAPS),
        "ssm_dt.bias": (sizes.heads,),
        "ssm_a": (sizes.heads,),
        "ssm_beta.weight": (sizes.heads, sizes.width),
        "ssm_alpha.weight": (sizes.heads, sizes.width),
        "ssm_norm.weight": (sizes.head,),
        "ssm_out.weight": (sizes.width, sizes.inner),
    }


def attention_layer(width: int) -> Shapes:
    return qwen_block(width) | {
        "attn_q.weight": (2 * ATTENTION_HEAD, width),
        "attn_k.weight": (ATTENTION_HEAD, width),
        "attn_v.weight": (ATTENTION_HEAD, width),
        "attn_output.weight": (width, ATTENTION_HEAD),
        "attn_q_norm.weight": (ATTENTION_HEAD,),
        "attn_k_norm.weight": (ATTENTION_HEAD,),
    }


def describe(writer: gguf.GGUFWriter, sizes: Sizes, layers: int) -> None:
    has_attention = layers > sizes.layers
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(sizes.width)
    writer.add_block_count(layers)
    writer.add_feed_forward_length(HIDDEN * has_attention)
    writer.add_head_count(int(has_attention))
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_ssm_conv_kernel(TAPS)
    writer.add_ssm_inner_size(sizes.inner)
    writer.add_ssm_state_size(sizes.state)
    writer.add_ssm_time_step_rank(sizes.heads)
    writer.add_ssm_group_count(sizes.groups)
    if has_attention:
        writer.add_key_length(ATTENTION_HEAD)
        writer.add_value_length(ATTENTION_HEAD)
        writer.add_rope_dimension_count(ATTENTION_HEAD)
        writer.add_rope_dimension_sections([11, 11, 10, 0])
        writer.add_full_attention_interval(layers)
    add_tokens(writer)


def random_tensor(name: str, shape: tuple[int, ...], weights: gguf.GGMLQuantizationType) -> tuple[np.ndarray, bool]:
    """With whether it is quantised."""
    values = np.random.default_rng(list(name.encode())).standard_normal(shape, np.float32)
    if name == "ssm_a":
        return -np.exp(values - 2), False
    if name.endswith("norm.weight") or not name.endswith("weight"):
        return 0.2 * values + name.endswith("norm.weight"), False
    values *= shape[-1] ** -0.5
    return (values, False) if name == "ssm_conv1d.weight" else (gguf.quantize(values, weights), True)


def write(architecture: str, sizes: Sizes, path: Path, weights: str = "F32") -> Path:
    """`architecture` is mamba2 or qwen35. The layers have the same values, each in its own memory."""
    if architecture == "mamba2":
        layers = sizes.layers * [mamba2_layer(sizes)]
    else:
        layers = [*sizes.layers * [delta_layer(sizes)], attention_layer(sizes.width)]
    ends: Shapes = {"token_embd.weight": (len(TOKENS), sizes.width), "output_norm.weight": (sizes.width,)}
    kind = gguf.GGMLQuantizationType[weights]
    tensors = {name: random_tensor(name, shape, kind) for name, shape in (layers[0] | layers[-1] | ends).items()}

    writer = gguf.GGUFWriter(path, architecture)
    describe(writer, sizes, len(layers))
    for prefix, names in [("", ends), *((f"blk.{number}.", layer) for number, layer in enumerate(layers))]:
        for name in names:
            values, is_quantised = tensors[name]
            writer.add_tensor(prefix + name, values, raw_dtype=kind if is_quantised else None)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
