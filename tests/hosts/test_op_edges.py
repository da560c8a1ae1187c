"""Ops at edges whose right values are known by hand, or from Pillow."""

import numpy as np
import pytest
from ir import Ir, random
from PIL import Image

F = np.float32
WINDOW = {"strides": 2, "kernel": 3, "rounding_type": "ceil_torch", "opset": 14}
NEAREST = {"opset": 11, "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


def type_name(array):
    return f"{array.dtype.kind}{8 * array.itemsize}"


def constant(ir, array):
    layer = ir.const(array.reshape(-1).view(np.uint8))
    layer.find("data").attrib.update(element_type=type_name(array), shape=",".join(map(str, array.shape)))
    return layer


def parameter(ir, name, array):
    return ir.parameter(name, ",".join("?" * array.ndim), type_name(array))


@pytest.fixture
def run(core, tmp_path):
    def one_op(device, kind, x, *operands, **data):
        ir = Ir(tmp_path)
        layer = ir.op(kind, parameter(ir, "x", x), *(constant(ir, np.asarray(each)) for each in operands), **data)
        return core.compile_model(ir.save(layer), device)([x])[0]

    return one_op


EDGES = {
    "nearest index": (("Interpolate", np.arange(14, dtype=F), [2]), NEAREST, [0, 7]),
    "nearest by a decimal scale": (
        ("Interpolate", np.arange(11, dtype=F), F([0.6])),
        {**NEAREST, "shape_calculation_mode": "scales"},
        [0, 1, 3, 5, 6, 8],
    ),
    "reduction_axes": (
        ("MVN", F([[[[0, 2]], [[10, 12]]]])),
        {"opset": 2, "eps": 1e-9, "normalize_variance": "false", "reduction_axes": "2,3"},
        [[[[-1, 1]], [[-1, 1]]]],
    ),
    "reversed slice": (("StridedSlice", F([1, 2, 3, 4]), [-5], [-9], [-1]), {}, [1]),
    "a stop past i64": (("Slice", F([1, 2, 3]), np.uint64([1]), np.uint64([2**64 - 1]), np.uint64([1])), {}, [2, 3]),
    "range of large integers": (("Range", np.array(2**62), 2**62 + 3, 1), {}, [2**62, 2**62 + 1, 2**62 + 2]),
    "overhanging maximum": (("MaxPool", F([[[1, 5]]])), WINDOW, [[[5]]]),
    "overhanging mean": (("AvgPool", F([[[1, 5]]])), WINDOW, [[[3]]]),
    "f64 sum": (("Add", np.float64([1e9]), 0.5), {}, [1e9 + 0.5]),
    "f64 product": (("MatMul", np.float64([[1e9, 1]]), [[1.0], [0.5]]), {}, [[1e9 + 0.5]]),
    "f64 softmax": (("Softmax", np.float64([[1e9, 1e9 + 800], [-np.inf, -np.inf]])), {}, [[0, 1], [0, 0]]),
    "f64 rounds once": (("Convert", np.float64([1 + 2**-11 + 2**-40])), {"destination_type": "f16"}, [1 + 2**-10]),
    "u64 maximum": (("Maximum", np.uint64([2**63]), np.uint64(1)), {}, [2**63]),
    "u64 to float": (("Convert", np.uint64([2**63])), {"destination_type": "f32"}, [2**63]),
    "root of a large integer": (("Sqrt", np.int64([(2**25 + 1) ** 2])), {}, [2**25 + 1]),
    "f8e4m3": (("FakeConvert", F([1.1, -0.3, 1000]), F(2)), {"destination_type": "f8e4m3"}, [1.125, -0.3125, 224]),
    "f8e5m2 with a shift": (
        ("FakeConvert", F([2.125, 2.375, -1e9, 1 + 2**-17]), F(1), F(1)),
        {"destination_type": "f8e5m2"},
        [2, 2.5, -57343, 1],
    ),
}


@pytest.mark.parametrize("name", EDGES)
def test_an_edge(run, device, name):
    layer, data, right = EDGES[name]
    assert run(device, *layer, **data).tolist() == right


@pytest.mark.parametrize(
    ("data", "pillow"),
    [
        ({"mode": "bilinear_pillow"}, Image.BILINEAR),
        ({"mode": "bicubic_pillow"}, Image.BICUBIC),
        ({"mode": "cubic", "antialias": "true"}, Image.BICUBIC),
        ({"mode": "linear_onnx", "antialias": "true"}, Image.BILINEAR),
    ],
)
def test_shrinking_is_as_in_pillow(run, data, pillow):
    image, data = random(7, 5), {"opset": 11, "cube_coeff": -0.5, **data}
    right = np.array(Image.fromarray(image).resize((2, 4), pillow))
    np.testing.assert_allclose(run("cpu", "Interpolate", image, [4, 2], **data), right, atol=1e-6)
    if "pillow" in data["mode"]:
        scaled = run("cpu", "Interpolate", image, F([0.7, 0.5]), shape_calculation_mode="scales", **data)
        np.testing.assert_allclose(scaled, right, atol=1e-6)


def test_a_range_is_counted_exactly(run):
    np.testing.assert_allclose(run("cpu", "Range", np.array(-3, F), F(1.9), F(0.7)), np.arange(-3, 1.9, 0.7), 1e-6)
    # The float nearest to 0.7 is a little less, so ten steps end before 7.
    assert len(run("cpu", "Range", np.array(0, F), F(7), F(0.7))) == 11


def test_a_scale_adds_nothing_to_a_long_axis(core, tmp_path):
    ir = Ir(tmp_path)
    layer = ir.op("Interpolate", ir.parameter("x", "3000001"), F([0.5]), opset=11, shape_calculation_mode="scales")
    assert list(core.read_model(ir.save(layer)).output(0).shape) == [1500000]


def test_no_pass_narrows_f64(core, device, tmp_path):
    """A norm, a folded constant, a scaled softmax and attention, each of which is fused or packed in f32."""
    x, weights = (np.random.default_rng(seed).normal(size=(1, 1, 8, 8)) for seed in range(2))
    ir = Ir(tmp_path)
    given, tenth = ir.parameter("x", "1,1,8,8", "f64"), constant(ir, np.array(0.1))
    squares = ir.op("ReduceMean", ir.op("Multiply", given, given), [-1], keep_dims="true")
    normed = ir.op("Divide", given, ir.op("Sqrt", ir.op("Add", squares, tenth)))
    scores = ir.op("MatMul", normed, ir.op("Multiply", constant(ir, weights), tenth))
    result = ir.op("MatMul", ir.op("Softmax", ir.op("Multiply", scores, tenth), axis=-1), given)

    shares = np.exp(x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.1) @ (weights * 0.1) * 0.1)
    right = shares / shares.sum(-1, keepdims=True) @ x
    np.testing.assert_allclose(core.compile_model(ir.save(result), device)([x])[0], right, 0, 1e-14)


def test_a_variable_keeps_f64(core, device, tmp_path):
    ir = Ir(tmp_path)
    past = ir.op("ReadValue", variable_id="sum", variable_type="f64", variable_shape="1")
    total = ir.op("Add", past, ir.parameter("x", "1", "f64"))
    ir.op("Assign", total, variable_id="sum")
    request = core.compile_model(ir.save(total), device).create_infer_request()
    assert [request.infer([np.float64([x])])[0][0] for x in (1e9, 0.5)] == [1e9, 1e9 + 0.5]
