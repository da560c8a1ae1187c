"""On PoCL, a deep decoder's token is a few launches of chain.cl. That changes nothing but the time."""

from concurrent.futures import ThreadPoolExecutor

import keel
import numpy as np
import pytest
import spied
from oracle import run_steps

from tools import minilm, tiny_decoder
from tools.decoding import Decoder

LAYERS = 6
STEPS = [{"ids": [list(range(9))]}, *({"ids": [[token]]} for token in range(20))]


@pytest.fixture(scope="module")
def path(core, opencl, tmp_path_factory):
    if not core.get_property(opencl, "FULL_DEVICE_NAME").startswith(("cpu-", "pthread-")):
        pytest.skip("only PoCL's CPU device chains launches")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiny_decoder, "LAYERS", LAYERS)
        return minilm.save(
            minilm.compress(tiny_decoder.make_model(), "int4"), tmp_path_factory.mktemp("deep") / "m.xml"
        )


@pytest.fixture(scope="module")
def unchained(core, opencl, path):
    return np.concatenate(run_steps(Decoder(core.compile_model(path, opencl, {"KEEL_CHAIN": "NO"})), STEPS), axis=1)


def logits(compiled):
    return np.concatenate(run_steps(Decoder(compiled), STEPS), axis=1)


def test_the_layers_of_a_token_share_their_launches(path, cache):
    *_, token = spied.feed(path, cache, [{"tokens": 9}, {"tokens": 1}, {"tokens": 1}])
    # Each layer has six steps, and those of the mask and the angles come before them.
    assert token["launches"] < 4 * LAYERS
    assert (token["waits"], token["buffers"], token["copies"]) == (1, 0, 0)


def test_more_requests_than_cores_give_the_bits_of_single_launches(core, opencl, path, unchained, capfd):
    with ThreadPoolExecutor(8) as pool:
        for got in pool.map(logits, [core.compile_model(path, opencl)] * 16):
            np.testing.assert_array_equal(got, unchained)
    assert capfd.readouterr().err == ""


def test_stand_ins_give_the_same_bits(core, opencl, path, unchained):
    np.testing.assert_array_equal(
        logits(core.compile_model(path, opencl, {"KEEL_BUILD_AHEAD": "BACKGROUND"})), unchained
    )


def test_a_bad_index_in_a_chain_names_its_node(core, opencl, path, unchained):
    decoder = Decoder(core.compile_model(path, opencl))
    decoder.feed(**STEPS[0])
    with pytest.raises(keel.Error, match=r"Gather.*outside"):
        decoder.feed([[tiny_decoder.VOCABULARY]])
    np.testing.assert_array_equal(decoder.feed(**STEPS[1])[0, 0], unchained[0, 9])


def test_a_chain_that_fails_to_build_gives_way(core, opencl, path, unchained, tmp_path, capfd):
    (tmp_path / "cpu").mkdir()
    (tmp_path / "cpu/chain.cl").write_text("#error broken on purpose\n")
    np.testing.assert_array_equal(logits(core.compile_model(path, opencl, {"KEEL_KERNEL_DIR": tmp_path})), unchained)
    assert capfd.readouterr().err.count("chain.cl failed to build") == 1


def test_a_replay_follows_a_cache_that_grows_and_beams_that_change(core, opencl, path):
    """The caches move to larger buffers at 256 keys, and gain a table of rows at the first swap."""
    beams = [[0, 1]] * 9 + [[1, 0], [1, 0], [0, 0], [0, 1], [1, 1], [0, 1]]
    steps = [{"ids": np.arange(400).reshape(2, 200) % tiny_decoder.VOCABULARY}]
    steps += [
        {"ids": [[step], [step + 1]], "beams": beams[step % len(beams)] if step > 50 else [0, 1]} for step in range(80)
    ]
    chained, single = (
        run_steps(Decoder(core.compile_model(path, opencl, {"KEEL_CHAIN": on})), steps) for on in (True, False)
    )
    np.testing.assert_array_equal(np.concatenate(chained, axis=1), np.concatenate(single, axis=1))


def test_a_bad_index_in_a_replay_names_its_node(core, opencl, path, unchained):
    decoder = Decoder(core.compile_model(path, opencl))
    run_steps(decoder, STEPS[:6])
    with pytest.raises(keel.Error, match=r"Gather.*outside"):
        decoder.feed([[tiny_decoder.VOCABULARY]])
    later = [decoder.feed(**step).copy() for step in STEPS[6:]]
    np.testing.assert_array_equal(np.concatenate(later, axis=1), unchained[:, 14:])
