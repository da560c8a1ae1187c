"""An `openvino.Model` as an IR in memory.

OpenVINO's Python API saves a model only to files, so this walks it. That takes any release, and copies no weights.
"""

import sys
from collections.abc import Iterable
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
from keel import _native


def is_openvino(value: object, kind: str) -> bool:
    """Whether it is of one of OpenVINO's classes. A program that has such a value has imported OpenVINO."""
    modules = [sys.modules.get(name) for name in ("openvino", "openvino._pyopenvino")]
    classes = tuple(found for module in modules if isinstance(found := getattr(module, kind, None), type))
    return isinstance(value, classes)


def _text(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _add(parent: Element, tag: str, /, **attributes: object) -> Element:
    return SubElement(parent, tag, {name: _text(value) for name, value in attributes.items()})


def _add_edge(parent: Element, **ends: int) -> None:
    _add(parent, "edge", **{name.replace("_", "-"): end for name, end in ends.items()})


def _shape(partial_shape: Any) -> str:
    return str(partial_shape).strip("[]")


def _names(names: Iterable[str]) -> str:
    return ",".join(name.replace(",", "\\,") for name in sorted(names))


def _add_marks(layer: Element, node: Any) -> None:
    info = Element("rt_info")
    for key, value in node.get_rt_info().items():
        # OpenVINO's reader puts the tag's name before a key, and a version after it.
        name = key.removeprefix("user_data")
        if name.startswith("keel."):
            _add(info, "user_data", name=name, value=value.astype(str))
        elif key.startswith("DisablePrecisionConversion") or key in ("precise", "precise_0"):
            _add(info, "attribute", name="precise", version=0)
    if len(info):
        layer.append(info)


def _slices(description: Any) -> dict[str, int]:
    if hasattr(description, "axis"):
        return {name: getattr(description, name) for name in ("axis", "start", "end", "stride", "part_size")}
    # IR cannot say that an output is that of an earlier iteration, so the reader refuses this by name.
    return {"iteration": description.iteration} if getattr(description, "iteration", -1) != -1 else {}


class _Writer:
    def __init__(self, model: Any) -> None:
        self.weights: list[_native.Tensor] = []
        self._offset = 0
        self._variables = {variable.info.variable_id: variable.info for variable in model.get_variables()}

    def add_graph(self, net: Element, model: Any) -> tuple[list[int], list[int]]:
        """Gives the ids of the Parameters and of the Results, whose order in an IR is that of the model's ports."""
        ends = model.get_parameters(), model.get_results()
        inner = [node for node in model.get_ordered_ops() if node.get_type_name() not in ("Parameter", "Result")]
        nodes = [*ends[0], *inner, *ends[1]]
        # The list keeps each node's wrapper alive, so that OpenVINO gives the same one again.
        ids = {id(node): number for number, node in enumerate(nodes)}
        layers, edges = SubElement(net, "layers"), SubElement(net, "edges")
        for number, node in enumerate(nodes):
            self._add_layer(layers, number, node)
            for port, source in enumerate(node.input_values()):
                producer = source.get_node()
                first = producer.get_input_size()
                _add_edge(
                    edges,
                    from_layer=ids[id(producer)],
                    from_port=first + source.get_index(),
                    to_layer=number,
                    to_port=port,
                )
        return list(range(len(ends[0]))), list(range(len(nodes) - len(ends[1]), len(nodes)))

    def _add_layer(self, layers: Element, number: int, node: Any) -> None:
        kind, version = node.get_type_name(), node.get_type_info().version_id
        spelled = "Const" if kind == "Constant" else kind
        layer = _add(layers, "layer", id=number, name=node.get_friendly_name(), type=spelled, version=version)
        _add_marks(layer, node)
        inputs = SubElement(layer, "input")
        for port in range(node.get_input_size()):
            _add(inputs, "port", id=port)
        if kind == "Result":
            layer.set("output_names", _names(node.output(0).get_names()))
            return
        outputs = SubElement(layer, "output")
        for port, output in enumerate(node.outputs(), node.get_input_size()):
            precision, shape = output.get_element_type().get_type_name(), output.get_partial_shape()
            entry = _add(outputs, "port", id=port, precision=precision, names=_names(output.get_names()))
            for size in shape if shape.rank.is_static else ():
                SubElement(entry, "dim").text = str(size.get_length() if size.is_static else -1)
        # Keel has no op of another set, and the attributes of such an op may be of any kind.
        if not version.startswith("opset"):
            return
        if kind == "If":
            self._add_body(layer, node, "then_", 0)
            self._add_body(layer, node, "else_", 1)
        elif kind in ("Loop", "TensorIterator"):
            self._add_body(layer, node, "")
        else:
            _add(layer, "data", **self._attributes(kind, node))

    def _attributes(self, kind: str, node: Any) -> dict[str, object]:
        if kind not in ("Parameter", "Constant"):
            attributes: dict[str, object] = node.get_attributes()
            if "variable_shape" in attributes:
                attributes["variable_shape"] = _shape(self._variables[attributes["variable_id"]].data_shape)
            return attributes
        type_name = node.get_element_type().get_type_name()
        attributes = {"element_type": type_name, "shape": _shape(node.get_output_partial_shape(0))}
        if kind == "Constant" and type_name != "string":
            data = np.ascontiguousarray(node.data).reshape(-1).view(np.uint8)
            attributes |= {"offset": self._offset, "size": data.size}
            self._offset += data.size
            if data.size:
                self.weights.append(_native.Tensor(data, "u8"))
        return attributes

    def _add_body(self, layer: Element, node: Any, prefix: str, *which: int) -> None:
        parameters, results = self.add_graph(SubElement(layer, f"{prefix}body"), node.get_function(*which))
        ports = SubElement(layer, f"{prefix}port_map")
        back_edges = Element("back_edges")
        for each in node.get_input_descriptions(*which):
            parameter = parameters[each.body_parameter_index]
            _add(ports, "input", external_port_id=each.input_index, internal_layer_id=parameter, **_slices(each))
            if hasattr(each, "body_value_index"):
                _add_edge(back_edges, from_layer=results[each.body_value_index], to_layer=parameter)
        for each in node.get_output_descriptions(*which):
            port, result = node.get_input_size() + each.output_index, results[each.body_value_index]
            _add(ports, "output", external_port_id=port, internal_layer_id=result, **_slices(each))
        if len(back_edges):
            layer.append(back_edges)
        if node.get_type_name() == "Loop":
            counter, condition = node.get_special_body_ports()
            for tag, ids, place, purpose in (
                ("input", parameters, counter, "current_iteration"),
                ("output", results, condition, "execution_condition"),
            ):
                if place >= 0:
                    _add(ports, tag, external_port_id=-1, internal_layer_id=ids[place], purpose=purpose)


def in_memory(model: Any) -> _native.ModelInMemory:
    """The result shares the model's constants, and no later change to the model reaches it."""
    net = Element("net", name=model.get_friendly_name(), version="11")
    writer = _Writer(model)
    writer.add_graph(net, model)
    if model.has_rt_info("runtime_options"):
        options = SubElement(SubElement(net, "rt_info"), "runtime_options")
        for name, value in model.get_rt_info("runtime_options").astype(dict).items():
            _add(options, "info", name=name, value=value.astype(str))
    return _native.ModelInMemory(
        f"openvino.Model {model.get_friendly_name()!r}", tostring(net, "utf-8"), writer.weights
    )
