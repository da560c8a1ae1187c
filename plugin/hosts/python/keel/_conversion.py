"""Values as arrays of another type. Floats are rounded, and any other change of a value is refused."""

import numbers

import numpy as np
from keel._types import Array, Type
from numpy.typing import ArrayLike

_LARGEST_EXACT_DOUBLE = 2**53


def is_dense(array: Array) -> bool:
    return array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative


def _bf16_bits(floats: Array) -> Array:
    """Rounds f32 to nearest even."""
    bits = floats.view(np.uint32).astype(np.uint64)
    return np.where(np.isnan(floats), 0x7FC0, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).astype(np.uint16)


def _require(holds: Array | np.bool_, data: Array, type: Type) -> None:
    if not holds.all():
        raise ValueError(f"{type.type_name} cannot hold the value {data.flat[np.argmin(holds)]}")


def _to_floats(data: Array, type: Type) -> Array:
    with np.errstate(over="ignore"):
        floats = np.array(data, np.float32 if type == Type.bf16 else type.to_dtype(), order="C")
    if type == Type.bf16:
        bits = _bf16_bits(floats)
        floats, is_infinite = bits.view(np.float16), (bits & 0x7FFF) == 0x7F80
    else:
        is_infinite = np.isinf(floats)
    if is_infinite.any():
        _require(~is_infinite | (abs(data) == np.inf), data, type)
    return floats


def _to_integers(data: Array, type: Type) -> Array:
    dtype = type.to_dtype()
    least, most = (0, 1) if type == Type.boolean else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if data.dtype.kind in "fO":
        with np.errstate(invalid="ignore"):
            _require(np.asarray(data % 1 == 0), data, type)
    # As Python's integers, which compare exactly.
    for end in (data.min(), data.max()) if data.size else ():
        if not least <= int(end) <= most:
            raise ValueError(f"{type.type_name} cannot hold the value {end}")
    return np.array(data, dtype, order="C")


def converted(value: ArrayLike, type: Type, copy: bool) -> Array:
    """An array that needs no conversion is copied only where `copy` says so."""
    data = np.asarray(value)
    # An array of float16 carries the bits of bf16.
    if data.dtype.newbyteorder("=") == type.to_dtype():
        return np.array(data, type.to_dtype(), order="C") if copy or not is_dense(data) else data
    if data.dtype.kind not in "biuf" and not (
        data.dtype == object and all(isinstance(each, numbers.Real) for each in data.flat)
    ):
        raise TypeError(f"{data.dtype} values are not real numbers")
    if type.is_real():
        return _to_floats(data, type)
    # NumPy makes floats of a list that mixes large integers with other numbers.
    if isinstance(value, list | tuple) and data.dtype == np.float64 and (abs(data) >= _LARGEST_EXACT_DOUBLE).any():
        data = np.array(value, object)
    return _to_integers(data, type)
