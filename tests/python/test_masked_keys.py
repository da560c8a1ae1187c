"""A masked key never reaches the result, whatever it holds. `keel check` tries each variant; this tries a model."""

import numpy as np
import pytest
from ir import Ir, random

HEADS, KEYS, SIZE = 2, 150, 16


@pytest.mark.parametrize("queries", [1, 20])
def test_garbage_under_a_mask_changes_nothing(core, device, tmp_path, cases, queries):
    ir = Ir(tmp_path)
    shapes = {"q": f"1,{HEADS},?,{SIZE}", "k": f"1,1,?,{SIZE}", "v": f"1,1,?,{SIZE}", "mask": f"1,{HEADS},1,?"}
    path = ir.save(ir.op("ScaledDotProductAttention", *map(ir.parameter, shapes, shapes.values()), causal="false"))
    compiled = core.compile_model(path, device)
    for seed in cases(24):
        chance = np.random.default_rng(seed)
        q, k, v = random(1, HEADS, queries, SIZE, seed=seed), *random(2, 1, 1, KEYS, SIZE, seed=seed + 1)
        is_masked = (chance.random(KEYS) < chance.random()) | (np.arange(KEYS) < chance.integers(KEYS))
        is_masked[-1 - chance.integers(10)] = False
        scores = np.exp(np.float64(q) @ k[0, 0, ~is_masked].T / np.sqrt(SIZE))
        right = scores / scores.sum(-1, keepdims=True) @ v[0, 0, ~is_masked]

        # The two heads share their keys. In odd cases only the first one masks them.
        mask = np.zeros((1, HEADS, 1, KEYS), np.float32)
        masking = HEADS - seed % 2
        mask[:, :masking, :, is_masked] = [-np.inf, np.finfo(np.float32).min, -65504, -1e4][seed // 2 % 4]
        v[0, 0, is_masked] = chance.choice([np.inf, -np.inf, np.nan, 3e38], (is_masked.sum(), 1))
        if seed % 3 == 0:
            k[0, 0, is_masked] = chance.choice([np.inf, np.nan, 1], (is_masked.sum(), 1))
        got = compiled([q, k, v, mask])[0]
        # A mean of values below 1, whose weights come from sums of SIZE terms.
        np.testing.assert_allclose(got[:, :masking], right[:, :masking], rtol=0, atol=(SIZE + KEYS) * 2.0**-24)
