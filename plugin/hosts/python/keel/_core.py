from __future__ import annotations

import copy
import os
from collections.abc import Mapping
from typing import Any, Protocol, overload

from keel import _native
from keel._bindings import Inputs
from keel._from_openvino import in_memory, is_openvino
from keel._model import Model
from keel._ports import HasPorts, Results
from keel._remote import RemoteContext, handle_in
from keel._request import InferRequest, VariableState
from keel._settings import Config, from_text, to_text

Path = str | os.PathLike[str]


class OpenVinoModel(Protocol):
    """An `openvino.Model`, for type checkers. Keel does not import OpenVINO."""

    def get_sinks(self) -> Any: ...


AnyModel = Model | Path | OpenVinoModel


def _source(model: object) -> Path | _native.ModelInMemory:
    if isinstance(model, str | os.PathLike):
        return model
    if not is_openvino(model, "Model"):
        raise TypeError(f"a model is read from a path or from an openvino.Model, not from {type(model).__name__}")
    return in_memory(model)


class CompiledModel(HasPorts):
    """A model with its weights on a device. Any thread may make requests of it."""

    def __init__(self, native: _native.CompiledModel) -> None:
        super().__init__(native)
        self._native = native
        self._request: InferRequest | None = None

    def create_infer_request(self) -> InferRequest:
        return InferRequest(self)

    def get_context(self) -> RemoteContext:
        return RemoteContext(self._native.get_context())

    def _own_request(self) -> InferRequest:
        if self._request is None:
            # Of a copy, since a cycle would keep the weights on the device until the collector runs.
            self._request = InferRequest(copy.copy(self))
        return self._request

    def __call__(
        self,
        inputs: Inputs = None,
        share_inputs: bool = True,
        share_outputs: bool = False,
        *,
        decode_strings: bool = True,
    ) -> Results:
        """Infers on one request that the model keeps, with its state. That request serves one thread at a time."""
        return self._own_request().infer(inputs, share_inputs)

    def infer_new_request(self, inputs: Inputs = None) -> Results:
        return self.create_infer_request().infer(inputs, share_inputs=True)

    def reset_state(self) -> None:
        self._own_request().reset_state()

    def query_state(self) -> list[VariableState]:
        return self._own_request().query_state()

    def get_property(self, property: str) -> Any:
        """Any property in force, EXECUTION_DEVICES, KEEL_PROGRAMS_BUILT or OPTIMAL_NUMBER_OF_INFER_REQUESTS."""
        if property.upper() == "OPTIMAL_NUMBER_OF_INFER_REQUESTS":
            # One request fills the device. A second lets the host prepare inputs meanwhile.
            return 1 if self.get_property("PERFORMANCE_HINT").name == "LATENCY" else 2
        return from_text(property, self._native.get_property(str(property)))


class Core:
    """Reads and compiles models. Devices are `cl:N`, `onednn`, `cpu` (the slow fallback), `auto`, `CPU` and `GPU`."""

    def __init__(self) -> None:
        self._native = _native.Core()

    @property
    def available_devices(self) -> list[str]:
        """The usable devices, best first."""
        return self._native.get_available_devices()

    def get_available_devices(self) -> list[str]:
        return self.available_devices

    @overload
    def set_property(self, properties: Config | tuple[str, Any]) -> None: ...
    @overload
    def set_property(self, device_name: str, properties: Config | tuple[str, Any]) -> None: ...
    def set_property(self, *arguments: Any, **named: Any) -> None:
        """Defaults for all that this Core compiles, or for one device."""
        match (*arguments, *(named.pop(key) for key in ("device_name", "properties") if key in named)):
            case (properties,) if not named:
                self._native.set_property(to_text(properties))
            case (device, properties) if not named:
                self._native.set_device_property(device, to_text(properties))
            case _:
                raise TypeError("set_property takes properties, or device_name and properties")

    @overload
    def get_property(self, property: str, /) -> Any: ...
    @overload
    def get_property(self, device_name: str, property: str, /) -> Any: ...
    def get_property(self, /, *arguments: str) -> Any:
        """FULL_DEVICE_NAME, SUPPORTED_PROPERTIES, AVAILABLE_DEVICES, or any property that `set_property` takes."""
        device, name = ("cpu", *arguments) if len(arguments) == 1 else arguments
        if name.upper() == "AVAILABLE_DEVICES":
            return self.available_devices
        return from_text(name, self._native.get_property(device, str(name)))

    def read_model(self, model: Path | OpenVinoModel, weights: Path | None = None) -> Model:
        """Reads an IR, an .onnx file or an `openvino.Model`. An IR's weights are by default in the .bin beside it."""
        source = _source(model)
        if not isinstance(source, _native.ModelInMemory):
            return Model(self._native.read_model(source, weights or ""))
        if weights is not None:
            raise TypeError("an openvino.Model has its own weights")
        return Model(self._native.read_model(source))

    def query_model(
        self, model: AnyModel, device_name: str = "auto", properties: Config | None = None
    ) -> dict[str, str]:
        """The device for the name of each node that Keel runs. It also takes a model that `read_model` refuses."""
        source = model._native if isinstance(model, Model) else _source(model)
        entries = self._native.query_model(source, device_name, to_text(properties))
        return {name.decode(errors="backslashreplace"): device for name, device in entries}

    def compile_model(
        self, model: AnyModel, device_name: str | RemoteContext | None = None, config: Config | None = None
    ) -> CompiledModel:
        read = model if isinstance(model, Model) else self.read_model(model)
        where = device_name._native if isinstance(device_name, RemoteContext) else device_name or "auto"
        return CompiledModel(self._native.compile_model(read._native, where, to_text(config)))

    def get_default_context(self, device_name: str) -> RemoteContext:
        """The context in which models are compiled for a device's name."""
        return RemoteContext(self._native.get_default_context(device_name))

    def create_context(self, device_name: str, properties: Mapping[str, Any]) -> RemoteContext:
        """Retains the cl_context at OCL_CONTEXT, which must hold the device. `auto` is the best that it holds."""
        handle = handle_in(properties, "OCL_CONTEXT", "CONTEXT_TYPE", "OCL")
        return RemoteContext(self._native.create_context(device_name, handle))


def compile_model(model: AnyModel, device_name: str | None = "AUTO", config: Config | None = None) -> CompiledModel:
    return Core().compile_model(model, device_name, config)


def get_version() -> str:
    return _native.version
