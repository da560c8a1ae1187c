from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import SupportsIndex

from keel import _native
from keel._errors import InputError, printable
from keel._getters import getter
from keel._shapes import PartialShape, Shape
from keel._types import Array, Type


class Output:
    """An input or an output of a model. A model's port also finds its twin in what is compiled from that model."""

    def __init__(self, kind: str, position: int, native: _native.Port) -> None:
        self._identity = (kind, position, native.names[0])
        self._names = native.names
        self._type = Type(native.type)
        self._bounds = native.bounds

    @property
    def any_name(self) -> str:
        return self._names[0]

    @property
    def names(self) -> set[str]:
        return set(self._names)

    @property
    def element_type(self) -> Type:
        return self._type

    @property
    def partial_shape(self) -> PartialShape:
        return PartialShape("..." if self._bounds is None else self._bounds)

    @property
    def shape(self) -> Shape:
        return self.partial_shape.to_shape()

    get_any_name = getter(any_name)
    get_names = getter(names)
    get_element_type = getter(element_type)
    get_partial_shape = getter(partial_shape)
    get_shape = getter(shape)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Output) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        names = printable(", ".join(self._names))
        return f"<Output: names[{names}] shape{self.partial_shape} type: {self._type.type_name}>"


ConstOutput = Output
PortKey = Output | str | SupportsIndex


class Ports:
    """The inputs or the outputs of a model, found by position, by name or by port."""

    def __init__(self, kind: str, natives: Sequence[_native.Port]) -> None:
        self.kind = kind
        self.all: list[Output] = []
        self._positions: dict[object, int] = {}
        self.update(natives)

    def update(self, natives: Sequence[_native.Port]) -> None:
        """Ports that were handed out follow the change."""
        for port, native in zip(self.all, natives, strict=False):
            port._bounds, port._names = native.bounds, native.names
        self.all += [Output(self.kind, position, natives[position]) for position in range(len(self.all), len(natives))]
        for position, port in enumerate(self.all):
            for key in (position, port, *port.names):
                self._positions.setdefault(key, position)

    def find(self, key: object) -> int | None:
        return self._positions.get(key) if isinstance(key, str | Output | SupportsIndex) else None

    def position(self, key: PortKey | None) -> int:
        """No key stands for the only port."""
        if key is None and len(self.all) != 1:
            raise InputError(f"the model has {len(self.all)} {self.kind}s, so one must be named")
        position = 0 if key is None else self.find(key)
        if position is None:
            raise InputError(f"there is no {self.kind} {key!r}: the model has {self}")
        return position

    def __str__(self) -> str:
        return ", ".join(repr(port.any_name) for port in self.all) or "none"


class HasPorts:
    _inputs: Ports
    _outputs: Ports

    def __init__(self, native: _native.Model | _native.CompiledModel) -> None:
        self._inputs = Ports("input", native.inputs())
        self._outputs = Ports("output", native.outputs())

    @property
    def inputs(self) -> list[Output]:
        return list(self._inputs.all)

    @property
    def outputs(self) -> list[Output]:
        return list(self._outputs.all)

    def input(self, key: PortKey | None = None, /) -> Output:
        return self._inputs.all[self._inputs.position(key)]

    def output(self, key: PortKey | None = None, /) -> Output:
        return self._outputs.all[self._outputs.position(key)]

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: inputs{self.inputs} outputs{self.outputs}>"


class Results(Mapping[Output, Array]):
    """The outputs of one inference, by position, by name or by port. Its keys are the ports."""

    def __init__(self, ports: Ports, arrays: Sequence[Array]) -> None:
        self._ports = ports
        self._arrays = tuple(arrays)

    def __getitem__(self, key: PortKey) -> Array:
        position = self._ports.find(key)
        if position is None and isinstance(key, SupportsIndex) and -len(self) <= operator.index(key) < 0:
            position = operator.index(key)
        if position is None:
            raise KeyError(f"there is no output {key!r}: the model has {self._ports}")
        return self._arrays[position]

    def __iter__(self) -> Iterator[Output]:
        return iter(self._ports.all)

    def __len__(self) -> int:
        return len(self._arrays)

    def names(self) -> tuple[set[str], ...]:
        return tuple(port.names for port in self)

    def to_dict(self) -> dict[Output, Array]:
        return dict(self)

    def to_tuple(self) -> tuple[Array, ...]:
        return self._arrays

    def __repr__(self) -> str:
        return repr(self.to_dict())
