"""What Keel does not act on, it refuses by name: an attribute, a section of a file, an op or a version of one."""

from xml.etree import ElementTree as Xml

import numpy as np
import pytest
from ir import Ir, mark, state
from sound_models import SOUND_MODELS


def refusal(core, path):
    with pytest.raises(RuntimeError) as error:
        core.read_model(path)
    return str(error.value)


def relu(folder, version=11, **data):
    ir = Ir(folder, version)
    layer = ir.op("Relu", ir.parameter("x", "2"), name="it", **data)
    ir.op("Result", layer)
    return ir, layer


def test_every_kind_of_layer_refuses_an_attribute_that_it_does_not_read(core, tmp_path):
    tried = set()
    for build in SOUND_MODELS.values():
        ir = Ir(tmp_path)
        ir.save(*build(ir))
        for layer in ir.layers:
            if layer.get("type") in tried:
                continue
            tried.add(layer.get("type"))
            layer.find("data").set("twist", "1")
            named = f"node '{layer.get('name')}' ({layer.get('type')}): Keel does not act on its attribute twist"
            assert refusal(core, ir.save()).endswith(named)
            del layer.find("data").attrib["twist"]
    assert {"Parameter", "Const", "Result", "ReadValue", "Assign", "Einsum", "Interpolate"} < tried


@pytest.mark.parametrize(
    ("kind", "operands", "data", "named"),
    [
        ("Relu", [], {"negative_slope": 0.1, "alpha": 2}, "attributes alpha, negative_slope"),
        ("MVN", [[1]], {"eps": 1, "across_channels": "true"}, "attribute across_channels"),
        ("Convolution", [np.ones((1, 1, 1), np.float32)], {"strides": 1, "output_padding": 1}, "output_padding"),
        ("Add", [1.0], {"auto_broadcast": "pdpd"}, "auto_broadcast is 'pdpd'"),
    ],
)
def test_attributes_of_other_ops_are_refused(core, tmp_path, kind, operands, data, named):
    ir = Ir(tmp_path)
    assert named in refusal(core, ir.save(ir.op(kind, ir.parameter("x", "1,1,3"), *operands, **data)))


@pytest.mark.parametrize(
    ("parent", "section", "named"),
    [
        (".", "pre-process", "section <pre-process> in <net>"),
        (".", "layers", "<layers> twice"),
        ("layers", "group", "section <group> in <layers>"),
        ("edges", "back-edge", "section <back-edge> in <edges>"),
        ("layers/layer[@name='it']", "blobs", "node 'it' (Relu): Keel does not act on the section <blobs>"),
        ("layers/layer[@name='it']", "data", "<data> twice"),
        ("layers/layer[@name='it']/data", "crop", "section <crop> in <data>"),
        ("layers/layer[@name='it']/output/port", "layout", "section <layout> in <port>"),
    ],
)
def test_a_section_is_refused(core, tmp_path, parent, section, named):
    ir, _ = relu(tmp_path, version=10)
    Xml.SubElement(ir.net.find(parent), section)
    assert named in refusal(core, ir.save())


def test_what_only_describes_a_model_is_skipped(core, tmp_path):
    ir, layer = relu(tmp_path)
    for section in ("meta_data", "quantization_parameters", "rt_info"):
        Xml.SubElement(Xml.SubElement(ir.net, section), "note", value="1")
    mark(layer, "fused_names")
    mark(layer.find("output/port"), "layout")
    assert core.compile_model(ir.save(), "cpu")([np.float32([-1, 2])])[0].tolist() == [0, 2]


def test_a_second_rt_info_is_read_too(core, tmp_path):
    ir, layer = relu(tmp_path)
    state(mark(layer, "fused_names"), store="f12")
    assert "store cannot be 'f12'" in refusal(core, ir.save())


@pytest.mark.parametrize("opset", [17, 99])
def test_a_version_that_keel_does_not_know_is_refused(core, tmp_path, opset):
    assert f"Keel has no Relu of opset{opset} (node 'it')" in refusal(core, relu(tmp_path, opset=opset)[0].save())


@pytest.mark.parametrize("shape", ["2,1", "2,?", "..."])
def test_a_layer_that_does_not_broadcast_refuses_unequal_shapes(core, tmp_path, shape):
    ir = Ir(tmp_path)
    path = ir.save(ir.op("Add", ir.parameter("x", "2,3"), ir.parameter("y", shape), name="sum", auto_broadcast="none"))
    with pytest.raises(RuntimeError, match=r"'sum'.*does not broadcast, and shapes \[2, ?3\] and \[2, ?1\] differ"):
        core.compile_model(path, "cpu")([np.ones((2, 3), np.float32), np.ones((2, 1), np.float32)])


def test_every_unknown_op_is_named_with_the_route_that_runs_the_model(core, tmp_path):
    ir = Ir(tmp_path)
    x = ir.op("Twist", ir.op("Twist", ir.parameter("x", "2"), name="first"))
    loop = ir.op("Repeat", ir.op("Interpolate", ir.op("Relu", x), [2], opset=1, name="old"), name="loop")
    Xml.SubElement(loop, "body")
    custom = ir.op("Add", loop, 1.0, name="custom")
    custom.set("version", "extension")
    message = refusal(core, ir.save(custom))
    ops = [
        "Twist (node 'first' and 1 more)",
        "Repeat (node 'loop')",
        "Interpolate of opset1",
        "Add of 'extension'",
    ]
    assert all(words in message for words in [*ops, "keel.openvino.offload"]), message
    assert "Relu" not in message
