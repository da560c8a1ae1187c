"""Keel inside stock OpenVINO: `core.add_extension(extension_path())`, or `offload(model)` before compile_model."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from keel import _native
from keel._errors import InputError, printable
from keel._locations import installed
from keel._settings import Config, to_text

__all__ = ["Left", "Region", "Report", "extension_path", "offload"]


@dataclass(frozen=True)
class Region:
    name: str
    """Of the op that took the place of its nodes."""
    nodes: list[str]


@dataclass(frozen=True)
class Left:
    node: str
    type: str
    reason: str


@dataclass(frozen=True)
class Report:
    """Constants and the arithmetic of shapes, which either side may do, are not listed."""

    regions: list[Region]
    left: list[Left]

    def __str__(self) -> str:
        taken = sum(len(region.nodes) for region in self.regions)
        lines = [f"Keel took {taken} nodes in {len(self.regions)} regions, and left {len(self.left)}"]
        for reason, count in Counter(left.reason for left in self.left).items():
            types = dict.fromkeys(left.type for left in self.left if left.reason == reason)
            lines.append(f"{count:6} ({', '.join(types)}): {reason}")
        return printable("\n".join(lines))


def extension_path() -> str:
    """For `core.add_extension`, and for the `extensions` of an OpenVINO GenAI pipeline."""
    return str(installed("lib/libkeel_openvino.so", "build Keel with KEEL_BUILD_OPENVINO=ON"))


def offload(model: Any, device: str = "auto", properties: Config | None = None) -> Report:
    """Replaces, in place, the largest regions of an `openvino.Model` that Keel supports with one op each."""
    if type(model).__name__ != "Model" or not hasattr(model, "_get_raw_address"):
        raise InputError(f"offload takes an openvino.Model, not a {type(model).__module__}.{type(model).__name__}")
    regions, left = _native.offload(extension_path(), model._get_raw_address(), device, to_text(properties))
    return Report([Region(*region) for region in regions], [Left(*node) for node in left])
