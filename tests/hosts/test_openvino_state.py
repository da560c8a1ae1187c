"""Decoders whose variables start from the encoder's output, as Optimum exports those of Whisper and T5."""

import keel
import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
from ir import random
from lacking import lacking
from openvino.op.util import Variable, VariableInfo
from oracle import IN_F32

HEADS, SIZE, LAYERS = 2, 16, 2
WIDTH = HEADS * SIZE


def variable(name):
    info = VariableInfo()
    info.variable_id, info.data_type, info.data_shape = name, ov.Type.f32, ov.PartialShape([-1, HEADS, -1, SIZE])
    return Variable(info)


def decoder(form):
    """Each layer attends to its own cache, and then to keys and values that are projected once from `encoded`."""
    x, encoded = (ops.parameter([-1, -1, WIDTH], np.float32, name=name) for name in ("x", "encoded"))
    beams = ops.parameter([-1], np.int32, name="beam_idx")
    seeds, sinks = iter(range(100)), []

    def project(source):
        return ops.matmul(source, random(WIDTH, WIDTH, seed=next(seeds)) / 4, False, True)

    def heads(source):
        return ops.transpose(ops.reshape(source, [0, 0, HEADS, SIZE], True), [0, 2, 1, 3])

    def attend(hidden, keys, values):
        mixed = ops.scaled_dot_product_attention(heads(project(hidden)), keys, values)
        return ops.add(hidden, ops.reshape(ops.transpose(mixed, [0, 2, 1, 3]), [0, 0, WIDTH], True))

    def growing(name, hidden):
        batch = ops.gather(ops.shape_of(first if form == "batch of a computed tensor" else x), [0], 0)
        empty = ops.broadcast(np.float32(0), ops.concat([batch, np.int64([HEADS, 0, SIZE])], 0))
        past = ops.gather(ops.read_value(empty, held := variable(name)), beams, 0)
        sinks.append(ops.assign(present := ops.concat([past, heads(project(hidden))], 2), held))
        return present

    def fixed(name):
        start = ops.add(project(source), random(WIDTH, seed=next(seeds)))
        if form == "unknown op on the way":
            start = ops.tanh(ops.squeeze(lacking(ops.unsqueeze(start, 0)), 0))
        sinks.append(ops.assign(value := ops.read_value(heads(start), held := variable(name)), held))
        return value

    source = ops.tanh(project(encoded)) if form == "shared projection" else encoded
    hidden = first = ops.tanh(x)
    for layer in range(LAYERS):
        hidden = attend(hidden, growing(f"keys{layer}", hidden), growing(f"values{layer}", hidden))
        hidden = attend(hidden, fixed(f"encoder_keys{layer}"), fixed(f"encoder_values{layer}"))
    return ov.Model([ops.result(project(hidden))], sinks, [x, encoded, beams])


def decode(compiled):
    """Two sentences. Only the first step of each may read `encoded`."""
    request, results = compiled.create_infer_request(), []
    for sentence in range(2):
        request.reset_state()
        for step, tokens in enumerate([3, 1, 1]):
            seed = 3 * sentence + step
            inputs = [
                random(1, tokens, WIDTH, seed=seed),
                random(1, 5 + sentence, WIDTH, seed=10 + seed),
                np.int32([0]),
            ]
            results.append(request.infer(inputs)[0])
    return np.concatenate(results, 1)


def assert_decodes_as_stock(compiled, form):
    right = decode(ov.Core().compile_model(decoder(form), "CPU", IN_F32))
    # Sums of WIDTH terms in f32, through a dozen matmuls.
    np.testing.assert_allclose(decode(compiled), right, atol=12 * WIDTH * 2.0**-24 * np.abs(right).max())


@pytest.mark.parametrize("form", ["plain", "shared projection", "batch of a computed tensor", "unknown op on the way"])
def test_the_region_pass_keeps_a_decoder_with_cross_attention_running(form):
    report = keel.openvino.offload(model := decoder(form), "cpu")
    assert_decodes_as_stock(ov.Core().compile_model(model, "CPU", IN_F32), form)
    if form != "unknown op on the way":
        assert "MatMul" not in {left.type for left in report.left}


def test_the_encoders_keys_are_projected_once_for_each_sentence(capfd):
    model = decoder("plain")
    for node in model.get_ops():
        if node.get_type_name() == "MatMul" and node.input_value(0).node.friendly_name == "encoded":
            node.friendly_name = "projection"
    keel.openvino.offload(model, "cpu", {"PERF_COUNT": True})
    decode(ov.Core().compile_model(model, "CPU", IN_F32))
    del model, node
    (line,) = (line for line in capfd.readouterr().err.splitlines() if "projection" in line)
    assert f" {2 * 2 * LAYERS} x " in line


@pytest.mark.parametrize("route", ["extension", "regions"])
def test_such_a_decoder_can_be_saved(tmp_path, monkeypatch, route):
    monkeypatch.setenv("KEEL_DEVICE", "cpu")
    core, model = ov.Core(), decoder("plain")
    core.add_extension(keel.openvino.extension_path())
    if route == "regions":
        keel.openvino.offload(model, "cpu")
    ov.save_model(model, tmp_path / "m.xml", False)
    # OpenVINO cannot import what it exports of such a decoder, with Keel or without.
    assert_decodes_as_stock(core.compile_model(tmp_path / "m.xml", "CPU", IN_F32), "plain")
