"""Block floating point. docs/precision.md has the rules."""

import operator

from keel import _native
from keel._errors import InputError
from keel._tensor import Tensor
from keel._types import Array, Type
from numpy.typing import ArrayLike

_MX_FORMATS = ("mxint8", "mxfp8", "mxfp4")  # in the order of keel::BlockElement
_MX_BLOCK = 32
_core = _native.Core()  # one for all calls, so that they share its programs


def _quantize(x: ArrayLike, bits: int, block: int, flushes: bool, element: int, device: str) -> tuple[Array, int]:
    try:
        tensor = Tensor._converted(x, Type.f32, False)
        sizes = operator.index(bits), operator.index(block)
        values, underflows = _core.bfp_quantize(tensor._to_native(), *sizes, flushes, element, device)
    except (TypeError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"the values must be real numbers, and bits and block small whole ones: {error}") from None
    return Tensor._from_native(values).data, underflows


def bfp_quantize(
    x: ArrayLike, bits: int = 8, block: int = 32, underflow: str = "round", device: str = "cpu"
) -> tuple[Array, int]:
    """Rounds to `bits`-wide signed mantissas that share an exponent in each block along the last axis.

    Gives the values as f32, and the number that became zero. Every device gives the same bits.
    """
    if underflow not in ("round", "flush"):
        raise InputError(f"underflow is 'round' or 'flush', not {underflow!r}")
    return _quantize(x, bits, block, underflow == "flush", 0, device)


def mx_quantize(x: ArrayLike, format: str, device: str = "cpu") -> tuple[Array, int]:
    """The same for "mxint8", "mxfp8" (E4M3) or "mxfp4"."""
    if format.lower() not in _MX_FORMATS:
        raise InputError(f"{format!r} is not one of {', '.join(_MX_FORMATS)}")
    return _quantize(x, 8, _MX_BLOCK, False, _MX_FORMATS.index(format.lower()), device)
