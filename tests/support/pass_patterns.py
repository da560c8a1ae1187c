"""For each pass, small graphs around its pattern and its near misses. Each function gives a TwinGraph's results."""

import math

import numpy as np

# Large, so that an epsilon in the wrong place shows.
EPSILON = 0.25
END = 2**63 - 1


def tail(g, x, shape, most=3):
    """Element-wise nodes, whose operands may broadcast `x` itself."""
    for _ in range(g.random.randint(0, most)):
        step = g.pick(["unary", "binary", "binary", "scalar", "power", "wider", "twice"])
        if step == "unary":
            x = g.op(g.pick(["Relu", "Tanh", "Sigmoid", "Negative", "Abs", "Sin"]), x)
        elif step == "binary":
            x = g.either_way(g.pick(["Add", "Multiply", "Subtract", "Maximum"]), x, g.operand(*shape))
        elif step == "scalar":
            x = g.op(g.pick(["Add", "Multiply", "Divide"]), x, g.scalar(g.pick([2, -0.5, 1]), len(shape)))
        elif step == "power":
            x = g.op("Power", g.op("Tanh", x), g.scalar(g.pick([1, 2, 3, 4]), len(shape)))
        elif step == "wider":
            x = g.either_way("Add", x, g.operand(2, *(size if size != 1 else g.pick([1, 3]) for size in shape)))
            return x
        else:
            x = g.op(g.pick(["Add", "Multiply"]), x, x)
    return x


def rows(g):
    return g.pick([[], ["b"], ["b"], ["b", "t"], ["b", "t"], ["b?", 2, "t"]])


