"""Keel inside stock OpenVINO, by the extension and by the region pass, against OpenVINO alone."""

import gc
import json
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import ir
import keel
import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
from oracle import IN_F32, openvino_outputs, oracle_model, worst_cosine, worst_step_cosine

from tools import keel_cli, minilm, routes, tiny_decoder, tiny_encoder
from tools.decoding import Decoder

SENTENCES = ["a short one", "and a sentence that is a good deal longer than that"]


@pytest.fixture(params=routes.ROUTES)
def route(request):
    return request.param


@pytest.fixture
def read(route, opencl, cache):
    return lambda path, **properties: routes.read(route, path, opencl, {"CACHE_DIR": cache, **properties})


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return minilm.save(minilm.compress(tiny_encoder.make_model(), "int8"), tmp_path_factory.mktemp("e") / "m.xml")


def compiled(model, **properties):
    return ov.Core().compile_model(model, "CPU", {**IN_F32, **properties})


def types(model):
    return Counter(node.get_type_name() for node in model.get_ops())


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def test_an_encoder_matches_at_any_shape_and_the_host_keeps_no_matmul_weights(read, route, encoder):
    model = read(encoder)
    with_keel = compiled(model, PERF_COUNT="YES").create_infer_request()
    for sentences in (SENTENCES, SENTENCES[:1], SENTENCES[1:] * 3):
        inputs = tiny_encoder.tokenize(sentences)
        assert worst_cosine(with_keel.infer(inputs)[0], openvino_outputs(encoder, inputs)[0]) >= 0.999
    ours = {node.get_friendly_name() for node in model.get_ops() if node.get_type_name().startswith("Keel")}
    ran = {step.node_name for step in with_keel.profiling_info if step.status == ov.ProfilingInfo.Status.EXECUTED}
    assert ours <= ran
    if route == "regions":
        assert set(types(model)) == {"Parameter", "Constant", "KeelRegion", "Result"}
        assert len(ours) == 1
    else:
        assert (types(model)["KeelMatMul"], types(model)["KeelSoftmax"]) == (
            6 * tiny_encoder.LAYERS,
            tiny_encoder.LAYERS,
        )
    matrices = [
        node for node in model.get_ops() if node.get_type_name() == "Constant" and np.prod(node.shape) >= 128 * 128
    ]
    assert len(matrices) == (route == "extension"), "only the embedding table may stay"


@pytest.mark.parametrize("weights", ["f32", "int4"])
def test_a_stateful_decoder_keeps_its_attention_with_the_host(read, route, tmp_path, weights):
    source = tiny_decoder.make_model()
    path = minilm.save(source if weights == "f32" else minilm.compress(source, weights), tmp_path / "m.xml")
    model = read(path)
    assert types(model)["ScaledDotProductAttention"] == tiny_decoder.LAYERS
    assert types(model)["MatMul"] == (route == "extension"), "only the angles of RoPE have no weights"
    ids = np.arange(27).reshape(3, 9)
    steps = [{"ids": ids}, {"ids": ids[:, :1], "beams": [2, 0, 0]}, {"ids": ids[:, 1:2]}]
    ours, theirs = Decoder(compiled(model)), Decoder(oracle_model(path))
    for _ in range(2):
        assert worst_step_cosine(ours, theirs, steps) >= (0.99999 if weights == "f32" else 0.999)


def test_stateless_attention_with_a_boolean_mask(read, tmp_path):
    x, mask = ops.parameter([-1, 2, -1, 16], np.float32, name="x"), ops.parameter([-1, -1], bool, name="mask")
    attention = ops.scaled_dot_product_attention(x, x, ops.relu(x), mask, ops.constant(np.float32(0.3)))
    path = minilm.save(ov.Model([attention], [x, mask]), tmp_path / "m.xml")
    model, inputs = read(path), {"x": normal(1, 2, 9, 16), "mask": np.tri(9, dtype=bool)}
    assert types(model)["ScaledDotProductAttention"] == 0
    np.testing.assert_allclose(compiled(model)(inputs)[0], openvino_outputs(path, inputs)[0], atol=1e-5)


def test_eight_requests_on_four_threads_give_the_bits_of_one_at_a_time(read, encoder):
    model = compiled(read(encoder), NUM_STREAMS="4", INFERENCE_NUM_THREADS="4")
    inputs = [tiny_encoder.tokenize([SENTENCES[1][: 9 + 5 * i], str(i)]) for i in range(8)]
    # OpenVINO 2026.4.1 alone can give one request another's result where it copies inputs of changing shapes.
    alone = [model(each, share_inputs=True)[0] for each in inputs]
    requests = [model.create_infer_request() for _ in inputs]
    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            together = pool.map(lambda request, each: request.infer(each, share_inputs=True)[0], requests, inputs)
            for got, right in zip(together, alone, strict=True):
                np.testing.assert_array_equal(got, right)


