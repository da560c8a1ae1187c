"""Tensors that stay on a device between requests, and an application's own OpenCL objects."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from keel import _native
from keel._errors import InputError
from keel._shapes import Shape
from keel._tensor import Sizes, Tensor
from keel._types import Array, Type
from numpy.typing import DTypeLike


def handle_in(properties: Mapping[str, Any], key: str, kind_key: str, kind: str) -> int:
    """The address of an OpenCL object. OpenVINO's scripts also name its kind, of which Keel has one."""
    for name, value in properties.items():
        if name != key and (name, value) != (kind_key, kind):
            raise InputError(f"{name}={value!r} is not supported: give {key}, and at most {kind_key}={kind!r} too")
    handle = properties.get(key)
    if type(handle) is not int or not 0 < handle < 2**64:
        raise InputError(f"{key} is the address of an OpenCL object as an integer, and not {handle!r}")
    return handle


class RemoteTensor(Tensor):
    """From `RemoteContext.create_tensor`. Its shape is fixed, and it has no `data`."""

    def __init__(self, native: _native.RemoteTensor) -> None:
        self._native, self._type = native, Type(native.type)

    @property
    def _data(self) -> Array:  # type: ignore[override]
        raise InputError("a remote tensor has no host memory: use its copy_to or copy_from")

    def _to_native(self) -> _native.Tensor:
        return self._native

    def _fill(self, source: Tensor) -> None:
        self._native.copy_from(source._to_native())

    def _copy_into(self, array: Array) -> None:
        self._native.copy_to(_native.Tensor(array, self._type.type_name))

    def get_shape(self) -> Shape:
        return Shape(self._native.shape)

    def get_device_name(self) -> str:
        return self._native.get_device_name()

    def get_params(self) -> dict[str, Any]:
        """MEM_HANDLE is its cl_mem. There is none on `cpu` and `onednn`."""
        return {"SHARED_MEM_TYPE": "OCL_BUFFER", "MEM_HANDLE": handle} if (handle := self._native.get()) else {}


class RemoteContext:
    """A device, and for OpenCL one cl_context on it. A model takes only the remote tensors of its own context."""

    def __init__(self, native: _native.RemoteContext) -> None:
        self._native = native

    def create_tensor(
        self, type: Type | DTypeLike, shape: Sizes, properties: Mapping[str, Any] | None = None
    ) -> RemoteTensor:
        """Allocates zeros, or retains the cl_mem at MEM_HANDLE."""
        handle = handle_in(properties, "MEM_HANDLE", "SHARED_MEM_TYPE", "OCL_BUFFER") if properties else 0
        return RemoteTensor(self._native.create_tensor(Type(type).type_name, list(Shape(shape)), handle))

    def get_device_name(self) -> str:
        return self._native.get_device_name()

    def get_params(self) -> dict[str, Any]:
        """OCL_CONTEXT is its cl_context. There is none on `cpu` and `onednn`."""
        return {"CONTEXT_TYPE": "OCL", "OCL_CONTEXT": handle} if (handle := self._native.get()) else {}
