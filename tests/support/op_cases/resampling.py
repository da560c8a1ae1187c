"""Interpolate, AdaptiveAvgPool and GridSample, as a matrix for each axis. Coordinates are exact fractions."""

import math
from fractions import Fraction

import numpy as np

from .case import FLOATS, Case, exact, generates

HALF = Fraction(1, 2)
COORDINATES = {
    "half_pixel": lambda x, unscaled, *_: unscaled(x + HALF) - HALF,
    "pytorch_half_pixel": lambda x, unscaled, _, outputs: unscaled(x + HALF) - HALF if outputs > 1 else 0,
    "asymmetric": lambda x, unscaled, *_: unscaled(x),
    "tf_half_pixel_for_nn": lambda x, unscaled, *_: unscaled(x + HALF),
    "align_corners": lambda x, _, inputs, outputs: Fraction(x * (inputs - 1), max(outputs - 1, 1)),
}
NEAREST = {
    "round_prefer_floor": lambda x, _: math.ceil(x - HALF),
    "round_prefer_ceil": lambda x, _: math.floor(x + HALF),
    "floor": lambda x, _: math.floor(x),
    "ceil": lambda x, _: math.ceil(x),
    "simple": lambda x, scale: math.ceil(x) if scale < 1 else int(x),
}
SCALES = [Fraction(text) for text in ["1/3", "1/2", "3/5", "7/10", "1", "5/4", "3/2", "2", "7/3", "3"]]


def in_f32(number):
    return Fraction(float(np.float32(float(number))))


def divider(scale, rounding):
    return lambda x: rounding(x / scale)


def triangle(x, _):
    return np.maximum(1 - np.abs(x), 0)


def keys_cubic(x, a):
    x = np.abs(x)
    return np.where(x <= 1, (a + 2) * x**3 - (a + 3) * x**2 + 1, np.where(x < 2, a * (x**3 - 5 * x**2 + 8 * x - 4), 0))


def weights_of(centre, inputs, scale, attributes, antialias):
    mode, weights = attributes["mode"], np.zeros(inputs)
    kernel = keys_cubic if "cubic" in mode else triangle
    widens = scale < 1 if "pillow" in mode else antialias and (scale < 1 or mode == "linear")
    if mode == "cubic" and not widens:
        places = math.floor(centre) + np.arange(-1, 3)
        np.add.at(weights, places.clip(0, inputs - 1), kernel(places - float(centre), attributes["cube_coeff"]))
        return weights
    if mode == "linear_onnx" and not widens:
        centre = min(max(centre, 0), inputs - 1)
    distances = np.float64([(i - centre) * (scale if widens else 1) for i in range(inputs)])
    weights = kernel(distances, attributes["cube_coeff"])
    return weights / weights.sum() if weights.any() else weights


def along(matrix, values, axis):
    return np.moveaxis(np.tensordot(matrix, values, (1, axis)), 0, axis)


