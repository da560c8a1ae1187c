"""Keel as a device of Optimum Intel: after `register()`, its `OVModelFor...` classes take `device="KEEL"`."""

import importlib
import sys
from typing import Any

from keel._core import CompiledModel, Core
from keel._errors import Error
from keel._from_openvino import is_openvino

__all__ = ["register"]

_PACKAGE = "optimum.intel.openvino"


class _CompiledModel(CompiledModel):
    # Optimum asks isinstance whether it holds a compiled model or a request.
    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return sys.modules["openvino"].CompiledModel


class _Compiler:
    """Takes the place of `compile_model` in one of Optimum's cores."""

    def __init__(self, host: Any, core: Core) -> None:
        self._host, self._core = host, core

    def __call__(self, model: Any, device_name: Any = None, config: Any = None, **options: Any) -> Any:
        family, _, device = str(device_name).lower().partition(".")
        if family != "keel":
            return type(self._host).compile_model(self._host, model, device_name, config, **options)
        return _CompiledModel(self._core.compile_model(model, device or "auto", config, **options)._native)


def register(core: Core | None = None) -> None:
    """`KEEL` is then the best device, and `KEEL.cl:1` a named one. `ov_config` holds Keel's properties.

    Other device names stay OpenVINO's. A `core` lends its properties and its programs.
    """
    importlib.import_module(f"{_PACKAGE}.modeling_base")
    modules = [module for name, module in list(sys.modules.items()) if name.startswith(f"{_PACKAGE}.")]
    hosts = [module.core for module in modules if is_openvino(vars(module).get("core"), "Core")]
    if not hosts:
        raise Error("this release of optimum-intel keeps no openvino.Core in its modules. Keel is tested with 2.2")
    core = core or Core()
    for host in hosts:
        host.compile_model = _Compiler(host, core)
