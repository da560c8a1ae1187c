"""Makes each OpenCL call of a piece of work fail in turn. It needs a process under opencl_spy.cpp."""

import itertools
from collections import Counter

import keel
import numpy as np
from spied import current_spy


class Trial:
    """One run of the work, in which one call fails. Where the device is lost, so does each call after it."""

    def __init__(self, call=0, loses_device=False):
        self.spy, self.errors, self.results = current_spy(), [], []
        self.spy.calls, self.spy.failing_call, self.spy.stays_lost, self.spy.failed = 0, call, loses_device, None

    def run(self, work):
        try:
            work(self)
        except keel.Error as error:
            if not self.spy.stays_lost or isinstance(error, keel.InputError):
                raise
            self.errors.append(str(error))
        finally:
            self.failed = self.spy.failed

    def attempt(self, step, *arguments):
        """What one failure stops must work the next time."""
        try:
            return step(*arguments)
        except keel.InputError:
            raise
        except keel.Error as error:
            if self.spy.stays_lost:
                raise
            self.errors.append(str(error))
        return step(*arguments)

    def infer(self, request, inputs):
        self.results += self.attempt(request.infer, inputs).to_tuple()


def assert_same(got, right, tolerance):
    for mine, wanted in zip(got, right, strict=True):
        np.testing.assert_allclose(mine, wanted, rtol=tolerance, equal_nan=False)


def sweep(work, tolerance=0, loses_device=False):
    """`work(trial)` keeps no object. Gives how often each function failed, and the errors that came of it."""
    spy = current_spy()
    work(Trial())
    work(sound := Trial())
    references, failed, errors = spy.references, Counter(), set()
    for call in itertools.count(1):
        trial = Trial(call, loses_device)
        try:
            trial.run(work)
            assert len(trial.errors) <= 1, trial.errors
            was_stopped = loses_device and trial.errors
            assert_same(trial.results, sound.results[: len(trial.results) if was_stopped else None], tolerance)
            if loses_device:
                work(recovered := Trial())
                assert_same(recovered.results, sound.results, tolerance)
            assert spy.references == references, "an object leaked, or was released twice"
            assert loses_device or spy.mappings == 0, "a buffer stayed mapped"
        except Exception as error:
            raise AssertionError(f"call {call}, {trial.failed}, with {trial.errors}") from error
        if trial.failed is None:
            spy.failing_call = 0
            return failed, errors
        failed[trial.failed.decode()] += 1
        errors.update(trial.errors)
