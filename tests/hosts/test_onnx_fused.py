"""The fused ops and the block-quantised weights of com.microsoft, against NumPy and the host's CPU provider."""

import math

import keel
import numpy as np
import onnx
import pytest
from onnx_checks import TOLERANCES, Checker, Draw, layer_norm, rms_norm
from onnx_models import assert_same, on_host, one_node

MS = "com.microsoft."
erf = np.vectorize(math.erf)


@pytest.fixture
def check(core, tmp_path):
    return Checker(core, "cpu", tmp_path)


def gelu(x):
    return x * (1 + erf(x / 2**0.5)) / 2


def fast_gelu(x):
    return x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2


def silu(x, factor=1.0):
    return x / (1 + np.exp(-factor * x))


def packed(codes, bits):
    """Along the last axis, lowest bits first, and each row in whole bytes."""
    rows = np.unpackbits(np.uint8(codes)[..., None], -1, bits, "little").reshape(*codes.shape[:-1], -1)
    return np.packbits(rows, -1, "little")


def n_bits_case(bits, zeros, depth=96, rows=3):
    """The arguments of a MatMulNBits, its attributes and its result."""
    draw, blocks = Draw(), math.ceil(depth / 32)
    codes, points = (draw.random.integers(0, 2**bits, (20, blocks, size)) for size in (32, 1))
    x, scales, bias = draw(2, rows, depth), draw(20, blocks) / 2**bits, draw(20)
    points = {"none": 2 ** (bits - 1), "packed": points, "real": np.float32(points + 0.25)}[zeros]
    weights = ((codes - points) * scales[..., None]).reshape(20, -1)[:, :depth]
    given = None if zeros == "none" else points[..., 0] if zeros == "real" else packed(points[..., 0], bits)
    attributes = {"K": depth, "N": 20, "bits": bits, "block_size": 32, "constant": (1, 2, 3, 5)}
    return [x, packed(codes, bits), scales, given, None, bias], attributes, x @ weights.T + bias


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zeros", ["none", "packed", "real"])
@pytest.mark.parametrize("depth", [96, 72])
def test_matmul_n_bits(check, bits, zeros, depth):
    arguments, attributes, expected = n_bits_case(bits, zeros, depth)
    check(MS + "MatMulNBits", arguments, [expected], host=zeros != "real" or bits == 4, **attributes)


@pytest.mark.parametrize(("bits", "zeros", "depth"), [(2, "none", 96), (4, "packed", 72), (8, "none", 96)])
def test_matmul_n_bits_sums_integers_at_accuracy_level_4(core, opencl, tmp_path, bits, zeros, depth):
    arguments, attributes, expected = n_bits_case(bits, zeros, depth)
    model, inputs = one_node(MS + "MatMulNBits", arguments, accuracy_level=4, **attributes)
    check = Checker(core, opencl, tmp_path)
    step = check.steps(model, inputs)[-1]
    assert (step.op, step.device, step.used.src) == ("fully_connected", opencl, keel.Precision.q8)
    # Each activation is off by at most 1/254 of the largest in its group.
    assert np.linalg.norm(check.run(model, inputs)[0] - expected) < 0.01 * np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bits": 3}, "bits is 3"),
        ({"N": 21}, r"does not hold u4 codes of shape \[21,3,32\]"),
        ({"K": 95}, "and K is 95"),
        ({"block_size": 0}, "block_size is 0"),
        ({"accuracy_level": 5}, "accuracy_level is 5"),
        ({"constant": (2, 3)}, "constant"),
    ],
)
def test_matmul_n_bits_refuses_what_does_not_fit(check, change, message):
    arguments, attributes, _ = n_bits_case(4, "packed")
    with pytest.raises(keel.InputError, match=message):
        check.run(*one_node(MS + "MatMulNBits", arguments, **attributes | change))


FP4 = np.array([0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4])
NF4 = [-1, -0.6961928, -0.5250731, -0.3949175, -0.2844414, -0.1847734, -0.09105, 0]
NF4 += [0.0795803, 0.1609302, 0.2461123, 0.3379152, 0.4407098, 0.562617, 0.7229568, 1]


@pytest.mark.parametrize("kind", [0, 1], ids=["fp4", "nf4"])
def test_matmul_bnb4(check, kind):
    draw = Draw()
    x, codes, scales = draw(3, 64), draw.random.integers(0, 16, (40, 32), np.uint8), draw(40)
    weights = (np.array([[*FP4, *-FP4], NF4])[kind][codes] * scales[:, None]).reshape(20, 64)
    arguments = [x, (codes[:, ::2] << 4 | codes[:, 1::2]).ravel(), scales]
    check(MS + "MatMulBnb4", arguments, [x @ weights.T], constant=(1, 2), K=64, N=20, block_size=32, quant_type=kind)


