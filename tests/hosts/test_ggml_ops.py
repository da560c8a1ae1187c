"""Each of the host's ops is taken or declined for a reason, and what test-backend-ops leaves out is right."""

import itertools
import re
from ctypes import c_char_p
from pathlib import Path

import ggml
import numpy as np
import pytest
from apart import apart
from llama_runs import most_splits

from tools import backend_ops, llama, tiny_gguf

pytestmark = pytest.mark.usefixtures("llama_cpp")

COMPUTE = 16  # the flag of a node that is in a graph
LINE = re.compile(r"keel: (\w+) falls to the CPU: (.+)")
NAMES_MEMORY = {"NONE", "RESHAPE", "VIEW", "PERMUTE", "TRANSPOSE"}
# test-backend-ops has no case of these. The tests below run them.
ONLY_HERE = {"WIN_PART", "WIN_UNPART", "GET_REL_POS", "ADD_REL_POS"}


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def names_in(family):
    """In the order of their numbers. The host's header gives the count, and its library the names."""
    header = (llama.source_tree() / "ggml/include/ggml.h").read_text()
    members = re.search(rf"enum ggml_{family} {{(.*?)GGML_{family.upper()}_COUNT", header, re.DOTALL)[1]
    count = len(re.findall(r"^\s*GGML_", members, re.MULTILINE))
    return [ggml.call(f"{family}_name", number, gives=c_char_p).decode() for number in range(count)]


def ask_for_each_op():
    """The nodes have too many sources, so that an op which has a rule is declined too, before the rule reads them."""
    with ggml.Graph() as graph:
        x = graph.tensor(normal(4, 4))
        for number in range(len(names_in("op"))):
            node = ggml.fields(tensor := graph.dup_tensor(x))
            node.op, node.flags, node.src[:] = number, COMPUTE, [x.value] * len(node.src)
            graph.supports(tensor)


def test_each_op_is_taken_or_declined_for_a_stated_reason():
    reasons = dict(LINE.findall(apart(ask_for_each_op)[1]))
    ops = set(names_in("op")) - NAMES_MEMORY - {"UNARY", "GLU"}
    ruled = {op for op in ops if "a source that Keel does not know" in reasons[op]}
    assert [op for op in ops - ruled if "does not know" in reasons[op]] == []

    # A rule that accepts nothing takes nothing.
    offered = backend_ops.cases("support")
    taken = {case.op for case in offered if case.accepted} | ONLY_HERE
    assert (ruled | {*names_in("unary_op"), *names_in("glu_op")}) - taken == set()

    manual = (Path(__file__).parents[2] / "docs/llama.md").read_text()
    assert [op for op in sorted(ops) if not re.search(rf"\b{op}\b", manual)] == []
    unexcused = {op for op in ops - ruled if "training" in reasons[op] and not backend_ops.FOR_TRAINING.fullmatch(op)}
    assert unexcused == set()


def decline_some_nodes():
    with ggml.Graph() as graph:
        x = graph.tensor(normal(4, 256))
        doubles = graph.new_tensor_2d(ggml.TYPES.F64, 256, 4)
        graph.supports(graph.sigmoid_back(x, x))

        nodes = [graph.silu_back(x, x), graph.silu_back(x, x), graph.cast(x, ggml.TYPES.Q6_K)]
        nodes += [graph.add_inplace(nodes[0], x), graph.cont(doubles), graph.exp(x)]
        for number, node in enumerate(nodes):
            ggml.call("set_name", node, b"layer\x1b%d" % number)
            ggml.call("build_forward_expand", graph.new_graph(), node)
            graph.supports(node)

        # As llama.cpp asks where a weight should lie.
        ggml.call("set_name", weight := graph.new_tensor_2d(ggml.TYPES.F64, 256, 4), b"blk.0.weight")
        empty = ggml.call("backend_buft_alloc_buffer", ggml.call("backend_get_default_buffer_type", graph.backend), 0)
        graph.buffers.append(empty)
        ggml.fields(weight).buffer = empty
        graph.supports(graph.mul_mat(weight, x))


