from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, overload

from keel import _native
from keel._bindings import Inputs, InputTensors, OutputTensors
from keel._errors import InputError, printable
from keel._ports import Output, Results
from keel._profiling import ProfilingInfo
from keel._tensor import Tensor
from keel._worker import Background, Guard
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from keel._core import CompiledModel


class VariableState:
    """What a request keeps from one inference to the next, such as the keys of one layer."""

    def __init__(self, native: _native.VariableState, guard: Guard) -> None:
        self._native = native
        self._guard = guard

    @property
    def name(self) -> str:
        return self._native.get_name()

    @property
    def state(self) -> Tensor:
        """A copy in host memory. To change the variable, assign to this."""
        with self._guard:
            return Tensor._from_native(self._native.get_state())

    @state.setter
    def state(self, value: Tensor | ArrayLike) -> None:
        with self._guard:
            self._native.set_state((value if isinstance(value, Tensor) else Tensor(value))._to_native())

    def reset(self) -> None:
        with self._guard:
            self._native.reset()

    def __repr__(self) -> str:
        return f"<VariableState: '{printable(self.name)}'>"


class InferRequest:
    """The tensors and the state of one inference at a time. Use one request for each thread."""

    def __init__(self, model: CompiledModel) -> None:
        self._native = model._native.create_infer_request()
        self._inputs = InputTensors(self._native, model._inputs)
        self._outputs = OutputTensors(self._native, model._outputs)
        self._guard = Guard()
        self._background = Background()
        self._callback: Callable[[Any], object] | None = None
        self._model = model
        self._started = 0.0
        self._is_unattended = False
        self.userdata: Any = None
        self.latency = 0.0
        """Of the last inference, in milliseconds."""

    def infer(
        self,
        inputs: Inputs = None,
        share_inputs: bool = False,
        share_outputs: bool = False,
        *,
        decode_strings: bool = True,
    ) -> Results:
        """Inputs that are left out stay as they were.

        Arrays are copied. With `share_inputs`, one that is C-contiguous and of the input's type is read in place, now
        and later. Outputs are never copied and never overwritten, so `share_outputs` has no effect.
        """
        with self._guard:
            self._bind(inputs, share_inputs)
            self._begin(self._native.infer)
            return self._collect()

    def start_async(self, inputs: Inputs = None, userdata: Any = None, share_inputs: bool = False) -> None:
        """Arrays are copied unless `share_inputs` is True, since the caller may change them meanwhile."""
        if self._callback or not self._outputs.all_stay_on_device():
            self._start(inputs, userdata, share_inputs, self._call_back)
            return
        # With nothing for the host to do at the end, no thread needs to wait for the device.
        with self._guard:
            self._enqueue(inputs, userdata, share_inputs)
            self._is_unattended = True

    def wait(self) -> None:
        """Waits for the inference and its callback, and raises what they raised."""
        self._background.wait()
        self._end(None)

    def wait_for(self, timeout: int) -> bool:
        """Like `wait`, but returns False after `timeout` milliseconds."""
        return self._background.wait(timeout / 1000) and self._end(timeout / 1000)

    def cancel(self) -> None:
        """From any thread. Unless the inference has ended, it raises `Cancelled` and leaves the state as it was."""
        self._native.cancel()

    def set_callback(self, callback: Callable[[Any], object], userdata: Any = None) -> None:
        """`callback(userdata)` runs on another thread after each `start_async` that succeeds."""
        self._callback, self.userdata = callback, userdata

    def _call_back(self, succeeded: bool) -> None:
        if succeeded and self._callback:
            self._callback(self.userdata)

    def _bind(self, inputs: Inputs, share: bool) -> None:
        self._inputs.bind(inputs, share)
        self._inputs.require_all()

    def _begin(self, run: Callable[[], None]) -> None:
        self._outputs.release()
        self._started = time.perf_counter()
        run()

    def _collect(self) -> Results:
        results = self._outputs.collect()
        self.latency = 1000 * (time.perf_counter() - self._started)
        return results

    def _end(self, seconds: float | None) -> bool:
        """Waits for an inference that has no thread to do so."""
        if self._is_unattended:
            with self._guard:
                self._is_unattended = False
                if seconds is None:
                    self._native.wait()
                elif not self._native.wait_for(seconds):
                    self._is_unattended = True
                    return False
                self._collect()
        return True

    def _enqueue(self, inputs: Inputs, userdata: Any, share: bool) -> None:
        """On the caller's thread, so that requests which share a remote tensor run in the order of their calls."""
        self._background.refuse_lost_jobs()
        self._bind(inputs, share)
        if userdata is not None:
            self.userdata = userdata
        self._begin(self._native.start_async)

    def _start(self, inputs: Inputs, userdata: Any, share: bool, then: Callable[[bool], None]) -> None:
        def job() -> None:
            succeeded = False
            try:
                self._native.wait()
                self._collect()
                succeeded = True
            finally:
                self._guard.__exit__()
                then(succeeded)

        # The guard passes from this thread to the job's.
        self._guard.__enter__()
        try:
            self._enqueue(inputs, userdata, share)
            self._background.start(job)
        except BaseException:
            self._guard.__exit__()
            raise

    def _find(self, key: str | Output) -> tuple[bool, int]:
        """Whether it is an input, and its position."""
        inputs, outputs = self._model._inputs, self._model._outputs
        for ports in (inputs, outputs):
            if (position := ports.find(key)) is not None:
                return ports is inputs, position
        raise InputError(f"there is no tensor {key!r}: the inputs are {inputs}, and the outputs {outputs}")

    def get_tensor(self, key: str | Output, /) -> Tensor:
        is_input, position = self._find(key)
        return self.get_input_tensor(position) if is_input else self.get_output_tensor(position)

    def get_input_tensor(self, index: int | None = None) -> Tensor:
        """An input that was not set is allocated, as zeros of its least shape."""
        with self._guard:
            return self._inputs.get(self._model._inputs.position(index))

    def get_output_tensor(self, index: int | None = None) -> Tensor:
        with self._guard:
            return self._outputs.get(self._model._outputs.position(index))

    def set_tensor(self, key: str | Output, tensor: Tensor, /) -> None:
        is_input, position = self._find(key)
        (self.set_input_tensor if is_input else self.set_output_tensor)(position, tensor)

    @overload
    def set_input_tensor(self, tensor: Tensor, /) -> None: ...
    @overload
    def set_input_tensor(self, index: int, tensor: Tensor, /) -> None: ...
    def set_input_tensor(self, /, *arguments: Any) -> None:
        """The tensor is not copied: an inference reads what it holds at that time."""
        key, tensor = (None, *arguments) if len(arguments) == 1 else arguments
        self.set_input_tensors({key: tensor})

    @overload
    def set_output_tensor(self, tensor: Tensor, /) -> None: ...
    @overload
    def set_output_tensor(self, index: int, tensor: Tensor, /) -> None: ...
    def set_output_tensor(self, /, *arguments: Any) -> None:
        """Each result is copied into the tensor, or stays on the device in a `RemoteTensor`."""
        key, tensor = (None, *arguments) if len(arguments) == 1 else arguments
        self.set_output_tensors({key: tensor})

    def set_tensors(self, tensors: Mapping[Any, Tensor], /) -> None:
        for key, tensor in tensors.items():
            self.set_tensor(key, tensor)

    def set_input_tensors(self, tensors: Mapping[Any, Tensor], /) -> None:
        with self._guard:
            for key, tensor in tensors.items():
                self._inputs.set(self._model._inputs.position(key), tensor)

    def set_output_tensors(self, tensors: Mapping[Any, Tensor], /) -> None:
        with self._guard:
            for key, tensor in tensors.items():
                self._outputs.set(self._model._outputs.position(key), tensor)

    def get_compiled_model(self) -> CompiledModel:
        return self._model

    @property
    def model_inputs(self) -> list[Output]:
        return self._model.inputs

    @property
    def model_outputs(self) -> list[Output]:
        return self._model.outputs

    @property
    def input_tensors(self) -> list[Tensor]:
        return [self.get_tensor(port) for port in self.model_inputs]

    @property
    def output_tensors(self) -> list[Tensor]:
        return [self.get_tensor(port) for port in self.model_outputs]

    @property
    def results(self) -> Results:
        with self._guard:
            return self._outputs.results()

    def reset_state(self) -> None:
        with self._guard:
            self._native.reset_state()

    def query_state(self) -> list[VariableState]:
        with self._guard:
            return [VariableState(variable, self._guard) for variable in self._native.query_state()]

    def get_profiling_info(self) -> list[ProfilingInfo]:
        """The steps of the last inference with their times. It needs PERF_COUNT."""
        with self._guard:
            return [ProfilingInfo(step) for step in self._native.get_profiling_info()]

    @property
    def profiling_info(self) -> list[ProfilingInfo]:
        return self.get_profiling_info()

    def explain(self, inputs: Inputs = None) -> list[_native.StepInfo]:
        """What would run where, and at which types. This builds the programs, and leaves the state as it is."""
        with self._guard:
            self._bind(inputs, False)
            return self._native.explain()

    def get_source(self, node: str, inputs: Inputs = None) -> str:
        """The OpenCL C of the steps that a node is part of."""
        with self._guard:
            self._bind(inputs, False)
            return self._native.get_source(node)
