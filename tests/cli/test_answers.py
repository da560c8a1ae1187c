"""Quantised activations keep a model's answer at default settings, and the audit sees it where they do not."""

import json

import numpy as np
import pytest
from ir import Ir, state

WIDTH = 64


def head(folder, vocabulary, shared, **contract):
    """(model, inputs, logits in f64). `shared` is added to the head's input, and moves all logits of a row alike."""
    random = np.random.default_rng(3)
    half = random.integers(-60, 61, (vocabulary, WIDTH // 2))
    # Each row of weights sums to zero, and the first channel's weight is the same in all.
    half[:, 0] = 100
    codes = np.hstack([half, -half])
    x = np.float32(random.standard_normal((40, WIDTH)) + shared)
    ir = Ir(folder)
    logits = state(
        ir.int8_matmul(ir.op("Negative", ir.parameter("x", f"?,{WIDTH}")), codes, 1 / 64, "head"), **contract
    )
    logits.find("output/port").set("names", "logits")
    return ir.save(logits), {"x": -x}, np.float64(x) @ codes.T / 64


def divergence(got, right):
    p, q = (each - np.logaddexp.reduce(each, axis=1, keepdims=True) for each in (right, np.float64(got)))
    return (np.exp(p) * (p - q)).sum(axis=1).mean()


ONE_OUTLIER = 300 * np.eye(WIDTH)[0]
HEADS = {"an outlier": (500, ONE_OUTLIER), "a whole vocabulary, with no outlier": (30000, 40)}


@pytest.mark.parametrize("name", HEADS)
def test_the_default_keeps_the_answer(each_keel, tmp_path, name):
    model, inputs, right = head(tmp_path, *HEADS[name])
    for rows in (40, 1):
        (got,) = each_keel.run(model, {"x": inputs["x"][:rows]})
        assert divergence(got, right[:rows]) < 3e-4


@pytest.mark.parametrize("name", HEADS)
def test_the_audit_sees_what_a_stated_q8_loses(keel, tmp_path, name):
    model, inputs, right = head(tmp_path, *HEADS[name], src="q8")
    lost = divergence(keel.run(model, inputs)[0], right)
    assert lost > 0.02

    # With this threshold no node's own error is a fault.
    report = keel.json("audit", model, "--threshold=1", "--plan-out", plan := tmp_path / "plan.json", inputs=inputs)
    assert report["runs"][0]["kl"] == pytest.approx(lost, rel=0.01)
    assert [report["first_fault"][key] for key in ("node", "stage", "kind")] == ["head", "source", "error"]
    assert json.loads(plan.read_text())["nodes"] == {"head": {"src": "f32"}}
    assert divergence(keel.run(model, inputs, "--plan", plan)[0], right) < 1e-6
    assert keel.json("audit", model, "--threshold=1", "--max-kl=100", inputs=inputs)["first_fault"] is None


def test_the_audit_passes_the_default(keel, tmp_path):
    model, inputs, _ = head(tmp_path, *HEADS["an outlier"])
    report = keel.json("audit", model, inputs=inputs)
    assert report["first_fault"] is None
    assert 0 < report["runs"][0]["kl"] < 3e-4


def test_the_audit_blames_the_node_that_loses_it_and_not_the_head(keel, tmp_path):
    ir = Ir(tmp_path)
    # The outlier passes through the first layer, and the head gives it no weight.
    first = state(ir.int8_matmul(ir.parameter("x", f"?,{WIDTH}"), np.eye(WIDTH), 1, "first"), src="q8")
    codes = np.random.default_rng(0).integers(-60, 61, (500, WIDTH)) * (ONE_OUTLIER == 0)
    logits = ir.int8_matmul(first, codes, 1 / 64, "head")
    logits.find("output/port").set("names", "logits")
    x = np.float32(np.random.default_rng(1).standard_normal((40, WIDTH)) + ONE_OUTLIER)
    report = keel.json("audit", ir.save(logits), inputs={"x": x})
    assert (report["first_fault"]["node"], report["changes"]) == ("first", {"first": {"src": "f32"}})
