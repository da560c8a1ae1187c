"""Keel as an execution provider of ONNX Runtime, whose devices have the `ep_name` KeelExecutionProvider."""

from keel._locations import installed

__all__ = ["library_path"]


def library_path() -> str:
    """For `onnxruntime.register_execution_provider_library`."""
    return str(installed("lib/libonnxruntime_ep_keel.so", "build Keel with KEEL_BUILD_ONNXRUNTIME=ON"))
