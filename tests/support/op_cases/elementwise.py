import math
import operator

import numpy as np
from gfloat import RoundMode, round_float
from gfloat.formats import format_info_ocp_e4m3, format_info_ocp_e5m2

from .case import ANY, FLOATS, INTEGERS, NUMBERS, Case, each, exact, generates, is_float, saturated


def erf(x):
    return each(math.erf, x).astype(float)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def hard_sigmoid(x):
    return np.clip(x + 3, 0, 6) / 6


def round_away(x):
    return np.where(np.abs(x - np.trunc(x)) >= 0.5, np.trunc(x) + np.sign(x), np.trunc(x))


ON_FLOATS = {
    "Sigmoid": sigmoid,
    "SoftPlus": lambda x: np.logaddexp(0, x),
    "Mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "HSigmoid": hard_sigmoid,
    "HSwish": lambda x: x * hard_sigmoid(x),
    "SoftSign": lambda x: x / (1 + np.abs(x)),
    "IsNaN": np.isnan,
    "IsFinite": np.isfinite,
}
ROUNDED_ON_INTEGERS = {
    **{name: getattr(np, name.lower()) for name in ["Sqrt", "Exp", "Log", "Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh"]},
    **{name: getattr(np, "arc" + name[1:]) for name in ["Asin", "Acos", "Atan", "Asinh", "Acosh", "Atanh"]},
    "Erf": erf,
}
ON_NUMBERS = {
    "Abs": abs,
    "Negative": operator.neg,
    "Sign": lambda x: x if x != x else (x > 0) - (x < 0),
    "Relu": lambda x: 0 if x < 0 else x,
    "Floor": lambda x: math.floor(x) if math.isfinite(x) else x,
    "Ceiling": lambda x: math.ceil(x) if math.isfinite(x) else x,
}
ARITHMETIC = {
    "Add": operator.add,
    "Subtract": operator.sub,
    "Multiply": operator.mul,
    "Minimum": np.minimum,
    "Maximum": np.maximum,
    "SquaredDifference": lambda a, b: (a - b) * (a - b),
}
COMPARISONS = {
    "Equal": operator.eq,
    "NotEqual": operator.ne,
    "Less": operator.lt,
    "LessEqual": operator.le,
    "Greater": operator.gt,
    "GreaterEqual": operator.ge,
}
LOGIC = {"And": operator.and_, "Or": operator.or_, "Xor": operator.xor}


@generates(" ".join(ON_FLOATS))
def float_function(d):
    x = d.any_tensor(types=FLOATS)
    return Case([x], [], {}, [ON_FLOATS[d.kind](exact(x))], ["bool"] * d.kind.startswith("Is"))


@generates(" ".join(ROUNDED_ON_INTEGERS))
def real_function(d):
    x = d.any_tensor(types=[*FLOATS, "int32", "int64"])
    result = ROUNDED_ON_INTEGERS[d.kind](x.astype(float))
    if is_float(x.dtype):
        return Case([x], [], {}, [result])
    rounded = each(lambda value: saturated(value, x.dtype), round_away(result))
    return Case([x], [], {}, [rounded], stock_fault="CPU truncates a real function of integers")


@generates(" ".join(ON_NUMBERS))
def number_function(d):
    signed = [dtype for dtype in NUMBERS if dtype[0] != "u"]
    x = d.any_tensor(types=signed if d.kind == "Negative" else NUMBERS)
    return Case([x], [], {}, [each(ON_NUMBERS[d.kind], exact(x))])


@generates("Round")
def rounding(d):
    x, mode = d.any_tensor(types=NUMBERS), d.choice(["half_to_even", "half_away_from_zero"])
    function = np.rint if mode == "half_to_even" else round_away
    return Case([x], [], {"mode": mode}, [function(exact(x)) if is_float(x.dtype) else x])


@generates("Gelu")
def gelu(d):
    x, mode = d.any_tensor(types=FLOATS), d.choice(["ERF", "TANH"]) if d.opset >= 7 else None
    v = exact(x)
    gate = np.tanh(math.sqrt(2 / math.pi) * (v + 0.044715 * v**3)) if mode == "TANH" else erf(v / math.sqrt(2))
    return Case([x], [], {"approximation_mode": mode} if mode else {}, [v * (1 + gate) / 2])


