"""Stock OpenVINO in f32, and the measure of agreement for a whole model."""

import numpy as np
import openvino as ov

IN_F32 = {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0", "KV_CACHE_PRECISION": "f32"}


def openvino_outputs(path, inputs):
    return list(ov.Core().compile_model(path, "CPU", IN_F32)(dict(inputs)).to_tuple())


def worst_cosine(got, right):
    """Of the worst row, after subtracting each row's mean. The norms must agree within 5% too."""
    assert got.shape == right.shape
    assert abs(np.linalg.norm(got) / np.linalg.norm(right) - 1) < 0.05
    a, b = (x.astype(np.float64) - x.mean(axis=-1, keepdims=True) for x in (got, right))
    return ((a * b).sum(axis=-1) / (np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1))).min()
