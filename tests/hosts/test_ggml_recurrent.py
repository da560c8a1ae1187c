"""Recurrent layers and sparse attention through ggml's API, for what test-backend-ops does not reach."""

import ggml
import numpy as np
import pytest
from llama_runs import logits, most_splits
from oracle import worst_cosine

from tools import recurrent_gguf
from tools.recurrent_gguf import Sizes

pytestmark = pytest.mark.usefixtures("llama_cpp")

TOKENS = (np.arange(44) * 37 % 250 + 3).tolist()
SMALL = Sizes(width=64, heads=4, head=32, state=32, groups=2, layers=2)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize("architecture", ["mamba2", "qwen35"])
def test_a_state_carries_from_a_prompt_to_the_tokens_after_it(llama_cpp, tmp_path, capfd, architecture):
    path = recurrent_gguf.write(architecture, SMALL, tmp_path / "model.gguf")
    got = logits(llama_cpp, path, TOKENS, True)
    assert most_splits(capfd.readouterr().err) <= 2
    assert worst_cosine(got, logits(llama_cpp, path, TOKENS, False)) >= 0.99999


@pytest.mark.parametrize("taps", [1, 4, 9])
def test_a_convolution_over_transposed_tokens(taps):
    """Nine taps and the epilogue have more operands than one kernel takes."""
    past, tokens, weights, bias = normal(2, 20, taps + 2), normal(2, 5, 20), normal(20, taps), normal(20)
    with ggml.Graph() as graph:
        joined = graph.concat(graph.tensor(past), graph.transpose(graph.tensor(tokens)), 0)
        got = graph.run(
            joined, graph.silu(graph.add(graph.ssm_conv(joined, graph.tensor(weights)), graph.tensor(bias)))
        )
        got_joined = ggml.read(joined)
    right_joined = np.concatenate([past, tokens.swapaxes(1, 2)], axis=2)
    np.testing.assert_array_equal(got_joined, right_joined)
    windows = np.lib.stride_tricks.sliding_window_view(right_joined.astype(np.float64), taps, axis=2)
    sums = np.einsum("bctk,ck->btc", windows, weights) + bias
    np.testing.assert_allclose(got, sums / (1 + np.exp(-sums)), atol=1e-5)


@pytest.mark.parametrize(("slot", "status"), [(2, ggml.SUCCESS), (3, ggml.FAILED), (-1, ggml.FAILED)])
def test_a_slot_outside_the_states_fails_the_graph(slot, status):
    shapes = [(3, 4, 32, 32), (1, 2, 4, 32), (1, 2, 4), (4, 1), (1, 2, 2, 32), (1, 2, 2, 32)]
    with ggml.Graph() as graph:
        sources = [graph.tensor(normal(*shape)) for shape in shapes]
        assert graph.compute(graph.plan(graph.ssm_scan(*sources, graph.tensor([slot], "I32"), 1))) == status


def listed_attention(graph, rows, keys, values, queries):
    mask = np.broadcast_to(
        np.where(rows < 0, -np.inf, 0)[:, None, None], (len(rows), 1, queries.shape[2], rows.shape[1])
    )
    sources = [graph.tensor(each) for each in (queries, keys, values)]
    return graph.flash_attn_ext_rows(*sources, graph.tensor(mask, "F16"), graph.tensor(rows, "I32"), 0.25, 0.0, 0.0)