def decompressed(g, shape):
    """A constant of this shape as a chain, with groups along one axis."""
    kind = g.pick(["u2", "u3", "u4", "i4", "u8", "i8", "f16", "f32"])
    if kind[0] == "f":
        values = g.floats(*shape)
        return g.constant(values) if kind == "f32" else g.convert(g.constant(np.float16(values)), "f32")
    axis = g.random.randrange(len(shape)) if g.chance(0.3) else len(shape) - 1
    group = g.pick([size for size in (1, 3, 8, 16, 32, shape[axis], shape[axis]) if shape[axis] % size == 0])
    grouped = [*shape[:axis], shape[axis] // group, group, *shape[axis + 1 :]]
    each = [1 if index == axis + 1 or g.chance(0.15) else size for index, size in enumerate(grouped)]
    count = 2 ** int(kind[1:])
    lowest = -count // 2 if kind[0] == "i" else 0

    def codes(shape, count=count):
        return g.codes(g.numbers.integers(lowest, lowest + count, shape), kind)

    stored = g.rarely(grouped, shape, [math.prod(shape)])
    if kind[0] == "u" and g.chance(0.3):
        book = g.floats(g.rarely(count, count - 1, count + 3)) * count
        indices = g.convert(codes(stored, min(count, book.size)), g.pick(["u8", "i32"]))
        weights = g.gather(g.convert(g.constant(np.float16(book)), "f32"), indices)
    else:
        weights = g.convert(codes(stored), "f32")
    if stored != grouped:
        weights = g.reshape(weights, grouped)
    zeros = g.pick([None, "one", "each", "each", "real"])
    if zeros:
        zero = g.floats(*each) * count if zeros == "real" else g.convert(codes(each if zeros == "each" else []), "f32")
        weights = g.op(g.rarely("Subtract", "Add"), weights, zero)
    if g.chance(0.15):
        weights = g.op("Multiply", weights, g.pick([0.25, 0.75]))
    return g.reshape(g.either_way("Multiply", weights, g.floats(*each) / count), shape)


def weights_of(g, shape):
    """The same, perhaps behind a transpose or as a part of a larger constant."""
    view = g.pick([None, None, None, "transpose", "slice", "split", "flat"])
    axis = g.random.randrange(len(shape))
    doubled = [2 * size if index == axis else size for index, size in enumerate(shape)]
    if view == "transpose":
        order = g.random.sample(range(len(shape)), len(shape))
        return g.op("Transpose", decompressed(g, [shape[i] for i in np.argsort(order)]), order)
    if view == "slice":
        bounds = g.pick(
            [(0, shape[axis], 1), (shape[axis], END, 1), (1, END, 2), (-1, -END, -2), (1, shape[axis] + 1, 1)]
        )
        return g.slice(decompressed(g, doubled), *bounds, axis)
    if view == "split":
        return g.pick(g.halves(decompressed(g, doubled), axis))
    if view == "flat":
        return g.reshape(decompressed(g, g.pick([[math.prod(shape[:-1]), shape[-1]], shape[::-1]])), shape)
    return decompressed(g, shape)


def grouped_matmul(a, b, ends):
    result = np.zeros((len(a), b.shape[1]))
    for matrix, start, end in zip(b, [0, *ends], ends, strict=False):
        result[start:end] = a[start:end] @ matrix.T
    return result


def weights(g):
    columns, depth = g.pick([1, 5, 16, 24, 32]), g.pick([3, 24, 32, 64, 96])
    stack, swaps = g.pick([[], [], [1], [3], [2, 1], [2, 3]]), [g.chance(0.2), g.chance(0.6)]
    batch = [g.pick([size, 1]) if size != 1 else "b?" for size in stack][g.pick([0, 0, 1]) :] if stack else rows(g)[:1]
    use = g.pick(["right", "right", "left", "gather", "grouped"])
    if use == "gather":
        table = weights_of(g, [columns, *stack, depth])
        ids = g.parameter(*rows(g), kind="i64", draw=lambda shape: g.numbers.integers(-columns, columns, shape))
        return [g.gather(table, ids), *([g.matmul(g.parameter("t", depth), table, False, True)] * (not stack))]
    if use == "grouped":
        matrices = weights_of(g, [3, columns, depth]) if g.chance(0.8) else g.parameter(3, columns, depth)
        if g.chance(0.3):
            x = g.parameter(3, "t", depth)
            return [g.op("GroupedMatMul", x, matrices, compute=lambda a, b: a @ b.swapaxes(1, 2), opset=17)]
        count = g.pick([1, 4, 7, 40])
        ends = g.parameter(3, kind="i32", draw=lambda _: np.sort(g.numbers.integers(0, count + 1, 3, np.int32)))
        return [g.op("GroupedMatMul", g.parameter(count, depth), matrices, ends, compute=grouped_matmul, opset=17)]
    matrix = weights_of(g, [*stack, *([columns, depth] if swaps[1] else [depth, columns])])
    if g.chance(0.1):
        x, shape = g.parameter(depth), [*stack, columns]
    else:
        x = g.parameter(*batch, *([depth, "t"] if swaps[0] else ["t", depth]))
        shape = [columns, "t"] if use == "left" else ["t", columns]
    product = g.matmul(matrix, x, not swaps[1], not swaps[0]) if use == "left" else g.matmul(x, matrix, *swaps)
    return [tail(g, product, shape)]


def folding(g):
    """Arithmetic on sizes, which is constant as far as the sizes are fixed."""
    x = g.parameter("b", "t", g.pick(["d", 4]))
    form = g.pick(["mean", "merge", "fill", "cut", "count"])
    axis = g.random.randint(-3, 2)
    if form == "mean":
        return [g.op("Divide", g.reduce("ReduceSum", x, axis), g.convert(g.size_of(x, axis), "f32"))]
    if form == "merge":
        return [tail(g, g.reshape(x, g.sizes(*g.random.sample([g.size_of(x, axis), -1, 1], 3))), [])]
    if form == "fill":
        sizes = g.sizes(g.size_of(x, axis), g.op("Add", g.size_of(x, 1), 1), 2)
        return [tail(g, g.broadcast(g.operand(2), sizes, "numpy"), [2]), x]
    if form == "cut":
        return [g.either_way("Add", g.reduce("ReduceSum", x, 1), g.slice(g.floats(6, 1), 0, g.size_of(x, 1), 1, 0))]
    flat = g.reshape(x, [-1])
    return [g.op("Multiply", flat, g.convert(g.op("ShapeOf", flat), "f32")), g.op("ShapeOf", x)]


def indices(g):
    def windows(x):
        return x[..., : x.shape[-1] // 2 * 2].reshape(*x.shape[:2], -1, 2)

    def places(x):
        return np.take_along_axis(windows(np.arange(x.size).reshape(x.shape)), windows(x).argmax(3)[..., None], 3)[
            ..., 0
        ]

    x = g.parameter("b", "t", g.pick([2, 5, 8]))
    window = {"kernel": 2, "strides": 2, "dilations": 1, "pads_begin": 0, "pads_end": 0}
    layer = g.ir.op("MaxPool", x.output, outputs=2, **window)
    values, chosen = g.add(layer, lambda x: windows(x).max(3), [x]), g.add(layer, places, [x], 1)
    g.exposable += [values, chosen]
    return g.pick([[values], [values], [chosen], [values, g.op("ShapeOf", chosen)]])


def normed(g, x, shape):
    rank, length = len(shape), shape[-1]

    def mean(x):
        axis = g.rarely(g.pick([-1, rank - 1]), 0)
        if isinstance(length, str) or g.chance(0.7):
            return g.reduce(g.rarely("ReduceMean", "ReduceSum"), x, axis)
        divisor = g.convert(g.size_of(x, -1), "f32") if g.chance(0.3) else g.scalar(g.rarely(length, length + 1), rank)
        return g.op("Divide", g.reduce("ReduceSum", x, axis), divisor)

    def centred():
        return g.op(g.rarely("Subtract", "Add"), x, mean(x))

    numerator = centred() if g.chance(0.5) else x
    base = g.rarely(numerator, x, None) or centred()
    squares = g.op("Multiply", base, base) if g.chance(0.4) else g.op("Power", base, g.scalar(g.rarely(2, 4), rank))
    inside, outside = g.rarely(g.pick([(True, False), (True, False), (False, True)]), (True, True))
    variance = g.either_way("Add", mean(squares), g.scalar(EPSILON, rank)) if inside else mean(squares)
    if not outside and g.chance(0.25):
        return g.either_way("Multiply", numerator, g.op("Power", variance, g.scalar(g.rarely(-0.5, 0.5, -1), rank)))
    root = g.op("Sqrt", variance) if g.chance(0.6) else g.op("Power", variance, g.scalar(0.5, rank))
    if outside:
        root = g.either_way("Add", root, g.scalar(EPSILON, rank))
    if g.chance(0.4):
        return g.op("Divide", numerator, root)
    inverse = g.op("Power", root, -1.0) if g.chance(0.5) else g.op("Divide", g.scalar(g.rarely(1, 2), rank), root)
    return g.either_way("Multiply", numerator, inverse)


def norms(g):
    shape = [*rows(g), g.pick([1, 4, 7, 16, "d"])]
    return [tail(g, normed(g, g.parameter(*shape), shape), shape)]


def gelus(g):
    shape = [*rows(g), 5]
    x = g.parameter(*shape)
    inner = g.rarely(x, g.parameter(*shape))
    if g.chance(0.5):
        inner = g.op("Divide", inner, g.scalar(g.rarely(2**0.5, 1.4), len(shape)))
    else:
        inner = g.either_way("Multiply", inner, g.scalar(0.5**0.5, len(shape)))
    shifted = g.either_way("Add", g.op(g.rarely("Erf", "Tanh"), inner), g.scalar(g.rarely(1, 2), len(shape)))
    first, second, third = g.random.sample([x, shifted, g.scalar(g.rarely(0.5, 0.25), len(shape))], 3)
    return [tail(g, g.either_way("Multiply", g.op("Multiply", first, second), third), shape)]


def scaled(g, x, rank):
    factor = g.scalar(g.pick([0.5, 2, -1.5, 1]), rank)
    return g.op("Divide", x, factor) if g.chance(0.4) else g.either_way("Multiply", x, g.rarely(factor, 0.0))


def softmaxes(g):
    shape = [*rows(g), g.pick([1, 3, "l", "l"])]
    x = g.parameter(*(g.rarely(size, 1) for size in shape))
    for step in g.rarely(g.pick(["sm", "sm", "s", "m"]), "ms", "mm", "ss", "smt", "d", "sd"):
        if step == "s":
            x = scaled(g, x, len(shape))
        elif step == "m":
            mask = g.operand(*shape)
            x = g.either_way(g.rarely("Add", "Subtract"), x, scaled(g, mask, 0) if g.chance(0.2) else mask)
        else:
            x = g.op("Tanh", x) if step == "t" else g.op("Add", x, x)
    return [g.softmax(x, g.pick([-1, -1, g.random.randrange(len(shape))]))]


def rotated(g, x, shape):
    half, last = shape[-1] // 2, g.pick([-1, len(shape) - 1])

    def negated(x):
        return g.op("Negative", x) if g.chance(0.5) else g.either_way("Multiply", x, g.scalar(g.rarely(-1, 1), 0))

    if g.chance(0.6):
        ends = (g.slice(x, 0, half, 1, last), g.slice(x, g.pick([half, -half]), g.pick([END, 2 * half]), 1, last))
        first, second = g.halves(x, last) if g.chance(0.3) else ends
        first = g.rarely(first, second, None) or g.slice(x, half - 1, -END, -1, last)
        turned = g.concat(g.rarely([negated(second), first], [second, negated(first)]), last)
    else:
        even, odd = (g.slice(x, start, END, 2, last) for start in g.rarely((0, 1), (1, 0)))
        pairs = g.concat([g.op("Unsqueeze", part, [-1]) for part in (negated(odd), even)], g.rarely(-1, -2))
        leading = [0] * (len(shape) - 1)
        moved = [-1, *[1] * (len(shape) - 2), shape[-1]] if len(shape) == 3 else [*leading, -1]
        turned = g.reshape(pairs, g.rarely(g.pick([[*leading, shape[-1]], g.op("ShapeOf", x)]), moved))
    table = [
        *(g.pick([1, size[0], size[0]]) if isinstance(size, str) else 1 for size in shape[:-1]),
        g.rarely(shape[-1], 1),
    ]
    straight, crossed = (g.either_way("Multiply", each, g.parameter(*table)) for each in (x, turned))
    return g.either_way(g.rarely("Add", "Subtract"), straight, crossed)


def ropes(g):
    shape = [*rows(g), g.pick([2, 4, 8])]
    return [rotated(g, g.parameter(*shape), shape)]


def mask_of(g, shape):
    """An additive mask or a boolean one, made from smaller tensors."""

    def part():
        return [size if g.chance(0.7) else 1 for size in shape[g.random.randint(0, len(shape) - 2) :]]

    def spread(x):
        if g.chance(0.5):
            return x
        return g.broadcast(x, g.op("ShapeOf", g.parameter(*g.pick([shape, shape[-2:]]))), "bidirectional")

    allowed = g.op("Less", g.parameter(shape[-2], 1), g.parameter(shape[-1])) if g.chance(0.5) else g.truths(*part())
    if g.chance(0.4):
        allowed = g.op("LogicalAnd", spread(allowed), g.op("LogicalNot", g.op("LogicalNot", g.truths(*part()))))
    if g.chance(0.3):
        return spread(allowed)
    mask = g.op("Select", spread(allowed), g.rarely(0.0, 0.5), g.pick([-np.inf, -30.0]))
    return spread(g.either_way("Add", mask, g.operand(*shape)) if g.chance(0.3) else mask)


def attention_with_heads_in_batch(g):
    """The heads lie apart from the batch only while the mask is added."""
    q, k, v = (
        g.reshape(g.parameter("b", 2, length, 4), g.sizes(-1, g.size_of(g.parameter(length), 0), 4)) for length in "tll"
    )
    queries, keys = g.size_of(q, 1), g.size_of(k, 1)
    apart = g.reshape(g.matmul(q, k, transpose_b=True), g.sizes(-1, 2, queries, keys))
    masked = g.either_way("Add", apart, g.parameter(g.pick(["b", 1]), g.pick([1, 2]), g.pick(["t", 1]), "l"))
    return [g.matmul(g.softmax(g.reshape(masked, g.sizes(-1, queries, keys)), -1), v)]


def attention(g):
    if g.chance(0.15):
        return attention_with_heads_in_batch(g)
    batch, size, keys = g.pick([[], ["b"], ["b", 2], ["b", 2], [2, "b", 3]]), g.pick([1, 4, 8]), g.rarely("l", "l?")

    def tensor(*matrix):
        return g.parameter(
            *(g.rarely(size, 1, "b?" if size == "b" else 1) for size in batch[g.rarely(0, 1) :]), *matrix
        )

    if g.chance(0.5):
        scores = g.matmul(tensor("t", size), tensor(keys, size), transpose_b=True)
    else:
        k = g.op("Transpose", g.parameter(*batch, keys, size), [*range(len(batch)), len(batch) + 1, len(batch)])
        q = tensor("t", size)
        scores = g.matmul(*(scaled(g, x, 2) if g.chance(0.7) else x for x in (q, k)))
    shape = [*batch, "t", "l"]
    steps = g.rarely(
        g.pick(["", "s", "sm", "sms", "sw", "smw", "swm", "scm", "csw", "smm"]), "ms", "mc", "cc", "wws", "mmmm"
    )
    for step in steps + "m" * (keys != "l"):
        if step == "s":
            scores = scaled(g, scores, 2)
        elif step == "c":
            scores = scaled(g, g.op("Tanh", scores), 2)
        elif step == "m":
            scores = g.either_way("Add", scores, g.operand(*shape) if keys == "l" else g.parameter("l"))
        else:
            filler = g.pick(
                [float(np.finfo(np.float32).min), -np.inf, -3.0] if steps.endswith("w") else [-np.inf, -3.0]
            )
            scores = g.op(
                "Select", g.truths(*g.pick([["t", "l"], ["l"], shape])), *g.random.sample([scores, filler], 2)
            )
    chances = g.softmax(scores, g.rarely(-1, -2))
    if g.chance(0.3):
        chances = g.op("Select", g.op(g.rarely("NotEqual", "GreaterEqual"), chances, chances), 0.0, chances)
    product = g.matmul(chances, tensor("l", g.pick([size, 3])))
    return [g.op("Transpose", product, [1, 0, 2]) if len(batch) == 1 and g.chance(0.3) else product]


def repeated(g, x, shape, group, batch):
    """The heads of `x`, each `group` times. `batch` has the batch to broadcast to on its first axis."""
    _, heads, _, size = shape
    length = g.size_of(x, 2)
    # Copies of all the heads in turn are another order.
    in_turn = g.chance(0.08)
    if in_turn or g.chance(0.7):
        wide = g.op("Unsqueeze", x, [1 if in_turn else 2])
    else:
        wide = g.reshape(x, g.rarely([0, heads, 1, -1, size], g.sizes(g.size_of(x, 0), heads, 1, length, size)))
    if in_turn:
        sizes = g.sizes(1, group, heads, 1, size)
    else:
        sizes = g.sizes(g.pick([1, g.size_of(x, 0), g.size_of(batch, 0)]), heads, group, g.pick([1, length]), size)
    copies = g.broadcast(wide, sizes, "bidirectional")
    merged = [[0, heads * group, -1, size], g.sizes(-1, heads * group, length, size)]
    return g.reshape(copies, g.pick(merged))


def heads(g):
    count, group, size = g.pick([1, 2]), g.pick([1, 2, 3]), g.pick([4, 8])
    queries = [g.pick(["b", "b?", 1]), g.rarely(count * group, 1), "t", size]
    shape = [g.pick(["b", "b?", 1]), count, "l", size]
    q, batch = g.parameter(*queries), g.parameter("b")
    q = rotated(g, q, queries) if g.chance(0.4) else q
    k, v = (repeated(g, g.parameter(*shape), shape, group, batch) for _ in range(2))
    form = g.rarely(None, "one row", "longer")
    if form == "one row":
        copies = (
            g.broadcast(g.op("Unsqueeze", g.parameter(*shape), [2]), [1, 1, group, 1, 1], "bidirectional") for _ in "kv"
        )
        k, v = (g.reshape(x, [1, count * group, -1, size]) for x in copies)
    elif form == "longer":
        sizes = g.sizes(1, count, group, g.size_of(g.parameter("l"), 0), size)
        singles = (g.op("Unsqueeze", g.parameter(*shape[:2], "l?", size), [2]) for _ in "kv")
        k, v = (g.reshape(g.broadcast(x, sizes, "bidirectional"), [0, count * group, -1, size]) for x in singles)
    if g.chance(0.2):
        return [g.matmul(g.softmax(g.matmul(q, g.op("Transpose", k, [0, 1, 3, 2])), -1), v)]
    mask = [] if form == "one row" else g.pick([[], [g.scalar(0, 4)], [g.parameter("t", "l")]])
    return [g.attention(q, k, v, *mask, causal=not mask and g.chance(0.5))]


def caches(g):
    count, group, size = g.pick([1, 2]), g.pick([1, 1, 2]), 8
    beams = g.parameter("b", kind="i32", draw=lambda shape: g.numbers.integers(0, shape[0], shape, np.int32))
    has_beams, by_position, start = g.chance(0.7), g.chance(0.2), g.rarely(0, 2)
    shape = ["b", "t", count, size] if by_position else ["b", count, "t", size]
    axis, parts, results, grows = shape.index("t"), [], [], True
    for name in "kv":
        if name == "k" and g.chance(0.5):
            new = rotated(g, g.parameter(g.pick(["b", "b", "b?"]), *shape[1:]), shape)
        else:
            new = g.parameter(*shape)
        empty = g.broadcast(
            0.5, g.sizes(g.size_of(beams, 0), *(start if each == "t" else each for each in shape[1:])), "numpy"
        )
        read = g.read_value(empty, ",".join("?" if isinstance(each, str) else str(each) for each in shape))
        past = g.gather(read, beams) if g.rarely(has_beams, not has_beams) else read
        present = g.concat([past, new], g.pick([axis, axis - 4]))
        is_kept = not g.chance(0.06)
        g.assign(read, present if is_kept else g.op("Negative", present))
        grows = grows and is_kept
        results += [g.op("ShapeOf", g.pick([read, past, present]))] * g.chance(0.15)
        present = g.op("Transpose", present, [0, 2, 1, 3]) if by_position else present
        parts.append(repeated(g, present, ["b", count, "l", size], group, beams) if group > 1 else present)
    for _ in range(g.rarely(1, 2)):
        q = g.parameter(g.rarely("b", 1), count * group, "t", size)
        if g.chance(0.7):
            results.append(g.attention(q, *parts, causal=g.chance(0.7), follows_past=grows))
        else:
            mask = g.slice(g.parameter(1, 24), 0, g.size_of(parts[0], 2), 1, 1)
            results.append(g.attention(q, *parts, mask))
    return results


def masks(g):
    batch = g.pick([["b"], ["b", 2], ["b", 2]])
    q, k, v = (g.parameter(*(g.rarely(size, 1) for size in batch), length, 4) for length in "tll")
    return [g.attention(q, k, v, mask_of(g, [*batch, "t", "l"]))]


def expressions(g):
    shape = [*rows(g), g.pick([1, 5, 16])]
    source = g.pick(["input", "layer", "flat layer", "product", "norm"])
    if source == "layer":
        x = g.matmul(g.parameter(*shape[:-1], 8), g.floats(8, shape[-1]))
    elif source == "flat layer":
        x = g.parameter(*shape[:-1], 8)
        flat = tail(g, g.matmul(g.reshape(x, [-1, 8]), g.floats(8, shape[-1])), shape[-1:], most=1)
        x = g.reshape(flat, g.sizes(*(g.size_of(x, axis) for axis in range(len(shape) - 1)), g.rarely(shape[-1], -1)))
    elif source == "product":
        x = g.matmul(g.parameter(*shape[:-1], "d"), g.parameter("d", shape[-1]))
    else:
        x = normed(g, g.parameter(*shape), shape) if source == "norm" else g.parameter(*shape)
    if g.chance(0.2):
        return [x, g.op("Negative", x)]
    first, second = (tail(g, each, shape, most=5) for each in (x, g.rarely(g.parameter(*shape), x)))
    choice = g.op("Select", g.truths(*shape[-1:]), first, second)
    return [tail(g, g.pick([choice, g.either_way("Multiply", first, second)]), shape)]


def joining(g):
    shape = [*rows(g), g.pick([1, 8, 32])]
    x = g.parameter(*shape)
    if g.chance(0.7):
        x = normed(g, x, shape)
        for kind in g.rarely(g.pick([["Multiply"], ["Multiply", "Add"], []]), ["Add", "Multiply"], ["Add"]):
            x = g.either_way(kind, x, g.floats(shape[-1]) if g.chance(0.6) else g.operand(*shape))
    if g.chance(0.2):
        x, shape = g.reshape(x, [-1, shape[-1]]), [1, shape[-1]]
    is_quantised = g.chance(0.5)

    def layer(columns):
        matrix = g.floats(*g.rarely([], [1], [2]), columns, shape[-1])
        if g.rarely(is_quantised, not is_quantised):
            matrix = g.op("Multiply", g.convert(g.codes(np.int8(matrix * 8), "i4"), "f32"), 0.125)
        product = g.matmul(x, matrix, transpose_b=True)
        if g.chance(0.5):
            return product
        return g.either_way("Add", product, g.floats(columns) if g.chance(0.7) else g.operand(1, *shape[:-1], columns))

    if g.chance(0.4):
        gate = tail(g, layer(16), [16], most=2)
        return [tail(g, g.either_way("Multiply", gate, layer(g.rarely(16, 1))), [16], most=1)]
    return [layer(g.rarely(g.pick([16, 32]), 5)) for _ in range(g.random.randint(1, 4))]


def layouts(g):
    q, k, v = (g.parameter(g.rarely("b", 1), 2, length, 4) for length in "tll")
    x = g.attention(q, k, v) if g.chance(0.5) else g.matmul(q, k, transpose_b=True)
    x = g.either_way("Add", x, g.operand("b", 2, "t", 1)) if g.chance(0.3) else x
    moved = g.op("Transpose", x, g.rarely([*g.random.sample(range(3), 3), 3], g.random.sample(range(4), 4)))
    return [g.reshape(moved, [0, 0, -1]) if g.chance(0.8) else moved]


def best_of_class(g, scores, boxes, label, threshold, most):
    """One turn of the loop that an SSD's export unrolls. Gives its scores, its boxes and its labels."""

    def masked(x, mask):
        places = g.op("Transpose", g.op("NonZero", mask, compute=lambda x: np.array(np.nonzero(x))), [1, 0])
        return g.op("GatherND", x, places, compute=lambda x, places: x[places[:, 0]], batch_dims=0)

    column = g.gather(scores, label, 1)
    mask = g.op("Greater", g.rarely(column, g.gather(scores, 0, 1)), threshold, compute=np.greater)
    passed = masked(column, mask)
    both = g.sizes(most, g.size_of(passed, 0))
    count = g.op("ReduceMin", both, [0], compute=lambda x, _: x.min(), keep_dims=False)
    mode = g.rarely("max", "min")
    layer = g.ir.op("TopK", passed.output, count.output, outputs=2, axis=-1, mode=mode, sort="value", opset=11)

    def order(x, k):
        return np.argsort(-x if mode == "max" else x, kind="stable")[:k]

    values = g.add(layer, lambda x, k: x[order(x, k)], [passed, count])
    places = g.add(layer, order, [passed, count], 1)
    g.exposable += [values, places]
    labels = g.broadcast(g.constant(label + 1), g.op("ShapeOf", values), "numpy")
    return values, g.gather(masked(boxes, mask), places), labels


def classes(g):
    count = g.pick(["t", 9])
    scores, boxes, most = g.parameter(count, 4), g.parameter(count, 3), g.pick([0, 2, 2, 300])
    turns = [
        best_of_class(g, scores, boxes, g.rarely(label, -1), g.rarely(-0.25, 0.5), g.rarely(most, 1))
        for label in g.random.sample(range(4), 2)
    ]
    return [g.concat(g.rarely(parts, parts[::-1]), 0) for parts in zip(*turns, strict=True)]


def integers(g):
    """Dequantised rows, perhaps moved, times weights. No input of a FakeQuantize lies near a tie."""
    depth, columns, batch = g.pick([3, 8, 36]), g.pick([1, 5, 16]), rows(g)
    step, zero = np.float32(g.pick([2**-7, 2**-5])), g.pick([0, 100, 128])
    if g.chance(0.5):
        levels, zero = g.rarely(g.pick([255, 256]), 257), g.rarely(zero, zero + 0.5)
        ends = [np.full(g.rarely([], [depth]), (code - zero) * step, np.float32) for code in (0, levels - 1)]

        def fake_quantized(x, low, *_):
            return np.rint(np.clip((x - low) / step, 0, levels - 1)) * step + low

        x = g.parameter(*batch, depth, draw=lambda sizes: np.float32(g.numbers.integers(-400, 400, sizes) + 0.25) / 128)
        x = g.op("FakeQuantize", x, *ends, *ends, compute=fake_quantized, levels=levels)
    else:
        codes = g.parameter(*batch, depth, kind="u8", draw=lambda sizes: g.numbers.integers(0, 256, sizes, np.uint8))
        x = g.op("Subtract", g.convert(codes, "f32"), g.scalar(g.rarely(zero, 0.5, 300), len(batch) + 1))
        x = g.either_way("Multiply", x, g.parameter() if g.chance(0.2) else g.scalar(step, len(batch) + 1))
    moved = g.pick([x, x, g.reshape(x, [-1, depth]), g.slice(x, depth, -depth - 1, -1, -1)])
    if g.chance(0.3):
        weights = weights_of(g, [depth, columns])
    else:
        weights = g.convert(g.codes(g.numbers.integers(-128, 128, (depth, columns)), "i8"), "f32")
        weights = g.op("Multiply", weights, g.floats(*g.rarely([columns], [], [depth, 1])) / 128)
    products = [g.matmul(moved, weights) for _ in range(g.pick([1, 1, 2]))]
    return [tail(g, each, [columns]) for each in products] + [x] * g.chance(0.2)


def tokens(g):
    """Layers with residuals, of which one token is read."""
    shape = [*g.pick([["t"], ["b", "t"], ["b", 3], ["b", "t", 2]]), 8]
    x = g.parameter(*shape)
    seen = [x]
    for _ in range(g.random.randint(1, 3)):
        y = g.pick([lambda x: x, lambda x: normed(g, x, shape), lambda x: g.softmax(x, g.pick([0, -1]))])(x)
        y = g.op("Tanh", g.matmul(y, g.floats(*g.rarely([8, 8], [shape[-2] if shape[-2] in (2, 3) else 1, 8, 8]))))
        seen += [y, x := g.either_way("Add", y, g.pick([x, x, g.operand(*shape)]))]
    if g.chance(0.1):
        x = g.matmul(x, g.floats(8))
    token = g.gather(x, g.rarely(g.pick([0, -1]), 1, [0]), g.rarely(g.random.randrange(len(shape) - 1), -1))
    return [token] + [g.pick(seen)] * g.chance(0.3)


# By the name of the pass in KEEL_SKIP_PASSES. Folding cannot be skipped.
PATTERNS = {
    each.__name__: each
    for each in (integers, weights, indices, classes, norms, gelus, softmaxes, ropes, attention, heads, caches, tokens)
}
PATTERNS |= {"literals": expressions} | {
    each.__name__: each for each in (masks, expressions, joining, layouts, folding)
}
