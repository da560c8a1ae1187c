from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, SupportsIndex, overload

import numpy as np
from keel import _native
from keel._conversion import converted, is_dense
from keel._errors import InputError
from keel._getters import getter
from keel._ports import Output
from keel._shapes import Shape
from keel._types import Array, Type
from numpy.typing import ArrayLike, DTypeLike

Sizes = Iterable[SupportsIndex]


class Tensor:
    """Dense elements in host memory. `data` is a NumPy array over them."""

    _data: Array
    _type: Type

    # All of the memory, once `set_shape` may have made the tensor smaller than that.
    _room: Array | None = None

    # The caller reads the memory through an array of its own, so the tensor must never move to other memory.
    _is_shared = False

    @overload
    def __init__(self, array: ArrayLike, shared_memory: bool = False) -> None:
        """Copies the array, or uses its memory."""

    @overload
    def __init__(self, array: Array, shape: Sizes, type: Type = ...) -> None:
        """Uses the array's memory, as elements of another shape or type."""

    @overload
    def __init__(self, type: Type | DTypeLike, shape: Sizes) -> None:
        """Allocates zeros."""

    @overload
    def __init__(self, port: Output, array: Array | None = None) -> None:
        """Has the port's type and shape. It uses the array's memory, or allocates zeros of the least shape."""

    def __init__(self, *arguments: Any, **named: Any) -> None:
        first = arguments[0] if arguments else named.get("port", named.get("array"))
        if isinstance(first, Output):
            self._for_port(*arguments, **named)
        elif isinstance(first, Tensor) and len(arguments) + len(named) > 2:
            raise InputError("a tensor is dense, and cannot be a region of another: slice its data")
        elif first is None or isinstance(first, Type | type | np.dtype | str):
            self._allocate(*arguments, **named)
        elif "shape" in named or (len(arguments) > 1 and isinstance(arguments[1], Iterable)):
            self._reinterpret(*arguments, **named)
        else:
            self._take(*arguments, **named)

    def _allocate(self, type: Type | DTypeLike, shape: Sizes) -> None:
        self._type = Type(type)
        self._data = np.zeros(Shape(shape), self._type.to_dtype())

    def _for_port(self, port: Output, array: Array | None = None) -> None:
        if array is None:
            self._allocate(port.element_type, port.partial_shape.get_min_shape())
            return
        self._take(array, shared_memory=True)
        shape = port.shape if port.partial_shape.is_static else self.shape
        fits = math.prod(shape) == array.size and port.partial_shape.compatible(shape)
        if array.dtype != port.element_type.to_dtype() or not fits:
            raise InputError(f"{port!r} cannot share an array of {array.dtype} and shape {self.shape}")
        self._type, self._data = port.element_type, self._data.reshape(shape)

    def _take(self, array: ArrayLike, shared_memory: bool = False) -> None:
        if shared_memory and not (isinstance(array, np.ndarray) and is_dense(array)):
            raise InputError("only a C-contiguous, aligned NumPy array can share its memory")
        data = np.asarray(array)
        self._type = array._type if isinstance(array, Tensor) else Type(data.dtype)
        self._data = data.view() if shared_memory else np.array(data, self._type.to_dtype(), order="C")
        self._is_shared = shared_memory

    def _reinterpret(self, array: Array, shape: Sizes, type: Type = Type.dynamic) -> None:
        self._take(array, shared_memory=True)
        if type.is_static():
            self._type = type
        sizes = Shape(shape)
        needed = math.prod(sizes) * self._type.size
        if needed > array.nbytes:
            raise InputError(f"shape {sizes} takes {needed} bytes, and the array has {array.nbytes}")
        self._data = self._data.reshape(-1).view(np.uint8)[:needed].view(self._type.to_dtype()).reshape(sizes)

    @staticmethod
    def _over(data: Array, type: Type) -> Tensor:
        tensor = Tensor.__new__(Tensor)
        tensor._data, tensor._type = data, type
        return tensor

    @staticmethod
    def _converted(value: ArrayLike, type: Type, copy: bool) -> Tensor:
        return Tensor._over(converted(value, type, copy), type)

    @staticmethod
    def _from_native(native: _native.Tensor) -> Tensor:
        type = Type(native.type)
        return Tensor._over(native.bytes().view(type.to_dtype()).reshape(native.shape), type)

    def _to_native(self) -> _native.Tensor:
        return _native.Tensor(self._data, self._type.type_name)

    @property
    def data(self) -> Array:
        return self._data

    @property
    def bytes_data(self) -> Array:
        return self._data.reshape(-1).view(np.uint8)

    @property
    def element_type(self) -> Type:
        return self._type

    @property
    def shape(self) -> Shape:
        return self.get_shape()

    @shape.setter
    def shape(self, shape: Sizes) -> None:
        self.set_shape(shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def byte_size(self) -> int:
        return self.size * self._type.size

    @property
    def strides(self) -> Shape:
        # NumPy's own are arbitrary on an axis of size 1.
        sizes = list(self.shape)
        return Shape(self._type.size * math.prod(sizes[axis + 1 :]) for axis in range(len(sizes)))

    get_element_type = getter(element_type)
    get_size = getter(size)
    get_byte_size = getter(byte_size)
    get_strides = getter(strides)

    def get_shape(self) -> Shape:
        return Shape(self._data.shape)

    def is_continuous(self) -> bool:
        return True

    def _memory_for(self, sizes: Shape) -> Array:
        if self._room is None or self._room.ctypes.data != self._data.ctypes.data:
            self._room = self._data.reshape(-1)
        if self._is_shared and math.prod(sizes) > self._room.size:
            raise InputError(f"shape {sizes} does not fit the {self._room.size} elements that the tensor shares")
        return self._room

    def set_shape(self, shape: Sizes) -> None:
        """Keeps the memory where that is large enough, and otherwise allocates zeros. Shared memory cannot grow."""
        sizes = Shape(shape)
        count, self._room = math.prod(sizes), self._memory_for(sizes)
        if count > self._room.size:
            self._room = np.zeros(count, self._data.dtype)
        self._data = self._room[:count].reshape(sizes)

    def _fill(self, source: Tensor) -> None:
        if source._type != self._type:
            raise InputError(f"a tensor of {source._type.type_name} cannot be copied to one of {self._type.type_name}")
        if not self._data.flags.writeable:
            raise InputError(f"{self!r} shares a read-only array")
        self.set_shape(source.shape)
        source._copy_into(self._data)

    def _copy_into(self, array: Array) -> None:
        array[...] = self._data

    def copy_to(self, target: Tensor) -> None:
        target._fill(self)

    def copy_from(self, source: Tensor | Array) -> None:
        try:
            tensor = source if isinstance(source, Tensor) else Tensor._converted(source, self._type, copy=False)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"cannot copy to {self!r}: {error}") from None
        tensor.copy_to(self)

    def __deepcopy__(self, memo: object) -> Tensor:
        return Tensor(self)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self._data, dtype) if copy else np.asarray(self._data, dtype)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: shape{self.shape} type: {self._type.type_name}>"
