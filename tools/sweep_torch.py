"""PyTorch's flash attention in f16, as a peer of the sweep."""

import statistics
import time
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

ROUNDS = 7
REPEATS = 20


def attention_ms(row: dict[str, Any], device: str) -> float:
    """The time for the shape of one row of the sweep, after checking the result against plain f32."""
    (queries, keys, size), (heads, kv_heads) = row["shape"], row["heads"]
    q = torch.rand(1, heads, queries, size, device=device, dtype=torch.float16)
    k, v = torch.rand(2, 1, kv_heads, keys, size, device=device, dtype=torch.float16)
    options = {"is_causal": row["type"].endswith("causal"), "enable_gqa": True}
    with sdpa_kernel(SDPBackend.MATH):
        right = scaled_dot_product_attention(q.float(), k.float(), v.float(), **options)
    times = []
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        torch.testing.assert_close(scaled_dot_product_attention(q, k, v, **options).float(), right, atol=2**-9, rtol=0)
        for _ in range(ROUNDS):
            start = time.perf_counter()
            for _ in range(REPEATS):
                scaled_dot_product_attention(q, k, v, **options)
            if device == "cuda":
                torch.cuda.synchronize()
            times.append((time.perf_counter() - start) * 1000 / REPEATS)
    return statistics.median(times)
