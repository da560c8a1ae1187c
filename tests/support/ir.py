"""Writes small IR files by hand, so that tests can spell them in any way."""

from typing import NamedTuple
from xml.etree import ElementTree as Xml

import numpy as np

TYPES = {"float32": "f32", "float16": "f16", "int64": "i64", "int32": "i32", "int8": "i8", "uint8": "u8"}


class Output(NamedTuple):
    """One of a layer's several outputs."""

    layer: Xml.Element
    position: int


class Ir:
    def __init__(self, folder, version=11):
        self.path = folder / "model.xml"
        self.net = Xml.Element("net", version=str(version))
        self.layers, self.edges = Xml.SubElement(self.net, "layers"), Xml.SubElement(self.net, "edges")
        self.weights = b""

    def op(self, kind, *inputs, name=None, opset=8, outputs=1, **data):
        """An input is a layer, an Output, or values for a constant."""
        sources = [each if isinstance(each, Xml.Element | Output) else self.const(each) for each in inputs]
        number = str(len(self.layers))
        layer = Xml.SubElement(self.layers, "layer", id=number, name=name or kind + number, type=kind)
        layer.set("version", f"opset{opset}")
        Xml.SubElement(layer, "data", {key: str(value) for key, value in data.items()})
        ports = Xml.SubElement(layer, "input")
        for position, source in enumerate(sources):
            # Ids run against the order of the ports, which is what counts.
            port = Xml.SubElement(ports, "port", id=str(9 - position)).get("id")
            producer, output = source if isinstance(source, Output) else (source, 0)
            ends = {
                "from-layer": producer.get("id"),
                "from-port": str(20 + output),
                "to-layer": number,
                "to-port": port,
            }
            Xml.SubElement(self.edges, "edge", ends)
        if kind != "Result":
            ports = Xml.SubElement(layer, "output")
            for output in range(outputs):
                Xml.SubElement(ports, "port", id=str(20 + output))
        return layer

    def parameter(self, name, shape, element_type="f32"):
        return self.op("Parameter", name=name, shape=shape, element_type=element_type)

    def const(self, values, name=None):
        array = np.asarray(values, np.float32 if isinstance(values, float) else None)
        place = {"offset": len(self.weights), "size": array.nbytes, "shape": ",".join(map(str, array.shape))}
        self.weights += array.tobytes()
        return self.op("Const", name=name, element_type=TYPES[array.dtype.name], **place)

    def nibbles(self, codes):
        """A constant of u4."""
        pairs = np.append(codes, [0] * (codes.size % 2)).astype(np.uint8).reshape(-1, 2)
        layer = self.const(pairs[:, 0] | pairs[:, 1] << 4)
        layer.find("data").attrib.update(element_type="u4", shape=",".join(map(str, codes.shape)))
        return layer

    def int8_matmul(self, x, codes, scale, name="fc"):
        """`codes` is [N, K]."""
        converted = self.op("Convert", self.const(np.int8(codes), name="codes"), destination_type="f32")
        return self.op("MatMul", x, self.op("Multiply", converted, float(scale)), name=name, transpose_b="true")

    def own_properties(self, **properties):
        options = Xml.SubElement(Xml.SubElement(self.net, "rt_info"), "runtime_options")
        for key, value in properties.items():
            Xml.SubElement(options, key, value=str(value))

    def save(self, *results):
        for result in results:
            self.op("Result", result)
        Xml.ElementTree(self.net).write(self.path, encoding="utf-8")
        self.path.with_suffix(".bin").write_bytes(self.weights)
        return self.path


def state(layer, **fields):
    info = Xml.SubElement(layer, "rt_info")
    for field, value in fields.items():
        Xml.SubElement(info, "user_data", name=f"keel.{field}", value=value)
    return layer


def mark(layer, name="DisablePrecisionConversion"):
    Xml.SubElement(Xml.SubElement(layer, "rt_info"), "attribute", name=name, value="dynamic:f16")
    return layer


def random(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)


def for_openvino(model):
    """Saves a model of floats and first-opset layers again, with what stock OpenVINO needs and Keel does not."""
    for layer in model.layers:
        layer.set("version", "opset1")
        for port in layer.iterfind("output/port"):
            port.set("precision", "FP32")
        for attribute in layer.iterfind("rt_info/attribute"):
            attribute.set("version", "0")
    return model.save()
