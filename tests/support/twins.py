"""Makes each call through `keel` and through `openvino`, and requires the same outcome."""

import warnings
from collections.abc import Mapping
from types import SimpleNamespace

import keel
import numpy as np
import openvino

REFUSED = "refused"
# What a refusal may be. An AttributeError, say, is a member that is missing.
REFUSALS = (RuntimeError, ValueError, TypeError, LookupError)


def plain(value):
    """What a script can see of a value, in a form that compares."""
    kind = type(value).__name__
    if isinstance(value, np.ndarray):
        return str(value.dtype), value.shape, value.tolist()
    if kind == "Tensor":
        return kind, plain(value.element_type), plain(value.shape), plain(value.data)
    if kind in ("Shape", "PartialShape", "Dimension", "Type"):
        return kind, str(value), repr(value)
    if kind in ("Output", "ConstOutput"):
        return sorted(value.names), plain(value.element_type), plain(value.partial_shape)
    if isinstance(value, Mapping):
        return [(plain(key), plain(each)) for key, each in value.items()]
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return value


class Twins:
    """A call is a function of one side: `side.ov` is the package, and the rest is what earlier calls kept there."""

    def __init__(self, seed, ours=(), theirs=()):
        self.random, self.history = np.random.default_rng(seed), [f"seed {seed}"]
        self.sides = SimpleNamespace(ov=keel, **dict(ours)), SimpleNamespace(ov=openvino, **dict(theirs))

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def number(self, least, most):
        return int(self.random.integers(least, most + 1))

    def outcomes(self, call, keep=None):
        known = {
            name: cell.cell_contents
            for name, cell in zip(call.__code__.co_freevars, call.__closure__ or (), strict=True)
        }
        self.history.append(f"line {call.__code__.co_firstlineno} with {known}")
        outcomes = []
        for side in self.sides:
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    value = call(side)
            except REFUSALS as error:
                self.history.append(f"  {side.ov.__name__}: {' '.join(str(error).split())[:200]}")
                outcomes.append(REFUSED)
                continue
            outcomes.append(plain(value))
            if keep:
                setattr(side, keep, value)
        return outcomes

    def same(self, call, keep=None):
        """Whether both took the call. Its value is kept under the name `keep`."""
        ours, theirs = self.outcomes(call, keep)
        assert ours == theirs, "\n".join([*self.history, f"keel     {ours}", f"openvino {theirs}"])
        return ours != REFUSED

    def make(self, keep, call):
        """For a value that cannot be compared, such as a request."""
        for side in self.sides:
            setattr(side, keep, call(side))
