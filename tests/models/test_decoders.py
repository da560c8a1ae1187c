"""The exported stateful decoders against stock OpenVINO in f32."""

import json
from pathlib import Path

import numpy as np
import pytest
from oracle import kl_divergence, openvino_outputs, oracle_model, run_steps, worst_step_cosine
from real_inputs import LEAST_SHARE_ON_DEVICE, TEXTS, encoder_inputs, least_cosine, share_on, tokenize

from examples import chat
from tools.decoding import Decoder, random_tokens

NAMES = ["smollm2-int4", "smollm2-fp16", "gpt2-fp16", "t5-fp32", "whisper-fp32"]


class Pair:
    """A decoder under Keel and under the oracle. Where it has an encoder, both read the oracle's encoding."""

    def __init__(self, name, folder, core, device):
        self.name, self.folder = name, folder
        self.has_encoder = (folder / "openvino_encoder_model.xml").exists()
        path = folder / ("openvino_decoder_model.xml" if self.has_encoder else "openvino_model.xml")
        self.models = core.compile_model(path, device), oracle_model(path)

    def decoders(self, sources):
        """`sources` says which of the encoder's inputs each row answers."""
        fixed = {}
        if self.has_encoder:
            inputs = encoder_inputs(self.name, self.folder, max(sources) + 1)
            fixed["encoder_hidden_states"] = openvino_outputs(self.folder / "openvino_encoder_model.xml", inputs)[0]
            if "attention_mask" in inputs:
                fixed["encoder_attention_mask"] = inputs["attention_mask"]
        return [Decoder(model, **{key: array[sources] for key, array in fixed.items()}) for model in self.models]

    def prompt(self, rows):
        ids, mask = tokenize(self.folder, TEXTS[:rows], side="left")
        if not self.has_encoder:
            return {"ids": ids, "mask": mask}
        # These decoders take no mask of their own. The padding is the encoder's.
        start = json.loads((self.folder / "config.json").read_text())["decoder_start_token_id"]
        return {"ids": np.hstack([np.full((rows, 1), start), ids[:, -6:-1]])}


@pytest.fixture(scope="module", params=NAMES)
def pair(request, core, opencl, exported):
    return Pair(request.param, exported(request.param), core, opencl)


def greedy_steps(oracle, prompt, count):
    """The prompt, and then the tokens that the oracle chooses."""
    steps = [prompt]
    oracle.reset()
    for _ in range(count):
        steps.append({"ids": oracle.feed(**steps[-1])[:, -1:].argmax(axis=-1)})
    return steps


@pytest.mark.parametrize("rows", [1, 2], ids=["one row", "a padded batch"])
def test_a_prompt_and_steps_match_openvino(pair, figures, rows):
    ours, oracle = pair.decoders(list(range(rows)))
    cosine = worst_step_cosine(ours, oracle, greedy_steps(oracle, pair.prompt(rows), 6))
    figures(f"cosine {cosine:.7f}")
    assert cosine >= least_cosine(pair.name)


def test_beams_match_openvino(pair, figures):
    ours, oracle = pair.decoders([0, 0, 0])
    steps = [{"ids": pair.prompt(1)["ids"].repeat(3, axis=0)}]
    for seed, beams in enumerate([[0, 0, 0], [2, 0, 1], [1, 1, 0], [2, 0, 2]]):
        steps.append({"ids": random_tokens(3, seed).T, "beams": beams})
    cosine = worst_step_cosine(ours, oracle, steps)
    figures(f"cosine {cosine:.7f}")
    assert cosine >= least_cosine(pair.name)


def test_a_reset_gives_the_same_bits_again(pair):
    ours, oracle = pair.decoders([0])
    steps = greedy_steps(oracle, pair.prompt(1), 4)
    first, second = ([logits.tobytes() for logits in run_steps(ours, steps)] for _ in range(2))
    assert first == second


def test_it_runs_on_the_device(pair, opencl, figures):
    ours, _ = pair.decoders([0])
    for phase, step in {"prompt": pair.prompt(1), "decoding": {"ids": random_tokens(1)}}.items():
        steps = ours.request.explain(ours.taken(ours.inputs(**step)))
        figures(f"{phase}: {share_on(opencl, steps):.1%} of {len(steps)} steps on {opencl}")
        assert share_on(opencl, steps) >= LEAST_SHARE_ON_DEVICE
        ours.feed(**step)


def test_smollm2_in_int4_keeps_the_oracles_distribution(core, opencl, exported, figures):
    pair = Pair("smollm2-int4", exported("smollm2-int4"), core, opencl)
    ours, oracle = pair.decoders([0])
    ids, _ = tokenize(pair.folder, [chat.TEMPLATE.format(chat.PROMPT)])
    steps = greedy_steps(oracle, {"ids": ids}, 32)
    got, again, right = (np.vstack(run_steps(decoder, steps)[1:])[:, 0] for decoder in (ours, ours, oracle))
    divergence, agreement = kl_divergence(got, right).mean(), (got.argmax(axis=1) == right.argmax(axis=1)).mean()
    figures(f"mean KL divergence {divergence:.5f}, the top token on {agreement:.1%} of {len(got)} steps")
    assert divergence <= 0.003
    assert agreement >= 0.9
    assert got.tobytes() == again.tobytes()


def test_gpt2_in_int8_gives_the_answer_of_f32(core, opencl, exported, figures):
    pair = Pair("gpt2-int8", exported("gpt2-int8"), core, opencl)
    ours, oracle = pair.decoders([0])
    ids, _ = tokenize(pair.folder, [" ".join(Path("/usr/share/common-licenses/GPL-3").read_text().split())])
    # Two windows of prose, whose last tokens come one at a time, so that the decoding kernels count too.
    got, right = [], []
    for window in (ids[:, :512], ids[:, 512:1024]):
        steps = [{"ids": window[:, :448]}, *({"ids": window[:, at : at + 1]} for at in range(448, 512))]
        got.append(np.hstack(run_steps(ours, steps))[0])
        right.append(np.hstack(run_steps(oracle, steps))[0])
    got, right = np.vstack(got), np.vstack(right)
    divergence, agreement = kl_divergence(got, right).mean(), (got.argmax(axis=1) == right.argmax(axis=1)).mean()
    figures(f"mean KL divergence {divergence:.5f}, the top token on {agreement:.1%} of {len(got)} tokens")
    assert divergence <= 0.003
    assert agreement >= 0.97


def test_ten_times_the_context_builds_no_program(core, opencl, exported, figures):
    # A Core of its own and no cache on disk, so that every program that is needed has to be built.
    compiled = type(core)().compile_model(exported("smollm2-int4") / "openvino_model.xml", opencl, {"CACHE_DIR": ""})
    decoder, built = Decoder(compiled), {}
    for chunk in range(20):
        decoder.feed(random_tokens(399, chunk))
        assert np.isfinite(decoder.feed(random_tokens(1, chunk))).all()
        built[decoder.mask.size] = compiled.get_property("KEEL_PROGRAMS_BUILT")
    figures(f"{built[800]} programs at 800 tokens, and {built[8000]} at 8000")
    assert 0 < built[800] == built[8000]
