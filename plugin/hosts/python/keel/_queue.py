from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from keel._bindings import Inputs
from keel._core import CompiledModel
from keel._errors import InputError
from keel._request import InferRequest


class AsyncInferQueue:
    """A pool of requests. `start_async` waits until one is idle, and gives it the inputs."""

    def __init__(self, model: CompiledModel, jobs: int = 0) -> None:
        if jobs < 0:
            raise InputError(f"a queue cannot have {jobs} requests")
        count = jobs or model.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")
        self._requests = [model.create_infer_request() for _ in range(count)]
        self._idle = deque(range(count))
        self._freed = threading.Condition()
        self._callback: Callable[[InferRequest, Any], object] | None = None

    def set_callback(self, callback: Callable[[InferRequest, Any], object]) -> None:
        """`callback(request, userdata)` runs on another thread after each inference that succeeds."""
        self._callback = callback

    def start_async(self, inputs: Inputs = None, userdata: Any = None, share_inputs: bool = False) -> None:
        self._refuse_lost_jobs()
        with self._freed:
            self._freed.wait_for(self.is_ready)
            index = self._idle.popleft()
        request = self._requests[index]
        request.userdata = userdata

        def finish(succeeded: bool) -> None:
            try:
                if succeeded and self._callback:
                    self._callback(request, userdata)
            finally:
                with self._freed:
                    self._idle.append(index)
                    self._freed.notify_all()

        try:
            request._start(inputs, userdata, share_inputs, finish)
        except BaseException:
            finish(False)
            raise

    def wait_all(self) -> None:
        """Raises one error of an inference or a callback that no wait has raised yet, and drops the others."""
        self._refuse_lost_jobs()
        errors = []
        while True:
            for request in self._requests:
                try:
                    request.wait()
                except Exception as error:
                    errors.append(error)
            # A callback may have started a request that was waited for already.
            if not any(request._background.has_others() for request in self._requests):
                break
        if errors:
            raise errors[0]

    def _refuse_lost_jobs(self) -> None:
        for request in self._requests:
            request._background.refuse_lost_jobs()

    def is_ready(self) -> bool:
        return bool(self._idle)

    def get_idle_request_id(self) -> int:
        """Waits for the request that the next `start_async` takes."""
        self._refuse_lost_jobs()
        with self._freed:
            self._freed.wait_for(self.is_ready)
            return self._idle[0]

    @property
    def userdata(self) -> list[Any]:
        return [request.userdata for request in self._requests]

    def __len__(self) -> int:
        return len(self._requests)

    def __iter__(self) -> Iterator[InferRequest]:
        return iter(self._requests)

    def __getitem__(self, index: int) -> InferRequest:
        return self._requests[index]
