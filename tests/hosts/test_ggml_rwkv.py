"""Whole RWKV models, which llama.cpp's own test of the architectures leaves out."""

import ggml
import gguf
import numpy as np
import pytest
from llama_runs import most_splits

from tools import llama
from tools.tiny_gguf import TOKENS, add_tokens

pytestmark = pytest.mark.usefixtures("llama_cpp")

WIDTH, HEAD, RANK, HIDDEN, LAYERS = 128, 64, 32, 64, 2
ROW, SQUARE, DOWN, UP = (WIDTH,), (WIDTH, WIDTH), (RANK, WIDTH), (WIDTH, RANK)


def weights(prefix, names, shape):
    return {f"{prefix}{name}.weight": shape for name in names.split()}


def norms(names):
    return {f"{name}.{part}": ROW for name in names.split() for part in ("weight", "bias")}


ENDS = norms("token_embd_norm output_norm") | weights("", "token_embd output", (len(TOKENS), WIDTH))
SHARED = {
    **norms("attn_norm attn_norm_2 time_mix_ln"),
    **weights("time_mix_", "key value receptance output", SQUARE),
    "channel_mix_lerp_k.weight": ROW,
    "channel_mix_key.weight": (HIDDEN, WIDTH),
    "channel_mix_value.weight": (WIDTH, HIDDEN),
}
OWN = {
    "rwkv6": {
        **weights("", "time_mix_lerp_x time_mix_decay channel_mix_lerp_r", ROW),
        **weights("", "time_mix_gate channel_mix_receptance", SQUARE),
        "time_mix_w1.weight": (5 * RANK, WIDTH),
        "time_mix_w2.weight": (5, *UP),
        "time_mix_lerp_fused.weight": (5, 1, 1, WIDTH),
        "time_mix_first.weight": (WIDTH // HEAD, HEAD),
        "time_mix_decay_w1.weight": DOWN,
        "time_mix_decay_w2.weight": UP,
    },
    "rwkv7": {
        **weights("time_mix_", "w0 a0 v0 k_k k_a r_k", ROW),
        **weights("time_mix_", "w1 a1 v1 g1", DOWN),
        **weights("time_mix_", "w2 a2 v2 g2", UP),
        "time_mix_lerp_fused.weight": (6, 1, 1, WIDTH),
    },
}


def write(architecture, path):
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_context_length(1024)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(LAYERS)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_head_count(0)
    writer.add_layer_norm_eps(1e-5)
    writer.add_wkv_head_size(HEAD)
    for rank in ("time_mix_extra_dim", "time_decay_extra_dim"):
        getattr(writer, f"add_{rank}")(RANK)
    for part in ("decay", "iclr", "value_residual_mix", "gate"):
        getattr(writer, f"add_{part}_lora_rank")(RANK)
    add_tokens(writer)
    layer = SHARED | OWN[architecture]
    shapes = ENDS | {f"blk.{number}.{name}": shape for number in range(LAYERS) for name, shape in layer.items()}
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        is_gain = name.endswith(("norm.weight", "norm_2.weight", "ln.weight"))
        writer.add_tensor(name, 0.1 * random.standard_normal(shape, np.float32) + is_gain)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.mark.parametrize("architecture", OWN)
def test_a_model_runs_whole_on_the_device(tmp_path, architecture):
    """llama.cpp places the bonus of RWKV 6 by a trial node, whose other sources do not fit it."""
    words = ["-m", write(architecture, tmp_path / "model.gguf"), "-p", "a short prompt", "-n", 24, "-c", 256]
    words += ["-no-cnv", "--ignore-eos", "--temp", 0, "-lv", 4]
    ours = llama.run("llama-completion", *words, "--device", "KEEL0", env={"KEEL_DEVICE": "cpu"})
    assert "falls to the CPU" not in ours.stderr
    assert most_splits(ours.stderr) <= 2
    assert ours.stdout == llama.run("llama-completion", *words, with_keel=False).stdout


@pytest.mark.parametrize(("heads", "status"), [(2, ggml.SUCCESS), (1, ggml.FAILED)])
def test_a_bonus_with_too_few_heads_fails_the_graph(heads, status):
    with ggml.Graph() as graph:
        tokens, bonus, states = (
            graph.tensor(np.ones(shape)) for shape in [(3, 2, HEAD), (heads, HEAD), (1, 2 * HEAD**2)]
        )
        assert graph.compute(graph.plan(graph.rwkv_wkv6(tokens, tokens, tokens, bonus, tokens, states))) == status
