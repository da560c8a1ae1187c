"""The vector sine and cosine of a CPU's kernels, against NumPy in double precision."""

import numpy as np
import onnx

from tools import ort

# What OpenCL allows its own.
MOST_ULPS = 4


def test_sines_are_accurate_and_never_pass_one(opencl, cache):
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 17]> g (float[N] x) => (float[N] s, float[N] c) { s = Sin(x) c = Cos(x) }'
    )
    turns = np.arange(-1400, 1400) * np.pi / 2
    x = np.concatenate([np.random.default_rng(0).uniform(-3000, 3000, 500000), turns, [0, 1e-30, 1e30]], dtype="f")
    results = ort.keel_session(model, opencl, CACHE_DIR=cache).run(None, {"x": x})
    for ours, exact in zip(results, (np.sin(x, dtype=float), np.cos(x, dtype=float)), strict=True):
        assert np.abs(ours).max() == 1
        assert np.all(np.abs(ours - exact) <= MOST_ULPS * np.spacing(np.abs(exact).astype(np.float32)))
