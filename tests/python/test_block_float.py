"""Block floating point by its rules, and the MX formats against gfloat."""

import gfloat
import keel
import numpy as np
import pytest
from gfloat import formats
from ir import Ir

MX = {
    "mxint8": formats.format_info_mxint8,
    "mxfp8": formats.format_info_mxfp8_e4m3,
    "mxfp4": formats.format_info_mxfp4_e2m1,
}
CODE_TYPES = {"mxint8": "i8", "mxfp8": "f8e4m3", "mxfp4": "f4e2m1"}


@pytest.fixture(params=["cl:0", "cpu"])
def device(request, opencl):
    return request.param


def spread(seed, shape=(40, 96), binades=(-150, 127)):
    """Rows of every size that a float can have, with zeros among them."""
    random = np.random.default_rng(seed)
    sizes = 2.0 ** (random.integers(*binades, (shape[0], 1)) - random.integers(0, 8, shape))
    return np.float32(random.uniform(-1, 1, shape) * sizes * (random.random(shape) > 0.1))


@pytest.mark.parametrize(
    ("rule", "values", "count"), [("round", [6, 3, 1.25, -0.75, 0.25, 0], 1), ("flush", [6, 0, 0, 0, 0, 0], 5)]
)
def test_the_two_underflow_rules(device, rule, values, count):
    got, underflows = keel.bfp_quantize([6, 3, 1.3, -0.7, 0.3, 0.1], bits=6, block=32, underflow=rule, device=device)
    assert (got.tolist(), got.dtype, underflows) == (values, np.float32, count)


def test_saturation_zeros_and_a_short_last_block(device):
    x = [[7.9, -7.9, 0, 0, 1, np.inf, 0.001], [0, 0.001, np.nan, 1, 0.125, 4, 0]]
    got, underflows = keel.bfp_quantize(x, bits=6, block=2, device=device)
    right = [[7.75, -7.75, 0, 0, np.nan, np.nan, 2**-10], [0, 2**-10, np.nan, np.nan, 0, 4, 0]]
    np.testing.assert_array_equal(got, right)
    assert underflows == 1


@pytest.mark.parametrize("rule", ["round", "flush"])
def test_any_width_and_block_gives_the_same_bits_twice_and_on_both_devices(opencl, rule):
    for bits in range(2, 33):
        x, block = spread(bits), [1, 2, 7, 32, 50, 10**12][bits % 6]
        once, count = keel.bfp_quantize(x, bits, block, rule)
        assert count == np.sum((once == 0) & (x != 0))
        assert keel.bfp_quantize(x, bits, block, rule, opencl)[0].tobytes() == once.tobytes()
        assert keel.bfp_quantize(once, bits, block, rule)[0].tobytes() == once.tobytes()


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (2, 3, 4)])
def test_any_shape(device, shape):
    got, underflows = keel.bfp_quantize(np.ones(shape), device=device)
    assert (got.shape, got.sum(), underflows) == (shape, np.prod(shape), 0)


@pytest.mark.parametrize(
    "bad", [{"bits": 1}, {"bits": 33}, {"bits": 2.5}, {"bits": 2**70}, {"block": 0}, {"underflow": "up"}, {"x": "text"}]
)
def test_bad_arguments(bad):
    with pytest.raises(keel.InputError):
        keel.bfp_quantize(**{"x": [1.0], **bad})


@pytest.mark.parametrize("name", MX)
def test_random_blocks_round_as_in_gfloat(device, name):
    x = spread(1, (300, 32))
    right = np.array([gfloat.quantize_block(MX[name], row.astype(np.float64), gfloat.compute_scale_amax) for row in x])
    if name == "mxint8":
        bound = np.array([[gfloat.compute_scale_amax(0, row.astype(np.float64)) * 127 / 64] for row in x])
        right = np.maximum(right, -bound)
    np.testing.assert_array_equal(keel.mx_quantize(x, name, device)[0], right)


