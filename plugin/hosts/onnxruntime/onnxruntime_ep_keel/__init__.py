"""Keel as an execution provider of ONNX Runtime: where its library is, and what its devices are called."""

from pathlib import Path

__all__ = ["get_ep_name", "get_ep_names", "get_library_path"]


def get_library_path() -> str:
    """For `onnxruntime.register_execution_provider_library`."""
    package = Path(__file__).resolve().parent
    # A wheel has it inside the package, and a build tree two folders up.
    path = (package if (package / "lib").is_dir() else package.parents[1]) / "lib" / "libonnxruntime_ep_keel.so"
    if not path.exists():
        raise FileNotFoundError(f"there is no {path}: build the target onnxruntime_ep_keel")
    return str(path)


def get_ep_name() -> str:
    """The `ep_name` of Keel's entries in `onnxruntime.get_ep_devices()`."""
    return "KeelExecutionProvider"


def get_ep_names() -> list[str]:
    return [get_ep_name()]
