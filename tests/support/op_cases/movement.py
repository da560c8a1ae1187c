"""Ops that give elements of their input in new places, and ops that make sizes."""

import math
from fractions import Fraction

import numpy as np

from .case import Case, generates, is_float


@generates("Identity")
def identity(d):
    x = d.any_tensor()
    return Case([x], [], {}, [x])


@generates("ShapeOf")
def shape_of(d):
    x, dtype = d.any_tensor(), d.index_type if d.opset >= 3 else "int64"
    return Case([x], [], {"output_type": "i" + dtype[3:]} if d.opset >= 3 else {}, [np.int64(x.shape)], [dtype])


@generates("Range", 3)
def range_of(d):
    dtype = np.dtype(d.choice(["float32", "float32", "float16", "float64", "int32", "int64", "int8", "uint64"]))
    given = np.dtype(d.choice(["float32", "int32"])) if d.opset >= 4 and dtype.kind != "u" and d.chance(0.3) else dtype
    if is_float(given):
        numbers = [d.randint(-50, 50) / 10, d.randint(-50, 50) / 10, d.choice([-1, 1]) * d.randint(1, 25) / 10]
        numbers[2] += math.copysign(not is_float(dtype), numbers[2])
    else:
        base = d.choice([0, np.iinfo(given).max - 30]) if given.itemsize == 8 else 0
        least = 0 if given.kind == "u" else -9
        numbers = [base + d.randint(least, 20), base + d.randint(least, 20), d.randint(least, 4) or 1]
    if (numbers[1] - numbers[0]) * numbers[2] < 0 and d.chance(0.8):
        numbers[:2] = numbers[1::-1]
    inputs = [np.array(number, given) for number in numbers]
    start, stop, step = (Fraction(x.item()) if is_float(dtype) else int(x.item()) for x in inputs)
    count = Fraction(stop - start) / step
    if dtype == np.float64 and 0 < abs(count - round(count)) < 1e-12:
        return range_of(d)  # The specification does not say how exact a count in f64 is.
    result = np.array([start + i * step for i in range(math.ceil(count))], object)
    fault = "CPU counts a Range in f32" if is_float(given) and abs(count - round(count)) < 1e-5 else None
    if is_float(given) and not is_float(dtype):
        fault = "CPU does not round the bounds of a Range toward zero"
    attributes = {"output_type": f"{dtype.kind}{8 * dtype.itemsize}"} if d.opset >= 4 else {}
    return Case(inputs, [], attributes, [result], [dtype], fault)


@generates("Reshape", 2)
def reshape(d):
    x, special_zero = d.any_tensor(), d.chance()
    shape = d.sample(x.shape, x.ndim) if d.chance() else list(x.shape)
    if len(shape) > 1 and d.chance():
        shape[-2:] = [shape[-2] * shape[-1]]
    if d.chance(0.3):
        shape.insert(d.randint(0, len(shape)), 1)
    copies = [axis < x.ndim and x.shape[axis] == size for axis, size in enumerate(shape)]
    special_zero &= all(copied or size for copied, size in zip(copies, shape, strict=True))
    pattern = [
        0 if special_zero and copied and d.chance() else size for copied, size in zip(copies, shape, strict=True)
    ]
    if shape and x.size and d.chance():
        pattern[d.randrange(len(shape))] = -1
    return Case([x], [d.indices(pattern)], {"special_zero": special_zero}, [x.reshape(shape)])


@generates("Squeeze")
def squeeze(d):
    x, skips = d.any_tensor(), d.opset >= 15 and d.chance()
    attributes = {"allow_axis_skip": skips} if d.opset >= 15 else {}
    axes = [axis for axis in d.axes(x.ndim) if skips or x.shape[axis] == 1]
    if not axes:
        return Case([x], [d.indices([])] * d.chance(), attributes, [x.squeeze()])
    return Case([x], [d.indices(axes)], attributes, [x.squeeze(tuple(axis for axis in axes if x.shape[axis] == 1))])


@generates("Unsqueeze")
def unsqueeze(d):
    x, count = d.any_tensor(0, 3), d.randint(1, 3)
    axes = [d.signed(axis, x.ndim + count) for axis in d.sample(range(x.ndim + count), count)]
    return Case([x], [d.indices(axes[0] if count == 1 and d.chance() else axes)], {}, [np.expand_dims(x, axes)])