def test_one_line_tells_of_each_cause_and_none_of_a_mere_question():
    lines = [line for line in apart(decline_some_nodes)[1].splitlines() if "falls to the CPU" in line]
    assert [LINE.match(line)[1] for line in lines] == ["SILU_BACK", "CPY", "CONT", "MUL_MAT"]
    assert lines[0].endswith("it serves only training (first at 'layer\\x1b0')")
    assert "to q6_K" in lines[1]
    assert "the type f64" in lines[2]
    assert lines[3].endswith("the type f64 (first at 'blk.0.weight')")


@pytest.mark.parametrize(("height", "width"), [(5, 7), (3, 6)])
def test_an_image_is_cut_into_windows_and_joined_again(height, width):
    image = normal(height, width, 4)
    whole = np.pad(image, [(0, -height % 3), (0, -width % 3), (0, 0)])
    corners = itertools.product(range(0, height, 3), range(0, width, 3))
    with ggml.Graph() as graph:
        windows = graph.win_part(graph.tensor(image), 3)
        np.testing.assert_array_equal(graph.run(windows, graph.win_unpart(windows, width, height, 3)), image)
        np.testing.assert_array_equal(ggml.read(windows), [whole[y : y + 3, x : x + 3] for y, x in corners])


def test_relative_positions():
    table, scores = normal(5, 8).astype(np.float16), normal(2, 6, 9)
    by_column, by_row = normal(2, 2, 3, 3, seed=1), normal(2, 2, 3, 3, seed=2)
    with ggml.Graph() as graph:
        rows = graph.run(graph.get_rel_pos(graph.tensor(table, "F16"), 3, 3))
        np.testing.assert_array_equal(rows, [[table[query - key + 2] for key in range(3)] for query in range(3)])
        right = scores + np.tile(by_column, 3).reshape(scores.shape) + np.repeat(by_row, 3).reshape(scores.shape)
        for add in (graph.add_rel_pos, graph.add_rel_pos_inplace):
            np.testing.assert_array_equal(graph.run(add(*map(graph.tensor, (scores, by_column, by_row)))), right)


def test_a_result_with_its_channels_innermost_is_read_by_the_next_node():
    image, filters = normal(4, 5, 3), normal(2, 2, 3)
    right = sum(image[y : y + 3, x : x + 4] * filters[y, x] for y, x in np.ndindex(2, 2))
    with ggml.Graph() as graph:
        planes = graph.permute(graph.tensor(image), 2, 0, 1, 3)
        taps = graph.permute(graph.tensor(filters[:, :, None]), 3, 2, 0, 1)
        result = graph.conv_2d_dw_direct(taps, planes, 1, 1, 0, 0, 1, 1)
        np.testing.assert_allclose(graph.run(result, graph.cont(result)), right.transpose(2, 0, 1), atol=1e-5)
        np.testing.assert_allclose(ggml.read(result).ravel(), right.ravel(), atol=1e-5)


def test_a_convolution_through_im2col():
    image, filters = normal(2, 3, 6, 7).astype(np.float16), normal(4, 3, 2, 3).astype(np.float16)
    whole = np.pad(image, [(0, 0), (0, 0), (0, 0), (1, 1)]).astype(np.float64)
    patches = np.lib.stride_tricks.sliding_window_view(whole, (2, 3), (2, 3))[:, :, ::2]
    with ggml.Graph() as graph:
        got = graph.run(graph.conv_2d(graph.tensor(filters, "F16"), graph.tensor(image), 1, 2, 1, 0, 1, 1))
    np.testing.assert_allclose(got, np.einsum("ncyxij,ocij->noyx", patches, filters), atol=1e-5)


def test_an_op_that_moves_nothing_still_copies_what_a_later_node_overwrites():
    x = normal(3, 4)
    with ggml.Graph() as graph:
        source = graph.tensor(x)
        copies = [
            graph.roll(source, 0, 0, 0, 0),
            graph.pad(source, 0, 0, 0, 0),
            graph.pad_circular(source, 0, 0, 0, 0),
            graph.pad_reflect_1d(source, 0, 0),
            graph.interpolate(source, 4, 3, 1, 1, 1),
            graph.pad(source, -1, 0, 0, 0),
        ]
        graph.run(*copies, graph.fill_inplace(source, 0.0))
        for copy in copies:
            np.testing.assert_array_equal(ggml.read(copy), x[:, : ggml.fields(copy).ne[0]])


