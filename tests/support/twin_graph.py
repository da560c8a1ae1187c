"""Builds an IR and, layer for layer, its twin in NumPy, which runs in f64 on inputs of any size."""

import math
from collections.abc import Callable
from random import Random
from typing import NamedTuple

import numpy as np
from ir import Ir, Output


class Term(NamedTuple):
    """An output of a layer, and how NumPy computes it from the terms before it."""

    name: str
    output: Output
    compute: Callable
    inputs: tuple

    @property
    def port(self):
        return self.name, self.output.position


def softmax(x, axis=-1):
    """Keel gives zeros for a row that is all -inf."""
    largest = x.max(axis, keepdims=True, initial=-np.inf)
    weights = np.exp(x - np.where(largest == -np.inf, 0, largest))
    total = weights.sum(axis, keepdims=True)
    return weights / np.where(total == 0, 1, total)


def matmul(a, b, transpose_a, transpose_b):
    a, b = (x.swapaxes(-1, -2) if swaps and x.ndim > 1 else x for x, swaps in ((a, transpose_a), (b, transpose_b)))
    return a @ b


def reshape(x, pattern):
    return x.reshape([x.shape[axis] if size == 0 else size for axis, size in enumerate(pattern)])


def attention(q, k, v, mask=None, causal=False, follows_past=False):
    scores = q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])
    if causal:
        queries, keys = scores.shape[-2:]
        mask = np.tri(queries, keys, keys - queries if follows_past else 0, bool)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    return softmax(scores) @ v


def code_bytes(codes, kind):
    """Integer codes as OpenVINO lays them out."""
    bits, flat = int(kind[1:]), codes.ravel().astype(np.uint8)
    if bits == 8:
        return flat
    flat = np.append(flat, np.zeros(-flat.size % 8, np.uint8))
    if bits != 3:
        return np.packbits(np.unpackbits(flat[:, None], 1, bits, "little"), bitorder="little")
    planes = np.unpackbits(flat.reshape(-1, 8, 1), 2)
    return np.packbits(np.hstack([planes[..., 6:].reshape(-1, 16), planes[..., 5]]))


FUNCTIONS = {
    "Add": np.add,
    "Subtract": np.subtract,
    "Multiply": np.multiply,
    "Divide": np.divide,
    "Power": np.power,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "Less": np.less,
    "NotEqual": np.not_equal,
    "GreaterEqual": np.greater_equal,
    "LogicalAnd": np.logical_and,
    "LogicalNot": np.logical_not,
    "Select": np.where,
    "Negative": np.negative,
    "Abs": np.abs,
    "Sqrt": np.sqrt,
    "Tanh": np.tanh,
    "Sin": np.sin,
    "Erf": np.vectorize(math.erf, [float]),
    "Relu": lambda x: np.maximum(x, 0),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "ShapeOf": lambda x: np.int64(x.shape),
    "Transpose": np.transpose,
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes)),
}
TYPES = {"f32": np.float64, "f16": np.float64, "boolean": bool, "i32": np.int32, "i64": np.int64, "u8": np.uint8}
FREE_SIZES = [1, 1, 2, 2, 3, 4, 5]


