"""Layers that sample an image where their other inputs say, one point at a time."""

import itertools
import math

import numpy as np

from .case import Case, exact, generates
from .detection import F, corners, uniform
from .windows import Window


def blend(image, x, y):
    """Of [C, H, W], with zeros around it."""
    down, across = (
        np.maximum(1 - abs(np.arange(size) - at), 0) for size, at in zip(image.shape[1:], (y, x), strict=True)
    )
    return np.einsum("chw,h,w->c", exact(image), down, across)


def sample(image, x, y, reach):
    """A point within `reach` of the outer pixels moves onto them, and one further out gives None."""
    at = np.clip([x, y], 0, np.array(image.shape[:0:-1]) - 1)
    return blend(image, *at) if np.abs(at - [x, y]).max() <= reach else None


def aligned(image, start, size, bins, points, place=lambda x, y: (x, y), is_max=False):
    """`start`, `size` and `bins` are for x and y."""
    counts = [points or math.ceil(each) for each in size / bins]
    result = np.zeros([len(image), *bins[::-1]])
    for row, column in np.ndindex(*bins[::-1]):
        shares = ((np.array(point) + 0.5) / counts + [column, row] for point in np.ndindex(*counts))
        values = [sample(image, *place(*start + share * size / bins), 1) for share in shares]
        values = [np.zeros(len(image)), *(each for each in values if each is not None)]
        result[:, row, column] = np.max(values, 0) if is_max else np.sum(values, 0) / math.prod(counts)
    return result


def feature_maps(d, channels, images=None):
    return uniform(d, -1, 1, images or d.randint(1, 2), channels, d.randint(2, 7), d.randint(2, 7))


@generates("ROIAlign ROIAlignRotated", 2)
def roi_align(d):
    data, count, bins = feature_maps(d, d.choice([1, 3, 9])), d.randint(1, 3), [d.randint(1, 3), d.randint(1, 3)]
    a = {"pooled_w": bins[0], "pooled_h": bins[1], "sampling_ratio": d.randint(0, 2), "spatial_scale": 0.5}
    regions, owners = corners(d, d.choice([4, 20]), count) - 1, [d.randrange(len(data)) for _ in range(count)]
    if d.kind == "ROIAlignRotated":
        a["clockwise_mode"] = d.chance()
        regions = np.concatenate([regions + 1, uniform(d, -4, 4, count, 1)], -1)
    else:
        a["mode"] = d.choice(["avg", "max"])
        a |= {"aligned_mode": d.choice(["asymmetric", "half_pixel_for_nn", "half_pixel"])} if d.opset >= 9 else {}
    results, mode = [], a.get("aligned_mode", "asymmetric")
    for region, image in zip(exact(regions), data[owners], strict=True):
        if d.kind == "ROIAlignRotated":

            def place(x, y, region=region):
                turn = np.exp(1j * region[4] * (1 if a["clockwise_mode"] else -1))
                point = complex(*region[:2] / 2 - 0.5) + complex(x, y) * turn
                return point.real, point.imag

            results.append(aligned(image, -region[2:4] / 4, region[2:4] / 2, bins, a["sampling_ratio"], place))
            continue
        box = (region + 0.5 * (mode == "half_pixel")) / 2 - 0.5 * (mode != "asymmetric")
        size = np.maximum(box[2:] - box[:2], mode == "asymmetric")
        results.append(aligned(image, box[:2], size, bins, a["sampling_ratio"], is_max=a["mode"] == "max"))
    return Case([data, regions, d.indices(owners)], [], a, [results])


@generates("ExperimentalDetectronROIFeatureExtractor", 2)
def pyramid_align(d):
    maps, side = [feature_maps(d, 2, 1) for _ in range(d.randint(1, 4))], d.randint(1, 2)
    a = {"output_size": side, "sampling_ratio": d.randint(0, 2), "aligned": d.chance()}
    a["pyramid_scales"] = [32, 64, 128, 256][: len(maps)]
    regions = np.concatenate([corners(d, size, 1) for size in (150, 500, 1000, 2000, 150)])
    regions[-1, 2] = regions[-1, 0]
    results = np.zeros([len(regions), 2, side, side])
    for result, region in zip(results[:-1], exact(regions), strict=False):
        level = np.clip(math.floor(2 + math.log2(np.prod(region[2:] - region[:2]) ** 0.5 / 224)), 0, len(maps) - 1)
        box = region / a["pyramid_scales"][level] - 0.5 * a["aligned"]
        result[:] = aligned(maps[level][0], box[:2], np.maximum(box[2:] - box[:2], 1), [side] * 2, a["sampling_ratio"])
    return Case([regions, *maps], [], a, [results, regions])


