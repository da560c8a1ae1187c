"""A tiny stateful Llama against stock OpenVINO in f32, on each device."""

import keel
import numpy as np
import pytest
from oracle import oracle_model, run_steps, worst_step_cosine

from tools import minilm, tiny_decoder
from tools.decoding import Decoder
from tools.tiny_decoder import HEAD_SIZE, KV_HEADS, LAYERS, VOCABULARY

# Two layers have about 20 sums of up to 256 terms in a row, and each strays by some sqrt(256) * 2**-24.
F32_ERROR = 20 * 16 * 2.0**-24

# The most that one rounding changes an element, as a share of the largest in its row.
ROUNDING = {"f32": 0, "f16": 2.0**-11, "bf16": 2.0**-8, "u8": 1 / 254}


def tokens(rows, length, seed=0):
    return np.random.default_rng([seed, rows, length]).integers(0, VOCABULARY, (rows, length))


def single_steps(rows, count):
    return [{"ids": tokens(rows, 1, seed)} for seed in range(count)]


PROMPT = {"ids": tokens(1, 13)}
LEFT_PADDING = np.arange(9) >= np.array([[0], [4], [8]])
SCENARIOS = {
    "prompt and steps": [PROMPT, *single_steps(1, 6)],
    "one token first": single_steps(1, 3),
    "a cache that outgrows its room": [
        step for n in (70, 61, 130, 300) for step in ({"ids": tokens(1, n)}, *single_steps(1, 2))
    ],
    "a batch": [{"ids": tokens(3, 7)}, *single_steps(3, 3)],
    "left padding": [{"ids": tokens(3, 9), "mask": LEFT_PADDING}, *single_steps(3, 3)],
    "right padding": [{"ids": tokens(3, 9), "mask": LEFT_PADDING[:, ::-1]}, *single_steps(3, 3)],
    "beams that swap and repeat": [
        {"ids": tokens(3, 5)},
        *(
            {"ids": tokens(3, 1, seed), "beams": beams}
            for seed, beams in enumerate([[2, 0, 1], [1, 0, 2], [1, 1, 0], [2, 2, 2], [0, 1, 2]])
        ),
    ],
    "beams that widen and narrow": [
        PROMPT,
        *(
            {"ids": tokens(len(beams), 1, seed), "beams": beams}
            for seed, beams in enumerate([[0, 0, 0], [2, 0, 0], [1, 2], [1], [0]])
        ),
    ],
    "beams over padding": [
        {"ids": tokens(3, 9), "mask": LEFT_PADDING},
        {"ids": tokens(3, 1), "beams": [2, 2, 1]},
        {"ids": tokens(3, 4), "beams": [2, 0, 1]},
    ],
}


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decoder")

    def path(weights):
        file = folder / f"{weights}.xml"
        if not file.exists():
            model = tiny_decoder.make_model()
            minilm.save(model if weights == "f32" else minilm.compress(model, weights), file)
        return file

    return path


@pytest.fixture(scope="module")
def compiled(core, paths, device):
    return core.compile_model(paths("f32"), device)


@pytest.fixture
def ours(compiled):
    return Decoder(compiled)


@pytest.fixture
def oracle(paths):
    return Decoder(oracle_model(paths("f32")))


def error_of(got, right):
    """Of the worst row, as a share of its length."""
    assert got.shape == right.shape
    return (np.linalg.norm(got - right, axis=-1) / np.linalg.norm(right, axis=-1)).max()


def states(decoder):
    return {variable.name: variable.state.data.copy() for variable in decoder.request.query_state()}