@pytest.mark.parametrize("kind", ["u2 in bytes", "u4 in bytes", "u8 in bytes", "u4", "i4"])
@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("length", [48, 40])
def test_gather_block_quantized(check, kind, has_zeros, length):
    draw, bits, lowest, is_bytes = Draw(), int(kind[1]), -8 * (kind == "i4"), "bytes" in kind
    codes, zeros = (draw.random.integers(lowest, lowest + 2**bits, (32, size)) for size in (length, 3))
    scales, indices = draw(32, 3), np.int64([[3, -1], [0, 31]])
    points = zeros if has_zeros else np.full_like(zeros, 2 ** (bits - 1) * is_bytes)
    table = (codes - points.repeat(16, 1)[:, :length]) * scales.repeat(16, 1)[:, :length]
    narrow = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4 if lowest else onnx.TensorProto.UINT4)
    codes, zeros = (packed(x, bits) if is_bytes else x.astype(narrow) for x in (codes, zeros))
    arguments = [codes, indices, scales, zeros if has_zeros else None]
    options = {"constant": (0, 2, 3), "bits": bits, "block_size": 16}
    check(MS + "GatherBlockQuantized", arguments, [table[indices]], **options)
    assert [step.op for step in check.steps(*one_node(MS + "GatherBlockQuantized", arguments, **options))] == [
        "embedding"
    ]


