"""SmolLM2 from GenAI's builder, inside ONNX Runtime with its fallback off, against the host's CPU provider."""

import json

import numpy as np
import onnx
import pytest
from oracle import kl_divergence, worst_cosine
from real_inputs import LEAST_COSINE, TEXTS, tokenize

from tools.compare_genai import GenaiDecoder, SessionDecoder
from tools.ort import host_session, keel_session

STEPS = 8
# Keel's bar for int4 against OpenVINO in f32.
MOST_DIVERGENCE = 0.01


@pytest.fixture(scope="module")
def folder(exported):
    return exported("smollm2-onnx")


@pytest.fixture(scope="module")
def answer(folder):
    """The tokens of each run, and its logits from the host. The host's 8-bit activations would be the larger error."""
    model = onnx.load(folder / "model.onnx")
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = 1
    oracle = SessionDecoder(host_session(model))
    runs, logits = [tokenize(folder, TEXTS[:1])[0]], []
    for _ in range(1 + STEPS):
        logits.append(oracle.feed(runs[-1]).copy())
        runs.append(logits[-1][:, -1:].argmax(axis=-1))
    return runs[:-1], np.concatenate(logits, axis=1)


def assert_like_the_host(ours, theirs, figures):
    cosine, divergence = worst_cosine(ours, theirs), kl_divergence(ours, theirs).mean()
    figures(f"cosine {cosine:.5f}, divergence {divergence:.5f}")
    assert cosine >= LEAST_COSINE["int4"]
    assert divergence <= MOST_DIVERGENCE


def steps_in(folder):
    (path,) = folder.glob("steps-*.json")
    return json.loads(path.read_text())["steps"]


def test_a_session_answers_like_the_host_with_one_cache_or_new_ones(folder, answer, opencl, cache, tmp_path, figures):
    runs, theirs = answer
    session = keel_session(folder / "model.onnx", opencl, CACHE_DIR=cache, KEEL_EXPLAIN_DIR=tmp_path)
    decoders = SessionDecoder(session), SessionDecoder(session, room=64)
    apart, shared = (np.concatenate([decoder.feed(ids).copy() for ids in runs], axis=1) for decoder in decoders)
    assert_like_the_host(apart, theirs, figures)
    np.testing.assert_array_equal(shared, apart)

    steps = steps_in(tmp_path)
    assert {step["device"] for step in steps} == {opencl}
    assert {step["src"] for step in steps if step["op"] == "fully_connected"} == {"q8"}


def test_genai_answers_like_the_host(folder, answer, opencl, cache, tmp_path, figures):
    runs, theirs = answer
    decoder = GenaiDecoder(folder, {"CACHE_DIR": str(cache), "KEEL_EXPLAIN_DIR": str(tmp_path)})
    ours = np.concatenate([decoder.feed(ids).copy() for ids in runs], axis=1)
    assert_like_the_host(ours, theirs[:, -len(runs) :], figures)
    assert {step["device"] for step in steps_in(tmp_path)} == {opencl}
