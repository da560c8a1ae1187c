"""ONNX's recurrent layers and Fourier transforms, against ONNX Runtime and NumPy."""

import keel
import numpy as np
import pytest
from ir import random
from onnx import helper
from onnx_models import assert_same, make_model, on_host, on_keel, one_node, save

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
BOTH = {"direction": "bidirectional"}
PARAMETERS = {"activation_alpha": [0.25, 0.5, 1.5], "activation_beta": [0.5, 0.75]}


def layer_inputs(op, directions, steps=5, lengths=(5, 0, 3, 1), size=6, units=11):
    rows, batch = GATES[op] * units, len(lengths)
    shapes = [(steps, batch, size), (directions, rows, size), (directions, rows, units), (directions, 2 * rows)]
    shapes += [(directions, batch, units), (directions, batch, units), (directions, 3 * units)]
    arrays = [random(*shape, seed=seed) / 2 for seed, shape in enumerate(shapes)]
    return [*arrays[:4], np.int32(lengths), *arrays[4 : 7 if op == "LSTM" else 5]]


def layer(op, arguments, constant=(1, 2, 3), **attributes):
    return one_node(op, arguments, 2 + (op == "LSTM"), constant, hidden_size=arguments[2].shape[-1], **attributes)


@pytest.mark.parametrize("constant", [(1, 2, 3), ()], ids=["packed", "given"])
@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("LSTM", BOTH),
        ("LSTM", {"direction": "reverse", "input_forget": 1}),
        ("LSTM", {"activations": ["HardSigmoid", "LeakyRelu", "ScaledTanh"], **PARAMETERS}),
        ("LSTM", {"clip": 0.5}),
        ("GRU", {**BOTH, "clip": 0.5}),
        ("GRU", {**BOTH, "linear_before_reset": 1}),
        ("GRU", {**BOTH, "activations": ["Sigmoid", "Softsign", "Sigmoid", "Relu"]}),
        ("RNN", {**BOTH, "activations": ["Relu", "Softplus"]}),
    ],
)
def test_a_recurrent_layer(core, tmp_path, op, attributes, constant):
    arguments = layer_inputs(op, 1 + (attributes.get("direction") == "bidirectional"), lengths=(5, 2, 3, 1))
    model, inputs = layer(op, arguments, constant, **attributes)
    assert_same(on_keel(core, "cpu", model, inputs, tmp_path), on_host(model, inputs), atol=2e-6)


def test_the_batch_may_come_first(core, tmp_path):
    arguments = layer_inputs("LSTM", 2)
    every, *lasts = on_host(*layer("LSTM", arguments, **BOTH))
    for place in (0, 5, 6):
        arguments[place] = arguments[place].swapaxes(0, 1).copy()
    results = on_keel(core, "cpu", *layer("LSTM", arguments, layout=1, **BOTH), tmp_path)
    assert_same(results, [every.transpose(2, 0, 1, 3), *(last.swapaxes(0, 1) for last in lasts)], atol=2e-6)


def test_a_layer_is_one_matmul_and_one_walk(core, opencl, tmp_path):
    model, inputs = layer("LSTM", layer_inputs("LSTM", 2), **BOTH)
    request = core.compile_model(save(model, tmp_path), opencl).create_infer_request()
    assert_same(request.infer(inputs).to_tuple(), on_host(model, inputs), atol=2e-6)
    steps = [(step.op, step.device) for step in request.explain() if step.op != "copy"]
    assert steps == [("fully_connected", opencl), ("rnn", opencl)]
    for length in (6, -1):
        with pytest.raises(keel.InputError, match=r"'node'.*length is outside 0 to 5"):
            request.infer(inputs | {"x4": np.int32([1, length, 2, 3])})


def as_parts(values):
    return np.float32(np.stack([values.real, values.imag], -1))


# Small factors, a prime, and a power of two that no quadratic sum would finish.
@pytest.mark.parametrize("length", [1, 400, 4999, 2**18])
def test_a_transform_of_any_length_is_accurate(core, opencl, tmp_path, length):
    signal = random(1, length, 2)
    spectrum = np.fft.fft(signal.astype(float) @ [1, 1j])
    [result] = on_keel(core, opencl, *one_node("DFT", [signal]), tmp_path)
    assert np.linalg.norm(result - as_parts(spectrum)) <= 5e-7 * np.linalg.norm(spectrum)


@pytest.mark.parametrize("length", [12, 13, 211])
def test_a_real_signal_comes_back(core, tmp_path, length):
    signal, settings = random(2, length, 3, 1), [np.int64(length), np.int64(-3)]
    [spectrum] = on_keel(core, "cpu", *one_node("DFT", [signal, *settings], onesided=1), tmp_path)
    assert_same([spectrum], [as_parts(np.fft.rfft(signal[..., 0].astype(float), axis=1))], atol=1e-5)
    back = on_keel(core, "cpu", *one_node("DFT", [spectrum, *settings], onesided=1, inverse=1), tmp_path)
    assert_same(back, [signal])


