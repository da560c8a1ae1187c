"""Runs an ONNX model on Keel inside stock ONNX Runtime, with its tensors bound to the device.

Every input is filled with ones, and has size 1 along each axis that the model leaves open.
"""

import argparse
import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_keel as ep

NUMPY_NAMES = {"float": "float32", "double": "float64"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("properties", nargs="*", metavar="KEY=VALUE")
    arguments = parser.parse_args()

    ort.register_execution_provider_library("keel", ep.get_library_path())
    device = next(each for each in ort.get_ep_devices() if each.ep_name == ep.get_ep_name())
    options = ort.SessionOptions()
    options.add_provider_for_devices([device], dict(setting.split("=", 1) for setting in arguments.properties))
    # With its fallback, Python would answer a failure by running the model on the CPU.
    session = ort.InferenceSession(arguments.model, options, enable_fallback=0)
    print(f"running on {device.ep_metadata['device']}: {device.ep_metadata['name']}")

    # A device that works in host memory has none of its own, and takes the host's tensors as they are.
    memory = device.memory_info(ort.OrtDeviceMemoryType.DEFAULT)
    place = ("gpu", memory.device_id, memory.device_vendor_id) if memory else ()
    binding = session.io_binding()
    for port in session.get_inputs():
        element = port.type.removeprefix("tensor(").removesuffix(")")
        ones = np.ones([size if isinstance(size, int) else 1 for size in port.shape], NUMPY_NAMES.get(element, element))
        binding.bind_ortvalue_input(port.name, ort.OrtValue.ortvalue_from_numpy(ones, *place))
    for port in session.get_outputs():
        binding.bind_output(port.name)
    session.run_with_iobinding(binding)

    for port, values in zip(session.get_outputs(), binding.copy_outputs_to_cpu(), strict=True):
        print(port.name, list(values.shape), *values.flat[:4])


if __name__ == "__main__":
    main()
