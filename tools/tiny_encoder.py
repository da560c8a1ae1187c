"""A small BERT-like encoder with random weights, for where the model hub cannot be reached."""

import re
import zlib

import numpy as np
import openvino as ov
import openvino.opset13 as ops

from tools.keel_cli import Array, Inputs

VOCABULARY = 4096
WIDTH = 128
HEADS = 4
LAYERS = 2


def make_model() -> ov.Model:
    random = np.random.default_rng(0)

    def weights(*shape: int, size: float) -> Array:
        return (size * random.standard_normal(shape)).astype(np.float32)

    def dense(x: ov.Node, inputs: int, outputs: int) -> ov.Node:
        product = ops.matmul(x, weights(inputs, outputs, size=0.3 / inputs**0.5), False, False)
        return ops.add(product, weights(outputs, size=0.02))

    def heads(x: ov.Node) -> ov.Node:
        return ops.transpose(ops.reshape(dense(x, WIDTH, WIDTH), [0, 0, HEADS, WIDTH // HEADS], True), [0, 2, 1, 3])

    def add_and_norm(x: ov.Node, update: ov.Node) -> ov.Node:
        return ops.mvn(ops.add(x, update), [-1], True, 1e-5, "inside_sqrt")

    ids = ops.parameter([-1, -1], np.int64, name="input_ids")
    mask = ops.parameter([-1, -1], np.int64, name="attention_mask")
    closed = ops.subtract(np.float32(1), ops.convert(ops.unsqueeze(mask, [1, 2]), np.float32))
    bias = ops.multiply(closed, np.float32(-1e4))
    x = ops.gather(weights(VOCABULARY, WIDTH, size=1), ids, 0)
    for _ in range(LAYERS):
        scores = ops.multiply(ops.matmul(heads(x), heads(x), False, True), np.float32((WIDTH // HEADS) ** -0.5))
        mixed = ops.matmul(ops.softmax(ops.add(scores, bias), 3), heads(x), False, False)
        x = add_and_norm(x, dense(ops.reshape(ops.transpose(mixed, [0, 2, 1, 3]), [0, 0, WIDTH], True), WIDTH, WIDTH))
        x = add_and_norm(x, dense(ops.gelu(dense(x, WIDTH, 4 * WIDTH), "erf"), 4 * WIDTH, WIDTH))
    return ov.Model([x], [ids, mask])


def tokenize(sentences: list[str]) -> Inputs:
    """Each word is hashed to a token. Token 0 pads."""
    words = [re.findall(r"\w+", sentence.lower()) or [""] for sentence in sentences]
    ids = np.zeros((len(words), max(map(len, words))), np.int64)
    for row, sentence in zip(ids, words, strict=True):
        row[: len(sentence)] = [1 + zlib.crc32(word.encode()) % (VOCABULARY - 1) for word in sentence]
    return {"input_ids": ids, "attention_mask": (ids != 0).astype(np.int64)}
