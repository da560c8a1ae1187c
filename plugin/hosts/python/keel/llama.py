"""Keel as a backend of the llama-cpp-python package, which ignores GGML_BACKEND_PATH."""

import ctypes
import importlib
import os
import threading
from pathlib import Path
from typing import Any

from keel._errors import Error
from keel._locations import installed

__all__ = ["backend_path", "load"]

_loading = threading.Lock()


def backend_path() -> Path:
    """The library that GGML_BACKEND_PATH names for llama.cpp's own tools."""
    return installed(
        "lib/libggml-keel.so", "build or install Keel with KEEL_LLAMA_CPP_DIR set to the source of llama.cpp"
    )


def _call(library: ctypes.CDLL, name: str, result: type, *arguments: object) -> Any:
    try:
        # By index, since an attribute is shared with the package, which has set its types.
        function = library[name]
    except AttributeError:
        raise Error(f"this llama-cpp-python has no {name}: upgrade it to 0.3.21 or later") from None
    function.restype = result
    return function(*arguments)


def load() -> list[str]:
    """Call it before making a `Llama`, and give that `n_gpu_layers=-1`. It returns the names of Keel's devices."""
    try:
        library = importlib.import_module("llama_cpp.llama_cpp")._lib
    except ModuleNotFoundError as error:
        raise Error(f"keel.llama needs the llama-cpp-python package: {error}") from error
    with _loading:
        found = _call(library, "ggml_backend_reg_by_name", ctypes.c_void_p, b"KEEL")
        found = found or _call(library, "ggml_backend_load", ctypes.c_void_p, os.fsencode(backend_path()))
    if not found:
        raise Error("llama-cpp-python did not load Keel. A line on standard error says why")
    count = _call(library, "ggml_backend_reg_dev_count", ctypes.c_size_t, ctypes.c_void_p(found))
    return [f"KEEL{number}" for number in range(count)]