def listed_regions(d, data, side, shift=0):
    """[R, 5]. Some lists end with a -1, as a Proposal's do. Gives the regions before that too."""
    boxes = corners(d, side, d.randint(1, 4)) - shift
    regions = np.concatenate([F([[d.randrange(len(data))] for _ in boxes]), boxes], -1)
    end = d.randint(1, len(regions) + 2)
    regions[end : end + 1, 0] = -1
    return regions, [(data[int(region[0])], region[1:]) for region in regions[:end]]


def pixels(image, low, high):
    (left, top), (right, bottom) = (np.clip(each, 0, image.shape[:0:-1]).astype(int) for each in (low, high))
    return exact(image[:, top:bottom, left:right]).reshape(len(image), -1 if bottom > top and right > left else 0)


def spread(image, low, high, cell, bins):
    """At one of the points that run from corner to corner of a box, which is in shares of the image."""
    shares = [place / (count - 1) if count > 1 else 0.5 for place, count in zip(cell, bins, strict=True)]
    value = sample(image, *(low + (high - low) * shares) * (np.array(image.shape[:0:-1]) - 1), 0)
    return 0 if value is None else value


@generates("ROIPooling", 2)
def roi_pooling(d):
    data, bins, is_max = feature_maps(d, d.choice([1, 9])), [d.randint(1, 3), d.randint(1, 3)], d.chance()
    a = {"pooled_w": bins[0], "pooled_h": bins[1], "output_size": bins[::-1], "output_roi": bins[::-1]}
    a |= {"spatial_scale": 0.5, "method": "max" if is_max else "bilinear"}
    regions, live = listed_regions(d, data, *((16, 2) if is_max else (1.3, 0.1)))
    results = np.zeros([len(regions), data.shape[1], *bins[::-1]])
    for (n, (image, box)), (row, column) in itertools.product(enumerate(live), np.ndindex(*bins[::-1])):
        cell = F([column, row])
        if is_max:
            low, high = np.split(np.round(box / 2), 2)
            size = (high - low + 1) / F(bins)
            inside = pixels(image, np.floor(cell * size) + low, np.ceil((cell + 1) * size) + low)
            results[n, :, row, column] = inside.max(1) if inside.size else 0
        else:
            results[n, :, row, column] = spread(image, *np.split(exact(box), 2), cell, bins)
    return Case([data, regions], [], a, [results])


@generates("PSROIPooling", 2)
def psroi_pooling(d):
    channels, side, parts, is_mean = d.randint(1, 3), d.randint(1, 3), [d.randint(1, 2), d.randint(1, 3)], d.chance()
    a = {"output_dim": channels, "group_size": side, "spatial_bins_x": parts[0], "spatial_bins_y": parts[1]}
    a |= {"spatial_scale": 0.5, "mode": "average" if is_mean else "bilinear"}
    data = feature_maps(d, channels * (side**2 if is_mean else math.prod(parts)))
    regions, live = listed_regions(d, data, *((16, 2) if is_mean else (2.6, 0.2)))
    results = np.zeros([len(regions), channels, side, side])
    for (n, (image, box)), (row, column) in itertools.product(enumerate(live), np.ndindex(side, side)):
        cell = F([column, row])
        if is_mean:
            low, high = np.round(box[:2]) / 2, (np.round(box[2:]) + 1) / 2
            size, own = (high - low) / side, image[row * side + column :: side**2]
            inside = pixels(own, np.floor(cell * size + low), np.ceil((cell + 1) * size + low))
            results[n, :, row, column] = inside.mean(1) if inside.size else 0
            continue
        low, size = exact(box[:2]) / 2, exact(box[2:] - box[:2]) / 2 / parts
        for own, (y, x) in zip(np.split(image, math.prod(parts)), np.ndindex(*parts[::-1]), strict=True):
            start = low + size * [x, y]
            results[n, :, row, column] += spread(own, start, start + size, cell, [side] * 2) / math.prod(parts)
    return Case([data, regions], [], a, [results])


