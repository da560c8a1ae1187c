"""For each op, a generator of random layers, with the results that its specification gives."""

from . import (
    colour,
    detection,
    elementwise,
    indexing,
    inverses,
    movement,
    patches,
    regions,
    resampling,
    segments,
    sequences,
    sums,
    windows,
)
from .case import GENERATORS, Case, Draw

__all__ = [
    "GENERATORS",
    "Case",
    "Draw",
    "colour",
    "detection",
    "elementwise",
    "indexing",
    "inverses",
    "movement",
    "patches",
    "regions",
    "resampling",
    "segments",
    "sequences",
    "sums",
    "windows",
]