@generates("Interpolate", 12)
def interpolate(d):
    modes = ["nearest", "nearest", "linear", "linear_onnx", "cubic", "bilinear_pillow", "bicubic_pillow"]
    mode, by_sizes = d.choice(modes[: 7 if d.opset >= 11 else 5]), d.chance()
    rank = d.randint(1, 5) if mode in ("nearest", "linear") else d.choice([4, 4, 5]) if mode == "linear_onnx" else 4
    axes = d.sample(range(rank), d.randint(1, min(rank, 3))) if mode in ("nearest", "linear") else list(range(2, rank))
    shape = [d.randint(1, 15 if len(axes) < 3 else 6) if axis in axes else d.randint(1, 2) for axis in range(rank)]
    is_padded = d.chance(0.2)
    integers = ["int8", "uint8", "int32", "int64"] * (mode == "nearest" and not is_padded)
    x = d.tensor(shape, d.choice(FLOATS + integers), edges=False)
    pads = [[d.randint(0, 2) * (is_padded and axis in axes) for axis in range(rank)] for _ in range(2)]
    attributes = {
        "mode": mode,
        "shape_calculation_mode": "sizes" if by_sizes else "scales",
        "coordinate_transformation_mode": d.choice(list(COORDINATES)),
        "nearest_mode": d.choice(list(NEAREST)),
        "antialias": d.chance(0.3),
        "cube_coeff": d.choice([-0.75, -0.5]),
        "pads_begin": pads[0],
        "pads_end": pads[1],
    }
    result, fault = np.pad(x, np.transpose(pads)), None
    lengths = [result.shape[axis] for axis in axes]
    scales = [
        Fraction(d.randint(1, 12), length) if by_sizes else d.choice([s for s in SCALES if s * length >= 1])
        for length in lengths
    ]
    sizes = [math.floor(scale * length) for scale, length in zip(scales, lengths, strict=True)]
    antialias = attributes["antialias"] and min(scales) < 1
    if is_padded and (rank < 4 or min(axes) < 2):
        fault = "CPU mistakes pads that are not on the spatial axes of an image"
    if mode == "bicubic_pillow" and attributes["cube_coeff"] != -0.5:
        fault = "CPU skips the cube_coeff of bicubic_pillow"
    if (antialias and mode in ("linear_onnx", "cubic")) or (attributes["antialias"] and mode == "linear"):
        fault = "CPU skips antialias, or applies it where no axis shrinks"
    for axis, inputs, outputs, scale in zip(axes, lengths, sizes, scales, strict=True):
        way = attributes["coordinate_transformation_mode"]
        if "pillow" in mode:
            way, scale = "half_pixel", Fraction(outputs, inputs)
        # The file holds an f32, and where that is no ratio of the sizes, a quotient by it is known only as an f32.
        is_rounded = scale * inputs != outputs and scale != in_f32(scale)
        scale = in_f32(scale) if is_rounded else scale
        unscaled = divider(scale, in_f32 if is_rounded and mode == "nearest" else Fraction)
        centres = [COORDINATES[way](i, unscaled, inputs, outputs) if inputs != outputs else i for i in range(outputs)]
        if mode != "nearest":
            result = along([weights_of(at, inputs, scale, attributes, antialias) for at in centres], result, axis)
            continue
        result = result.take([NEAREST[attributes["nearest_mode"]](at, scale) for at in centres], axis, mode="clip")
        if inputs != outputs and not is_rounded and any(at % HALF == 0 for at in centres[1:] or centres):
            fault = "it finds the nearest pixel in f32"
    targets = [d.indices(sizes), np.float32([float(scale) for scale in scales])]
    settings = targets if d.opset < 11 else [targets[0 if by_sizes else 1]]
    return Case([x], [*settings, d.indices(axes)], attributes, [result], stock_fault=fault)


@generates("AdaptiveAvgPool", 2)
def adaptive_avg_pool(d):
    x = d.any_tensor(3, 5, FLOATS, least=1, edges=False)
    sizes, result = [d.randint(1, 6) for _ in x.shape[2:]], exact(x)
    for axis, outputs in enumerate(sizes, 2):
        inputs = x.shape[axis]
        matrix = np.zeros([outputs, inputs])
        for i in range(outputs):
            matrix[i, i * inputs // outputs : -(-(i + 1) * inputs // outputs)] = 1
        result = along(matrix / matrix.sum(1, keepdims=True), result, axis)
    return Case([x], [d.indices(sizes)], {}, [result])


def grid_weights(coordinate, size, attributes):
    """What each pixel of one axis adds to the sample at a coordinate."""
    low = 0 if attributes["align_corners"] else -0.5
    high = size - 1 - low
    centre = low + (coordinate + 1) / 2 * (high - low)
    mode, padding, weights = attributes["mode"], attributes["padding_mode"], np.zeros(size)
    for place in [round(centre)] if mode == "nearest" else range(math.floor(centre) - 1, math.floor(centre) + 3):
        weight = 1 if mode == "nearest" else (keys_cubic if mode == "bicubic" else triangle)(place - centre, -0.75)
        pixel = place
        while padding == "reflection" and size > 1 and not low <= pixel <= high:
            pixel = round(2 * (low if pixel < low else high) - pixel)
        if padding != "zeros" or 0 <= pixel < size:
            weights[min(max(pixel, 0), size - 1)] += weight
    return weights


@generates("GridSample", 12)
def grid_sample(d):
    x = d.tensor([d.size(), d.size(), d.size(1), d.size(1)], d.choice(FLOATS), edges=False)
    # Whole 32nds make each position exact in any type, so that a tie for the nearest pixel is a tie.
    grid = d.filled([len(x), d.size(), d.size(), 2], d.choice(FLOATS), lambda: d.randint(-100, 100) / 32)
    attributes = {
        "align_corners": d.chance(),
        "mode": d.choice(["bilinear", "bicubic", "nearest"]),
        "padding_mode": d.choice(["zeros", "border", "reflection"]),
    }
    result = np.zeros([*x.shape[:2], *grid.shape[1:3]])
    for n, i, j in np.ndindex(grid.shape[:3]):
        across, down = (grid_weights(float(grid[n, i, j, k]), x.shape[3 - k], attributes) for k in range(2))
        result[n, :, i, j] = exact(x[n]) @ across @ down
    return Case([x, grid], [], attributes, [result])