@generates("Transpose")
def transpose(d):
    x = d.any_tensor(0, 5)
    order = d.sample(range(x.ndim), x.ndim) if d.chance(0.8) else []
    return Case([x], [d.indices(order)], {}, [x.transpose(order or None)])


@generates("Broadcast", 2)
def broadcast(d):
    shape, mode = d.shape(1), d.choice(["numpy", "explicit", "bidirectional"][: 3 if d.opset >= 3 else 2])
    dtype = d.any_tensor(0, 0).dtype
    if mode == "explicit":
        kept = sorted(d.sample(range(len(shape)), d.randint(1, len(shape))))
        x = d.tensor([shape[axis] for axis in kept], dtype)
        spread = np.expand_dims(x, [axis for axis in range(len(shape)) if axis not in kept])
        return Case([x], [d.indices(shape), d.indices(kept)], {"mode": mode}, [np.broadcast_to(spread, shape)])
    x, target = d.tensor(d.narrowed(shape), dtype), d.narrowed(shape) if mode == "bidirectional" else shape
    return Case([x], [d.indices(target)], {"mode": mode}, [np.broadcast_to(x, np.broadcast_shapes(x.shape, target))])


@generates("Concat")
def concat(d):
    x = d.any_tensor(1)
    axis, parts = d.axis(x.ndim), [x]
    for _ in range(d.randint(0, 3)):
        shape = list(x.shape)
        shape[axis] = d.randint(0, 3)
        parts.append(d.tensor(shape, x.dtype))
    return Case(parts, [], {"axis": axis}, [np.concatenate(parts, axis)])


@generates("Tile")
def tile(d):
    x = d.any_tensor(0, 3)
    repeats = [d.choice([0, 1, 1, 1, 2, 2, 3]) for _ in range(d.randint(1, 4))]
    return Case([x], [d.indices(repeats)], {}, [np.tile(x, repeats)])


@generates("Split VariadicSplit")
def split(d):
    shape, count = d.shape(1), d.randint(1, 3)
    axis = d.axis(len(shape))
    lengths = [d.randint(1, 3)] * count if d.kind == "Split" else [d.randint(0, 3) for _ in range(count)]
    shape[axis] = sum(lengths)
    x = d.tensor(shape, d.any_tensor(0, 0).dtype)
    parts = np.split(x, np.cumsum(lengths)[:-1], axis)
    if d.kind == "Split":
        return Case([x], [d.indices(axis)], {"num_splits": count}, parts)
    if d.chance():
        lengths[d.randrange(count)] = -1
    return Case([x], [d.indices(axis), d.indices(lengths)], {}, parts)


def bounds(d, size):
    """A start, a stop and a step, on both sides of both ends of an axis."""
    limits = np.iinfo(d.index_type)
    ends = [d.choice([limits.min, limits.max]) if d.chance(0.15) else d.randint(-size - 3, size + 3) for _ in range(2)]
    step = d.choice([1, 1, 1, 2, 3, 9, -1, -1, -2, -9])
    if not range(size)[slice(*ends, step)] and d.chance(0.7):
        ends.reverse()
    return *ends, step


@generates("Slice", 4)
def slice_of(d):
    x, has_axes = d.any_tensor(1), d.chance(0.7)
    axes = d.axes(x.ndim, 1) if has_axes else range(d.randint(1, x.ndim))
    rows, index = [bounds(d, x.shape[axis]) for axis in axes], [slice(None)] * x.ndim
    for axis, row in zip(axes, rows, strict=True):
        index[axis] = slice(*row)
    return Case([x], [*map(d.indices, zip(*rows, strict=True)), *[d.indices(axes)] * has_axes], {}, [x[tuple(index)]])


