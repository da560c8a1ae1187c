"""Drives a stateful decoder in the same way under Keel and under OpenVINO."""

import time
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tools.keel_cli import Array
from tools.turns import Figures

PROMPT_TOKENS = 256
DECODED_TOKENS = 64


class Decoder:
    """A request, and the mask of the tokens that its cache holds. `fixed` are inputs that every step repeats."""

    def __init__(self, compiled: Any, **fixed: Array) -> None:
        self.request = compiled.create_infer_request()
        self.names = {port.any_name for port in compiled.inputs}
        self.fixed = fixed
        self.mask: Array | None = None

    def inputs(self, ids: ArrayLike, mask: ArrayLike | None = None, beams: ArrayLike | None = None) -> dict[str, Array]:
        """`mask` is that of the new tokens, and row i goes on from the cache's row `beams[i]`."""
        tokens = np.asarray(ids, np.int64)
        rows = np.asarray(np.arange(len(tokens)) if beams is None else beams, np.int32)
        whole = np.ones_like(tokens) if mask is None else np.asarray(mask, np.int64)
        if self.mask is not None:
            whole = np.concatenate([self.mask[rows], whole], axis=1)
        positions = np.maximum(whole.cumsum(axis=1) - 1, 0)[:, -tokens.shape[1] :]
        return {"input_ids": tokens, "attention_mask": whole, "position_ids": positions, "beam_idx": rows, **self.fixed}

    def feed(self, ids: ArrayLike, mask: ArrayLike | None = None, beams: ArrayLike | None = None) -> Array:
        """The logits of the new tokens. OpenVINO overwrites them at the next step."""
        inputs = self.inputs(ids, mask, beams)
        logits: Array = self.request.infer(self.taken(inputs), share_inputs=True, share_outputs=True)[0]
        self.mask = inputs["attention_mask"]
        return logits

    def taken(self, inputs: dict[str, Array]) -> dict[str, Array]:
        return {name: array for name, array in inputs.items() if name in self.names}

    def reset(self) -> None:
        self.request.reset_state()
        self.mask = None


def random_tokens(length: int, seed: int = 0) -> Array:
    """One row of ordinary tokens, for any real vocabulary."""
    return np.random.default_rng(seed).integers(1000, 20000, (1, length))


def answer(decoder: Any) -> Figures:
    """Forced tokens, so that both sides do the same work."""
    prompt, steps = random_tokens(PROMPT_TOKENS), random_tokens(DECODED_TOKENS, seed=1)
    decoder.reset()
    start = time.perf_counter()
    decoder.feed(prompt)
    prompted = time.perf_counter()
    for token in steps[0]:
        decoder.feed([[token]])
    return {"prompt": PROMPT_TOKENS / (prompted - start), "decode": DECODED_TOKENS / (time.perf_counter() - prompted)}
