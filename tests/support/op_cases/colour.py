"""Conversions between RGB and YUV, as products with BT.601's matrices."""

import numpy as np

from .case import Case, generates

TO_RGB = np.array([[1.164, 0, 1.596], [1.164, -0.391, -0.813], [1.164, 2.018, 0]])
TO_YUV = np.array([[0.257, 0.504, 0.098], [-0.148, -0.291, 0.439], [0.439, -0.368, -0.071]])
ZEROS = [16, 128, 128]


def levels(values, dtype):
    return np.clip(np.floor(values + 0.5) if dtype == "uint8" else values, 0, 255)


def pixels(d, dtype, convert, is_coarse):
    """[N, H, W, 3] and its conversion, of which no level is so near a tie that f32 could round it either way."""
    shape = [d.randint(1, 2), 2 * d.randint(1, 2), 2 * d.choice([1, 3, 9]), 3]
    while True:
        image = d.filled(shape, dtype, lambda: d.randint(0, 255))
        if is_coarse:
            image[..., 1:] = image[:, ::2, ::2, 1:].repeat(2, 1).repeat(2, 2)
        if np.abs((converted := convert(np.float64(image))) % 1 - 0.5).min() > 1e-4:
            return image, levels(converted, dtype)


def in_one(planes):
    images, _, width, _ = planes[0].shape
    return np.concatenate([plane.reshape(images, -1) for plane in planes], 1).reshape(images, -1, width, 1)


@generates("NV12toRGB NV12toBGR I420toRGB I420toBGR")
def to_rgb(d):
    yuv, rgb = pixels(d, d.choice(["uint8", "float32"]), lambda yuv: (yuv - ZEROS) @ TO_RGB.T, True)
    planes = [yuv[..., :1], *np.split(yuv[:, ::2, ::2, 1:], 1 if d.kind.startswith("NV12") else 2, -1)]
    return Case(d.choice([planes, [in_one(planes)]]), [], {}, [rgb[..., :: 1 if d.kind.endswith("RGB") else -1]])


@generates("RGBtoNV12 BGRtoNV12")
def to_yuv(d):
    dtype, is_one = d.choice(["uint8", "float32"]), d.chance()
    rgb, yuv = pixels(d, dtype, lambda rgb: rgb @ TO_YUV.T + ZEROS, False)
    planes = [yuv[..., :1], levels(sum(yuv[:, y::2, x::2, 1:] for y, x in np.ndindex(2, 2)) / 4, dtype)]
    image, results = rgb[..., :: 1 if d.kind.startswith("RGB") else -1], [in_one(planes)] if is_one else planes
    return Case([image], [], {"single_plane": is_one}, results, stock_fault="CPU does not have it")
