"""An index that comes from data touches nothing outside its buffer. Oclgrind watches the kernels' every access."""

import numpy as np
import pytest
from ir import Ir, random
from sound_models import cached_attention, int4_weights

DATA = random(3, 4)
OUTSIDE = [4, -5, 2**31, 2**32 + 1, 2**62, 2**63 - 1, -(2**63)]

# Each takes the data, and indices of shape [2, 2] whose last one counts along an axis of size 4.
OPS = {
    "Gather": lambda ir, x, ids: ir.op("Gather", x, ids, 1),
    "Gather of f16": lambda ir, x, ids: ir.op("Gather", np.float16(DATA.T), ids, 0),
    "Gather of int4": lambda ir, x, ids: ir.op("Gather", int4_weights(ir, 4, 32), ids, 0),
    "GatherElements": lambda ir, x, ids: ir.op("GatherElements", x, ids, axis=1),
    "GatherND": lambda ir, x, ids: ir.op("GatherND", x, ids),
    "ScatterUpdate": lambda ir, x, ids: ir.op("ScatterUpdate", x, ids, random(3, 2, 2), 1),
    "ScatterElementsUpdate": lambda ir, x, ids: ir.op("ScatterElementsUpdate", x, ids, random(2, 2), 1),
    "ScatterElementsUpdate of means": lambda ir, x, ids: ir.op(
        "ScatterElementsUpdate", x, ids, random(2, 2), 1, reduction="mean"
    ),
    "ScatterNDUpdate": lambda ir, x, ids: ir.op("ScatterNDUpdate", x, ids, random(2)),
    "ScatterNDUpdate of sums": lambda ir, x, ids: ir.op("ScatterNDUpdate", x, ids, random(2), reduction="sum"),
}


@pytest.fixture(params=["oclgrind", "cpu"])
def watched(request, keel):
    """The options of a call. What Oclgrind finds goes to standard error, where the fixture allows nothing more."""
    if request.param == "oclgrind":
        return {"wrapper": request.getfixturevalue("oclgrind")}
    keel.device = "cpu"
    return {}


def build(folder, op):
    ir = Ir(folder)
    return ir.save(op(ir, ir.parameter("x", "3,?"), ir.parameter("ids", "2,2", "i64")))


def with_last(index, data=DATA):
    return {"x": data, "ids": np.int64([[0, 1], [2, index]])}


@pytest.mark.parametrize("name", OPS)
def test_an_index_outside_its_axis(keel, watched, tmp_path, name):
    model = build(tmp_path, OPS[name])
    np.testing.assert_array_equal(keel.run(model, with_last(-4), **watched), keel.run(model, with_last(0), **watched))
    for index in OUTSIDE:
        message = keel.refusal("run", model, "-o", tmp_path, inputs=with_last(index), **watched)
        assert "an index is outside the axis of size 4" in message


@pytest.mark.parametrize("name", [name for name in OPS if not name.startswith("Gather of")])
def test_any_index_of_an_empty_axis(keel, watched, tmp_path, name):
    inputs = with_last(0, random(3, 0))
    message = keel.refusal("run", build(tmp_path, OPS[name]), "-o", tmp_path, inputs=inputs, **watched)
    assert "an index is outside the axis of size 0" in message


def test_one_hot_turns_nothing_on_outside_its_depth(keel, watched, tmp_path):
    ir = Ir(tmp_path)
    model = ir.save(ir.op("OneHot", ir.parameter("ids", "?", "i64"), 4, 1.0, 0.0, axis=1))
    [hot] = keel.run(model, {"ids": np.int64([*OUTSIDE, 3])}, **watched)
    assert np.argwhere(hot).tolist() == [[len(OUTSIDE), 3]]


@pytest.mark.parametrize("beam", [2, -3, 2**31 - 1, -(2**31)])
def test_a_beam_outside_the_cache(keel, watched, tmp_path, beam):
    ir = Ir(tmp_path)
    model = ir.save(*cached_attention(ir, first_length=3))
    inputs = {"x": random(2, 1, 1, 4), "q": random(2, 2, 1, 4), "angles": random(4), "beam_idx": np.int32([0, beam])}
    message = keel.refusal("run", model, "-o", tmp_path, inputs=inputs, **watched)
    assert f"beam_idx holds {beam}, and the KV cache has a batch of 2" in message
