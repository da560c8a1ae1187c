"""Piper and Kokoro, against ONNX Runtime's CPU provider, which is given the noise that Keel had."""

import json

import numpy as np
import onnx
import pytest
from real_inputs import LEAST_SHARE_ON_DEVICE, share_on

from tools import ort

LEAST_COSINE = 0.999

# "The keel is the backbone of a ship", and "Hold fast".
PHONEMES = ["ðə kˈiːl ɪz ðə bˈækboʊn əvə ʃˈɪp.", "hˈoʊld fˈæst."]  # noqa: RUF001


def cosine(first, second):
    assert first.shape == second.shape
    first, second = first.ravel().astype(float), second.ravel().astype(float)
    return first @ second / np.linalg.norm(first) / np.linalg.norm(second)


@pytest.fixture(scope="module")
def piper(exported):
    return exported("piper-onnx") / "en_US-ljspeech-medium.onnx"


def piper_inputs(path, phonemes, noise):
    """`noise` scales both of the model's random tensors: that of the sound, and that of the durations."""
    table = json.loads(path.with_suffix(".onnx.json").read_text())["phoneme_id_map"]
    ids = [number for symbol in "_".join(f"^{phonemes}$") for number in table[symbol]]
    return {"input": np.int64([ids]), "input_lengths": np.int64([len(ids)]), "scales": np.float32([noise, 1, noise])}


def kokoro_inputs(folder, phonemes):
    """The repository's voices are not needed: a style is any small vector."""
    table = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
    style = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32)
    return {"input_ids": np.int64([[0, *map(table.get, phonemes), 0]]), "style": style, "speed": np.float32([1])}


def on_keel(core, device, path, tensors):
    """A request that gives the sound, and then these tensors, which are named after their nodes."""
    model = core.read_model(path)
    model.add_outputs([name.removesuffix("_output_0") for name in tensors])
    return core.compile_model(model, device).create_infer_request()


def on_host(path, given, outputs=()):
    """A session in which the tensors `given` are inputs."""
    model = onnx.load(path)
    for node in model.graph.node:
        node.output[:] = [f"unused {name}" if name in given else name for name in node.output]
    model.graph.input.extend(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in given)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    return ort.host_session(model)


def check_run(request, device, figures, **cosines):
    steps = request.explain()
    shown = ", ".join(f"cosine of the {name} {value:.7f}" for name, value in cosines.items())
    figures(f"{shown}, {share_on(device, steps):.1%} of {len(steps)} steps on {device}")
    assert all(value >= LEAST_COSINE for value in cosines.values())
    assert share_on(device, steps) >= LEAST_SHARE_ON_DEVICE


def test_piper_matches_the_host(core, opencl, piper, figures):
    noises = [node.output[0] for node in onnx.load(piper).graph.node if node.op_type == "RandomNormalLike"]
    request, host = on_keel(core, opencl, piper, noises), on_host(piper, noises)
    sounds = set()
    for phonemes in [*PHONEMES, PHONEMES[-1]]:
        inputs = piper_inputs(piper, phonemes, noise=0.5)
        sound, *drawn = request.infer(inputs).to_tuple()
        [expected] = host.run(None, inputs | dict(zip(noises, drawn, strict=True)))
        check_run(request, opencl, figures, sound=cosine(sound, expected))
        sounds.add(sound.tobytes())
    assert len(sounds) == 3


def test_kokoro_matches_the_host(core, opencl, exported, figures):
    """Kokoro has no random node. Its noise is the phases of a spectrum, which in silence are those of rounding errors.

    So the host differs even from itself, with a cosine of 0.95 between two levels of optimisation. Here it gets Keel's
    phases, and those are checked with their magnitudes, as a spectrum.
    """
    folder = exported("kokoro-onnx")
    sizes, phases, spectrum = (
        f"/decoder/decoder/generator/{name}_output_0" for name in ("Sqrt", "Where_1", "Transpose_3")
    )
    request = on_keel(core, opencl, folder / "model.onnx", [sizes, phases])
    host = on_host(folder / "model.onnx", [phases], [spectrum])
    for phonemes in PHONEMES:
        inputs = kokoro_inputs(folder, phonemes)
        sound, size, phase = request.infer(inputs).to_tuple()
        expected = host.run(None, inputs | {phases: phase})
        parts = np.stack([size * np.cos(phase), size * np.sin(phase)], -1)
        check_run(request, opencl, figures, sound=cosine(sound, expected[0]), spectrum=cosine(parts, expected[1]))
