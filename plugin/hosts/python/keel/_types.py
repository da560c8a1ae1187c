from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from keel._errors import InputError
from keel._getters import getter
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

_NUMPY_NAMES = {
    "f32": "float32",
    "f16": "float16",
    "f64": "float64",
    "boolean": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    # NumPy has no such type, so as in OpenVINO an array of float16 carries the bits.
    "bf16": "float16",
}
_DTYPES = {name: np.dtype(numpy_name) for name, numpy_name in _NUMPY_NAMES.items()}
_NAMES = {dtype: name for name, dtype in _DTYPES.items() if name != "bf16"}
_WITHOUT_ARRAYS = {"u4": 4, "i4": 4, "dynamic": 0}
_SPELLINGS = _NUMPY_NAMES | {"bf16": "bfloat16", "f64": "double64", "boolean": "char", "u4": "uint4", "i4": "int4"}


class Type:
    """An element type, from its name (`"f32"`) or from a NumPy type."""

    __slots__ = ("_name",)

    f32: ClassVar[Type]
    f16: ClassVar[Type]
    bf16: ClassVar[Type]
    f64: ClassVar[Type]
    boolean: ClassVar[Type]
    i4: ClassVar[Type]
    i8: ClassVar[Type]
    i16: ClassVar[Type]
    i32: ClassVar[Type]
    i64: ClassVar[Type]
    u4: ClassVar[Type]
    u8: ClassVar[Type]
    u16: ClassVar[Type]
    u32: ClassVar[Type]
    u64: ClassVar[Type]
    dynamic: ClassVar[Type]

    def __init__(self, dtype: Type | DTypeLike) -> None:
        if isinstance(dtype, Type):
            self._name: str = dtype._name
        elif isinstance(dtype, str) and (dtype in _DTYPES or dtype in _WITHOUT_ARRAYS):
            self._name = dtype
        else:
            try:
                self._name = _NAMES[np.dtype(dtype).newbyteorder("=")]
            except (KeyError, TypeError):
                raise InputError(f"there is no element type for {dtype!r}") from None

    def to_dtype(self) -> np.dtype[Any]:
        if self._name not in _DTYPES:
            raise InputError(f"an array cannot have type {self._name}")
        return _DTYPES[self._name]

    @property
    def type_name(self) -> str:
        return self._name

    @property
    def bitwidth(self) -> int:
        return 8 * _DTYPES[self._name].itemsize if self._name in _DTYPES else _WITHOUT_ARRAYS[self._name]

    @property
    def size(self) -> int:
        return (self.bitwidth + 7) // 8

    @property
    def real(self) -> bool:
        return self._name.startswith(("f", "bf"))

    @property
    def integral(self) -> bool:
        return not self.real

    @property
    def signed(self) -> bool:
        return not self._name.startswith(("u", "dynamic"))

    get_type_name = to_string = getter(type_name)
    get_bitwidth = getter(bitwidth)
    get_size = getter(size)
    is_real = getter(real)
    is_integral = getter(integral)
    is_signed = getter(signed)

    def is_dynamic(self) -> bool:
        return self._name == "dynamic"

    def is_static(self) -> bool:
        return not self.is_dynamic()

    def compatible(self, other: Type) -> bool:
        return self == other or self.is_dynamic() or other.is_dynamic()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Type) and other._name == self._name

    def __hash__(self) -> int:
        return hash(self._name)

    def __repr__(self) -> str:
        # OpenVINO's spelling, in which scripts look for words such as "float32".
        name = _SPELLINGS.get(self._name, self._name)
        return f"<Type: '{name}{'_t' if 'int' in name else ''}'>"


for _each in (*_DTYPES, *_WITHOUT_ARRAYS):
    setattr(Type, _each, Type(_each))
