"""ONNX's attention ops and those of com.microsoft, against NumPy and the host's CPU provider."""

import keel
import numpy as np
import onnx.reference
import pytest
from onnx import helper
from onnx_checks import TOLERANCES, Checker, Draw, rms_norm
from onnx_models import assert_same, make_model, on_host, one_node, save

GROUPED = "com.microsoft.GroupQueryAttention"
HEADS, KEY_HEADS, SIZE = 4, 2, 32


@pytest.fixture
def check(core, tmp_path):
    return Checker(core, "cpu", tmp_path)


def split(x, heads):
    return x.reshape(*x.shape[:2], heads, -1).transpose(0, 2, 1, 3)


def merge(x):
    return x.transpose(0, 2, 1, 3).reshape(len(x), x.shape[2], -1)


def attend(q, k, v, mask=0.0, scale=None, cap=0, sinks=-np.inf):
    k, v = (np.float64(x).repeat(q.shape[1] // k.shape[1], 1) for x in (k, v))
    scores = q @ k.swapaxes(2, 3) * (scale or q.shape[3] ** -0.5)
    weights = np.exp((cap * np.tanh(scores / cap) if cap else scores) + mask)
    return weights / (weights.sum(-1, keepdims=True) + np.exp(sinks)) @ v


def rotate(x, cos, sin, interleaved):
    """`cos` and `sin` are [B, T, pairs]."""
    pairs = cos.shape[-1]
    first, second = (np.s_[..., : 2 * pairs : 2], np.s_[..., 1 : 2 * pairs : 2])
    if not interleaved:
        first, second = np.s_[..., :pairs], np.s_[..., pairs : 2 * pairs]
    y = x.copy()
    y[first] = x[first] * cos[:, None] - x[second] * sin[:, None]
    y[second] = x[second] * cos[:, None] + x[first] * sin[:, None]
    return y


def tables(pairs, positions=24):
    angles = Draw(1)(positions, pairs)
    return np.cos(angles), np.sin(angles)


def grouped_case(starts=(5,), tokens=1, room=None, pairs=0, extras=(), **attributes):
    """The arguments of a GroupQueryAttention, its attributes, and its outputs. `starts` are the lengths of the past."""
    draw, batch, total = Draw(), len(starts), max(starts) + tokens
    q, k, v = (draw(batch, tokens, heads * SIZE) for heads in (HEADS, KEY_HEADS, KEY_HEADS))
    positions = np.add.outer(starts, np.arange(tokens))
    is_past = np.arange(room or max(starts)) < np.array(starts)[:, None]
    past = [draw(batch, KEY_HEADS, is_past.shape[1], SIZE) * is_past[:, None, :, None] for _ in "kv"]
    arguments = [q, k, v, *past, np.int32(positions[:, -1]), np.int32(total), *[None] * 10]
    if "packed" in extras:
        arguments[:3] = np.concatenate([q, k, v], -1), None, None
    if "no past" in extras:
        arguments[3:5] = None, None
    q, k, v = split(q, HEADS), split(k, KEY_HEADS), split(v, KEY_HEADS)
    if "norms" in extras:
        arguments[14:16] = draw(SIZE), draw(SIZE)
        q, k = (rms_norm(x, 1e-6) * gain for x, gain in zip((q, k), arguments[14:16], strict=True))
    if pairs:
        arguments[7:9] = cos, sin = tables(pairs)
        turns = positions + 3 * ("positions" in extras)
        arguments[9] = turns if "positions" in extras else None
        q, k = (rotate(x, cos[turns], sin[turns], attributes.get("rotary_interleaved")) for x in (q, k))
    present = [np.pad(x, [(0, 0), (0, 0), (0, max(total - x.shape[2], 0)), (0, 0)]) for x in past]
    for cache, new in zip(present, (k, v), strict=True):
        for row, start in enumerate(starts):
            cache[row, :, start : start + tokens] = new[row]

    distance = positions[:, None, :, None] - np.arange(total)
    is_seen = (distance >= 0) & (distance < attributes.get("local_window_size", total))
    mask = np.where(is_seen | (attributes.get("causal") == 0), 0, -np.inf)
    if "bias" in extras:
        arguments[10] = draw(1, HEADS, tokens, total)
        mask = mask + arguments[10]
    sinks = 0 if attributes.get("smooth_softmax") else -np.inf
    if "sinks" in extras:
        arguments[11] = draw(HEADS)
        sinks = arguments[11][:, None, None]
    held = (x[:, :, :total] for x in present)
    output = attend(q, *held, mask, attributes.get("scale"), attributes.get("softcap", 0), sinks)
    while arguments[-1] is None:
        arguments.pop()
    attributes |= {"num_heads": HEADS, "kv_num_heads": KEY_HEADS, "do_rotary": int(pairs > 0)}
    return arguments, attributes, [merge(output), *present]


GROUPED_CASES = {
    "a token": {},
    "a prompt": {"starts": (0, 0), "tokens": 7, "pairs": 16},
    "no past": {"starts": (0,), "tokens": 3, "extras": ["no past"]},
    "a second prompt": {"tokens": 4, "pairs": 16, "extras": ["packed"], "scale": 0.3},
    "room to spare": {"room": 12, "pairs": 16, "rotary_interleaved": 1},
    "a ragged batch": {"starts": (6, 0, 3), "room": 9, "pairs": 16},
    "a ragged batch that grows": {"starts": (2, 6), "extras": ["bias"], "local_window_size": 3},
    "half of each head turns": {"tokens": 2, "pairs": 8},
    "stated positions": {"pairs": 16, "extras": ["positions"]},
    "stated positions of a prompt": {"starts": (0,), "tokens": 3, "pairs": 16, "extras": ["positions"]},
    "a window and a token": {"starts": (9,), "local_window_size": 4},
    "a window and a prompt": {"starts": (6,), "tokens": 6, "local_window_size": 3, "extras": ["bias"]},
    "a cap and sinks": {"tokens": 2, "softcap": 1.5, "extras": ["sinks"]},
    "a smooth softmax": {"smooth_softmax": 1},
    "not causal": {"starts": (0,), "tokens": 4, "causal": 0},
    "norms": {"pairs": 16, "extras": ["norms"]},
}


@pytest.mark.parametrize("name", GROUPED_CASES)
@pytest.mark.parametrize("constant", [(), (7, 8)], ids=["", "constant tables"])
def test_grouped_query_attention(check, name, constant):
    arguments, attributes, expected = grouped_case(**GROUPED_CASES[name])
    constant = constant if attributes["do_rotary"] else ()
    check(GROUPED, arguments, expected, host=name != "norms", constant=constant, **attributes)


@pytest.mark.parametrize("name", ["a ragged batch", "a window and a prompt"])
def test_grouped_query_attention_in_kernels(core, opencl, tmp_path, name):
    arguments, attributes, expected = grouped_case(**GROUPED_CASES[name])
    Checker(core, opencl, tmp_path)(GROUPED, arguments, expected, **attributes)


def test_a_cache_of_halves_is_read_as_the_caller_gets_it(check):
    arguments, attributes, expected = grouped_case(room=12, pairs=16)
    halves = [np.float16(x) if x.dtype == np.float32 else x for x in arguments]
    results = check.run(*one_node(GROUPED, halves, 3, **attributes))
    assert_same(results, [np.float16(x) for x in expected], rtol=5e-3, atol=5e-3)


@pytest.mark.parametrize("stated", [False, True], ids=["a first prompt", "query_seqlens"])
def test_padding_on_the_right_is_left_out(check, stated):
    start = 3 * stated
    arguments, attributes, (expected, *_) = grouped_case(starts=(start, start), tokens=5, room=12, pairs=16)
    arguments[5] = np.int32([start + 4, start + 1])
    arguments += [*[None] * 7, np.int32([5, 2])] * stated
    for x in arguments[:3]:
        x[1, 2:] = 50
    model, inputs = one_node(GROUPED, arguments, 3, **attributes)
    for output in check.run(model, inputs)[0], on_host(model, inputs)[0]:
        np.testing.assert_allclose(output[0], expected[0], **TOLERANCES)
        np.testing.assert_allclose(output[1, :2], expected[1, :2], **TOLERANCES)


def test_a_layer_that_adds_no_keys_reads_the_cache_of_another(check):
    arguments, attributes, (output, *present) = grouped_case(tokens=2, pairs=16)
    arguments[1:5] = arguments[1][:, :0], arguments[2][:, :0], *present
    check(GROUPED, arguments, [output, *present], **attributes)


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (5, np.int32([-1]), "a sequence ends at position -1"),
        (5, np.int32([9]), "a sequence has 10 tokens, and the total length is 6"),
        (5, np.int32([5, 5]), "it has 2 lengths for a batch of 1"),
        (6, np.int32(-2), "the total length is -2"),
        (slice(3, 5), [np.zeros((1, 2, 3, 32), np.float32)] * 2, "5 earlier tokens, and the past holds 3"),
        (3, np.zeros((1, 2, 5, 16), np.float32), r"a past of shape \[1,2,5,16\]"),
        (slice(7, 9), tables(16, positions=5), "from position 5 on do not fit a table of 5"),
        (slice(7, 9), tables(24), "turn 48 elements, and a head has 32"),
    ],
)
def test_lengths_and_shapes_that_do_not_fit_are_refused(check, place, value, message):
    arguments, attributes, _ = grouped_case(pairs=16)
    arguments[place] = value
    with pytest.raises(keel.InputError, match=message):
        check.run(*one_node(GROUPED, arguments, 3, **attributes))


