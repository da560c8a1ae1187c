"""Programs for an environment that has Keel installed. Each prints the model's result, which is 23."""

ALONE = """
import keel, numpy
print(keel.compile_model("model.xml", "auto")(numpy.load("x.npy"))[0], keel.__file__)
"""

IN_OPENVINO = """
import keel, numpy, openvino
core = openvino.Core()
core.add_extension(keel.openvino.extension_path())
by_extension, by_regions = core.read_model("model.xml"), openvino.Core().read_model("model.xml")
keel.openvino.offload(by_regions)
for model in (by_extension, by_regions):
    ours = [op.get_type_name() for op in model.get_ops() if "Keel" in op.get_type_name()]
    print(*ours, core.compile_model(model, "CPU")(numpy.load("x.npy"))[0])
"""
FROM_OPENVINO = "KeelMatMul [[23.]]\nKeelRegion [[23.]]\n"

_WITH_PROVIDER = """
import numpy, onnxruntime as ort
ort.register_execution_provider_library("keel", path)
device = next(d for d in ort.get_ep_devices() if d.ep_name == name)
options = ort.SessionOptions()
options.add_provider_for_devices([device], {})
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
session = ort.InferenceSession("model.onnx", options, enable_fallback=0)
print(device.ep_metadata["device"], session.run(None, {"x": numpy.load("x.npy")})[0], path)
"""
IN_ONNXRUNTIME = "import keel; path, name = keel.onnxruntime.library_path(), 'KeelExecutionProvider'" + _WITH_PROVIDER
PROVIDER_ALONE = (
    "import onnxruntime_ep_keel as ep; path, name = ep.get_library_path(), ep.get_ep_name()" + _WITH_PROVIDER
)
