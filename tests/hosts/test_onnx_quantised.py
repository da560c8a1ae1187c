"""ONNX's quantised ops. On AVX2 the host's products of full-range codes saturate, so ONNX's reference judges those."""

import keel
import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from onnx_models import assert_same, make_model, on_host, on_keel, one_node, save

F, U8, I8 = np.float32, np.uint8, np.int8
node = helper.make_node


def codes(dtype, *shape, bits=8):
    low = -(2 ** (bits - 1)) if dtype == I8 else 0
    return np.random.default_rng([len(shape), *shape]).integers(low, low + 2**bits, shape).astype(dtype)


def reals(*shape):
    return np.random.default_rng(shape).uniform(-1, 3, shape).astype(F)


def powers(*shape):
    return F(2.0 ** np.random.default_rng(shape).integers(-9, -6, shape))


def run(core, device, model, inputs, folder):
    """The results, and the kinds of the steps."""
    request = core.compile_model(save(model, folder), device).create_infer_request()
    return list(request.infer(inputs).to_tuple()), [step.op for step in request.explain()]


MATMULS = {
    "full range": [codes(U8, 2, 5, 1100), np.full((1100, 19), 127, I8), U8(0), None],
    "zero points": [codes(I8, 5, 37), codes(U8, 37, 19), I8(-3), codes(U8, 19)],
    "batches": [codes(U8, 2, 1, 5, 6), codes(I8, 3, 6, 4), U8(9), codes(I8, 3, 1, 4)],
    "a zero point for each row": [codes(U8, 5, 6), codes(I8, 6, 4), codes(U8, 5, 1), I8(2)],
    "vectors": [codes(U8, 6), codes(I8, 6), U8(7), I8(2)],
    "six axes": [codes(U8, 2, 1, 2, 3, 2, 8), codes(I8, 8, 4), None, None],
}


@pytest.mark.parametrize("constant", [(), (1, 3)])
@pytest.mark.parametrize("name", MATMULS)
def test_matmul_integer_is_exact(core, tmp_path, name, constant):
    a, b, a_zero, b_zero = (np.int64(0 if each is None else each) for each in MATMULS[name])
    model, inputs = one_node("MatMulInteger", MATMULS[name], constant=constant)
    assert_same(on_keel(core, "cpu", model, inputs, tmp_path), [np.asarray((a - a_zero) @ (b - b_zero), np.int32)])