class Layers:
    """Three layers of GroupQueryAttention, in a request that keeps their caches in remote tensors."""

    NAMES = tuple(f"{part}{layer}" for layer in range(3) for part in "kv")
    ROOM = 12

    def __init__(self, core, device, folder, also_gives_past=False):
        nodes = [
            helper.make_node(
                "GroupQueryAttention",
                [f"x{i}", f"x{i}", f"x{i}", f"k{i}", f"v{i}", "last", "total", "cos", "sin"],
                [f"x{i + 1}", f"new_k{i}", f"new_v{i}"],
                domain="com.microsoft",
                num_heads=2,
                kv_num_heads=2,
                do_rotary=1,
            )
            for i in range(3)
        ]
        nodes += [helper.make_node("Neg", ["k0"], ["seen"])] * also_gives_past
        self.caches = {name: np.zeros((1, 2, self.ROOM, SIZE), np.float32) for name in self.NAMES}
        self.outputs = ["x3", *(f"new_{name}" for name in self.NAMES), *["seen"] * also_gives_past]
        constants = dict(zip(("cos", "sin"), tables(16), strict=True))
        self.model = make_model(nodes, self.step(0, 1) | self.caches, self.outputs, constants)
        self.model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "tokens"
        context = core.get_default_context(device)
        compiled = core.compile_model(save(self.model, folder), context, {"PERF_COUNT": True})
        self.request = compiled.create_infer_request()
        self.held = {name: context.create_tensor(keel.Type.f32, [1, 2, self.ROOM, SIZE]) for name in self.NAMES}
        for name, tensor in self.held.items():
            self.request.set_tensor(name, tensor)
            self.request.set_tensor(f"new_{name}", tensor)

    @staticmethod
    def step(start, tokens):
        end = start + tokens
        return {"x0": Draw(start)(1, tokens, 2 * SIZE), "last": np.int32([end - 1]), "total": np.int32([end])}

    def run(self, start, tokens):
        """Compares every output with the host's, and gives the kinds of the steps."""
        inputs = self.step(start, tokens)
        expected = dict(zip(self.outputs, on_host(self.model, inputs | self.caches), strict=True))
        self.request.start_async(inputs)
        self.request.wait()
        for name, wanted in expected.items():
            result = keel.Tensor(keel.Type.f32, [0])
            self.request.get_tensor(name).copy_to(result)
            end = start + tokens if name.startswith("new") else None
            np.testing.assert_allclose(result.data[:, :, :end], wanted[:, :, :end], **TOLERANCES, err_msg=name)
        self.caches = {name: expected[f"new_{name}"] for name in self.NAMES}
        return [info.step.op for info in self.request.profiling_info]


