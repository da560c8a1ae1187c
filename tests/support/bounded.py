"""Writes IR and computes it in f64 as it goes, with a bound on the error that each node's contract allows."""

import math
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

import numpy as np
from ir import state

ROUNDOFF = {"f32": 2.0**-24, "bf16": 2.0**-8, "f16": 2.0**-11}
UNDERFLOW = {"f32": 2.0**-126, "bf16": 2.0**-126, "f16": 2.0**-25}
RANKS = ["f32", "bf16", "f16", "q8", "q4"]
LARGEST_CODE = {"q8": 127, "q4": 7}
# OpenCL allows erf and pow 16 ulp, and an ulp is two roundoffs.
FUNCTION_ERROR = 32 * ROUNDOFF["f32"]
# A recognised norm, softmax or attention is one node, so a field that one part states holds for the parts that do not.
JOINS = {
    "Multiply": {"MVN", "Multiply", "MatMul"},
    "Add": {"MVN", "Multiply", "MatMul"},
    "SoftMax": {"Multiply", "Add", "MatMul"},
    "MatMul": {"SoftMax"},
}


@dataclass(eq=False)
class Value:
    layer: Element
    exact: np.ndarray
    error: np.ndarray
    contract: dict = field(default_factory=dict)

    @property
    def shape(self):
        return self.exact.shape

    @property
    def largest(self):
        return np.abs(self.exact) + self.error


def joined(kind, operands, contract):
    for operand in operands:
        if isinstance(operand, Value) and operand.layer.get("type") in JOINS.get(kind, ()):
            contract = operand.contract | contract
    return contract


def rounding(largest, precision):
    return largest * ROUNDOFF[precision] + UNDERFLOW[precision]


def summing(largest_sum, terms, precision="f32"):
    """For any order of the terms. Scales and a bias take a few roundings more."""
    steps = terms + 4
    return largest_sum * math.expm1(steps * ROUNDOFF[precision]) + steps * UNDERFLOW[precision]


def narrowing(largest, src, axis):
    """The worst of the ranks that `src` allows. A group of codes lies along `axis`."""
    allowed = RANKS[: RANKS.index(src) + 1]
    worst = np.maximum.reduce([rounding(largest, rank) for rank in allowed if rank in ROUNDOFF])
    if src in LARGEST_CODE:
        worst = np.maximum(worst, largest.max(axis, keepdims=True) * (0.5 / LARGEST_CODE[src] + FUNCTION_ERROR))
    return worst


def softmax(exact, error, axis):
    shifted = exact - exact.max(axis, keepdims=True)
    result = np.exp(shifted) / np.exp(shifted).sum(axis, keepdims=True)
    moved = (error + 4 * rounding(np.abs(exact), "f32")).max(axis, keepdims=True) + FUNCTION_ERROR
    return result, np.minimum(result * np.expm1(np.minimum(2 * moved, 50)), 1) + summing(result, exact.shape[axis])


def product(multiply, left, right, terms, acc):
    """`multiply` is linear in both operands, each a pair of values and errors."""
    largest = multiply(np.abs(left[0]) + left[1], np.abs(right[0]) + right[1])
    moved = np.abs(largest - multiply(np.abs(left[0]), np.abs(right[0])))
    return multiply(left[0], right[0]), moved + summing(largest, terms, acc)