def same_bits(got, right):
    return [(each.shape, each.tobytes()) for each in got] == [(each.shape, each.tobytes()) for each in right]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_it_matches_openvino(ours, oracle, scenario):
    steps = SCENARIOS[scenario]
    assert worst_step_cosine(ours, oracle, steps) >= 0.9999
    # A padding token may see only scores near -65504, which f32 keeps to 2**-8, so it has only the cosine's bar.
    for step, got, right in zip(steps, run_steps(ours, steps), run_steps(oracle, steps), strict=True):
        real = step.get("mask", np.ones(got.shape[:2], bool))
        assert error_of(got[real], right[real]) <= F32_ERROR


@pytest.mark.parametrize("weights", ["int8", "int4"])
def test_compressed_weights_match_openvino(core, paths, device, weights):
    ours, oracle = Decoder(core.compile_model(paths(weights), device)), Decoder(oracle_model(paths(weights)))
    for scenario in ("prompt and steps", "beams over padding"):
        # The bar of the other compressed models whose activations go to 8 bits.
        assert worst_step_cosine(ours, oracle, SCENARIOS[scenario]) >= 0.995


def test_causal_attention_sees_all_of_its_cache(core, device, tmp_path, monkeypatch):
    attend = tiny_decoder.ops.scaled_dot_product_attention
    monkeypatch.setattr(tiny_decoder.ops, "scaled_dot_product_attention", lambda *x: attend(*x[:3], causal=True))
    path = minilm.save(tiny_decoder.make_model(), tmp_path / "causal.xml")
    steps = [PROMPT, *single_steps(1, 1), PROMPT]
    assert worst_step_cosine(Decoder(core.compile_model(path, device)), Decoder(oracle_model(path)), steps) >= 0.9999


def test_a_mask_may_have_more_columns_than_there_are_keys(ours, oracle):
    inputs = ours.inputs(tokens(3, 9), LEFT_PADDING)
    inputs["attention_mask"] = np.pad(inputs["attention_mask"], [(0, 0), (0, 3)])
    got, right = (decoder.request.infer(inputs)[0][LEFT_PADDING] for decoder in (ours, oracle))
    assert error_of(got, right) <= F32_ERROR


def test_a_reset_gives_the_same_bits_again(ours):
    first = run_steps(ours, SCENARIOS["prompt and steps"])
    run_steps(ours, SCENARIOS["beams over padding"])
    assert same_bits(run_steps(ours, SCENARIOS["prompt and steps"]), first)


def test_resetting_each_variable_is_a_reset(ours):
    first = run_steps(ours, [PROMPT])
    for variable in ours.request.query_state():
        variable.reset()
    ours.mask = None
    assert same_bits([ours.feed(**PROMPT)], first)


def test_requests_have_states_of_their_own(compiled, ours):
    steps = SCENARIOS["prompt and steps"]
    alone = run_steps(ours, steps)
    ours.reset()
    other, interleaved = Decoder(compiled), []
    for step in steps:
        interleaved.append(ours.feed(**step).copy())
        other.feed(tokens(2, 3))
    assert same_bits(interleaved, alone)


@pytest.mark.parametrize("scenario", ["prompt and steps", "beams that swap and repeat"])
def test_the_state_reads_as_openvinos_does(ours, oracle, scenario):
    for decoder in (ours, oracle):
        run_steps(decoder, SCENARIOS[scenario])
    got, right = states(ours), states(oracle)
    assert (got.keys(), len(got)) == (right.keys(), 2 * LAYERS)
    for name in right:
        assert error_of(got[name], right[name]) <= F32_ERROR


@pytest.mark.parametrize("kept", [13, 5, 0])
def test_a_trimmed_cache_is_that_of_a_shorter_prompt(ours, oracle, kept):
    run_steps(ours, SCENARIOS["prompt and steps"])
    for variable in ours.request.query_state():
        variable.state = keel.Tensor(variable.state.data[:, :, :kept].copy())
    ours.mask = ours.mask[:, :kept]
    right = oracle.feed(np.hstack([PROMPT["ids"][:, :kept], tokens(1, 3)]))
    assert error_of(ours.feed(tokens(1, 3)), right[:, kept:]) <= F32_ERROR


