"""The forms of ONNX's ops that its node tests lack, against ONNX Runtime's CPU provider."""

import itertools

import numpy as np
import onnx.parser
import pytest
from ir import random
from onnx_models import assert_like_host, assert_same, on_host, on_keel, one_node

IMAGE, CUBE = random(2, 4, 7, 9), random(3, 4, 5)
FAR = 2**63 - 1


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def forms():
    yield "Div", [ints(-7, 7, -7), ints(2, -2, -2)], {}
    yield "Pow", [floats(-2, 3), ints(3, 2)], {}
    yield "Slice", [CUBE, ints(-9, 9), ints(-FAR, 1), ints(0, -1), ints(-1, -2)], {}
    yield "Slice", [CUBE, ints(-1), ints(FAR), ints(1), ints(-1)], {}
    yield "Pow", [floats(-1, -1, 1), ints(2**24 + 1, 2**24 + 2, 2**24 + 1)], {}
    yield "Hardmax", [CUBE], {"opset": 11}
    yield "Squeeze", [CUBE[:1], ints(-3)], {}
    yield "Flatten", [CUBE[:0]], {"axis": 3}
    yield "Split", [CUBE], {"axis": 2, "num_outputs": 3, "outputs": 3}
    yield "Softmax", [CUBE], {"opset": 11}
    yield "LogSoftmax", [CUBE], {"opset": 11, "axis": 0}
    yield "Clip", [CUBE], {"opset": 9, "min": -0.5}
    yield "Slice", [CUBE], {"opset": 9, "starts": [1], "ends": [-1], "axes": [2]}
    yield "Pad", [CUBE], {"opset": 9, "pads": [0, 1, 2, 1, 0, -1], "value": 3.0}
    yield "Upsample", [IMAGE, floats(1, 1, 2, 3)], {"opset": 9, "mode": "linear"}
    yield "Resize", [IMAGE, floats(1, 1, 0.6, 0.5)], {"opset": 10}
    yield "Resize", [IMAGE, floats(), floats(), ints(2, 4, 5, 20)], {"opset": 11, "mode": "linear"}
    yield "ReduceLogSumExp", [floats(1000, 999, -1000)], {"keepdims": 0}
    yield "ReduceSum", [CUBE], {"opset": 11, "axes": [0, -1]}
    yield "Gemm", [CUBE[0], CUBE[1], floats(np.nan)], {"transB": 1, "beta": 0.0}
    for mode in ("edge", "reflect", "wrap"):
        yield "Pad", [CUBE, ints(0, 1, -2, 1, -1, 2)], {"mode": mode}
    for mode, scale, edge in itertools.product(
        ("nearest", "linear", "cubic"), (0.45, 1.1, 2.7), ("half_pixel", "asymmetric", "align_corners")
    ):
        yield "Resize", [IMAGE, None, floats(1, 1, scale, 2)], {"mode": mode, "coordinate_transformation_mode": edge}
    for pads, ceil_mode in itertools.product(([0, 0, 0, 0], [1, 0, 1, 2]), (0, 1)):
        window = {"kernel_shape": [2, 3], "strides": [2, 4], "pads": pads, "ceil_mode": ceil_mode}
        yield "MaxPool", [IMAGE], {**window, "outputs": 2, "storage_order": ceil_mode}
        yield "LpPool", [IMAGE], window
        for counts in (0, 1):
            yield "AveragePool", [IMAGE], {**window, "count_include_pad": counts}
    for padding in ({"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}, {"pads": [1, 0, 2, 1]}):
        window = {"group": 2, "strides": [2, 1], **padding}
        yield "Conv", [IMAGE, random(6, 2, 3, 2), random(6)], window
        yield "ConvTranspose", [IMAGE, random(4, 3, 3, 2), random(6)], window
    yield "ConvTranspose", [IMAGE, random(4, 3, 3, 2)], {"strides": [2, 2], "output_shape": [14, 17]}


@pytest.mark.parametrize(("op", "arguments", "options"), list(forms()))
@pytest.mark.parametrize("is_open", [False, True])
def test_a_form(core, tmp_path, op, arguments, options, is_open):
    """Once as exporters write it, and once with every size open and every argument an input."""
    model, inputs = one_node(op, arguments, constant=() if is_open else range(1, len(arguments)), **options)
    for size in model.graph.input[0].type.tensor_type.shape.dim if is_open else ():
        size.ClearField("dim_value")
    assert_like_host(core, "cpu", model, inputs, tmp_path, atol=1e-5)


@pytest.mark.parametrize(("op", "right"), [("Expm1", np.expm1), ("Log1p", np.log1p)])
def test_small_arguments_keep_their_digits(core, device, tmp_path, op, right):
    x = floats(-1, -0.5, -1e-10, 0, 1e-8, 1e-3, 1, 80, np.inf, np.nan)
    with np.errstate(divide="ignore"):
        expected = right(x.astype(np.float64)).astype(np.float32)
    assert_same(on_keel(core, device, *one_node(op, [x], opset=29), tmp_path), [expected], rtol=1e-6, atol=0)


def test_doubles_keep_their_digits(core, tmp_path):
    model, inputs = one_node("Mul", [x := np.float64([3, 1e300]), factor := np.float64(1 + 2**-40)], constant=[1])
    assert_same(on_keel(core, "cpu", model, inputs, tmp_path), [x * factor], rtol=0, atol=0)


def test_a_running_product(core, device, tmp_path):
    model, inputs = one_node("CumProd", [x := 1 + random(2, 11), np.int64(1)], opset=26, exclusive=1, reverse=1)
    expected = np.stack([x[:, place + 1 :].prod(axis=1) for place in range(11)], axis=1)
    assert_same(on_keel(core, device, model, inputs, tmp_path), [expected])


BODIES = {
    "a value that grows, and an early end": """(float[N] x, int64 n) => (float[?] grown, float[?,?] all) {
        grown, all = Loop(n, "", x) <body = step (int64 i, bool go, float[?] so_far)
                                           => (bool more, float[?] next, float[?] each) {
            next = Concat<axis = 0>(so_far, x)
            two = Constant<value_int = 2>()
            more = Less(i, two)
            count = Cast<to = 1>(i)
            each = Mul(x, count)
        }>
    }""",
    "two values with one result": """(float[N] x, int64 n) => (float[?] first, float[?] second) {
        other = Neg(x)
        first, second = Loop(n, "", x, other) <body = step (int64 i, bool go, float[?] a, float[?] b)
                                                     => (bool more, float[?] sum, float[?] same) {
            more = Identity(go)
            sum = Sub(a, b)
            same = Identity(sum)
        }>
    }""",
    "a branch in a loop that reads from two levels up": """(float[N] x, int64 n) => (float[?] y) {
        y = Loop(n, "", x) <body = step (int64 i, bool go, float[?] a) => (bool more, float[?] next) {
            more = Identity(go)
            is_later = Cast<to = 9>(i)
            next = If(is_later) <then_branch = later () => (float[?] b) { b = Add(a, x) },
                                 else_branch = first () => (float[?] c) { c = Abs(x) }>
        }>
    }""",
    "a scan backwards along columns": """(float[N] x, int64 n) => (float[?] last, float[?,?] sums) {
        table = Einsum<equation = "i,j->ij">(x, x)
        last, sums = Scan(x, table) <num_scan_inputs = 1, scan_input_axes = [-1], scan_input_directions = [1],
                                     scan_output_axes = [1], scan_output_directions = [1],
                                     body = step (float[?] total, float[?] column) => (float[?] next, float[?] each) {
            next = Add(total, column)
            each = Neg(next)
        }>
    }""",
}


@pytest.mark.parametrize("name", BODIES)
def test_control_flow(core, device, tmp_path, name):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> test {BODIES[name]}')
    for count in (0, 1, 5):
        inputs = {"x": random(3), "n": np.array(count)}
        assert_same(on_keel(core, device, model, inputs, tmp_path), on_host(model, inputs))


def test_a_branch_on_a_known_size_takes_no_step(keel, tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]> test (float[1,4] x) => (float[4] y) {
        rows = Shape<end = 1>(x)
        has_rows = Cast<to = 9>(rows)
        row = If(has_rows) <then_branch = a () => (float[4] b) { b = Squeeze(x) },
                            else_branch = c () => (float[1,4] d) { d = Abs(x) }>
        y = Exp(row)
    }""")
    onnx.save(model, path := tmp_path / "model.onnx")
    assert [step["op"] for step in keel.steps(path)] == ["elementwise"]