@pytest.mark.parametrize("device", ["cpu", "cl:0"], indirect=True)
def test_a_present_that_is_bound_to_its_past_is_written_in_place(core, device, tmp_path):
    layers = Layers(core, device, tmp_path)
    # The last runs go back, as after a draft that was turned down.
    for start, tokens in [(0, 3), (3, 1), (4, 1), (5, 1), (6, 1), (7, 2), (9, 1), (4, 1), (5, 1)]:
        assert layers.run(start, tokens) == ["rope", "rope", "attention"] * 3


def test_a_past_that_something_else_reads_is_not_overwritten_before_that(core, tmp_path):
    layers = Layers(core, "cpu", tmp_path, also_gives_past=True)
    for start in range(4):
        assert layers.run(start, 1).count("copy") == 2


def test_a_present_that_grows_is_written_to_each_new_tensor(core, tmp_path):
    """The request mends its plan from the second token on."""
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 23]>
        m (float[1,2,1,8] x, float[1,2,P,8] k, float[1,2,P,8] v) => (y, new_k, new_v) {
            y, new_k, new_v = Attention(x, x, x, "", k, v) }""")
    context, draw = core.get_default_context("cpu"), Draw()
    request = core.compile_model(save(model, tmp_path), context).create_infer_request()

    def run(length, room):
        inputs = {"x": draw(1, 2, 1, 8), "k": draw(1, 2, length, 8), "v": draw(1, 2, length, 8)}
        for name in "kv":
            request.set_tensor(f"new_{name}", context.create_tensor(keel.Type.f32, [1, 2, room, 8]))
        request.start_async(inputs)
        request.wait()
        results = [keel.Tensor(keel.Type.f32, [0]) for _ in range(3)]
        for index, result in enumerate(results):
            request.get_output_tensor(index).copy_to(result)
        assert_same([result.data for result in results], on_host(model, inputs), **TOLERANCES)

    for length in (2, 3, 4, 90, 5):
        run(length, length + 1)
    for length, room in ((5, 5), (7, 6)):
        run(5, 6)
        with pytest.raises(keel.InputError, match=rf"and its tensor is f32 \[1,2,{room},8\]"):
            run(length, room)


def padding_masks(keys):
    """Each form of a mask for a batch of two, and the keys that it keeps."""
    place = np.arange(keys)
    ends, starts = np.int32([keys, keys - 2]), np.int32([1, 0])
    before_end = place < ends[:, None]
    by_query = np.int32(Draw()(2, 3, keys) > -0.5) | (place == 0)
    return {
        "none": (None, np.ones((2, 1, keys), bool)),
        "ends": (ends, before_end[:, None]),
        "ends and starts": (np.hstack([ends, starts]), (before_end & (place >= starts[:, None]))[:, None]),
        "by key": (np.int32(before_end), before_end[:, None]),
        "by query": (by_query, by_query > 0),
    }


@pytest.mark.parametrize("mask", ["none", "ends", "by key", "by query"])
@pytest.mark.parametrize(("past", "causal"), [(0, 0), (0, 1), (2, 0), (2, 1)])
def test_multi_head_attention(check, mask, past, causal):
    draw, (given, kept) = Draw(), padding_masks(past + 3)[mask]
    q, k, v, bias, added = draw(2, 3, 16), draw(2, 3, 16), draw(2, 3, 16), draw(3, 16), draw(1, 2, 3, past + 3)
    pasts = [draw(2, 2, past, 8) for _ in "kv"]
    heads = [split(x + row, 2) for x, row in zip((q, k, v), bias, strict=True)]
    present = [np.concatenate(parts, 2) for parts in zip(pasts, heads[1:], strict=True)]
    closed = np.where(np.tri(3, past + 3, past, bool) | (not causal), 0, -np.inf)
    output = attend(heads[0], *present, np.where(kept, 0, -1e4)[:, None] + added + closed)
    arguments = [q, k, v, bias.ravel(), given, added, *pasts * (past > 0)]
    check("com.microsoft.MultiHeadAttention", arguments, [merge(output), *present], num_heads=2, unidirectional=causal)


@pytest.mark.parametrize("form", ["cached", "packed KV", "packed QKV"])
def test_multi_head_attention_takes_heads_that_are_apart(check, form):
    parts = Draw()(2, 5, 2, 3, 8)
    q, k, v = parts.transpose(3, 0, 2, 1, 4).copy()
    arguments = {"cached": [merge(q), k, v], "packed KV": [merge(q), parts[:, :, :, 1:].copy()], "packed QKV": [parts]}
    expected = [merge(attend(q, k, v, scale=0.5))]
    check("com.microsoft.MultiHeadAttention", arguments[form], expected, form == "cached", num_heads=2, scale=0.5)


def test_one_unidirectional_query_sees_every_key(check):
    op, options = "com.microsoft.MultiHeadAttention", {"num_heads": 2, "unidirectional": 1}
    q, (k, v) = Draw()(1, 2, 2, 8), Draw(1)(2, 1, 2, 5, 8)
    check(op, [merge(q[:, :, :1]), k, v], [merge(attend(q[:, :, :1], k, v))], **options)
    with pytest.raises(keel.InputError, match="unidirectional, with 2 queries and 5 new keys"):
        check.run(*one_node(op, [merge(q), k, v], **options))


@pytest.mark.parametrize("mask", padding_masks(3))
@pytest.mark.parametrize("past", [0, 2])
def test_attention_with_its_projection(check, mask, past):
    draw, (given, kept), widths = Draw(), padding_masks(past + 3)[mask], [16, 16, 16 if past else 8]
    x, weights, bias, pasts = draw(2, 3, 12), draw(12, sum(widths)) / 4, draw(sum(widths)), draw(2, 2, 2, past, 8)
    q, k, v = (split(part, 2) for part in np.split(x @ weights + bias, [16, 32], -1))
    if past:
        k, v = np.concatenate([pasts, [k, v]], 3)
    closed = np.where(np.tri(3, past + 3, past, bool) | (not past), 0, -np.inf)
    expected = [merge(attend(q, k, v, np.where(kept, 0, -1e4)[:, None] + closed))]
    arguments = [x, weights, bias, given, pasts if past else None]
    options = {"unidirectional": 1} if past else {"qkv_hidden_sizes": widths}
    expected += [np.stack([k, v])] if past else []
    check("com.microsoft.Attention", arguments, expected, constant=(1, 2), num_heads=2, **options)


@pytest.mark.parametrize(("interleaved", "pairs"), [(0, 8), (1, 8), (0, 4)])
@pytest.mark.parametrize("form", ["listed", "an offset", "heads apart"])
def test_rotary_embedding(check, interleaved, pairs, form):
    x, (cos, sin) = Draw()(2, 3, 5, 16), tables(pairs)
    positions = np.arange(4, 9)[None] if form == "an offset" else np.int64([[3, 1, 4, 1, 5], [9, 2, 6, 5, 23]])
    y = rotate(x, cos[positions], sin[positions], interleaved)
    x, y = (x, y) if form == "heads apart" else (merge(x), merge(y))
    options = {"interleaved": interleaved} | ({"num_heads": 3, "rotary_embedding_dim": 8} if pairs == 4 else {})
    given = np.int64([4]) if form == "an offset" else positions
    check("com.microsoft.RotaryEmbedding", [x, given, cos, sin], [y], constant=(2, 3), **options)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize(("layout", "streams"), [(0, "00001122"), (1, "01201200")])
def test_multimodal_rotary_embedding(check, interleaved, layout, streams):
    x, (cos, sin), positions = Draw()(2, 3, 5, 16), tables(8), Draw().random.integers(0, 24, (3, 2, 5))
    place = positions[list(map(int, streams))].transpose(1, 2, 0), np.arange(8)
    y = rotate(x, cos[place], sin[place], interleaved)
    options = {"interleaved": interleaved, "mrope_layout": layout, "mrope_section": [4, 2, 2], "num_heads": 3}
    check("com.microsoft.MRotaryEmbedding", [merge(x), positions, cos, sin], [merge(y)], constant=(2, 3), **options)


def reference(op, arguments, outputs, opset, **attributes):
    """NumPy's result, by the onnx package."""
    model, inputs = one_node(op, arguments, outputs, opset=opset, **attributes)
    return onnx.reference.ReferenceEvaluator(model).run(None, inputs)


