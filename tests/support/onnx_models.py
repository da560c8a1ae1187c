"""Small ONNX models, and their results on Keel beside those of ONNX Runtime's CPU provider."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

IR_VERSION = 10


def describe(name, array):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def make_model(nodes, inputs, outputs, constants=None, opset=21, **parts):
    """`inputs` and `constants` have an array for each name. The outputs are names, with no stated type."""
    initializers = [numpy_helper.from_array(np.asarray(array), name) for name, array in (constants or {}).items()]
    ports = [describe(name, array) for name, array in inputs.items()]
    graph = helper.make_graph(nodes, "test", ports, [onnx.ValueInfoProto(name=name) for name in outputs], initializers)
    domains = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1), helper.make_opsetid("own", 1)]
    return helper.make_model(graph, opset_imports=domains, ir_version=IR_VERSION, **parts)


def one_node(op, arguments, outputs=1, constant=(), opset=21, **attributes):
    """A model and its inputs. An argument of None is left out, and `constant` has the places of the initializers."""
    domain, _, op_type = op.rpartition(".")
    names = ["" if array is None else f"x{place}" for place, array in enumerate(arguments)]
    arrays = {name: np.asarray(array) for name, array in zip(names, arguments, strict=True) if name}
    constants = {names[place]: arrays.pop(names[place]) for place in constant if names[place]}
    results = [f"y{place}" for place in range(outputs)]
    node = helper.make_node(op_type, names, results, name="node", domain=domain, **attributes)
    return make_model([node], arrays, results, constants, opset), arrays


def save(model, folder, name="model.onnx"):
    path = folder / name
    # A compiled model may still map the last file.
    path.unlink(missing_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def on_host(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"]).run(None, inputs)


def on_keel(core, device, model, inputs, folder, **properties):
    return list(core.compile_model(save(model, folder), device, properties)(inputs).to_tuple())


def assert_same(results, expected, rtol=1e-5, atol=1e-6):
    for result, wanted in zip(results, expected, strict=True):
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(result, wanted, rtol=rtol, atol=atol)
        else:
            np.testing.assert_array_equal(result, wanted)


def assert_like_host(core, device, model, inputs, folder, **tolerances):
    assert_same(on_keel(core, device, model, inputs, folder), on_host(model, inputs), **tolerances)