@generates("StridedSlice", 6)
def strided_slice(d):
    x = d.any_tensor(1)
    masks = {name: [] for name in ["begin", "end", "new_axis", "shrink_axis", "ellipsis"]}
    rows, index, axis = [], [], 0
    while axis < x.ndim and (not rows or ... in index or d.chance(0.85)):
        size = x.shape[axis]
        begin, end, step = bounds(d, size)
        role = d.choice(["slice"] * 5 + ["new_axis"] + ["shrink_axis"] * (size > 0) + ["ellipsis"] * (... not in index))
        chosen = {role}
        if role == "slice":
            chosen |= {name for name in ("begin", "end") if d.chance(0.25)}
            index.append(
                slice(None if "begin" in chosen else max(begin, -size), None if "end" in chosen else end, step)
            )
        elif role == "shrink_axis":
            begin = d.randrange(-size, size)
            end, step = begin + 1, 1
            index.append(begin)
        else:
            index.append(None if role == "new_axis" else ...)
        axis += 0 if role == "new_axis" else d.randint(0, x.ndim - axis) if role == "ellipsis" else 1
        rows.append((begin, end, step))
        for name, mask in masks.items():
            mask.append(int(name in chosen))
    attributes = {f"{name}_mask": mask for name, mask in masks.items()}
    fault = "CPU mistakes a StridedSlice that slices no axis" if all(i in (..., None) for i in index) else None
    return Case([x], list(map(d.indices, zip(*rows, strict=True))), attributes, [x[tuple(index)]], stock_fault=fault)


@generates("Pad", 4)
def pad(d):
    mode = d.choice(["constant", "edge", "reflect", "symmetric"])
    x = d.any_tensor(1, least=int(mode != "constant"))
    pads = []
    for size in x.shape:
        most = {"reflect": min(size - 1, 3), "symmetric": min(size, 3)}.get(mode, 3)
        before = d.randint(-size if d.opset >= 12 and d.chance(0.3) else 0, most)
        pads.append((before, d.randint(-size - min(before, 0) if d.opset >= 12 and d.chance(0.3) else 0, most)))
    value = [d.tensor([], x.dtype)] * (mode == "constant" and d.chance())
    padded = np.pad(x, np.maximum(pads, 0), mode)
    if value:
        padded[np.pad(np.zeros(x.shape, bool), np.maximum(pads, 0), constant_values=True)] = value[0]
    kept = tuple(slice(max(-a, 0), size + min(b, 0)) for (a, b), size in zip(pads, padded.shape, strict=True))
    return Case([x], [*map(d.indices, zip(*pads, strict=True)), *value], {"pad_mode": mode}, [padded[kept]])


@generates("Roll")
def roll(d):
    x = d.any_tensor(1)
    axes = [d.axis(x.ndim) for _ in range(d.randint(1, 3))]
    shifts = [d.randint(-9, 9) for _ in axes] if d.chance(0.7) else d.randint(-9, 9)
    return Case([x], [d.indices(shifts), d.indices(axes)], {}, [np.roll(x, shifts, axes)])


@generates("Reverse")
def reverse(d):
    x, mode = d.any_tensor(1), d.choice(["index", "mask"])
    axes = d.sample(range(x.ndim), d.randint(0, x.ndim))
    given = d.indices(axes) if mode == "index" else np.isin(range(x.ndim), axes)
    return Case([x], [given], {"mode": mode}, [np.flip(x, axes)])


@generates("DepthToSpace SpaceToDepth", 2)
def blocks(d):
    block, mode = d.randint(1, 3), d.choice(["blocks_first", "depth_first"])
    batch, channels, *space = [d.size(), *(d.randint(1, 3) for _ in range(d.randint(2, 4)))]
    wide = d.tensor([batch, channels, *(size * block for size in space)], d.any_tensor(0, 0).dtype)
    parts = [wide[(..., *(slice(i, None, block) for i in corner))] for corner in np.ndindex(*[block] * len(space))]
    deep = np.stack(parts, 1 if mode == "blocks_first" else 2).reshape(batch, channels * len(parts), *space)
    x, result = (deep, wide) if d.kind == "DepthToSpace" else (wide, deep)
    return Case([x], [], {"block_size": block, "mode": mode}, [result])


@generates("ShuffleChannels")
def shuffle_channels(d):
    shape, groups, length = d.shape(1, 3), d.randint(1, 3), d.randint(1, 3)
    axis = d.axis(len(shape))
    shape[axis] = groups * length
    x = d.tensor(shape, d.any_tensor(0, 0).dtype)
    order = [group * length + i for i in range(length) for group in range(groups)]
    return Case([x], [], {"axis": axis, "group": groups}, [x.take(order, axis)])
