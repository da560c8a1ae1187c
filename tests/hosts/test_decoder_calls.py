"""What a decoder asks of the OpenCL driver for each token, and what happens when the driver has no memory."""

import pytest
import spied

from tools import minilm, tiny_decoder

TOKEN = {"tokens": 1}


def save(folder, weights="int4"):
    model = tiny_decoder.make_model()
    path = folder / f"{tiny_decoder.LAYERS}.xml"
    return minilm.save(model if weights == "f32" else minilm.compress(model, weights), path)


@pytest.mark.parametrize("weights", ["f32", "int4"])
@pytest.mark.parametrize("kind", ["cpu", "gpu"])
def test_a_layer_decodes_in_8_launches(tmp_path, cache, opencl, oclgrind, monkeypatch, kind, weights):
    # Oclgrind gets the variants of a GPU, and takes too long for a context whose splits need a launch to merge.
    wrapper, context = (oclgrind[:1], 1) if kind == "gpu" else ((), 600)
    launches = []
    for layers in (1, 2):
        monkeypatch.setattr(tiny_decoder, "LAYERS", layers)
        launches.append(
            spied.feed(save(tmp_path, weights), cache, [{"tokens": context}, TOKEN], wrapper)[1]["launches"]
        )
    merging_launch = kind == "gpu"
    assert 0 < launches[1] - launches[0] + merging_launch <= 8


def test_a_token_waits_once_and_allocates_and_copies_nothing(tmp_path, cache, opencl):
    steps = spied.feed(save(tmp_path), cache, [{"tokens": 100}, *[TOKEN] * 100])
    assert steps[0]["buffers"] > 0
    assert {(step["waits"], step["buffers"], step["copies"]) for step in steps[2:]} == {(1, 0, 0)}


def test_a_cache_that_grows_is_held_twice_for_only_one_layer_at_a_time(tmp_path, cache, opencl, monkeypatch):
    monkeypatch.setattr(tiny_decoder, "LAYERS", 6)
    steps = spied.feed(save(tmp_path), cache, [{"tokens": 200}, *[TOKEN] * 60])
    grown = [step for step in steps[3:] if step["buffers"] >= tiny_decoder.LAYERS]
    assert [step["most_new_objects"] <= 1 for step in grown] == [True]


@pytest.mark.parametrize(
    ("largest_buffer", "message"), [(10_000, "no room for a context of 305 tokens"), (200_000, "no room for the activ")]
)
def test_a_context_that_cannot_be_allocated_leaves_the_state(tmp_path, cache, opencl, largest_buffer, message):
    model, prompt, long = save(tmp_path), {"tokens": 5}, {"tokens": 300}
    right = spied.feed(model, cache, [prompt, TOKEN, long])
    got = spied.feed(model, cache, [prompt, long | {"largest_buffer": largest_buffer}, TOKEN, long])
    assert message in got.pop(1)["error"]
    assert [step["logits"] for step in got] == [step["logits"] for step in right]