@generates("Elu Selu Swish HardSigmoid")
def with_parameters(d):
    x = d.any_tensor(types=FLOATS)
    v, a, b = exact(x), d.randint(1, 12) / 8, d.randint(1, 12) / 8
    elu = np.where(v > 0, v, a * np.expm1(v))
    if d.kind == "Elu":
        return Case([x], [], {"alpha": a}, [elu])
    if d.kind == "Selu":
        return Case([x], [np.array([a], x.dtype), np.array([b], x.dtype)], {}, [b * elu])
    if d.kind == "HardSigmoid":
        return Case([x], [np.array(a, x.dtype), np.array(b, x.dtype)], {}, [np.clip(a * v + b, 0, 1)])
    has_beta = d.chance()
    return Case([x], [np.array(a, x.dtype)] * has_beta, {}, [v * sigmoid(v * (a if has_beta else 1))])


@generates("IsInf")
def is_inf(d):
    x, positive, negative = d.any_tensor(types=FLOATS), d.chance(), d.chance()
    result = (np.isposinf(x) & positive) | (np.isneginf(x) & negative)
    return Case([x], [], {"detect_positive": positive, "detect_negative": negative}, [result], ["bool"])


@generates("Clamp", 2)
def clamp(d):
    x = d.any_tensor(types=NUMBERS)
    low, high = d.choice([-1e30, -300, -2.5, -0.1, 0, 1]), d.choice([1, 2.1, 3.5, 300, 2**40 + 1, 1e19, 1e30])
    ends = (low, high) if is_float(x.dtype) else (math.ceil(low), math.floor(high))
    result = each(lambda value: value if value != value else min(max(value, ends[0]), ends[1]), exact(x))
    return Case([x], [], {"min": float(low), "max": float(high)}, [result])


@generates("PRelu", 2)
def prelu(d):
    x = d.any_tensor(1, types=FLOATS)
    slope = d.tensor(x.shape[1:2] if x.ndim > 1 and d.chance() else d.narrowed(x.shape), x.dtype, edges=False)
    is_per_channel = x.ndim > 1 and slope.shape == x.shape[1:2]
    factor = exact(slope).reshape([-1] + [1] * (x.ndim - 2)) if is_per_channel and slope.size else exact(slope)
    return Case([x, slope], [], {}, [np.where(x < 0, exact(x) * factor, x) if x.size else x])


@generates(" ".join(ARITHMETIC))
def arithmetic(d):
    operands, attributes = d.operands(2, NUMBERS)
    a, b = map(exact, operands)
    on_integers = {"Minimum": min, "Maximum": max}.get(d.kind, ARITHMETIC[d.kind])
    result = each(on_integers, a, b) if a.dtype == object else ARITHMETIC[d.kind](a, b)
    is_narrow_square = d.kind == "SquaredDifference" and operands[0].dtype.name in ("int8", "uint8")
    fault = "CPU mistakes a SquaredDifference in 8 bits" if is_narrow_square else None
    return Case(operands, [], attributes, [result], stock_fault=fault)


@generates(" ".join(COMPARISONS))
def comparison(d):
    operands, attributes = d.operands(2, ANY if "Equal" in (d.kind, d.kind[3:]) else NUMBERS)
    return Case(operands, [], attributes, [COMPARISONS[d.kind](*operands)], ["bool"])


