"""One ONNX node on Keel, against NumPy's result and against that of ONNX Runtime's CPU provider."""

import numpy as np
from onnx_models import assert_same, on_host, on_keel, one_node, save

# Sums of up to a few hundred products near 1, in f32. A fault shows as 1e-2 or more.
TOLERANCES = {"rtol": 1e-4, "atol": 1e-4}


class Draw:
    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)

    def __call__(self, *shape):
        return self.random.standard_normal(shape).astype(np.float32)


class Checker:
    def __init__(self, core, device, folder):
        self.core, self.device, self.folder = core, device, folder

    def run(self, model, inputs, **properties):
        return on_keel(self.core, self.device, model, inputs, self.folder, **properties)

    def steps(self, model, inputs):
        request = self.core.compile_model(save(model, self.folder), self.device, {"PERF_COUNT": True})
        request = request.create_infer_request()
        request.infer(inputs)
        return [info.step for info in request.profiling_info]

    def __call__(self, op, arguments, expected, host=True, **options):
        """`host` is false for an op that only the host's providers for GPUs have."""
        model, inputs = one_node(op, arguments, len(expected), **options)
        expected = [np.float32(each) if each.dtype == np.float64 else each for each in expected]
        results = self.run(model, inputs)
        assert_same(results, expected, **TOLERANCES)
        if host:
            assert_same(results, on_host(model, inputs), **TOLERANCES)


def rms_norm(x, epsilon):
    return x / np.sqrt(np.mean(np.float64(x) ** 2, -1, keepdims=True) + epsilon)


def layer_norm(x, epsilon):
    return rms_norm(x - np.float64(x).mean(-1, keepdims=True), epsilon)
