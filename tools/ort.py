"""Sessions of stock ONNX Runtime, on Keel and on the host's own CPU provider."""

import functools
import os
from typing import Any
from unittest import mock

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime
import onnxruntime_ep_keel

# A path, the bytes of a file, or an onnx.ModelProto.
Model = Any
OrtValue = onnxruntime.OrtValue


@functools.cache
def keel_devices() -> dict[str, Any]:
    """Registers the provider, and gives its devices by Keel's names: those of KEEL_DEVICE or cl:0, and cpu."""
    # It registers once in a process, and a later caller may want cpu whatever KEEL_DEVICE was then.
    names = dict.fromkeys([*(os.environ.get("KEEL_DEVICE") or "cl:0").split(","), "cpu"])
    with mock.patch.dict(os.environ, KEEL_DEVICE=",".join(names)):
        onnxruntime.register_execution_provider_library("keel", onnxruntime_ep_keel.get_library_path())
    ours = [device for device in onnxruntime.get_ep_devices() if device.ep_name == onnxruntime_ep_keel.get_ep_name()]
    return {device.ep_metadata["device"]: device for device in ours}


def session_options(optimise: bool = True) -> Any:
    options = onnxruntime.SessionOptions()
    # The host's idle threads would spin on the cores that a CPU's OpenCL runtime needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def source_of(model: Model) -> str | bytes:
    if isinstance(model, str | bytes):
        return model
    return str(model) if isinstance(model, os.PathLike) else bytes(model.SerializeToString())


def keel_session(
    model: Model, device: str | None = None, fallback: bool = False, optimise: bool = True, **properties: object
) -> Any:
    """Without `fallback`, it raises where any node would be left to the host. The rest are properties."""
    devices = keel_devices()
    options = session_options(optimise)
    chosen = devices[device] if device else next(iter(devices.values()))
    options.add_provider_for_devices([chosen], {name: str(value) for name, value in properties.items()})
    if not fallback:
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    # Otherwise Python answers any failure of the provider by running the whole model on the CPU.
    return onnxruntime.InferenceSession(source_of(model), options, enable_fallback=0)


def host_session(model: Model, optimise: bool = True) -> Any:
    return onnxruntime.InferenceSession(source_of(model), session_options(optimise), ["CPUExecutionProvider"])