class TwinGraph:
    """In a shape, a letter is a size that each run chooses. With a "?" after it, the run may choose 1 in its place."""

    def __init__(self, folder, seed):
        self.random, self.numbers = Random(seed), np.random.default_rng(seed)
        self.pick = self.random.choice
        self.ir = Ir(folder)
        self.terms, self.exposable, self.inputs, self.variables = [], [], {}, {}
        self.first_sizes = {}
        self.open_share = self.pick([0, 0.5, 1, 1])

    def chance(self, probability):
        return self.random.random() < probability

    def rarely(self, usual, *misses):
        """The pattern's own choice, or now and then one that makes a near miss of it."""
        return self.pick(misses) if self.chance(0.12) else usual

    def size(self, symbol, sizes):
        if isinstance(symbol, int):
            return symbol
        if symbol not in sizes:
            may_be_one = symbol.endswith("?")
            sizes[symbol] = self.pick([1, self.size(symbol[0], sizes)] if may_be_one else FREE_SIZES)
        return sizes[symbol]

    def add(self, layer, compute, inputs=(), position=0):
        self.terms.append(Term(layer.get("name"), Output(layer, position), compute, tuple(inputs)))
        return self.terms[-1]

    def op(self, kind, *inputs, compute=None, opset=13, **data):
        terms = [each if isinstance(each, Term) else self.constant(each) for each in inputs]
        data = {key: str(value).lower() for key, value in data.items()}
        layer = self.ir.op(kind, *(term.output for term in terms), opset=opset, **data)
        self.exposable.append(self.add(layer, compute or FUNCTIONS[kind], terms))
        return self.exposable[-1]

    def either_way(self, kind, first, second):
        return self.op(kind, *self.pick([(first, second), (second, first)]))

    def constant(self, values):
        array = np.asarray(values, np.float32 if isinstance(values, float) else None)
        return self.add(self.ir.const(array), lambda: np.float64(array) if array.dtype.kind == "f" else array)

    def codes(self, values, kind):
        layer = self.ir.const(code_bytes(values, kind))
        layer.find("data").attrib.update(element_type=kind, shape=",".join(map(str, values.shape)))
        return self.add(layer, lambda: values)

    def floats(self, *shape):
        return np.asarray(self.numbers.uniform(-1, 1, shape), np.float32)

    def parameter(self, *shape, kind="f32", draw=None):
        """`draw` makes its elements from its shape."""
        name = f"x{len(self.inputs)}"
        sizes = [self.size(symbol, self.first_sizes) for symbol in shape]
        is_open = [self.chance(self.open_share if isinstance(symbol, str) else 0.03) for symbol in shape]
        self.inputs[name] = shape, is_open, draw or (lambda sizes: self.floats(*sizes))
        declared = ",".join("?" if opened else str(size) for size, opened in zip(sizes, is_open, strict=True))
        return self.add(self.ir.parameter(name, declared, kind), None)

    def truths(self, *shape):
        return self.parameter(*shape, kind="boolean", draw=lambda sizes: np.asarray(self.numbers.random(sizes) < 0.7))

    def operand(self, *shape):
        """A constant or an input that broadcasts to `shape`."""
        kept = [size if self.chance(0.7) else 1 for size in shape[self.random.randint(0, len(shape)) :]]
        if all(isinstance(size, int) for size in kept) and self.chance(0.7):
            return self.constant(self.floats(*kept))
        return self.parameter(*kept)

    def scalar(self, value, rank):
        """Now and then it has more axes than the tensor beside it, and so changes the rank."""
        return self.constant(np.full([1] * self.rarely(self.pick([0, rank]), rank + 1), value, np.float32))

    def convert(self, x, kind):
        """Only for values that the new type holds."""
        return self.op("Convert", x, compute=lambda x: x.astype(TYPES[kind]), destination_type=kind)

    def matmul(self, a, b, transpose_a=False, transpose_b=False):
        swaps = {"transpose_a": transpose_a, "transpose_b": transpose_b}
        return self.op("MatMul", a, b, compute=lambda a, b: matmul(a, b, **swaps), **swaps)

    def reshape(self, x, pattern):
        return self.op("Reshape", x, pattern, compute=reshape, special_zero=True)

    def broadcast(self, x, shape, mode):
        def spread(x, sizes):
            return np.broadcast_to(x, np.broadcast_shapes(x.shape, sizes) if mode == "bidirectional" else sizes)

        return self.op("Broadcast", x, shape, compute=lambda x, sizes: spread(x, tuple(sizes)), mode=mode)

    def concat(self, parts, axis):
        return self.op("Concat", *parts, compute=lambda *parts: np.concatenate(parts, axis), axis=axis)

    def gather(self, x, indices, axis=0):
        return self.op("Gather", x, indices, axis, compute=np.take, batch_dims=0)

    def slice(self, x, start, stop, step, axis):
        def part(x, *bounds):
            return x.swapaxes(axis, 0)[slice(*(int(bound[0]) for bound in bounds[:3]))].swapaxes(axis, 0)

        bounds = (bound if isinstance(bound, Term) else [bound] for bound in (start, stop, step, axis))
        return self.op("Slice", x, *bounds, compute=part)

    def halves(self, x, axis):
        layer = self.ir.op("Split", x.output, axis, outputs=2, num_splits=2)
        parts = [self.add(layer, lambda x, i=i: np.split(x, 2, axis)[i], [x], i) for i in range(2)]
        self.exposable += parts
        return parts

    def reduce(self, kind, x, axis, keep_dims=True):
        function = {"ReduceMean": np.mean, "ReduceSum": np.sum}[kind]
        return self.op(kind, x, [axis], compute=lambda x, _: function(x, axis, keepdims=keep_dims), keep_dims=keep_dims)

    def softmax(self, x, axis):
        return self.op("Softmax", x, compute=lambda x: softmax(x, axis), axis=axis)

    def attention(self, *inputs, causal=False, follows_past=False):
        def compute(*arrays):
            return attention(*arrays, causal=causal, follows_past=follows_past)

        return self.op("ScaledDotProductAttention", *inputs, compute=compute, causal=causal)

    def size_of(self, x, axis):
        """As a list of one."""
        return self.gather(self.op("ShapeOf", x), [axis])

    def sizes(self, *parts):
        return self.concat([part if isinstance(part, Term) else [part] for part in parts], 0)

    def read_value(self, initial, shape):
        name = f"variable{len(self.variables)}"
        read = self.op(
            "ReadValue", initial, compute=lambda x: x, variable_id=name, variable_type="f32", variable_shape=shape
        )
        self.variables[read.name] = None
        return read

    def assign(self, read, x):
        self.ir.op("Assign", x.output, variable_id=read.output.layer.find("data").get("variable_id"))
        self.variables[read.name] = x.port

    def shapes(self, sizes):
        return {name: [self.size(symbol, sizes) for symbol in shape] for name, (shape, _, _) in self.inputs.items()}

    def open_shapes(self, sizes):
        """For `reshape`: the axes that were open stay so."""
        shapes = self.shapes(sizes)
        return {name: np.where(is_open, -1, shapes[name]).tolist() for name, (_, is_open, _) in self.inputs.items()}

    def draw_inputs(self, sizes):
        return {name: self.inputs[name][2](shape) for name, shape in self.shapes(sizes).items()}

    @np.errstate(invalid="raise")
    def evaluate(self, inputs, state):
        """Every term by its port, and the next state. It raises where shapes do not fit, or a NaN arises."""
        values = {}
        for term in self.terms:
            if term.name in inputs:
                value = np.float64(x) if (x := inputs[term.name]).dtype.kind == "f" else x
            elif term.name in state:
                value = state[term.name]
            else:
                value = term.compute(*(values[each.port] for each in term.inputs))
            values[term.port] = np.asarray(value)
        return values, {name: values[port] for name, port in self.variables.items()}