@pytest.mark.parametrize("constant", [(), (1, 3)])
@pytest.mark.parametrize("group", [1, 3])
def test_conv_integer_is_exact(core, tmp_path, group, constant):
    x, w, x_zero, w_zeros = codes(U8, 2, 6, 7, 5), codes(I8, 9, 6 // group, 3, 2), U8(77), codes(I8, 9)
    window = {"group": group, "pads": [1, 0, 2, 1], "strides": [2, 1], "dilations": [1, 2]}
    # These sums are below 2^24, so floats hold them.
    [right] = on_host(*one_node("Conv", [F(x) - x_zero, F(w) - w_zeros.reshape(-1, 1, 1, 1)], **window))
    model, inputs = one_node("ConvInteger", [x, w, x_zero, w_zeros], constant=constant, **window)
    assert_same(on_keel(core, "cpu", model, inputs, tmp_path), [np.int32(right)])


def test_a_dynamic_layer_is_three_steps(core, device, tmp_path):
    nodes = [
        node("DynamicQuantizeLinear", ["x"], ["codes", "scale", "zero"]),
        node("MatMulInteger", ["codes", "w", "zero", "w_zeros"], ["sums"]),
        node("Cast", ["sums"], ["floats"], to=TensorProto.FLOAT),
        node("Mul", ["scale", "w_scales"], ["scales"]),
        node("Mul", ["floats", "scales"], ["product"]),
        node("Add", ["bias", "product"], ["y"]),
    ]
    inputs = {"x": reals(2, 5, 40)}
    constants = {"w": codes(I8, 40, 19), "w_zeros": np.zeros(19, I8), "w_scales": powers(19), "bias": reals(19)}
    model = make_model(nodes, inputs, ["y"], constants)
    results, steps = run(core, device, model, inputs, tmp_path)
    assert_same(results, ReferenceEvaluator(model).run(None, inputs))
    assert steps == ["code_range", "elementwise", "integer_convolution"]


@pytest.mark.parametrize("dtype", [U8, I8])
def test_a_qdq_network_keeps_codes_between_its_layers(core, tmp_path, dtype):
    nodes, constants = [], {"flat": np.int64([2, -1])}

    def pair(name, step, zero):
        constants.update({f"{name}.s": F(step), f"{name}.z": dtype(zero + np.iinfo(dtype).min)})
        nodes.append(node("QuantizeLinear", [name, f"{name}.s", f"{name}.z"], [f"{name}.q"]))
        nodes.append(node("DequantizeLinear", [f"{name}.q", f"{name}.s", f"{name}.z"], [f"{name}.d"]))
        return f"{name}.d"

    def weights(name, *shape):
        constants.update({f"{name}.q": codes(I8, *shape), f"{name}.s": powers(shape[0])})
        nodes.append(node("DequantizeLinear", [f"{name}.q", f"{name}.s"], [name], axis=0))
        return name

    def layer(op, *arguments, **attributes):
        nodes.append(node(op, arguments, [f"t{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    stem = pair(layer("Conv", pair("x", 2**-6, 64), weights("w", 16, 3, 3, 3), pads=[1] * 4), 2**-3, 99)
    pooled = pair(layer("MaxPool", stem, kernel_shape=[2, 2], strides=[2, 2]), 2**-3, 99)
    wide = pair(layer("Conv", pooled, weights("wide", 32, 8, 1, 1), group=2), 2**-2, 128)
    depthwise = pair(layer("Conv", wide, weights("depthwise", 32, 1, 3, 3), group=32), 2**-1, 128)
    y = layer("Gemm", pair(layer("Reshape", depthwise, "flat"), 2**-1, 128), weights("head", 5, 32), transB=1)
    inputs = {"x": reals(2, 3, 6, 6)}
    model = make_model(nodes, inputs, [y], constants)
    results, steps = run(core, "cpu", model, inputs, tmp_path)
    assert_same(results, on_host(model, inputs), rtol=0, atol=0)
    product = "integer_convolution"
    assert steps == ["elementwise", product, "pooling", product, "convolution", product]


@pytest.mark.parametrize("data_type", ["INT4", "UINT4", "INT8", "UINT16", "FLOAT8E4M3FN"])
@pytest.mark.parametrize("depth", [64, 40])
def test_weights_in_blocks(core, tmp_path, data_type, depth):
    dtype = helper.tensor_dtype_to_np_dtype(getattr(TensorProto, data_type))
    w, scales, x = codes(U8, depth, 19, bits=3), powers(2, 19), reals(3, depth)
    zeros = codes(U8, 2, 19, bits=2) * ("INT" in data_type)
    nodes = [node("DequantizeLinear", ["q", "s", "z"], ["w"], axis=0, block_size=32), node("MatMul", ["x", "w"], ["y"])]
    model = make_model(nodes, {"x": x}, ["y"], {"q": F(w).astype(dtype), "s": scales, "z": F(zeros).astype(dtype)})
    block = np.arange(depth) // 32
    results = on_keel(core, "cpu", model, {"x": x}, tmp_path, EXECUTION_MODE_HINT="ACCURACY")
    assert_same(results, [x @ ((F(w) - zeros[block]) * scales[block])])
    # Only packed weights make q8 the default.
    request = core.compile_model(save(model, tmp_path), "cpu", {"KEEL_NARROWEST": "YES"}).create_infer_request()
    request.infer({"x": x})
    [step] = request.explain()
    assert (step.used.src == keel.Precision.q8) == (data_type != "UINT16")


IN, OTHER, OUT = [F(2**-5), U8(100)], [F(2**-4), U8(7)], [F(2**-3), U8(90)]
IMAGE, ROWS, MATRIX, BIAS = codes(U8, 2, 4, 5, 6), codes(U8, 3, 12), codes(I8, 12, 6, bits=7), np.int32(codes(I8, 6))
FILTERS = [codes(I8, 6, 4, 3, 3, bits=7), powers(6) / 4, np.zeros(6, I8)]
LAST = np.ascontiguousarray(IMAGE.transpose(0, 2, 3, 1))
HOST_CASES = [
    ("QLinearConv", [IMAGE, *IN, *FILTERS, *OUT, BIAS], {"pads": [1, 1, 1, 1]}),
    ("QLinearMatMul", [ROWS, *IN, MATRIX, powers(6), np.zeros(6, I8), *OUT], {}),
    ("com.microsoft.QLinearConv", [LAST, *IN, *FILTERS, *OUT, BIAS], {"channels_last": 1}),
    ("com.microsoft.QGemm", [ROWS, *IN, MATRIX.T, powers(6), np.zeros(6, I8), BIAS, *OUT], {"transB": 1, "alpha": 0.5}),
    ("com.microsoft.QGemm", [ROWS.T, *IN, MATRIX, F(0.01), I8(0)], {"transA": 1}),
    ("com.microsoft.DynamicQuantizeMatMul", [reals(2, 3, 12), MATRIX, powers(6), I8(1), reals(6)], {}),
    ("com.microsoft.MatMulIntegerToFloat", [ROWS, MATRIX, IN[0], powers(6), IN[1], None, reals(6)], {}),
    (
        "com.microsoft.QAttention",
        [codes(U8, 2, 3, 8), codes(I8, 8, 24, bits=7), reals(24), IN[0], powers(24), np.int32([3, 2]), IN[1]],
        {"num_heads": 2},
    ),
    ("com.microsoft.QLinearAdd", [IMAGE, *IN, codes(U8, 6), *OTHER, F(0.0713), U8(3)], {}),
    ("com.microsoft.QLinearMul", [IMAGE, *IN, codes(U8, 6), *OTHER, *OUT], {}),
    ("com.microsoft.QLinearConcat", [*OUT, ROWS, *IN, codes(U8, 3, 2), *OUT], {"axis": -1}),
    ("com.microsoft.QLinearWhere", [ROWS > 99, ROWS, *IN, codes(U8, 12), *OTHER, *OUT], {}),
    ("com.microsoft.QLinearSigmoid", [ROWS, *IN, F(2**-8), U8(0)], {}),
    ("com.microsoft.QLinearLeakyRelu", [ROWS, *IN, *OUT], {"alpha": 0.25}),
    ("com.microsoft.QLinearSoftmax", [IMAGE, *IN, F(2**-8), U8(0)], {"axis": 1, "opset": 13}),
    ("com.microsoft.QLinearSoftmax", [IMAGE, *IN, F(2**-8), U8(0)], {"axis": 2, "opset": 11}),
    ("com.microsoft.QLinearAveragePool", [IMAGE, *IN, *IN], {"kernel_shape": [3, 3]}),
    (
        "com.microsoft.QLinearAveragePool",
        [IMAGE, *IN, *IN],
        {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1, "count_include_pad": 1},
    ),
    ("com.microsoft.QLinearGlobalAveragePool", [LAST, *IN, F(0.031), U8(99)], {"channels_last": 1}),
]


@pytest.mark.parametrize(("op", "arguments", "attributes"), HOST_CASES, ids=[case[0] for case in HOST_CASES])
def test_an_operator_on_codes_matches_the_host(core, tmp_path, op, arguments, attributes):
    first = 2 if op.endswith("Concat") else 0
    model, inputs = one_node(op, arguments, constant=[place for place in range(len(arguments)) if place != first])
    model.graph.node[0].attribute.extend(helper.make_attribute(*each) for each in attributes.items())
    results, steps = run(core, "cpu", model, inputs, tmp_path)
    assert_same(results, on_host(model, inputs), atol=1e-5)
    assert ("integer_convolution" in steps) == any(word in op for word in ("Conv", "MatMul", "Gemm", "Attention"))


def test_nan_shows_in_a_dynamic_scale(core, tmp_path):
    model, inputs = one_node("DynamicQuantizeLinear", [F([1, np.nan, -1])], outputs=3)
    assert np.isnan(on_keel(core, "cpu", model, inputs, tmp_path)[1])


@pytest.mark.parametrize(
    ("op", "arguments", "attributes", "cause"),
    [
        ("QuantizeLinear", [reals(1, 4), powers(3)], {"axis": 0}, r"has shape \[3\], for axis 0"),
        ("QuantizeLinear", [reals(4), F(1)], {"output_dtype": TensorProto.INT4}, "takes i4 only as weights"),
        ("DequantizeLinear", [ROWS, powers(3, 2)], {"block_size": 4}, "blocks of 4 need"),
        ("DequantizeLinear", [ROWS, F(1), I8(0)], {}, "input 2 is i8, and must be u8"),
        ("MatMulInteger", [ROWS, MATRIX, None, MATRIX], {}, "for an operand of"),
        ("MatMulInteger", [ROWS, MATRIX.T], {}, "do not multiply"),
        ("ConvInteger", [F(IMAGE), FILTERS[0]], {}, "must be u8 or i8"),
    ],
)
def test_bad_input_is_refused_with_its_cause(core, tmp_path, op, arguments, attributes, cause):
    with pytest.raises(keel.Error, match=cause):
        on_keel(core, "cpu", *one_node(op, arguments, **attributes), tmp_path)
