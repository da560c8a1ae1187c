"""Properties as Python values, to and from the text that the library takes."""

import enum
import os
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from keel._errors import InputError, printable
from keel._types import Type
from keel.properties.hint import ExecutionMode, PerformanceMode

Config = Mapping[Any, Any]

# These tune OpenVINO's threads and logs, and change no result. A script that sets them should still run.
_WITHOUT_EFFECT = {
    "ENABLE_CPU_PINNING",
    "ENABLE_HYPER_THREADING",
    "ENABLE_MMAP",
    "INFERENCE_NUM_THREADS",
    "LOG_LEVEL",
    "NUM_STREAMS",
    "PERFORMANCE_HINT_NUM_REQUESTS",
    "SCHEDULING_CORE_TYPE",
}


def _flag(text: str) -> bool:
    return text.lower() in ("yes", "true", "on", "1")


def _type(text: str) -> Type | str:
    known: Type | str = getattr(Type, text.lower().replace("undefined", "dynamic"), text)
    return known


_READERS: dict[str, Callable[[str], Any]] = {
    "PERF_COUNT": _flag,
    "KEEL_NARROWEST": _flag,
    "KEEL_FUSION": _flag,
    "KEEL_AUDIT": _flag,
    "KEEL_TUNING": _flag,
    "KEEL_BUFFER_LIMIT": int,
    "KEEL_CHAIN": _flag,
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": int,
    "KEEL_PROGRAMS_BUILT": int,
    "KEEL_CACHE_LIMIT": int,
    "INFERENCE_PRECISION_HINT": _type,
    "KV_CACHE_PRECISION": _type,
    "PERFORMANCE_HINT": lambda text: PerformanceMode[text.upper()],
    "EXECUTION_MODE_HINT": lambda text: ExecutionMode[text.upper()],
    "EXECUTION_DEVICES": lambda text: text.split(","),
    "SUPPORTED_PROPERTIES": lambda text: {
        name: "RO" if name == "FULL_DEVICE_NAME" else "RW" for name in text.split(",")
    },
}


def _openvino_text(value: Any) -> str:
    """Of one of OpenVINO's own types or enums."""
    return str(value.get_type_name() if hasattr(value, "get_type_name") else getattr(value, "name", value))


def _text(name: str, value: object) -> str:
    if isinstance(value, bool):
        return "YES" if value else "NO"
    if isinstance(value, enum.Enum):
        return value.name
    if type(value).__module__.startswith("openvino.") and not isinstance(value, str):
        return _openvino_text(value)
    if isinstance(value, Type):
        return value.type_name
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, list | tuple):
        return ",".join(_text(name, each) for each in value)
    if value is None or isinstance(value, Mapping):
        raise InputError(f"property {name} cannot be {value!r}")
    return str(value)


def to_text(config: Config | tuple[str, Any] | None) -> dict[str, str]:
    texts = {}
    for name, value in dict([config] if isinstance(config, tuple) else config or {}).items():
        if str(name).upper() in _WITHOUT_EFFECT:
            warnings.warn(printable(f"property {name} has no effect in Keel"), stacklevel=3)
        else:
            texts[str(name)] = _text(name, value)
    return texts


def from_text(name: str, text: str) -> Any:
    reader = _READERS.get(name.upper())
    return reader(text.strip()) if reader else text