@pytest.mark.parametrize("op", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
@pytest.mark.parametrize("has_biases", [False, True])
def test_skip_norms(check, op, has_biases):
    draw, is_rms = Draw(), "Simplified" in op
    x, skip, (gain, beta, bias) = draw(2, 3, 8), draw(1, 3, 8), draw(3, 8)
    total = x + skip + bias * has_biases
    normed = rms_norm(total, 0.25) * gain if is_rms else layer_norm(total, 0.25) * gain + beta * has_biases
    model, inputs = one_node(MS + op, [x, skip, gain, *[beta, bias][is_rms:] * has_biases], 4, epsilon=0.25)
    model.graph.node[0].output[1:3] = ["", ""]
    del model.graph.output[1:3]
    for results in check.run(model, inputs), on_host(model, inputs):
        assert_same(results, [np.float32(normed), total], **TOLERANCES)


def test_simplified_layer_normalization(check):
    x, gain = Draw()(2, 3, 4), Draw(1)(3, 4)
    expected = rms_norm(x.reshape(2, 12), 0.25).reshape(x.shape) * gain
    check("SimplifiedLayerNormalization", [x, gain], [expected], axis=1, epsilon=0.25)


@pytest.mark.parametrize("is_full", [False, True])
def test_embed_layer_normalization(check, is_full):
    draw = Draw()
    words, places, kinds, (gain, beta) = draw(9, 8), draw(6, 8), draw(2, 8), draw(2, 8)
    ids, segments, positions = (draw.random.integers(0, count, (2, 4), np.int32) for count in (9, 2, 6))
    mask = np.int32([[1, 1, 1, 1], [1, 1, 0, 0]])
    arguments = [ids, segments, words, places, kinds, gain, beta, mask, positions]
    total = words[ids] + places[positions] + kinds[segments]
    if not is_full:
        arguments, total = [ids, None, words, places, None, gain, beta], words[ids] + places[:4]
    expected = [layer_norm(total, 0.25) * gain + beta, np.int32([4, 2]) * is_full, total]
    check(MS + "EmbedLayerNormalization", arguments, expected, epsilon=0.25)


@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize("skip_shape", [None, (2, 6), (2, 6, 3, 4)])
def test_group_norms(check, channels_last, skip_shape):
    def laid_out(image):
        return image.transpose(0, 2, 3, 1).copy() if channels_last and image.ndim == 4 else image

    draw = Draw()
    x, (gain, beta, bias) = draw(2, 6, 3, 4), draw(3, 6, 1, 1)
    skip = draw(*skip_shape or [1])
    total = x + skip.reshape(*skip.shape, *[1] * (4 - skip.ndim)) + bias if skip_shape else x
    normed = layer_norm(total.reshape(2, 3, -1), 0.25).reshape(x.shape) * gain + beta
    arguments = [laid_out(x), gain.ravel(), beta.ravel(), *([laid_out(skip), bias.ravel()] if skip_shape else [])]
    op, expected = ("SkipGroupNorm", [silu(normed), total]) if skip_shape else ("GroupNorm", [normed])
    options = {"groups": 3, "epsilon": 0.25, "activation": len(expected) - 1, "channels_last": channels_last}
    check(MS + op, arguments, [laid_out(each) for each in expected], host=False, **options)


def test_gelus_and_biases(check):
    draw = Draw()
    x, bias, skip, weights = 2 * draw(2, 3, 8), draw(8), draw(2, 3, 8), draw(8, 8)
    check(MS + "Gelu", [x], [gelu(x)])
    check(MS + "BiasGelu", [x, bias], [gelu(x + bias)])
    check(MS + "FastGelu", [x], [fast_gelu(x)])
    check(MS + "FastGelu", [x, bias], [fast_gelu(x + bias)])
    check(MS + "QuickGelu", [x], [silu(x, 1.702)])
    check(MS + "QuickGelu", [x], [silu(x)], alpha=1.0)
    check(MS + "BiasAdd", [x, bias, skip], [x + bias + skip], host=False)
    check(MS + "BiasSplitGelu", [x, bias], [(x + bias)[..., :4] * gelu(x + bias)[..., 4:]], host=False)
    check(MS + "GemmFastGelu", [x, weights, bias], [fast_gelu(x @ weights + bias)], host=False)


def test_gates(check):
    (x, y), (first, second) = Draw()(2, 2, 3, 8), Draw(1)(2, 8)
    opened, normed = 1 / (1 + np.exp(-y)), (rms_norm(x.reshape(-1, 4), 0.25) * first[:4]).reshape(x.shape)
    check(MS + "GatedAdd", [x, y, y[..., :1].copy()], [x + y * y[..., :1]])
    check(MS + "GatedRMSNorm", [x, first[:4], y], [normed * silu(y)], epsilon=0.25)
    check(MS + "GatedRMSNorm", [x, first[:4], y], [normed * opened], epsilon=0.25, activation="sigmoid")
    check(MS + "LinearAttentionGate", [x, first, second, y], [second * np.logaddexp(x + first, 0), opened])


@pytest.mark.parametrize("flags", ["", "transA", "transB transBatchA", "transA transBatchA transBatchB"])
def test_fused_matmul(check, flags):
    def operand(x, side):
        x = x.swapaxes(-1, -2) if f"trans{side}" in flags.split() else x
        return (np.moveaxis(x, -2, 0) if f"transBatch{side}" in flags else x).copy()

    a, b = Draw()(2, 3, 4, 5), Draw(1)(2, 3, 5, 6)
    options = dict.fromkeys(flags.split(), 1)
    check(MS + "FusedMatMul", [operand(a, "A"), operand(b, "B")], [a @ b / 2], alpha=0.5, **options)


ACTIVATIONS = {
    "Relu": ([], lambda x: np.maximum(x, 0)),
    "Tanh": ([], np.tanh),
    "Sigmoid": ([], lambda x: 1 / (1 + np.exp(-x))),
    "LeakyRelu": ([0.3], lambda x: np.where(x < 0, 0.3 * x, x)),
    "HardSigmoid": ([0.3, 0.4], lambda x: np.clip(0.3 * x + 0.4, 0, 1)),
    "Clip": ([-1.0, 2.0], lambda x: np.clip(x, -1, 2)),
    "HardSwish": ([], lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    "Elu": ([0.3], lambda x: np.where(x < 0, 0.3 * np.expm1(x), x)),
    "Softplus": ([], lambda x: np.logaddexp(x, 0)),
}


def convolved(image, filters, bias):
    patches = np.lib.stride_tricks.sliding_window_view(image, filters.shape[2:], (2, 3))
    return np.einsum("ncyxij,ocij->noyx", patches, filters) + bias[:, None, None]


@pytest.mark.parametrize("name", [name for name in ACTIVATIONS if name not in ("Elu", "Softplus")])
def test_fused_convolution(check, name):
    draw, (numbers, function) = Draw(), ACTIVATIONS[name]
    arguments = [draw(2, 3, 5, 6), draw(4, 3, 2, 3), draw(4), draw(2, 4, 4, 4)]
    options = {"activation": name} | ({"activation_params": numbers} if numbers else {})
    check(MS + "FusedConv", arguments, [function(convolved(*arguments[:3]) + arguments[3])], **options)


@pytest.mark.parametrize("name", [name for name in ACTIVATIONS if name not in ("Clip", "HardSwish")])
def test_fused_gemm(check, name):
    draw, (numbers, function) = Draw(), ACTIVATIONS[name]
    a, b, c = draw(3, 4), draw(5, 4), draw(5)
    options = dict(zip(("activation_alpha", "activation_beta"), numbers, strict=False))
    check(MS + "FusedGemm", [a, b, c], [function(a @ b.T + 2 * c)], activation=name, transB=1, beta=2.0, **options)


def test_convolution_with_its_channels_last(check):
    draw = Draw()
    image, filters, bias = draw(2, 3, 5, 6), draw(4, 3, 2, 3), draw(4)
    x, w, y = (each.transpose(0, 2, 3, 1).copy() for each in (image, filters, convolved(image, filters, bias)))
    check(MS + "NhwcConv", [x, w, bias], [y], host=False, constant=(1, 2))


# Each is as PyTorch exports it, with the kinds of the steps that Keel should make of it.
EXPORTED = {
    "a layer norm and GELU": (
        """mean = ReduceMean<axes=[-1]>(x) centred = Sub(x, mean) squares = Pow(centred, two)
        variance = ReduceMean<axes=[-1]>(squares) shifted = Add(variance, half) deviation = Sqrt(shifted)
        n = Div(centred, deviation) s = Div(n, root) e = Erf(s) p = Add(e, one) m = Mul(n, p) y = Mul(m, half)""",
        ["norm"],
    ),
    "T5's norm": (
        """wide = Cast<to=1>(x) squares = Pow(wide, two) variance = ReduceMean<axes=[-1]>(squares)
        shifted = Add(variance, half) deviation = Sqrt(shifted) inverse = Div(one, deviation) y = Mul(wide, inverse)""",
        ["norm"],
    ),
    "RoPE": (
        """low = Slice(x, start, middle, last) high = Slice(x, middle, end, last) negated = Neg(high)
        turned = Concat<axis=-1>(negated, low) a = Mul(x, k) b = Mul(turned, v) y = Add(a, b)""",
        ["rope"],
    ),
    "scaled_dot_product_attention": (
        """sizes = Shape(x) size = Slice(sizes, last, end) real = Cast<to=1>(size) r = Sqrt(real) scale = Div(one, r)
        s = Sqrt(scale) t = Transpose<perm=[0,1,3,2]>(k) a = Mul(x, s) b = Mul(t, s) scores = MatMul(a, b)
        masked = Add(scores, mask) w = Softmax<axis=-1>(masked) bad = IsNaN(w) safe = Where(bad, zero, w)
        y = MatMul(safe, v)""",
        ["attention"],
    ),
    "heads in the batch": (
        """q3 = Reshape(x, rows) k3 = Reshape(k, rows) v3 = Reshape(v, rows) t = Transpose<perm=[0,2,1]>(k3)
        scores = MatMul(q3, t) parted = Reshape(scores, apart) masked = Add(parted, mask)
        joined = Reshape(masked, together) w = Softmax<axis=-1>(joined) y = MatMul(w, v3)""",
        ["attention"],
    ),
}


@pytest.mark.parametrize("name", EXPORTED)
def test_what_exporters_write_becomes_one_step(check, name):
    nodes, kinds = EXPORTED[name]
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 14]>
        m (float[B,3,5,8] x, float[B,3,5,8] k, float[B,3,5,8] v, float[B,1,5,5] mask) => (y)
        <float zero = {{0}}, float half = {{0.5}}, float one = {{1}}, float two = {{2}}, float root = {{1.4142135}},
         int64[1] start = {{0}}, int64[1] middle = {{4}}, int64[1] end = {{8}}, int64[1] last = {{-1}},
         int64[3] rows = {{-1,5,8}}, int64[4] apart = {{-1,3,5,5}}, int64[3] together = {{-1,5,5}}> {{ {nodes} }}""")
    inputs = dict(zip("xkv", Draw()(3, 2, 3, 5, 8), strict=True)) | {"mask": Draw(1)(2, 1, 5, 5)}
    if "IsNaN" in nodes:
        inputs["mask"][0, 0, 2] = -np.inf
    assert_same(check.run(model, inputs), on_host(model, inputs), **TOLERANCES)
    assert [step.op for step in check.steps(model, inputs)] == kinds


def test_reshapes_that_do_more_than_part_the_heads_run_as_written(check):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 14]>
        m (float[B,T,8] x, float[P,Q,R,T] mask) => (y) <int64[1] rest = {-1}, int64[1] two = {2}> {
            t = Transpose<perm=[0,2,1]>(x) scores = MatMul(x, t) apart = Shape(mask) parted = Reshape(scores, apart)
            masked = Add(parted, mask) sizes = Shape(x) zero = Sub(two, two) first = Slice(sizes, zero, two)
            together = Concat<axis=0>(first, rest) joined = Reshape(masked, together) w = Softmax<axis=-1>(joined)
            y = MatMul(w, x) }""")
    inputs = {"x": Draw()(6, 4, 8), "mask": Draw()(6, 2, 2, 4)}
    assert_same(check.run(model, inputs), on_host(model, inputs), **TOLERANCES)