@pytest.mark.parametrize("counts", [[7, 7], [2, 6], [0, 0]])
@pytest.mark.parametrize(
    "window", [{}, {"is_causal": 1}, {"left_window_size": 1, "right_window_size": 1}, {"left_window_size": 0}]
)
def test_the_band_of_standard_attention(check, counts, window):
    """The node tests have the rest of this op."""
    draw = Draw()
    arguments = [draw(2, 4, 3, 8), draw(2, 2, 9, 8), draw(2, 2, 9, 4), draw(3, 7) > -1, None, None, np.int64(counts)]
    options = {"opset": 25, "qk_matmul_output_mode": 3, **window}
    check("Attention", arguments, reference("Attention", arguments, 4, **options), host=False, **options)


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
@pytest.mark.parametrize(("query_heads", "decays"), [(2, 1), (4, 8)])
def test_linear_attention(check, rule, query_heads, decays):
    draw = Draw()
    arguments = [draw(2, 5, query_heads * 8), draw(2, 5, 16) / 3, draw(2, 5, 8), draw(2, 2, 8, 4)]
    arguments += [-abs(draw(2, 5, 2 * decays)) if "gated" in rule else None]
    arguments += [abs(draw(2, 5, 2)) / 2] * ("delta" in rule)
    options = {"q_num_heads": query_heads, "kv_num_heads": 2, "update_rule": rule}
    check(
        "com.microsoft.LinearAttention", arguments, reference("LinearAttention", arguments, 2, 29, **options), **options
    )


