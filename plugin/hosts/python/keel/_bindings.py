"""The tensors of a request. Nothing here is safe for threads."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from keel import _native
from keel._errors import Error, InputError
from keel._from_openvino import is_openvino
from keel._ports import Output, Ports, Results
from keel._remote import RemoteTensor
from keel._tensor import Tensor
from keel._types import Array
from numpy.typing import ArrayLike

Inputs = Mapping[Any, Any] | list[Any] | tuple[Any, ...] | Tensor | Array | np.generic | float | None


def by_key(inputs: Inputs, port_count: int) -> Mapping[Any, Any]:
    if inputs is None:
        return {}
    if isinstance(inputs, Results):
        return dict(enumerate(inputs.to_tuple()))
    if isinstance(inputs, Mapping):
        return inputs
    if isinstance(inputs, list | tuple):
        holds_arrays = all(hasattr(each, "__array__") and not np.isscalar(each) for each in inputs)
        if holds_arrays or port_count != 1:
            return dict(enumerate(inputs))
    return {None: inputs}


def _array_of(port: Output, tensor: Any) -> Array:
    """Of an `openvino.Tensor`, whose array does not tell bf16 from f16."""
    if (given := tensor.get_element_type().get_type_name()) != port.element_type.type_name:
        raise InputError(f"input '{port.any_name}' is {port.element_type.type_name}, and its tensor is {given}")
    return np.asarray(tensor.data)


def to_tensor(port: Output, value: Tensor | ArrayLike, copy: bool) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if is_openvino(value, "Tensor"):
        value = _array_of(port, value)
    try:
        tensor = Tensor._converted(value, port.element_type, copy)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"input '{port.any_name}': {error}") from None
    if tensor.data.ndim == 0 and port._bounds:
        tensor.set_shape([1] * len(port._bounds))
    return tensor


class InputTensors:
    def __init__(self, native: _native.InferRequest, ports: Ports) -> None:
        self._native = native
        self._ports = ports
        self._tensors: dict[int, Tensor] = {}
        self._handed_out: set[int] = set()

    def get(self, position: int) -> Tensor:
        if position not in self._tensors:
            self._tensors[position] = Tensor(self._ports.all[position])
        elif isinstance(self._tensors[position], RemoteTensor):
            return self._tensors[position]
        elif not self._tensors[position].data.flags.writeable:
            self._tensors[position] = Tensor(self._tensors[position])
        self._handed_out.add(position)
        return self._tensors[position]

    def bind(self, inputs: Inputs, share: bool) -> None:
        """Unless they are shared, arrays are copied: a later inference that leaves an input out reads it again."""
        given, refilled = {}, set()
        for key, value in by_key(inputs, len(self._ports.all)).items():
            position = self._ports.position(key)
            given[position] = to_tensor(self._ports.all[position], value, copy=not share)
            if position in self._handed_out and not share and not isinstance(value, Tensor):
                self._tensors[position]._memory_for(given[position].shape)
                refilled.add(position)
        # All of them, since a tensor may have been given a new shape.
        tensors = self._tensors | given
        self._hand_over(tensors)
        for position in refilled:
            given[position].copy_to(self._tensors[position])
            tensors[position] = self._tensors[position]
        self._hand_over({position: tensors[position] for position in refilled})
        self._handed_out -= given.keys() - refilled
        self._tensors = tensors

    def set(self, position: int, value: Tensor | ArrayLike) -> None:
        tensor = to_tensor(self._ports.all[position], value, copy=True)
        self._hand_over({position: tensor})
        self._tensors[position] = tensor
        self._handed_out.discard(position)

    def require_all(self) -> None:
        for position, port in enumerate(self._ports.all):
            if position not in self._tensors:
                raise InputError(f"input '{port.any_name}' was not given")

    def _hand_over(self, tensors: Mapping[int, Tensor]) -> None:
        for position, tensor in tensors.items():
            self._native.set_input_tensor(position, tensor._to_native())


class OutputTensors:
    """Each inference gives new arrays. As in OpenVINO, an output's `Tensor` always holds the newest."""

    def __init__(self, native: _native.InferRequest, ports: Ports) -> None:
        self._native = native
        self._ports = ports
        self._tensors: dict[int, Tensor] = {}
        self._filled_in_place: set[int] = set()
        self._remote: dict[int, RemoteTensor] = {}
        self._results: Results | None = None

    def all_stay_on_device(self) -> bool:
        return len(self._remote) == len(self._ports.all)

    def get(self, position: int) -> Tensor:
        if position in self._remote:
            return self._remote[position]
        port = self._ports.all[position]
        if position not in self._tensors and self._results is not None:
            self._tensors[position] = Tensor._over(self._results[position], port.element_type)
        elif position not in self._tensors:
            self._tensors[position] = Tensor(port)
            # The caller may keep the array of a tensor that it took ahead of the first inference.
            if port.partial_shape.is_static:
                self._filled_in_place.add(position)
        return self._tensors[position]

    def set(self, position: int, tensor: Tensor) -> None:
        port = self._ports.all[position]
        if isinstance(tensor, RemoteTensor):
            self._native.set_output_tensor(position, tensor._to_native())
            self._remote[position] = tensor
            self._tensors.pop(position, None)
            return
        # Under an open shape an empty tensor has no shape to speak of yet.
        fits = port.partial_shape.compatible(tensor.shape) or (port.partial_shape.is_dynamic and not tensor.size)
        if tensor.element_type != port.element_type or not fits or not tensor.data.flags.writeable:
            raise InputError(f"{port!r} cannot be written to {tensor!r}: it needs a writable tensor like itself")
        self._native.set_output_tensor(position, None)
        self._remote.pop(position, None)
        self._tensors[position] = tensor
        self._filled_in_place.add(position)

    def release(self) -> None:
        """Letting go before an inference keeps two sets of outputs from being in memory at once."""
        self._results = None

    def collect(self) -> Results:
        fresh = [
            self._remote.get(i) or Tensor._from_native(self._native.get_output_tensor(i))
            for i in range(len(self._ports.all))
        ]
        for position, tensor in self._tensors.items():
            if position in self._filled_in_place:
                try:
                    fresh[position].copy_to(tensor)
                except InputError as error:
                    raise InputError(f"output '{self._ports.all[position].any_name}': {error}") from None
            else:
                tensor._data = fresh[position].data
        values: list[Any] = [tensor if isinstance(tensor, RemoteTensor) else tensor.data for tensor in fresh]
        self._results = Results(self._ports, values)
        return self._results

    def results(self) -> Results:
        if self._results is None:
            raise Error("there are no outputs until an inference has succeeded")
        return self._results
