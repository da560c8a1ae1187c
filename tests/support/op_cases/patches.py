"""Ops that cut a tensor into blocks or patches, or put parts into one."""

import math

import numpy as np

from .case import ANY, NUMBERS, Case, exact, generates


@generates("SpaceToBatch BatchToSpace", 2)
def batch_blocks(d):
    spaces = d.randint(1, 3)
    block, counts = ([d.randint(1, 3) for _ in range(spaces)] for _ in range(2))
    whole = np.multiply(block, counts)
    before = [d.randrange(size) for size in whole]
    after = [d.randrange(size) for size in whole - before]
    batch, dtype = d.randint(1, 2), d.choice(ANY)
    inside = (slice(None), *(slice(start, size - end) for start, size, end in zip(before, whole, after, strict=True)))
    wide = d.tensor([batch, *whole], dtype)
    if d.kind == "SpaceToBatch":
        kept, wide = wide[inside], np.zeros_like(wide)
        wide[inside] = kept
    phases = [[slice(start, None, step) for start, step in zip(at, block, strict=True)] for at in np.ndindex(*block)]
    batched = np.concatenate([wide[(slice(None), *phase)] for phase in phases])
    given, result = (wide[inside].copy(), batched) if d.kind == "SpaceToBatch" else (batched, wide[inside])
    settings = [d.indices([1, *block]), d.indices([0, *before]), d.indices([0, *after])]
    has_blank = d.kind == "SpaceToBatch" and np.any(np.less(given.shape[1:], block))
    return Case([given], settings, {}, [result], stock_fault="it fills a batch of padding" if has_blank else None)


def pairs(d, least, most):
    return np.array([d.randint(least, most) for _ in range(2)])


@generates("ExtractImagePatches", 3)
def image_patches(d):
    taps, strides, rates = pairs(d, 1, 3), pairs(d, 1, 3), pairs(d, 1, 2)
    spans, mode = (taps - 1) * rates + 1, d.choice(["valid", "same_upper", "same_lower"])
    sizes = pairs(d, 1, 6) + (spans - 1) * (mode == "valid")
    x = d.tensor([d.randint(1, 2), d.randint(1, 3), *sizes], d.choice(ANY))
    places = (sizes - spans) // strides + 1 if mode == "valid" else -(-sizes // strides)
    padding = np.maximum((places - 1) * strides + spans - sizes, 0)
    begins = padding // 2 if mode == "same_upper" else padding - padding // 2
    result = np.zeros([x.shape[0], *taps, x.shape[1], *places], x.dtype)
    for tap in np.ndindex(*taps):
        for place in np.ndindex(*places):
            pixel = place * strides + tap * rates - begins
            if np.all((pixel >= 0) & (pixel < sizes)):
                result[:, tap[0], tap[1], :, place[0], place[1]] = x[:, :, pixel[0], pixel[1]]
    attributes = {"sizes": taps.tolist(), "strides": strides.tolist(), "rates": rates.tolist(), "auto_pad": mode}
    return Case([x], [], attributes, [result.reshape(x.shape[0], -1, *places)])


@generates("Col2Im", 3)
def col2im(d):
    taps, strides, dilations = pairs(d, 1, 3), pairs(d, 1, 3), pairs(d, 1, 2)
    begins, ends, spans = pairs(d, 0, 2), pairs(d, 0, 2), (taps - 1) * dilations + 1
    sizes = np.maximum(spans - begins - ends, 1) + pairs(d, 0, 4)
    places = (sizes + begins + ends - spans) // strides + 1
    batch, channels = [d.randint(1, 2)] * d.chance(), d.randint(1, 2)
    x = d.tensor([*batch, channels * math.prod(taps), math.prod(places)], d.choice(NUMBERS), edges=False)
    patches = exact(x).reshape(*batch, channels, *taps, *places)
    result = np.zeros([*batch, channels, *sizes], patches.dtype)
    for tap in np.ndindex(*taps):
        for place in np.ndindex(*places):
            pixel = place * strides + tap * dilations - begins
            if np.all((pixel >= 0) & (pixel < sizes)):
                result[(..., *pixel)] += patches[(..., *tap, *place)]
    lists = {"strides": strides, "dilations": dilations, "pads_begin": begins, "pads_end": ends}
    attributes = {name: values.tolist() for name, values in lists.items()}
    return Case([x], [d.indices(sizes), d.indices(taps)], attributes, [result])


@generates("SliceScatter", 3)
def slice_scatter(d):
    x, has_axes = d.any_tensor(1), d.chance()
    axes = d.axes(x.ndim, 1) if has_axes else list(range(d.randint(1, x.ndim)))
    steps = [d.choice([1, 1, 2, -1, -3]) for _ in axes]
    starts = [d.randint(-8, 1) if step > 0 else d.randint(-1, 8) for step in steps]
    stops = [d.choice([-1, 3, 9]) if step > 0 else d.choice([0, -3, -20]) for step in steps]
    part = [slice(None)] * x.ndim
    for axis, *bounds in zip(axes, starts, stops, steps, strict=True):
        part[axis] = slice(*bounds)
    result = x.copy()
    result[tuple(part)] = updates = d.tensor(x[tuple(part)].shape, x.dtype)
    return Case([x, updates], [*map(d.indices, [starts, stops, steps] + [axes] * has_axes)], {}, [result])
