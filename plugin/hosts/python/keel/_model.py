from __future__ import annotations

import enum
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from keel import _native
from keel._errors import InputError, printable
from keel._getters import getter
from keel._native import Contract, Precision, ScaleOrder
from keel._ports import HasPorts, Output
from keel._shapes import PartialShape, ShapeLike
from keel._types import Type

Choice = TypeVar("Choice", bound=enum.Enum)


def _choice(kind: type[Choice], value: Choice | Type | str) -> Choice:
    if isinstance(value, kind):
        return value
    name = value.type_name if isinstance(value, Type) else str(value).lower()
    if name not in kind.__members__:
        raise InputError(f"{value!r} is not one of {', '.join(kind.__members__)}")
    return kind[name]


class NodeOutput(NamedTuple):
    """An output of a node, for `Model.add_outputs`."""

    node: str
    port: int


class Node:
    """A node of a model. A setter that returns False has changed nothing."""

    def __init__(self, native: _native.Node) -> None:
        self._native = native

    @property
    def name(self) -> str:
        return self._native.get_name()

    friendly_name = name
    get_name = getter(name)
    get_friendly_name = getter(name)

    def get_type_name(self) -> str:
        """As OpenVINO names the op, where IR keeps an older spelling."""
        spelled = self._native.get_type_name()
        return {"Const": "Constant", "SoftMax": "Softmax", "ReLU": "Relu", "PReLU": "PRelu"}.get(spelled, spelled)

    def output(self, port: int = 0) -> NodeOutput:
        return NodeOutput(self.name, port)

    def get_contract(self) -> Contract:
        """What the node itself states. Fields that it leaves to the properties and the defaults are undefined."""
        return self._native.get_contract()

    def set_acc(self, precision: Precision | Type | str) -> bool:
        """Takes f32, bf16 or f16, on a matmul, a convolution or attention."""
        return self._native.set_acc(_choice(Precision, precision))

    def set_src(self, precision: Precision | Type | str, index: int = 1) -> bool:
        """Takes any rank, on a matmul. As in ggml the activations have index 1, and no other index is taken."""
        return self._native.set_src(_choice(Precision, precision), index)

    def set_store(self, precision: Precision | Type | str) -> bool:
        """Takes f32, bf16 or f16, on a node whose output is floats."""
        return self._native.set_store(_choice(Precision, precision))

    def set_scale_order(self, order: ScaleOrder | str) -> bool:
        """Takes any order, on a matmul."""
        return self._native.set_scale_order(_choice(ScaleOrder, order))

    def __repr__(self) -> str:
        return printable(f"<{self.get_type_name()}: '{self.name}'>")


class Model(HasPorts):
    """From `Core.read_model`. A change to a model has no effect on what was compiled from it before."""

    def __init__(self, native: _native.Model) -> None:
        super().__init__(native)
        self._native = native

    def get_ops(self) -> list[Node]:
        """Each node comes after those that it reads."""
        return [Node(node) for node in self._native.get_ops()]

    get_ordered_ops = get_ops

    def get_node(self, name: str) -> Node:
        return Node(self._native.get_node(name))

    def is_dynamic(self) -> bool:
        return any(port.partial_shape.is_dynamic for port in self.inputs + self.outputs)

    @property
    def dynamic(self) -> bool:
        return self.is_dynamic()

    def add_outputs(self, outputs: str | tuple[str, int] | Iterable[str | tuple[str, int]]) -> list[Output]:
        """Exposes outputs of nodes, each given as a node's name or as a name and a port. None is exposed twice."""
        is_one = isinstance(outputs, str) or (isinstance(outputs, tuple) and any(isinstance(x, int) for x in outputs))
        wanted: Any = [outputs] if is_one else outputs
        added = []
        for each in wanted:
            if not isinstance(each, str) or self._outputs.find(each) is None:
                node, port = (each, 0) if isinstance(each, str) else each
                if port < 0:
                    raise InputError(f"node '{node}' has no output {port}")
                position = self._native.add_output(node, port)
                self._outputs.update(self._native.outputs())
                added.append(self.outputs[position])
            else:
                added.append(self.output(each))
        return added

    def reshape(self, shapes: ShapeLike | Mapping[Any, ShapeLike], /) -> None:
        """Takes the shape of the only input, a shape for each input, or a dict whose keys find inputs."""
        if not isinstance(shapes, Mapping | str | PartialShape) and len(self.inputs) > 1:
            each: Any = shapes
            shapes = dict(enumerate(each))
        bounds = {}
        for key, shape in shapes.items() if isinstance(shapes, Mapping) else [(None, shapes)]:
            bounds[self.input(key).any_name] = [(size.min_length, size.max_length) for size in PartialShape(shape)]
        self._native.reshape(bounds)
        self._inputs.update(self._native.inputs())
        self._outputs.update(self._native.outputs())