class BoundedIr:
    """Each op takes the contract that it states. `hint` is the INFERENCE_PRECISION_HINT that fills the rest."""

    def __init__(self, ir, hint=None):
        self.ir, self.hint, self.inputs = ir, hint, {}

    def allowed(self, contract, name, default="f32"):
        return contract.get(name, self.hint or default)

    def node(self, kind, operands, result, contract, **data):
        layer = self.ir.op(kind, *(each.layer if isinstance(each, Value) else each for each in operands), **data)
        if contract:
            state(layer, **contract)
        exact, error = np.broadcast_arrays(*result)
        contract = joined(kind, operands, contract)
        return Value(layer, exact, error + rounding(np.abs(exact) + error, self.allowed(contract, "store")), contract)

    def given(self, layer, values):
        return Value(layer, values.astype(np.float64), np.zeros(values.shape))

    def parameter(self, values, declared):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = values
        return self.given(self.ir.parameter(name, declared), values)

    def constant(self, values):
        return self.given(self.ir.const(values), values)

    def moved(self, kind, sources, move, *constants, contract, **data):
        """For an op that only moves elements, or takes the largest of some."""
        result = move(*(each.exact for each in sources)), move(*(each.error for each in sources))
        return self.node(kind, [*sources, *constants], result, contract, **data)

    def function(self, kind, x, function, slope, *constants, contract, **data):
        exact = function(x.exact)
        error = slope * x.error + FUNCTION_ERROR * np.maximum(np.abs(exact), np.minimum(x.largest, 16) + 1)
        return self.node(kind, [x, *constants], (exact, error), contract, **data)

    def binary(self, kind, a, b, contract):
        functions = {"Add": np.add, "Subtract": np.subtract, "Maximum": np.maximum, "Minimum": np.minimum}
        if kind == "Multiply":
            result = a.exact * b.exact, a.error * b.largest + b.error * np.abs(a.exact)
        else:
            result = functions[kind](a.exact, b.exact), a.error + b.error
        return self.node(kind, [a, b], result, contract)

    def summed(self, kind, x, add, terms, *constants, contract, **data):
        result = add(x.exact), add(x.error) + summing(add(x.largest), terms)
        return self.node(kind, [x, *constants], result, contract, **data)

    def softmax(self, x, axis, contract):
        return self.node("SoftMax", [x], softmax(x.exact, x.error, axis), contract, axis=axis)

    def layer_norm(self, x, epsilon, contract):
        def mean(values):
            return values.mean(-1, keepdims=True)

        centred = x.exact - mean(x.exact)
        centred_error = x.error + mean(x.error) + summing(mean(x.largest), x.shape[-1]) + rounding(x.largest, "f32")
        deviation = np.sqrt(mean(centred**2) + epsilon)
        deviation_error = np.sqrt(mean(centred_error**2)) + summing(deviation, x.shape[-1]) + FUNCTION_ERROR * deviation
        exact = centred / deviation
        least = np.maximum(deviation - deviation_error, 0.99 * epsilon**0.5)
        result = exact, (centred_error + np.abs(exact) * deviation_error) / least
        data = {"eps": epsilon, "normalize_variance": "true", "eps_mode": "INSIDE_SQRT"}
        return self.node("MVN", [x, [-1]], result, contract, **data)

    def operand(self, x, src, axis):
        is_constant = x.layer.get("type") == "Const"
        return x.exact, x.error + (0 if is_constant else narrowing(x.largest, src, axis))

    def matmul(self, a, b, contract):
        src, acc = (self.allowed(joined("MatMul", [a], contract), name) for name in ("src", "acc"))
        result = product(np.matmul, self.operand(a, src, -1), self.operand(b, src, -2), a.shape[-1], acc)
        return self.node("MatMul", [a, b], result, contract)

    def dense(self, x, weights, kind, contract):
        """`weights` is [N, K], and `kind` its rank: f32, f16, or q8 for any integers."""
        src = contract.get("src", "q8") if kind == "q8" else self.allowed(contract, "src", kind)
        acc = self.allowed(contract, "acc")
        exact, error = product(
            np.matmul, self.operand(x, src, -1), (weights.exact.T, weights.error.T), x.shape[-1], acc
        )
        if acc == "f16" and contract.get("scale_order", "f32") != "f32":
            # A scale that underflows in half is multiplied by a whole sum of 8-bit by 4-bit codes.
            error = error + x.shape[-1] * 127 * 15 * UNDERFLOW["f16"]
        return self.node("MatMul", [x, weights], (exact, error), contract, transpose_b="true")

    def attention(self, q, k, v, mask, contract):
        src, acc, scale = self.allowed(contract, "src"), self.allowed(contract, "acc"), q.shape[-1] ** -0.5
        keys = k.exact.swapaxes(-1, -2) * scale, k.error.swapaxes(-1, -2) * scale
        scores, error = product(np.matmul, self.operand(q, src, -1), keys, q.shape[-1], acc)
        weights, error = softmax(scores + mask.exact, error + rounding(np.abs(mask.exact), acc), -1)
        # Both the weights and their sum may be narrowed, and a running sum is scaled again at each key.
        error = error + 2 * narrowing(weights + error, src, -1)
        result = product(np.matmul, (weights, error), (v.exact, v.error), 2 * k.shape[-2], acc)
        return self.node("ScaledDotProductAttention", [q, k, v, mask], result, contract, causal="false")

    def convolution(self, x, filters, stride, pad, contract):
        def convolve(image, weights):
            return np.einsum("nchwij,ocij->nohw", windows(image, weights.shape[2:], stride, pad), weights)

        operands = self.operand(x, self.allowed(contract, "src"), None), (filters.exact, filters.error)
        result = product(convolve, *operands, filters.exact[0].size, self.allowed(contract, "acc"))
        return self.node("Convolution", [x, filters], result, contract, dilations="1,1", **window_data(stride, pad))


def windows(image, size, stride, pad):
    padded = np.pad(image, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    return np.lib.stride_tricks.sliding_window_view(padded, size, (2, 3))[:, :, ::stride, ::stride]


def window_data(stride, pad):
    return {"strides": f"{stride},{stride}", "pads_begin": f"{pad},{pad}", "pads_end": f"{pad},{pad}"}
