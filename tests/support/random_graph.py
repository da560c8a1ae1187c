"""A small graph with random shapes, views and contracts. The seed decides all of it."""

import math
from random import Random

import numpy as np
from bounded import RANKS, BoundedIr, Value, rounding, window_data, windows
from ir import Ir

# On and off the kernels' vectors, tiles and groups.
SIZES = [1, 1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 31, 32, 33, 64, 65, 96]
MOST_ELEMENTS = 6000
# The sum of MOST_ELEMENTS values this large still fits in half.
LARGEST_VALUE = 8
EPSILON = 2.0**-6


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


# With the steepest slope of each.
FUNCTIONS = {
    "ReLU": (lambda x: np.maximum(x, 0), 1),
    "Abs": (np.abs, 1),
    "Negative": (np.negative, 1),
    "Tanh": (np.tanh, 1),
    "Sin": (np.sin, 1),
    "Sigmoid": (sigmoid, 0.25),
    "Swish": (lambda x: x * sigmoid(x), 1.1),
    "Gelu": (lambda x: x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2, 1.13),
}


class RandomGraph:
    """Each method in STEPS grows the graph from one value, or gives None where that value does not suit it."""

    def __init__(self, folder, seed):
        self.random, self.numbers = Random(seed), np.random.default_rng(seed)
        self.pick = self.random.choice
        # Narrow types loosen the bounds of all that follows them, so half of the graphs have none.
        self.narrows = self.chance(0.5)
        hint = self.pick([None, None, "f16", "bf16"]) if self.narrows else None
        self.properties = {"INFERENCE_PRECISION_HINT": hint or "dynamic", "KEEL_NARROWEST": self.chance(0.7)}
        self.ir = Ir(folder)
        self.build = BoundedIr(self.ir, hint)
        self.values = [self.parameter(self.shape())]
        self.outputs = []
        steps = self.random.randint(3, 6)
        while len(self.values) <= steps:
            self.grow()
        self.path = self.ir.save(*(output.layer for output in self.outputs))
        self.inputs = self.build.inputs

    def grow(self):
        usable = [value for value in self.values if value.error.max() < 0.1 and value.exact.size <= MOST_ELEMENTS]
        source = usable[-1] if self.chance(0.8) else self.pick(usable)
        result = self.pick(STEPS)(self, source)
        if result is None:
            return
        if (largest := result.largest.max()) > LARGEST_VALUE:
            result = self.binary("Multiply", result, self.build.constant(np.float32(1 / largest)))
        # A value that is also an output cannot be fused away.
        if source in self.outputs and self.chance(0.8):
            self.outputs.remove(source)
        self.values.append(result)
        self.outputs.append(result)

    def chance(self, probability):
        return self.random.random() < probability

    def shape(self):
        while True:
            shape = [self.pick(SIZES) for _ in range(self.pick([1, 2, 2, 3, 3, 4, 4, 5]))]
            if math.prod(shape) <= MOST_ELEMENTS // 2:
                return shape

    def axis(self, x):
        return self.random.randrange(len(x.shape))

    def floats(self, shape, scale=1):
        return np.asarray(self.numbers.uniform(-scale, scale, shape), np.float32)

    def parameter(self, shape):
        return self.build.parameter(self.floats(shape), ",".join(self.pick(["?", str(n), str(n)]) for n in shape))

    def operand(self, shape):
        """An earlier value of this shape, a constant, an input, or an input that lies in another order."""
        earlier = [value for value in self.values if value.shape == tuple(shape) and value.error.max() < 0.1]
        if earlier and self.chance(0.5):
            return self.pick(earlier)
        if not shape or self.chance(0.4):
            return self.build.constant(self.floats(shape))
        if self.chance(0.6):
            return self.parameter(shape)
        return self.transposed(self.parameter(shape[::-1]), list(reversed(range(len(shape)))))

    def broadcastable(self, shape):
        return [
            size if self.chance(0.7) else 1 for size in shape[self.pick([0, 0, self.random.randint(0, len(shape))]) :]
        ]

    def contract(self, *fields):
        choices = {"store": RANKS[:3], "acc": RANKS[:3], "src": RANKS, "scale_order": SCALE_ORDERS}
        if not self.narrows:
            return {"src": "f32"} if "src" in fields and self.chance(0.6) else {}
        return {field: self.pick(choices[field]) for field in ("store", *fields) if self.chance(0.35)}

    def moved(self, kind, x, move, *constants, **data):
        return self.build.moved(kind, [x], move, *constants, contract=self.contract(), **data)

    def binary(self, kind, a, b):
        return self.build.binary(kind, a, b, self.contract())

    def transposed(self, x, order):
        return self.moved("Transpose", x, lambda values: values.transpose(order), order)

    def reshaped(self, x, shape):
        return self.moved("Reshape", x, lambda values: values.reshape(shape), shape, special_zero="false")

    def transpose(self, x):
        return self.transposed(x, self.random.sample(range(len(x.shape)), len(x.shape)))

    def reshape(self, x):
        shape, axis = list(x.shape), self.axis(x)
        size = math.prod(shape[axis : axis + 2])
        first = self.pick([factor for factor in range(1, size + 1) if size % factor == 0])
        shape[axis : axis + 2] = self.pick([[-1], [first, -1], [first, 1, -1]])
        return self.reshaped(x, shape) if len(shape) <= 5 else None

    def slice(self, x):
        axis, step = self.axis(x), self.pick([1, 1, 2, 3, -1, -2])
        size = x.shape[axis]
        low, high = self.random.randint(0, size // 3), self.random.randint(size - size // 3, size)
        start, stop = (low, high) if step > 0 else (high - 1, low - 1 - size)
        part = (slice(None),) * axis + (slice(start, stop, step),)
        return self.moved("Slice", x, lambda values: values[part], [start], [stop], [step], [axis])

    def broadcast(self, x):
        shape = [self.pick([2, 3])] * (len(x.shape) < 4) + [self.pick([1, 3, 8]) if n == 1 else n for n in x.shape]
        return self.moved("Broadcast", x, lambda values: np.broadcast_to(values, shape), shape, mode="numpy")

    def gather(self, x):
        axis = self.axis(x)
        indices = self.numbers.integers(-x.shape[axis], x.shape[axis], self.pick(SIZES[:9]))
        return self.moved("Gather", x, lambda values: values.take(indices, axis), indices, axis)

    def pad(self, x):
        before, after = self.numbers.integers(0, 2, (2, len(x.shape)))
        mode, widths = self.pick(["constant", "edge", "symmetric"]), np.stack([before, after], 1)
        return self.moved("Pad", x, lambda values: np.pad(values, widths, mode), before, after, pad_mode=mode)

    def concat(self, x):
        axis = self.axis(x)
        other = self.operand([self.pick([n, 1, 3]) if i == axis else n for i, n in enumerate(x.shape)])
        parts = self.random.sample([x, other], 2)
        return self.build.moved(
            "Concat", parts, lambda *values: np.concatenate(values, axis), contract=self.contract(), axis=axis
        )

    def function(self, x, kind=None):
        kind = kind or self.pick(list(FUNCTIONS))
        return self.build.function(kind, x, *FUNCTIONS[kind], contract=self.contract())

    def arithmetic(self, x):
        operands = self.random.sample([x, self.operand(self.broadcastable(x.shape))], 2)
        return self.binary(self.pick(["Add", "Add", "Subtract", "Multiply", "Maximum", "Minimum"]), *operands)

    def reduce(self, x):
        axes = tuple(self.random.sample(range(len(x.shape)), self.random.randint(1, min(2, len(x.shape)))))
        keeps = len(axes) == len(x.shape) or self.chance(0.5)
        kind, function = self.pick([("ReduceSum", np.sum), ("ReduceMean", np.mean), ("ReduceMax", np.max)])

        def reduced(values):
            return function(values, axes, keepdims=keeps)

        if kind == "ReduceMax":
            return self.moved(kind, x, reduced, axes, keep_dims=keeps)
        terms = math.prod(x.shape[axis] for axis in axes)
        return self.build.summed(kind, x, reduced, terms, axes, contract=self.contract(), keep_dims=keeps)

    def cumulative_sum(self, x):
        axis = self.axis(x)
        return self.build.summed("CumSum", x, lambda v: v.cumsum(axis), x.shape[axis], axis, contract=self.contract())

    def softmax(self, x):
        return self.build.softmax(x, self.pick([-1, self.axis(x)]), self.contract())

    def layer_norm(self, x):
        normal = self.build.layer_norm(x, EPSILON, self.contract())
        scaled = self.binary("Multiply", normal, self.build.constant(self.floats(x.shape[-1:])))
        return self.binary("Add", scaled, self.build.constant(self.floats(x.shape[-1:])))

    def rms_norm(self, x):
        """In the pieces that exporters write."""
        build, length = self.build, x.shape[-1]
        squares = build.function("Power", x, np.square, 2 * x.largest, 2.0, contract={})
        mean = build.summed(
            "ReduceMean", squares, lambda v: v.mean(-1, keepdims=True), length, [-1], contract={}, keep_dims=True
        )
        padded = build.binary("Add", mean, build.constant(np.float32(EPSILON)), {})
        least = np.maximum(padded.exact - padded.error, 0.9 * EPSILON)
        inverse = build.function("Power", padded, lambda v: v**-0.5, least**-1.5 / 2, -0.5, contract={})
        return self.binary("Multiply", build.binary("Multiply", x, inverse, {}), build.constant(self.floats([length])))

    def weights(self, columns, depth, kind):
        if kind in ("f32", "f16"):
            values = self.floats([columns, depth], depth**-0.5).astype({"f32": np.float32, "f16": np.float16}[kind])
            layer = self.ir.const(values)
            return self.build.given(self.ir.op("Convert", layer, destination_type="f32"), values)
        group = self.pick([size for size in (16, 32, depth) if depth % size == 0])
        shape, largest = (columns, depth // group, group), 15 if kind == "u4" else 255
        codes = self.numbers.integers(0, largest, shape, np.uint8, endpoint=True)
        zeros = self.numbers.integers(largest // 3, largest // 3 * 2, (*shape[:2], 1), np.uint8)
        scales = np.float32(self.numbers.uniform(0.5, 2, zeros.shape) / largest / depth**0.5)
        stored = self.ir.nibbles(codes) if kind == "u4" else codes
        floats = (self.ir.op("Convert", each, destination_type="f32") for each in (stored, zeros))
        scaled = self.ir.op("Multiply", self.ir.op("Subtract", *floats), scales)
        exact = ((codes.astype(np.float64) - zeros) * scales).reshape(columns, depth)
        # A kernel may sum the codes and the zero points apart, so its roundings are relative to those.
        apart = ((codes.astype(np.float64) + zeros) * scales).reshape(columns, depth)
        layer = self.ir.op("Reshape", scaled, [columns, depth], special_zero="false")
        return Value(layer, exact, (depth + 4) * rounding(apart, "f32"))

    def dense(self, x, columns=None, kind=None):
        columns, kind = columns or self.pick(SIZES), kind or self.pick(WEIGHT_TYPES)
        # In half, a sum of 8-bit by 8-bit codes overflows, as its contract would allow.
        contract = self.contract("acc", "src", *["scale_order"] * (kind == "u4"))
        rank = kind if kind in RANKS else "q8"
        return self.build.dense(x, self.weights(columns, x.shape[-1], kind), rank, contract)

    def dense_layer(self, x):
        normal = self.pick([self.rms_norm, self.layer_norm, lambda same: same])(x)
        product = self.dense(normal, self.pick([x.shape[-1], None]))
        return self.arithmetic(self.function(product) if self.chance(0.5) else product)

    def gated(self, x):
        columns, kind = self.pick(SIZES), self.pick(WEIGHT_TYPES)
        source = self.rms_norm(x) if self.chance(0.5) else x
        gate, up = self.dense(source, columns, kind), self.dense(source, columns, self.pick([kind, kind, None]))
        return self.binary("Multiply", self.function(gate, self.pick(["Swish", "Gelu"])), up)

    def matmul(self, x):
        if len(x.shape) < 2 or x.shape[-1] > max(SIZES):
            return None
        other = self.operand([*self.broadcastable(x.shape[:-2]), x.shape[-1], self.pick(SIZES)])
        # The contract of an attention's last part would reach back to its first.
        return self.build.matmul(x, other, {} if x.layer.get("type") == "SoftMax" else self.contract("acc", "src"))

    def attention_in_pieces(self, x):
        scores = self.matmul(x)
        if scores is None:
            return None
        scaled = self.binary("Multiply", scores, self.build.constant(np.float32(x.shape[-1] ** -0.5)))
        masked = self.binary("Add", scaled, self.operand(self.broadcastable(scores.shape)))
        return self.matmul(self.build.softmax(masked, -1, self.contract()))

    def attention(self, x):
        if len(x.shape) not in (3, 4) or x.shape[-1] > max(SIZES):
            return None
        *batch, queries, size = x.shape
        keys = self.pick(SIZES)
        k, v = self.operand([*batch, keys, size]), self.operand([*batch, keys, self.pick([size, 8])])
        mask = self.operand([self.pick([queries, 1]), keys])
        return self.build.attention(x, k, v, mask, self.contract("acc", "src"))

    def convolution(self, x):
        if len(x.shape) != 4:
            return None
        pad = self.pick([0, 1])
        shape = [self.pick(SIZES[:11]), x.shape[1], *(min(self.pick([1, 2, 3]), n + 2 * pad) for n in x.shape[2:])]
        filters = self.build.constant(self.floats(shape, math.prod(shape[1:]) ** -0.5))
        return self.build.convolution(x, filters, self.pick([1, 2]), pad, self.contract("acc", "src"))

    def average_pool(self, x):
        if len(x.shape) != 4:
            return None
        stride = self.pick([1, 2])
        data = {"kernel": "3,3", "exclude-pad": "false", **window_data(stride, 1)}
        return self.build.summed(
            "AvgPool", x, lambda v: windows(v, (3, 3), stride, 1).mean((4, 5)), 9, contract=self.contract(), **data
        )


SCALE_ORDERS = ["f32", "weight_first", "activation_first", "product"]
WEIGHT_TYPES = ["f32", "f16", "u8", "u4"]
STEPS = [
    *[RandomGraph.transpose, RandomGraph.reshape, RandomGraph.slice, RandomGraph.arithmetic] * 2,
    *[RandomGraph.broadcast, RandomGraph.gather, RandomGraph.pad, RandomGraph.concat, RandomGraph.function],
    *[
        RandomGraph.reduce,
        RandomGraph.cumulative_sum,
        RandomGraph.softmax,
        RandomGraph.layer_norm,
        RandomGraph.rms_norm,
    ],
    *[RandomGraph.dense, RandomGraph.dense_layer, RandomGraph.gated, RandomGraph.matmul, RandomGraph.attention],
    *[RandomGraph.attention_in_pieces, RandomGraph.convolution, RandomGraph.average_pool],
]
