"""The rows of ./dev compare for recurrent layers at real sizes, in llama-bench, against llama.cpp's CPU backend."""

import tempfile
from functools import partial
from pathlib import Path

from tools import recurrent_gguf
from tools.compare_llama import PEER, bench
from tools.recurrent_gguf import Sizes
from tools.turns import in_turns, report

# Twelve layers are more than a processor's caches hold, and enough for Keel to chain a token's launches as in a model.
MAMBA2_2_7B = Sizes(width=2560, heads=80, head=64, state=128, groups=1, layers=12)
QWEN35_4B = Sizes(width=2560, heads=32, head=128, state=128, groups=16, layers=12)


def speed(title: str, architecture: str, sizes: Sizes, device: str, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        model = recurrent_gguf.write(architecture, sizes, Path(folder) / "layers.gguf", "Q4_0")
        turns = in_turns(partial(bench, model, device), partial(bench, model, None), rounds)
    report(f"{title}, 512-token prompt", turns, "prompt", "tokens/s", PEER)
    report(f"{title}, 128 tokens out", turns, "generation", "tokens/s", PEER)


mamba2 = partial(speed, "Mamba-2", "mamba2", MAMBA2_2_7B)
delta_net = partial(speed, "Delta net", "qwen35", QWEN35_4B)