def toward_zero(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


@generates("Divide Mod FloorMod", 2)
def division(d):
    operands, attributes = d.operands(2, NUMBERS)
    rounds_down = d.kind == "FloorMod"
    if d.kind == "Divide":
        rounds_down = attributes["m_pythondiv"] = d.chance()
    if is_float(operands[0].dtype):
        function = {"Divide": np.divide, "Mod": np.fmod, "FloorMod": np.mod}[d.kind]
        fault = None if d.kind == "Divide" else "CPU takes a remainder from a rounded quotient"
        return Case(operands, [], attributes, [function(*map(exact, operands))], stock_fault=fault)
    operands[1][operands[1] == 0] = 3
    quotient = operator.floordiv if rounds_down else toward_zero
    function = quotient if d.kind == "Divide" else lambda a, b: a - b * quotient(a, b)
    fault = "CPU does not round a quotient of integers as m_pythondiv says" if d.kind == "Divide" else None
    return Case(operands, [], attributes, [each(function, *map(exact, operands))], stock_fault=fault)


@generates("Power", 2)
def power(d):
    (base, exponent), attributes = d.operands(2, NUMBERS)
    if is_float(base.dtype):
        return Case([base, exponent], [], attributes, [np.power(exact(base), exact(exponent))])
    exponent = d.filled(exponent.shape, base.dtype, lambda: d.randint(0, 5))
    return Case([base, exponent], [], attributes, [each(operator.pow, exact(base), exact(exponent))])


@generates("LogicalAnd LogicalOr LogicalXor Xor BitwiseAnd BitwiseOr BitwiseXor")
def logic(d):
    operands, attributes = d.operands(2, [*INTEGERS, "bool"] if d.kind.startswith("Bitwise") else ["bool"])
    return Case(operands, [], attributes, [LOGIC[d.kind[7:] or d.kind](*operands)])


@generates("LogicalNot BitwiseNot")
def inversion(d):
    x = d.any_tensor(types=["bool"] if d.kind == "LogicalNot" else [*INTEGERS, "bool"])
    return Case([x], [], {}, [~x])


@generates("BitwiseLeftShift BitwiseRightShift")
def shift(d):
    (x, count), attributes = d.operands(2, INTEGERS)
    count = d.filled(count.shape, x.dtype, lambda: d.randrange(d.choice([4, 4, 8 * x.itemsize])))
    function = operator.lshift if "Left" in d.kind else operator.rshift
    fault = "CPU shifts in 32 bits" if np.any(count >= 32) else None
    return Case([x, count], [], attributes, [each(function, exact(x), exact(count))], stock_fault=fault)


@generates("Select")
def select(d):
    (condition, a, b), attributes = d.operands(3, ANY)
    shape = np.broadcast_shapes(a.shape, b.shape)
    condition = d.tensor(d.narrowed(shape) if attributes["auto_broadcast"] == "numpy" else shape, "bool")
    return Case([condition, a, b], [], attributes, [np.where(condition, a, b)], [a.dtype])


@generates("Convert ConvertLike", 3)
def convert(d):
    x, dtype = d.any_tensor(), np.dtype(d.choice(ANY))
    result, fault = x, None
    if dtype.kind in "iu" and is_float(x.dtype):
        result = each(lambda value: saturated(value, dtype), exact(x))
        if np.any(result != np.trunc(exact(x))):
            fault = "a float outside the range of an integer has no specified result"
    if d.kind == "ConvertLike":
        return Case([x, d.any_tensor(types=[dtype])], [], {}, [result], [dtype], fault)
    name = "boolean" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"
    return Case([x], [], {"destination_type": name}, [result], [dtype], fault)


@generates("FakeQuantize", 2)
def fake_quantize(d):
    """Ranges are powers of two, and inputs short fractions, so that a tie is one in any precision."""
    shape, dtype, levels = d.shape(), d.choice(FLOATS), d.choice([2, 3, 16, 255, 256])
    x = d.filled(shape, dtype, lambda: d.randint(-48, 48) / 16)
    ranges = d.narrowed(shape)
    low = d.filled(ranges, dtype, lambda: d.randint(-4, 2) / 2)
    high = np.asarray(low + d.filled(ranges, dtype, lambda: d.choice([0, 1, 2, 2, 4, 4, -2])))
    inputs = [x, low, high, *(d.tensor(d.narrowed(shape), dtype, edges=False) for _ in range(2))]
    v, low, high, least, most = map(exact, inputs)
    step = (v - low) / (high - low) * (levels - 1)
    inside = np.rint(step) / (levels - 1) * (most - least) + least
    result = np.where(v <= np.minimum(low, high), least, np.where(v > np.maximum(low, high), most, inside))
    fault = "it rounds a tie of FakeQuantize either way" if np.any(step % 1 == 0.5) else None
    fault = "CPU mistakes an empty or reversed range of FakeQuantize" if np.any(high <= low) else fault
    return Case(inputs, [], {"levels": levels, "auto_broadcast": "numpy"}, [result], stock_fault=fault)


@generates("FakeConvert", 3)
def fake_convert(d):
    """Short significands keep the scaling exact, and make many ties."""
    shape, dtype, name = d.shape(), d.choice(["float32", "float16"]), d.choice(["f8e4m3", "f8e5m2"])
    x = d.filled(shape, dtype, lambda: d.randint(-63, 63) * 2.0 ** d.randint(-20, 10))
    scale = d.filled(d.narrowed(shape), dtype, lambda: d.choice([0.25, 1, 1, 2, 3]))
    shifts = [d.filled(scale.shape, dtype, lambda: d.randint(-4, 4) / 4)] * d.chance()
    form = format_info_ocp_e4m3 if name == "f8e4m3" else format_info_ocp_e5m2
    shift = exact(shifts[0]) if shifts else 0
    scaled = np.float32(exact(x) * exact(scale) - shift).astype(float)
    rounded = each(lambda value: round_float(form, value, RoundMode.TiesToEven, sat=True), scaled).astype(float)
    fault = "it rounds FakeConvert to f16 first" if np.any(scaled != scaled.astype(np.float16)) else None
    return Case([x, scale, *shifts], [], {"destination_type": name}, [(rounded + shift) / scale], stock_fault=fault)