def test_linear_attention_in_kernels(core, opencl, tmp_path):
    draw = Draw()
    arguments = [draw(1, 5, 32), draw(1, 5, 32) / 4, draw(1, 5, 64), draw(1, 4, 16, 16), -abs(draw(1, 5, 4))]
    arguments += [abs(draw(1, 5, 1)) / 2]
    options = {"opset": 29, "q_num_heads": 2, "kv_num_heads": 2, "v_num_heads": 4}
    expected = reference("LinearAttention", arguments, 3, **options)
    Checker(core, opencl, tmp_path)("LinearAttention", arguments, expected, host=False, **options)


@pytest.mark.parametrize(("tokens", "dilation", "channels_last"), [(1, 1, 0), (6, 2, 0), (2, 1, 1)])
def test_causal_convolution(check, tokens, dilation, channels_last):
    draw, options = Draw(), {"activation": "silu", "dilation": dilation}
    arguments = [draw(2, 5, tokens), draw(5, 1, 4), draw(5), draw(2, 5, 3 * dilation)]
    expected = reference("CausalConvWithState", arguments, 2, 29, **options)
    if channels_last:
        arguments[0], arguments[3], *expected = (x.swapaxes(1, 2).copy() for x in (*arguments[::3], *expected))
    check("com.microsoft.CausalConvWithState", arguments, expected, channels_last=channels_last, **options)