@pytest.mark.parametrize(
    ("parts", "window", "size"), [(1, random(20), None), (0, random(20), None), (2, None, np.int64(20))]
)
def test_frames_of_a_signal(core, tmp_path, parts, window, size):
    """PyTorch exports a real signal with no axis for its parts."""
    signal = random(2, 93, parts) if parts else random(2, 93)
    frames = np.lib.stride_tricks.sliding_window_view(signal @ [1, 1j][:parts] if parts else signal, 20, 1)[:, ::5]
    spectra = np.fft.fft(frames * (1 if window is None else window))[..., : 11 if parts < 2 else 20]
    model, inputs = one_node("STFT", [signal, np.int64(5), window, size], onesided=int(parts < 2))
    assert_same(on_keel(core, "cpu", model, inputs, tmp_path), [as_parts(spectra)])


@pytest.mark.parametrize(
    ("op", "arguments", "attributes"),
    [
        ("HannWindow", [np.int32(400)], {}),
        ("HammingWindow", [np.int64(9)], {"periodic": 0}),
        ("BlackmanWindow", [np.int32(16)], {"output_datatype": 11}),
        ("MelWeightMatrix", [*np.int64([80, 400, 16000]), *np.float32([20, 8000])], {}),
        ("ReverseSequence", [random(4, 3, 2), np.int64([4, 0, 2])], {}),
    ],
)
def test_tables_and_reversal(core, tmp_path, op, arguments, attributes):
    model, inputs = one_node(op, arguments, **attributes)
    assert_same(on_keel(core, "cpu", model, inputs, tmp_path), on_host(model, inputs))


@pytest.mark.parametrize(
    ("op", "arguments", "attributes", "words"),
    [
        ("GRU", layer_inputs("GRU", 1), BOTH, r"weights must have shape \[2,33,6\]"),
        ("GRU", layer_inputs("GRU", 1), {"activations": ["Sigmoid", "Swish"]}, "no activation 'Swish'"),
        ("RNN", layer_inputs("RNN", 1), {"clip": -1.0}, "clip is -1"),
        ("DFT", [random(1, 4, 2)], {"onesided": 1}, "needs a real signal"),
        ("DFT", [random(1, 4, 3)], {}, "1 or 2 parts"),
        ("DFT", [random(1, 4, 2), None, np.int64(-1)], {}, "real and imaginary parts"),
        ("DFT", [random(1, 4, 2), np.int64(0)], {}, "has length 0"),
        ("STFT", [random(1, 8, 1), np.int64(0), random(4)], {}, "frame step is 0"),
        ("STFT", [random(1, 8, 1), np.int64(1), random(9)], {}, "shorter than a frame"),
        ("STFT", [random(1, 8, 1), np.int64(1), random(3), np.int64(4)], {}, "window of 3"),
        ("HannWindow", [np.int32(-1)], {}, "size is -1"),
        ("MelWeightMatrix", [*np.int64([8, 16, 8000]), *np.float32([0, 8000])], {}, "past the last of 9 bins"),
        ("ReverseSequence", [random(4, 2), np.int64([5, 1])], {}, "outside the axis"),
        ("ReverseSequence", [random(4, 2), np.int64([-1, 1])], {}, "outside the axis"),
    ],
)
def test_bad_input_is_named(core, tmp_path, op, arguments, attributes, words):
    with pytest.raises(keel.InputError, match=f"'node'.*{words}"):
        on_keel(core, "cpu", *one_node(op, arguments, **attributes), tmp_path)


@pytest.mark.parametrize(
    ("source", "is_up", "on_axis"),
    [
        ("DFT", "Greater y zero", [0, np.pi]),
        ("Identity", "Greater y zero", [np.nan, -np.pi]),
        ("DFT", "Less zero y", [np.nan, -np.pi]),
    ],
)
def test_the_phases_of_a_spectrum_are_those_of_atan2(core, tmp_path, source, is_up, on_axis):
    """PyTorch exports it as these ops, and any others keep their meaning. A transform of length 1 changes nothing."""
    steps = f"""{source} points parts, Gather parts first x, Gather parts second y, Div y x ratio, Atan ratio angle,
    Add angle pi above, Sub angle pi below, {is_up} is_up, Where is_up above below turned, Less x zero is_left,
    Where is_left turned angle result"""
    nodes = [
        helper.make_node(op, names[:-1], names[-1:], **({"axis": 2} if op == "Gather" else {}))
        for op, *names in map(str.split, steps.split(","))
    ]
    x, y = points = np.float32([[0, -2, -1, -2, 0, 3, np.nan], [0, 0, 1, -1, 2, 0, 0]])
    constants = {"pi": np.float32(np.pi), "zero": np.float32(0), "first": np.int64(0), "second": np.int64(1)}
    inputs = {"points": points.T[:, None].copy()}
    [result] = on_keel(core, "cpu", make_model(nodes, inputs, ["result"], constants), inputs, tmp_path)
    assert_same([result[:, 0]], [np.float32([*on_axis, *np.arctan2(y, x)[2:]])])
