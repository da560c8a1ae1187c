"""Convolutions and poolings, as plain loops."""

import itertools
import math
from fractions import Fraction

import numpy as np

from .case import FLOATS, Case, exact, generates, is_float


class Window:
    def __init__(self, d, dilates=True):
        rank = d.choice([1, 2, 2, 3])

        def per_axis(*choices):
            return [d.choice(choices) for _ in range(rank)]

        self.sizes = [d.randint(1, [12, 7, 4][rank - 1]) for _ in range(rank)]
        self.taps, self.strides = per_axis(1, 2, 3), per_axis(1, 1, 2, 3)
        self.dilations = per_axis(1, 1, 2) if dilates else [1] * rank
        self.spans = [(taps - 1) * dilation + 1 for taps, dilation in zip(self.taps, self.dilations, strict=True)]
        self.auto_pad = d.choice(["explicit"] * 4 + ["valid", "same_upper", "same_lower"])
        stated = [[d.randint(0, min(span - 1, 2)) for span in self.spans] for _ in range(2)]
        self.attributes = dict(strides=self.strides, pads_begin=stated[0], pads_end=stated[1], auto_pad=self.auto_pad)
        if dilates:
            self.attributes["dilations"] = self.dilations
        self.begins, self.ends = np.int64(stated) * (self.auto_pad == "explicit")
        self.is_same = self.auto_pad.startswith("same")

    def output_sizes(self, rounding="floor"):
        """Also sets the pads that `auto_pad` asks for."""
        sizes = []
        for axis, (size, span, stride) in enumerate(zip(self.sizes, self.spans, self.strides, strict=True)):
            if self.is_same:
                padding = max((size - 1) // stride * stride + span - size, 0)
                self.begins[axis] = padding // 2 if self.auto_pad == "same_upper" else padding - padding // 2
                self.ends[axis] = padding - self.begins[axis]
            steps = Fraction(int(size + self.begins[axis] + self.ends[axis] - span), stride)
            last = math.floor(steps) if rounding == "floor" else math.ceil(steps)
            sizes.append(last + (rounding != "ceil_torch" or last * stride < size + self.begins[axis]))
        return sizes

    def stock_fault(self):
        if self.is_same and max(self.dilations) > 1:
            return "CPU mistakes the auto_pad of a dilated pooling"
        if self.auto_pad == "same_lower" and np.any(self.begins != self.ends):
            return "CPU can put the odd pad of a pooling's same_lower at the end"
        overhangs = np.any(self.begins + self.sizes + self.ends < self.spans)
        return "CPU finds no window where the only one overhangs the input" if overhangs else None

    def reads(self, place, sizes):
        """Each tap of the window at `place` that lies inside `sizes`, and where it lies."""
        axes = []
        for axis, size in enumerate(sizes):
            start = place[axis] * self.strides[axis] - self.begins[axis]
            taps = ((tap, start + tap * self.dilations[axis]) for tap in range(self.taps[axis]))
            axes.append([(tap, at) for tap, at in taps if 0 <= at < size])
        return [tuple(zip(*pairs, strict=True)) for pairs in itertools.product(*axes)]


def transposed_sizes(d, window):
    """The sizes of the output, and the input that states them, if there is one."""
    extra = window.attributes["output_padding"] = [d.randrange(stride) for stride in window.strides]
    whole = (np.int64(window.sizes) - 1) * window.strides + window.spans + extra
    if not window.is_same or d.chance(0.3):
        sizes = whole - window.begins - window.ends
        return sizes, [d.indices(sizes)] * (window.auto_pad == "explicit" and d.chance(0.3))
    padding = np.int64([d.randint(0, 3) for _ in whole])
    window.begins = padding // 2 if window.auto_pad == "same_lower" else padding - padding // 2
    return whole - padding, [d.indices(whole - padding)]


@generates("Convolution GroupConvolution ConvolutionBackpropData GroupConvolutionBackpropData", 4)
def convolution(d):
    window, is_grouped, is_transposed = Window(d), d.kind.startswith("Group"), d.kind.endswith("Data")
    sizes, settings = transposed_sizes(d, window) if is_transposed else (window.output_sizes(), [])
    if min(sizes) < 1:
        return convolution(d)
    batch, groups, dtype = min(d.size(), 2), d.randint(1, 3) if is_grouped else 1, d.choice(FLOATS)
    sources, targets = d.choice([1, 2, 3]), d.choice([1, 2, 3, 17])
    x = d.tensor([batch, groups * sources, *window.sizes], dtype, edges=False)
    filters = d.tensor(
        [groups, *([sources, targets] if is_transposed else [targets, sources]), *window.taps], dtype, False
    )
    image, weights = exact(x).reshape(batch, groups, sources, *window.sizes), exact(filters)
    result = np.zeros([batch, groups, targets, *sizes])
    for place in np.ndindex(*(window.sizes if is_transposed else sizes)):
        for tap, at in window.reads(place, sizes if is_transposed else window.sizes):
            source, target = (place, at) if is_transposed else (at, place)
            equation = "bgs,gst->bgt" if is_transposed else "bgs,gts->bgt"
            result[(..., *target)] += np.einsum(equation, image[(..., *source)], weights[(..., *tap)])
    result = result.reshape(batch, groups * targets, *sizes)
    return Case([x, filters if is_grouped else filters[0]], settings, window.attributes, [result])


def pooling(d, dilates, types):
    """The window, the input, and for each place of the output, the places of the input that it reads."""
    while True:
        window, rounding = Window(d, dilates), d.choice(["floor", "ceil", "ceil_torch"][: 3 if d.opset >= 14 else 2])
        sizes = window.output_sizes(rounding)
        if min(sizes) < 1:
            continue
        reads = {place: [at for _, at in window.reads(place, window.sizes)] for place in np.ndindex(*sizes)}
        # A window of nothing but padding has no specified result.
        if all(reads.values()):
            break
    window.attributes.update(kernel=window.taps, rounding_type=rounding)
    x = d.tensor([d.randint(1, 2), d.choice([1, 2, 3, 17]), *window.sizes], d.choice(types), edges=False)
    return window, x, sizes, reads


@generates("MaxPool", 4)
def max_pool(d):
    window, x, sizes, reads = pooling(d, d.opset >= 8, [*FLOATS, "int8", "uint8", "int32", "uint64"])
    if not is_float(x.dtype):
        x = d.tensor(x.shape, x.dtype)
    axis = d.choice([0, 0, 1, 2, 2 - x.ndim])
    numbers = np.arange(x.size).reshape(x.shape) % math.prod(x.shape[axis:])
    values, indices = np.empty([*x.shape[:2], *sizes], x.dtype), np.empty([*x.shape[:2], *sizes], int)
    for place, sources in reads.items():
        seen, counted = (np.stack([array[(..., *at)] for at in sources]) for array in (x, numbers))
        values[(..., *place)] = seen.max(0)
        indices[(..., *place)] = np.take_along_axis(counted, seen.argmax(0)[None], 0)[0]
    if d.opset < 8:
        return Case([x], [], window.attributes, [values], stock_fault=window.stock_fault())
    attributes = {**window.attributes, "axis": axis, "index_element_type": "i" + d.index_type[3:]}
    fault = window.stock_fault()
    if not is_float(x.dtype) and np.any(values == np.iinfo(x.dtype).min):
        fault = "it gives no index for a maximum that is the least of its type"
    return Case([x], [], attributes, [values, indices], [x.dtype, d.index_type], fault)


@generates("AvgPool", 4)
def avg_pool(d):
    window, x, sizes, reads = pooling(d, d.opset >= 16, FLOATS)
    excludes, result = d.chance(), np.empty([*x.shape[:2], *sizes])
    counts_pads = not excludes and (window.begins.any() or window.ends.any())
    for place, sources in reads.items():
        total = sum(exact(x[(..., *at)]) for at in sources)
        result[(..., *place)] = total / (math.prod(window.taps) if counts_pads else len(sources))
    return Case([x], [], {**window.attributes, "exclude-pad": excludes}, [result], stock_fault=window.stock_fault())