def large_sum(folder, edit=lambda weights, product: None):
    """It passes the largest half on the way to 40000."""
    model = ir.Ir(folder)
    weights = model.const(np.float32([[200], [200], [-200]]), name="weights")
    product = model.op("MatMul", model.parameter("x", "1,3"), weights, name="fc")
    edit(weights, product)
    model.save(product)
    return ir.for_openvino(model)


HALF = {"INFERENCE_PRECISION_HINT": "f16", "KEEL_NARROWEST": "YES"}
MARKS = {
    "none": (lambda weights, product: None, np.inf),
    "keel.acc": (lambda weights, product: ir.state(product, acc="f32"), 40000),
    "precise": (lambda weights, product: ir.mark(product, "precise"), 40000),
    "on the layer": (lambda weights, product: ir.mark(product), 40000),
    "on its weights": (lambda weights, product: ir.mark(weights), 40000),
}


def result(model):
    return compiled(model)(np.full((1, 3), 200, np.float32))[0].item()


@pytest.mark.parametrize("mark", MARKS)
def test_marks_hold(read, tmp_path, mark):
    edit, right = MARKS[mark]
    assert result(read(large_sum(tmp_path, edit), **HALF)) == right


def test_a_bad_mark_is_an_error(read, tmp_path):
    with pytest.raises(RuntimeError, match=r"node 'fc'.*f33"):
        result(read(large_sum(tmp_path, lambda weights, product: ir.state(product, acc="f33"))))


def test_plans_hold_and_an_unknown_name_is_reported(read, route, tmp_path, capfd):
    def plan(name):
        (tmp_path / name).write_text(json.dumps({"version": 1, "nodes": {name: {"acc": "f32"}}}))
        return {**HALF, "KEEL_PLAN": tmp_path / name}

    assert result(read(large_sum(tmp_path), **plan("fc"))) == 40000
    if route == "regions":
        with pytest.raises(keel.InputError, match="'absent': the model has no node"):
            read(large_sum(tmp_path), **plan("absent"))
    else:
        assert result(read(large_sum(tmp_path), **plan("absent"))) == np.inf
        gc.collect()
        assert "KEEL_PLAN names 'absent'" in capfd.readouterr().err


def test_an_unknown_fallback_name_is_reported_by_the_extension(opencl, cache, tmp_path, capfd):
    properties = {"CACHE_DIR": cache, "KEEL_FALLBACK": "matmul,absent"}
    assert result(routes.read("extension", large_sum(tmp_path), opencl, properties)) == 40000
    gc.collect()
    assert re.findall(r"KEEL_FALLBACK names '(\w+)'", capfd.readouterr().err) == ["absent"]


def test_each_graph_is_explained_once_as_by_the_command(read, opencl, cache, tmp_path):
    model = large_sum(tmp_path)
    assert result(read(model, KEEL_EXPLAIN_DIR=tmp_path / "steps")) == 40000
    [written] = (tmp_path / "steps").iterdir()
    ours = json.loads(written.read_text())
    commands = keel_cli.command("explain", model, {}, "--device", opencl, "--set", f"CACHE_DIR={cache}")
    assert ours["device"] == commands["device"]
    assert [step | {"nodes": step["nodes"][0]} for step in ours["steps"]] == [
        step | {"nodes": "fc"} for step in commands["steps"]
    ]


def test_a_mark_that_is_set_between_two_compiles_holds(opencl, cache, tmp_path):
    model = routes.read("extension", large_sum(tmp_path), opencl, {"CACHE_DIR": cache, **HALF})
    assert result(model) == np.inf
    next(node for node in model.get_ops() if node.get_friendly_name() == "fc").get_rt_info()["keel.acc"] = "f32"
    assert result(model) == 40000


def test_a_reshape_after_reading(read, route, tmp_path):
    model = read(large_sum(tmp_path))
    if route == "regions":
        with pytest.raises(RuntimeError, match="reshape the model before the offload"):
            model.reshape([5, 2, 3])
        return
    model.reshape([5, 2, 3])
    assert compiled(model)(np.ones((5, 2, 3), np.float32))[0].tolist() == [[[200]] * 2] * 5


@pytest.mark.parametrize("precision", ["f16", "bf16"])
def test_the_host_may_narrow_its_own_tensors(read, encoder, precision):
    inputs = tiny_encoder.tokenize(SENTENCES)
    got = compiled(read(encoder), INFERENCE_PRECISION_HINT=precision)(inputs)[0]
    assert worst_cosine(got, openvino_outputs(encoder, inputs)[0]) >= 0.99


def test_the_hosts_model_cache_never_gives_other_weights(read, tmp_path):
    for value in (1, 2, 1):
        x = ops.parameter([1, 4], np.float32)
        path = minilm.save(
            ov.Model([ops.matmul(x, np.full((4, 2), value, np.float32), False, False)], [x]), tmp_path / "m.xml"
        )
        assert (
            compiled(read(path), CACHE_DIR=str(tmp_path / "blobs"))(np.ones((1, 4), np.float32))[0].max() == 4 * value
        )