def test_a_triangle_hides_what_is_not_finite():
    with ggml.Graph() as graph:
        lower_with_diagonal = 2
        got = graph.run(graph.tri(graph.tensor([[1, np.inf], [np.nan, 4]]), lower_with_diagonal))
    np.testing.assert_array_equal(got, [[1, 0], [np.nan, 4]])


def test_the_maximum_of_masked_scores_is_finite_so_that_a_block_can_be_pinned():
    maximum, lowest = 0, np.finfo(np.float32).min
    with ggml.Graph() as graph:
        scores, pins = graph.tensor([1, -np.inf, *4 * [-np.inf]]), graph.tensor([0, np.inf, 0])
        for blocks in (graph.pool_1d(scores, maximum, 2, 2, 0), graph.pool_2d(scores, maximum, 2, 1, 2, 1, 0.0, 0.0)):
            np.testing.assert_array_equal(graph.run(graph.add(blocks, pins)), [1, np.inf, lowest])


def test_the_last_group_of_a_norm_may_have_fewer_channels():
    x = normal(2, 5, 3, 4)
    groups = [x[:, first : first + 3] for first in (0, 3)]
    right = [(one - one.mean((1, 2, 3), keepdims=True)) / one.std((1, 2, 3), keepdims=True) for one in groups]
    with ggml.Graph() as graph:
        got = graph.run(graph.group_norm(graph.tensor(x), 2, 0.0))
    np.testing.assert_allclose(got, np.concatenate(right, axis=1), atol=1e-5)


@pytest.mark.parametrize("kind", ["F16", "Q4_K"])
def test_an_outer_product_of_a_type_that_the_cpu_backend_lacks(kind):
    matrices, x = normal(2, 3, 256), normal(4, 3, 5)
    right = x.transpose(0, 2, 1) @ np.repeat(ggml.meant(ggml.stored(matrices, kind), kind), 2, axis=0)
    with ggml.Graph() as graph:
        got = graph.run(graph.out_prod(graph.tensor(matrices, kind), graph.tensor(x)))
    np.testing.assert_allclose(got, right, atol=1e-5)


def test_a_convolution_of_an_image_and_filters_with_their_channels_innermost():
    image, filters = normal(4, 5, 3), normal(6, 2, 2, 3)
    right = sum(image[y : y + 3, x : x + 4] @ filters[:, y, x].T for y, x in np.ndindex(2, 2))
    with ggml.Graph() as graph:
        taps, planes = (graph.permute(graph.tensor(values), 2, 0, 1, 3) for values in (filters, image))
        got = graph.run(graph.conv_2d_direct(taps, planes, 1, 1, 0, 0, 1, 1))
    np.testing.assert_allclose(got, right.transpose(2, 0, 1), atol=1e-5)


def test_a_sum_with_quantised_rows_is_quantised_again():
    rows, added = normal(2, 64), normal(2, 64, seed=1)
    right = ggml.stored(ggml.meant(ggml.stored(rows, "Q8_0"), "Q8_0") + added, "Q8_0")
    with ggml.Graph() as graph:
        total = graph.add(graph.tensor(rows, "Q8_0"), graph.tensor(added))
        assert graph.compute(graph.plan(total)) == ggml.SUCCESS
        np.testing.assert_array_equal(ggml.read_bytes(total), right.ravel())


def test_tokens_are_sampled_on_the_device(tmp_path):
    """The seed gives both backends the same random numbers."""
    tiny_gguf.write("llama", model := tmp_path / "model.gguf")
    words = ["-m", model, "-p", "a", "-n", 8, "-c", 256, "-no-cnv", "--ignore-eos", "-ctk", "f32", "-ctv", "f32"]
    words += ["--backend-sampling", "--seed", 1, "--top-k", 20, "--top-p", 0.9, "--min-p", 0.05, "-lv", 4]
    ours = llama.run("llama-completion", *words, "--device", "KEEL0", env={"KEEL_DEVICE": "cpu"})
    assert ours.stdout == llama.run("llama-completion", *words, with_keel=False).stdout
    assert most_splits(ours.stderr) <= 2
    assert "falls to the CPU" not in ours.stderr
    assert set(re.findall(r"sampler chain: (.*)", ours.stderr)[0].split()) >= {"+top-k", "+top-p", "+min-p", "+dist"}
