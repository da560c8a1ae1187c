"""Stock OpenVINO in f32, and the measure of agreement for a whole model."""

import numpy as np
import openvino as ov

from tools.turns import IN_F32


def oracle_model(path):
    return ov.Core().compile_model(path, "CPU", IN_F32)


def openvino_outputs(path, inputs):
    return list(oracle_model(path)(dict(inputs)).to_tuple())


def worst_cosine(got, right):
    """Of the worst row, after subtracting each row's mean. The norms must agree within 5% too."""
    assert got.shape == right.shape
    assert abs(np.linalg.norm(got) / np.linalg.norm(right) - 1) < 0.05
    a, b = (x.astype(np.float64) - x.mean(axis=-1, keepdims=True) for x in (got, right))
    return ((a * b).sum(axis=-1) / (np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1))).min()


def log_softmax(logits):
    shifted = logits.astype(np.float64) - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def kl_divergence(got, right):
    """Of each row's distribution from the oracle's, in nats."""
    ours, theirs = log_softmax(got), log_softmax(right)
    return (np.exp(theirs) * (theirs - ours)).sum(axis=-1)


def run_steps(decoder, steps):
    """The logits of each step, from a reset. A step is a dict of the arguments of `Decoder.feed`."""
    decoder.reset()
    return [decoder.feed(**step).copy() for step in steps]


def worst_step_cosine(ours, theirs, steps):
    pairs = zip(run_steps(ours, steps), run_steps(theirs, steps), strict=True)
    return np.min([worst_cosine(got, right) for got, right in pairs])
