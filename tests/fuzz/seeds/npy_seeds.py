"""Writes .npy files of each version, type and order into the folder given."""

import itertools
import sys
from pathlib import Path

import numpy as np

TYPES = ["<f2", ">f4", "<f8", "?", "i1", ">i2", "<i4", ">i8", "u1", "<u2", "<u4", "<u8", "<c8", "<U2", "<f4,<i4"]
SHAPES = [(), (3,), (2, 0), (2, 3, 2)]

for number, (dtype, shape) in enumerate(itertools.product(TYPES, SHAPES)):
    array = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype, order="CF"[number // 4 % 2])
    with (Path(sys.argv[1]) / f"{number}.npy").open("wb") as file:
        np.lib.format.write_array(file, array, version=(number % 3 + 1, 0))