@generates("DeformablePSROIPooling", 2)
def deformable_pooling(d):
    classes, side, cells, points = d.randint(1, 2), d.randint(1, 3), d.randint(1, 3), [d.randint(1, 3), d.randint(1, 2)]
    channels = classes * d.randint(1, 2)
    a = {"output_dim": channels, "group_size": side, "spatial_bins_x": points[0], "spatial_bins_y": points[1]}
    a |= {"spatial_scale": 0.4371, "part_size": cells, "trans_std": 0.3, "mode": "bilinear_deformable"}
    data = feature_maps(d, channels * side**2)
    regions, live = listed_regions(d, data, 16, 2)
    offsets = [uniform(d, -1, 1, len(regions), 2 * classes, cells, cells)] * d.chance(0.7)
    results = np.zeros([len(regions), channels, side, side])
    for (n, (image, box)), (channel, row, column) in itertools.product(enumerate(live), np.ndindex(results.shape[1:])):
        low, high = np.split((np.round(exact(box)) + np.array([0, 0, 1, 1])) * a["spatial_scale"] - 0.5, 2)
        start = low + (high - low) / side * [column, row]
        for each in offsets:
            pair = 2 * (channel * classes // channels)
            start += each[n, pair : pair + 2, row * cells // side, column * cells // side] * 0.3 * (high - low)
        own = image[None, (channel * side + row) * side + column]
        values = [sample(own, *start + (high - low) / side / points * point, 0.5) for point in np.ndindex(*points)]
        results[n, channel, row, column] = np.mean([each for each in values if each is not None] or 0)
    return Case([data, regions, *offsets], [], a, [results])


@generates("DeformableConvolution", 2)
def deformable_convolution(d):
    while len((window := Window(d)).sizes) != 2 or min(sizes := window.output_sizes()) < 1:
        pass
    images, groups, moved = d.randint(1, 2), d.randint(1, 2), d.randint(1, 2)
    channels, taps = 2 * d.randint(1, 2), math.prod(window.taps)
    a = window.attributes | {"group": groups, "deformable_group": moved}
    a |= {"bilinear_interpolation_pad": d.chance()} if d.opset >= 8 else {}
    data = uniform(d, -1, 1, images, channels, *window.sizes)
    offsets = uniform(d, -1.5, 1.5, images, moved * taps * 2, *sizes)
    filters = uniform(d, -1, 1, groups * d.randint(1, 3), channels // groups, *window.taps)
    masks = [uniform(d, 0, 1, images, moved * taps, *sizes)] * (d.opset >= 8 and d.chance())
    samples = np.zeros([images, moved, channels // moved, taps, *sizes])
    for n, group, tap, y, x in np.ndindex(images, moved, taps, *sizes):
        k, image = group * taps + tap, np.split(data[n], moved)[group]
        at = (
            np.multiply([y, x], window.strides)
            - window.begins
            + np.multiply(divmod(tap, window.taps[1]), window.dilations)
        )
        at = at + exact(offsets[n, 2 * k : 2 * k + 2, y, x])
        if a.get("bilinear_interpolation_pad"):
            samples[n, group, :, tap, y, x] = blend(image, *at[::-1])
        elif np.all((at >= 0) & (at < window.sizes)):
            samples[n, group, :, tap, y, x] = sample(image, *at[::-1], 1)
        samples[n, group, :, tap, y, x] *= masks[0][n, k, y, x] if masks else 1
    weights = exact(filters).reshape(groups, len(filters) // groups, -1)
    result = np.einsum("ngkhw,gok->ngohw", samples.reshape(images, groups, -1, *sizes), weights)
    return Case([data, offsets, filters, *masks], [], a, [result.reshape(images, -1, *sizes)])