@pytest.mark.parametrize("sequences", [1, 2])
def test_attention_reads_only_the_listed_rows(sequences):
    rows = np.array([[7, 3, 9, -1], [5, -1, -1, 8]])[:sequences]
    keys, values, queries = normal(1, 2, 10, 32), normal(1, 2, 10, 16), normal(sequences, 2, 3, 32)
    unlisted = np.setdiff1d(np.arange(10), rows)
    keys[:, :, unlisted] = values[:, :, unlisted] = np.nan
    with ggml.Graph() as graph:
        got = graph.run(listed_attention(graph, rows, keys, values, queries)).reshape(sequences, 3, 2, 16)
    for own, listed, asked in zip(got, rows, queries, strict=True):
        weights = np.exp(0.25 * asked @ keys[0][:, listed[listed >= 0]].swapaxes(1, 2))
        right = weights / weights.sum(-1, keepdims=True) @ values[0][:, listed[listed >= 0]]
        np.testing.assert_allclose(own, right.swapaxes(0, 1), atol=1e-5)


def test_a_listed_row_outside_the_cache_fails_the_graph():
    with ggml.Graph() as graph:
        node = listed_attention(
            graph, np.array([[7, 10, 9, -1]]), normal(1, 2, 10, 32), normal(1, 2, 10, 16), normal(1, 2, 3, 32)
        )
        assert graph.compute(graph.plan(node)) == ggml.FAILED


def test_the_indexer_takes_a_long_context_in_parts():
    """Its 70 queries have 37 million scores, which is more than it holds at once."""
    queries, keys, weights = normal(1, 70, 64, 4), normal(1, 8192, 1, 4), normal(1, 1, 70, 64)
    mask = np.where(normal(1, 1, 70, 8192) > 1, -np.inf, 0)
    with ggml.Graph() as graph:
        sources = [graph.tensor(each) for each in (queries, keys, weights)]
        got = graph.run(graph.lightning_indexer(*sources, graph.tensor(mask, "F16")))
    right = [own @ np.maximum(heads @ keys[0, :, 0].T, 0) for heads, own in zip(queries[0], weights[0, 0], strict=True)]
    np.testing.assert_allclose(got, right + mask[0, 0], atol=1e-4)


def two_delta_steps(device, reads_rows_too):
    """As llama.cpp has them: each gathers its states from a cache, and writes them back in another order."""
    with ggml.Graph(device) as graph:
        cache, slots = graph.tensor(normal(3, 4 * 32 * 32)), graph.tensor([2, 0], "I32")
        keys, values, gates = 0.1 * normal(2, 3, 2, 32), normal(2, 3, 4, 32), normal(2, 3, 4, 1) ** 2 / 9
        rows = graph.get_rows(cache, slots)
        sources = [graph.tensor(each) for each in (keys, -keys, values, -gates, gates)]
        result = graph.gated_delta_net(*sources, graph.reshape_4d(rows, 32, 32, 4, 2), 1)
        length = 2 * 4 * 32 * 32
        written = graph.cpy(graph.view_1d(result, length, 4 * values.size), graph.view_1d(cache, length, 0))
        ends = [written, graph.neg(rows)] if reads_rows_too else [written]
        plan = graph.plan(*ends)
        assert [graph.compute(plan), graph.compute(plan)] == 2 * [ggml.SUCCESS]
        return np.concatenate([ggml.read(each).ravel() for each in (cache, *ends)])


@pytest.mark.parametrize("reads_rows_too", [False, True])
def test_states_are_read_before_they_are_overwritten(reads_rows_too):
    np.testing.assert_allclose(
        two_delta_steps("KEEL0", reads_rows_too), two_delta_steps("CPU", reads_rows_too), atol=1e-5
    )


def test_rwkv_reads_its_transposed_states_from_their_slots():
    """test-llama-archs has no RWKV model."""

    def run(device):
        with ggml.Graph(device) as graph:
            rows = graph.get_rows(graph.tensor(normal(3, 2 * 32 * 32)), graph.tensor([2, 0], "I32"))
            keys, values, queries, decays = (graph.tensor(each) for each in 0.3 * normal(4, 6, 2, 32))
            return graph.run(graph.rwkv_wkv6(keys, values, queries, graph.tensor(normal(2, 32)), decays, rows))

    np.testing.assert_allclose(run("KEEL0"), run("CPU"), atol=1e-5)
