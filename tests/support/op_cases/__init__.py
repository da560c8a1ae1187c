"""For each op, a generator of random layers, with the results that its specification gives."""

from . import elementwise, indexing, movement, resampling, sums, windows
from .case import GENERATORS, Case, Draw

__all__ = ["GENERATORS", "Case", "Draw", "elementwise", "indexing", "movement", "resampling", "sums", "windows"]
