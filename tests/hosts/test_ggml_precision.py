"""ggml's requests become a node's contract. KEEL_NARROWEST shows what a contract lets through."""

import json
from ctypes import c_bool

import ggml
import numpy as np
import pytest
from apart import apart, settings
from ggml import BF16, F16, F32, Q4, Q8

pytestmark = pytest.mark.usefixtures("llama_cpp")


def product(graph, weights, kind, x, through_experts=False):
    weights, x = np.tile(weights, (16, 1)), np.tile(x, (3, 1))
    if not through_experts:
        return graph.mul_mat(graph.tensor(weights, kind), graph.tensor(x))
    return graph.mul_mat_id(
        graph.tensor([weights] * 2, kind), graph.tensor(x[:, None]), graph.tensor([[0], [1], [0]], "I32")
    )


def large_sums(graph):
    """Each passes 65504 on the way to 1 times the number beside it."""
    q, k, v = np.zeros((1, 64)), np.zeros((2, 64)), np.full((2, 64), 40000)
    attention = graph.flash_attn_ext(
        graph.tensor(q), graph.tensor(k, "F16"), graph.tensor(v, "F16"), None, 1.0, 0.0, 0.0
    )
    products = [product(graph, [16] * 256, "F16", [16] * 256, experts) for experts in (False, True)]
    return [(products[0], 65536), (products[1], 65536), (attention, 40000)]


def sums_under(*requests):
    results = {}
    for acc in requests:
        with ggml.Graph() as graph:
            for node, right in large_sums(graph):
                ggml.call("set_name", node, b"sum")
                assert acc is None or ggml.call("prec_set_acc", node, acc, gives=c_bool)
                results.setdefault(acc, []).append(graph.run(node).max().item() / right)
    return results


def test_the_accumulator_is_the_one_asked_for():
    results, _ = apart(sums_under, None, F32, BF16, F16, Q8, Q4, **settings("KEEL_NARROWEST=YES"))
    assert results.pop(F16) == [np.inf] * 3
    # bf16 has the range, and 8 bits of digits.
    assert all(0.5 <= ratio <= 1.01 for ratio in results.pop(BF16))
    assert results == {acc: [1, 1, 1] for acc in (None, F32, Q8, Q4)}


def test_a_plan_widens_a_request_and_an_unknown_name_is_reported(tmp_path):
    plan = tmp_path / "plan.json"
    plan.write_text(json.dumps({"version": 1, "nodes": {"sum": {"acc": "f32"}, "absent": {"acc": "f32"}}}))
    results, log = apart(sums_under, F16, KEEL_PLAN=str(plan), **settings("KEEL_NARROWEST=YES"))
    assert results == {F16: [1, 1, 1]}
    assert "KEEL_PLAN names 'absent'" in log
    assert "'sum'" not in log


def small_beside_large(src, through_experts):
    """A stated q8 rounds the 1 to 0 beside the 1000. The default refines it, to 16 steps of 1000 / 16256."""
    with ggml.Graph() as graph:
        node = product(graph, [0, 127] + [0] * 30, "Q8_0", [1000, 1] + [0] * 30, through_experts)
        assert src is None or ggml.call("prec_set_src", node, src, 1, gives=c_bool)
        return set(graph.run(node).ravel().tolist())


@pytest.mark.parametrize("through_experts", [False, True])
@pytest.mark.parametrize(("src", "result"), [(None, 125), (Q4, 0), (Q8, 0), (F16, 127), (BF16, 127), (F32, 127)])
def test_a_wide_source_stops_quantising(src, result, through_experts):
    assert small_beside_large(src, through_experts) == {result}


def two_readers():
    with ggml.Graph() as graph:
        weights = graph.tensors(*[(np.tile([0, 127] + [0] * 30, (16, 1)), "Q8_0")] * 2)
        x = graph.tensor([1000, 1] + [0] * 30)
        loose, strict = (graph.mul_mat(each, x) for each in weights)
        ggml.call("prec_set_src", strict, F32, 1)
        return set(graph.run(loose, strict).tolist())


def test_a_request_survives_fusion_and_shows_in_the_profile():
    result, log = apart(two_readers, **settings("PERF_COUNT=YES"))
    assert result == {127}
    assert "acc f32  src f32" in log


def test_a_node_with_something_unknown_is_declined_and_not_run(capfd):
    with ggml.Graph() as graph:
        node = product(graph, [1] * 32, "F16", [1] * 32)
        assert graph.supports(node)
        ggml.fields(node).op_params[9] = 1
        assert not graph.supports(node)
        assert graph.compute(graph.plan(node)) == ggml.FAILED
        assert "a parameter that Keel does not know" in capfd.readouterr().err
        unknown_type = graph.new_tensor_2d(ggml.TYPES.Q8_K, 256, 1)
        assert not graph.supports(graph.mul_mat(unknown_type, graph.tensor([1] * 256)))
