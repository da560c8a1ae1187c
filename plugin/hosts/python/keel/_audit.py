"""Where a model loses precision. docs/audit.md explains each figure."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from keel import _native
from keel._bindings import Inputs, by_key, to_tensor
from keel._core import AnyModel, Core, Path
from keel._model import Model
from keel._settings import Config, to_text


@dataclass(frozen=True)
class Fault:
    node: str
    stage: str
    kind: str
    step: int
    repairable: bool
    detail: str


class AuditReport:
    """`print` gives the summary, and `data` is all that `keel audit --json` prints."""

    def __init__(self, summary: str, data: dict[str, Any], html: str) -> None:
        self.summary, self.data, self.html = summary, data, html
        self.first_fault: Fault | None = data["first_fault"] and Fault(**data["first_fault"])
        self.repaired: bool = data["repaired"]
        self.nodes: list[dict[str, Any]] = data["nodes"]
        self.changes: dict[str, dict[str, str]] = data["changes"]

    def __str__(self) -> str:
        return self.summary.rstrip()


def audit(
    model: AnyModel,
    inputs: Inputs,
    device_name: str = "AUTO",
    config: Config | None = None,
    *,
    steps: int = 0,
    half: bool = False,
    threshold: float = 0.05,
    max_kl: float = 0.003,
    repair: bool = True,
    plan_out: Path | None = None,
    mark: Path | None = None,
    html: Path | None = None,
    core: Core | None = None,
) -> AuditReport:
    """The options are those of `keel audit`. A `core` lends its properties and its programs."""
    core = core or Core()
    read = model if isinstance(model, Model) else core.read_model(model)
    tensors = {}
    for key, value in by_key(inputs, len(read.inputs)).items():
        port = read.input() if key is None else read.input(key)
        tensors[port.any_name] = to_tensor(port, value, copy=False)._to_native()
    options = _native.AuditOptions()
    options.steps, options.half, options.threshold, options.repair = steps, bool(half), threshold, bool(repair)
    options.max_kl = max_kl
    options.plan_out, options.mark, options.html = plan_out or "", mark or "", html or ""
    texts = core._native.audit(read._native, tensors, device_name, to_text(config), options)
    summary, data, page = (text.decode(errors="replace") for text in texts)
    return AuditReport(summary, json.loads(data), page)