def test_a_state_from_openvino_goes_on_in_a_new_request(ours, oracle):
    run_steps(oracle, SCENARIOS["a batch"])
    saved = states(oracle)
    for variable in ours.request.query_state():
        variable.state = keel.Tensor(saved[variable.name], shared_memory=True)
        saved[variable.name][:] = np.nan
    ours.mask = oracle.mask
    step = {"ids": tokens(3, 1), "beams": [1, 2, 2]}
    assert error_of(ours.feed(**step), oracle.feed(**step)) <= F32_ERROR


@pytest.mark.parametrize("precision", ROUNDING)
def test_the_cache_has_the_type_that_was_asked_for(core, paths, device, oracle, precision):
    ours = Decoder(core.compile_model(paths("f32"), device, {"KV_CACHE_PRECISION": precision}))
    for scenario in ("a cache that outgrows its room", "beams that widen and narrow"):
        for got, right in zip(
            run_steps(ours, SCENARIOS[scenario]), run_steps(oracle, SCENARIOS[scenario]), strict=True
        ):
            # K, V, Q and the probabilities of each layer may be rounded.
            assert error_of(got, right) <= F32_ERROR + 4 * LAYERS * ROUNDING[precision]

    # The first layer's cache has been through one rounding and no other.
    got, right = states(ours), states(oracle)
    for name in (name for name in right if name.startswith("past_key_values.0.")):
        worst = (np.abs(got[name] - right[name]) / np.abs(right[name]).max(axis=-1, keepdims=True)).max()
        assert ROUNDING[precision] / 8 <= worst <= ROUNDING[precision] + F32_ERROR


BAD_INPUTS = {
    "a token past the table": ("input_ids", [[1], [VOCABULARY]], "outside"),
    "a token before the table": ("input_ids", [[-VOCABULARY - 1], [1]], "outside"),
    "a short mask": ("attention_mask", np.ones((2, 7), np.int64), "attention_mask"),
    "a beam past the batch": ("beam_idx", [0, 2], "outside|beam"),
}


@pytest.mark.parametrize("fault", BAD_INPUTS)
def test_bad_input_raises_and_leaves_the_state_as_it_was(ours, fault):
    prompt, step = {"ids": tokens(2, 7)}, {"ids": tokens(2, 1), "beams": [1, 0]}
    right = run_steps(ours, [prompt, step])[1:]
    run_steps(ours, [prompt])
    before = states(ours)
    name, values, message = BAD_INPUTS[fault]
    inputs = ours.inputs(**step)
    with pytest.raises(keel.InputError, match=message):
        ours.request.infer(inputs | {name: np.asarray(values, inputs[name].dtype)})
    assert same_bits(states(ours).values(), before.values())
    assert same_bits([ours.feed(**step)], right)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((1, KV_HEADS + 1, 13, HEAD_SIZE), np.float32),
        ((13, HEAD_SIZE), np.float32),
        ((1, KV_HEADS, 13, HEAD_SIZE), np.int32),
    ],
)
def test_a_state_that_does_not_fit_is_refused(ours, shape, dtype):
    ours.feed(**PROMPT)
    before = states(ours)
    with pytest.raises(keel.InputError, match="past_key_values"):
        ours.request.query_state()[0].state = keel.Tensor(np.zeros(shape, dtype))
    assert same_bits(states(ours).values(), before.values())


def test_a_decoder_that_was_reshaped_to_one_row_runs(core, paths, device, oracle):
    model = core.read_model(paths("f32"))
    model.reshape({"input_ids": [1, -1], "attention_mask": [1, -1], "position_ids": [1, -1], "beam_idx": [1]})
    assert str(model.output().partial_shape) == f"[1,?,{VOCABULARY}]"
    ours = Decoder(core.compile_model(model, device))
    assert worst_step_cosine(ours, oracle, SCENARIOS["prompt and steps"]) >= 0.9999
