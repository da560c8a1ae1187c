"""The audit of a stateful decoder, its marks in stock OpenVINO, and its log in llama.cpp."""

import ggml
import keel
import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
from apart import apart, settings

from tools import minilm, tiny_decoder
from tools.decoding import Decoder
from tools.tiny_decoder import HEAD_SIZE, KV_HEADS, VOCABULARY, WIDTH, F, i64

PROMPT = np.array([[5, 17, 250, 3]])
HALF_GPU = {"INFERENCE_PRECISION_HINT": "f16", "KEEL_NARROWEST": "YES"}


def at_fifth_step(build, gain):
    return tiny_decoder.unsqueeze(ops.select(ops.equal(build.positions, i64(PROMPT.size + 4)), F(gain), F(1)), 2)


def finish(build, x, path):
    logits = build.dense(build.norm(x), VOCABULARY)
    model = ov.Model([ops.result(logits)], build.assigns, [build.ids, build.mask, build.positions, build.beams])
    return minilm.save(minilm.compress(model, "int4"), path)


@pytest.fixture(scope="module")
def spiking(tmp_path_factory):
    """At one position, an int4 matmul's inputs grow to some thousands, and its sums to some 100,000."""
    build = tiny_decoder.Builder(0)
    x = ops.gather(ops.constant(build.weights(VOCABULARY, WIDTH)), build.ids, i64(0))
    x = ops.add(x, build.attention(build.norm(x), 0))
    large = ops.multiply(build.norm(x), at_fifth_step(build, 2000))
    spike = ops.matmul(large, 40 * build.weights(WIDTH, WIDTH), False, True, name="spike")
    return finish(build, ops.add(x, ops.multiply(spike, F(1e-3))), tmp_path_factory.mktemp("spiking") / "model.xml")


def test_the_step_node_and_stage_are_named(core, opencl, spiking, tmp_path):
    assert keel.audit(spiking, {"input_ids": PROMPT}, opencl, steps=4, half=True, core=core).first_fault is None
    plan, marked = tmp_path / "plan.json", tmp_path / "marked.xml"
    report = keel.audit(
        spiking, {"input_ids": PROMPT}, opencl, steps=6, half=True, plan_out=plan, mark=marked, core=core
    )
    fault = report.first_fault
    assert (fault.step, fault.node, fault.stage, fault.kind) == (5, "spike", "accumulator", "overflow")
    assert (report.repaired, report.changes) == (True, {"spike": {"acc": "f32", "store": "f32"}})
    assert "at step 5" in str(report)

    def finite_steps(path, config):
        decoder, ids, finite = Decoder(core.compile_model(path, "cpu", HALF_GPU | config)), PROMPT, []
        for _ in range(6):
            logits = decoder.feed(ids)
            finite.append(bool(np.isfinite(logits).all()))
            ids = logits[:, -1:].argmax(axis=-1)
        return finite

    assert finite_steps(spiking, {}) == [True] * 5 + [False]
    assert finite_steps(spiking, {"KEEL_PLAN": plan}) == finite_steps(marked, {}) == [True] * 6

    def has_mark(node):
        return any(key.startswith("DisablePrecisionConversion") for key in node.get_rt_info())

    stock = ov.Core().read_model(marked)
    assert [node.get_friendly_name() for node in stock.get_ops() if has_mark(node)] == ["spike"]
    assert np.isfinite(Decoder(ov.Core().compile_model(stock, "CPU")).feed(PROMPT)).all()


def test_a_half_cache_that_overflows_is_widened(core, opencl, tmp_path):
    class LargeValues(tiny_decoder.Builder):
        def cache(self, name, new):
            gain = tiny_decoder.unsqueeze(at_fifth_step(self, 1e5), 1)
            return super().cache(name, ops.multiply(new, gain) if "value" in name else new)

    build = LargeValues(0)
    x = ops.gather(ops.constant(build.weights(VOCABULARY, WIDTH)), build.ids, i64(0))
    path = finish(build, build.attention(build.norm(x), 0), tmp_path / "model.xml")
    report = keel.audit(path, {"input_ids": PROMPT}, opencl, {"KV_CACHE_PRECISION": "f16"}, steps=6, core=core)
    fault = report.first_fault
    assert (fault.step, fault.stage, fault.kind) == (5, "store", "overflow")
    assert (report.repaired, report.changes) == (True, {fault.node: {"store": "f32"}})
    cache = next(node for node in report.nodes if node["name"] == fault.node)
    assert (cache["type"], cache["used"]["store"]) == ("Concat", "f16")
    assert 0 < cache["counts"]["store"]["overflow"] <= KV_HEADS * HEAD_SIZE


def two_products(x):
    with ggml.Graph() as graph:
        first = graph.mul_mat(graph.tensor(np.eye(256), "F16"), graph.tensor(np.full((3, 256), x)))
        second = graph.mul_mat(graph.tensor(np.full((16, 256), 16), "F16"), first)
        for node, name in [(first, b"ffn_up-0"), (second, b"ffn_down-0")]:
            ggml.call("set_name", node, name)
        return [graph.run(second).max().item() for _ in range(2)]


def cache_write(x):
    with ggml.Graph() as graph:
        rows = graph.set_rows(
            graph.tensor(np.zeros((4, 32)), "F16"), graph.tensor(np.full((1, 32), x)), graph.tensor([2], "I64")
        )
        ggml.call("set_name", rows, b"cache_k")
        return graph.run(rows).reshape(4, 32)[:, 0].tolist()


@pytest.mark.usefixtures("llama_cpp")
def test_llama_cpp_logs_the_first_faulty_node_and_stage():
    half = settings("KEEL_AUDIT=YES INFERENCE_PRECISION_HINT=f16 KEEL_NARROWEST=YES")
    results, log = apart(two_products, 16, **half)
    assert (results, log.count("first fault")) == ([np.inf] * 2, 1)
    assert "overflow in the accumulator stage of node 'ffn_down-0'" in log
    assert "A plan with acc f32, store f32 repairs it" in log
    results, log = apart(two_products, 1, **half)
    assert (results, "first fault" in log) == ([4096] * 2, False)
    results, log = apart(cache_write, 1e5, **settings("KEEL_AUDIT=YES"))
    assert results == [0, 0, np.inf, 0]
    assert "overflow in the store stage of node 'cache_k'" in log