def mx_model(folder, name, codes, exponents):
    """NNCF's chain. `codes` is [N, blocks, 32]. One result is a matmul with the weights, and one is rows of them."""
    ir = Ir(folder)

    def constant(bits, element_type):
        flat = np.uint8(bits).ravel()
        layer = ir.const(flat[::2] | flat[1::2] << 4 if element_type == "f4e2m1" else flat)
        layer.find("data").attrib.update(element_type=element_type, shape=",".join(map(str, bits.shape)))
        return ir.op("Convert", layer, destination_type="f32")

    elements = constant(codes, CODE_TYPES[name])
    if name == "mxint8":
        elements = ir.op("Multiply", elements, 1 / 64)
    weights = ir.op("Multiply", elements, constant(exponents[..., None], "f8e8m0"))
    matrix = ir.op("Reshape", weights, [len(codes), codes[0].size], special_zero="false")
    product = ir.op("MatMul", ir.parameter("x", f"?,{codes[0].size}"), matrix, transpose_b="true", name="fc")
    return ir.save(product, ir.op("Gather", matrix, ir.parameter("rows", "?", "i64"), 0))


def decoded(name, codes, exponents):
    elements = np.array([gfloat.decode_float(MX[name].etype, code).fval for code in range(2 ** MX[name].etype.k)])
    scales = np.array([gfloat.decode_float(MX[name].stype, code).fval for code in range(256)])
    with np.errstate(over="ignore"):
        return np.float32(elements[codes] * scales[exponents][..., None]).reshape(len(codes), -1)


@pytest.mark.parametrize("name", MX)
def test_every_code_under_every_scale_decodes_as_in_gfloat(core, device, tmp_path, name):
    codes = np.broadcast_to(np.arange(256).reshape(8, 32) % 2 ** MX[name].etype.k, (256, 8, 32))
    exponents = np.broadcast_to(np.arange(256)[:, None], (256, 8))
    compiled = core.compile_model(mx_model(tmp_path, name, codes, exponents), device)
    rows = compiled({"x": np.zeros((1, 256)), "rows": np.arange(256)})[1]
    np.testing.assert_array_equal(rows, decoded(name, codes, exponents))


@pytest.mark.parametrize(("name", "src"), [("mxint8", "q8"), ("mxint8", "q4"), ("mxfp4", "q8"), ("mxfp8", "q8")])
@pytest.mark.parametrize("rows", [1, 9])
def test_shared_exponent_activations_times_mx_weights(core, device, tmp_path, name, src, rows):
    random = np.random.default_rng(2)
    codes, exponents = random.integers(0, 2 ** MX[name].etype.k, (19, 3, 32)), random.integers(120, 130, (19, 3))
    codes[codes % 128 == 127] = 0
    model = core.read_model(mx_model(tmp_path, name, codes, exponents))
    assert model.get_node("fc").set_src(src, 1)
    request = core.compile_model(
        model, device, {"KEEL_ACTIVATION_FORMAT": "bfp", "KEEL_NARROWEST": True}
    ).create_infer_request()
    x = spread(3, (rows, 96), (-4, 4))
    got = request.infer({"x": x, "rows": [0]})[0]

    blocks = x.reshape(-1, 32).astype(np.float64)
    bound = {"q8": 127, "q4": 7}[src]
    step = 2 ** np.floor(np.log2(abs(blocks).max(axis=1, keepdims=True))) * 2 / (bound + 1)
    rounded = (np.clip(np.rint(blocks / step), -bound, bound) * step).reshape(x.shape)
    weights = decoded(name, codes, exponents).astype(np.float64)
    assert (abs(got - rounded @ weights.T) <= 96 * 2.0**-24 * (abs(rounded) @ abs(weights.T))).all()
    if device != "cpu" and name != "mxfp8":
        assert "_q8_" in request.explain()[0].kernel
