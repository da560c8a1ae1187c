import functools
import random
from dataclasses import dataclass, field

import numpy as np

FLOATS = ["float32", "float32", "float32", "float16", "float64"]
INTEGERS = ["int32", "int32", "int64", "int8", "uint8", "int16", "uint16", "uint32", "uint64"]
NUMBERS = FLOATS * 2 + INTEGERS
ANY = [*NUMBERS, "bool"]
GENERATORS = {}


@dataclass
class Case:
    data: list  # the first inputs
    settings: list  # the inputs after those: axes, sizes and the like
    attributes: dict
    results: list  # exact: f64, or Python's integers before they wrap
    types: list = field(default_factory=list)  # of the results, where they are not the first input's
    stock_fault: str | None = None  # what stock OpenVINO is known to get wrong in this case

    @property
    def inputs(self):
        return self.data + self.settings

    @functools.cached_property
    def expected(self):
        types = self.types or [self.inputs[0].dtype] * len(self.results)
        return [cast(result, dtype) for result, dtype in zip(self.results, types, strict=True)]


def generates(kinds, weight=1):
    """Registers a function of a Draw. `weight` multiplies the number of cases of an op with many attributes."""

    def register(generator):
        GENERATORS.update(dict.fromkeys(kinds.split(), (generator, weight)))
        return generator

    return register


def is_float(dtype):
    return np.dtype(dtype).kind == "f"


def exact(array):
    return array.astype(np.float64 if is_float(array.dtype) else bool if array.dtype == bool else object)


def each(function, *arrays):
    """Applies a function of Python's numbers."""
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def cast(values, dtype):
    if np.dtype(dtype).kind not in "iu":
        return np.asarray(values).astype(dtype)
    return each(lambda value: int(value) % 2**64, np.asarray(values).astype(object)).astype(np.uint64).astype(dtype)


def saturated(value, dtype):
    """A float as an integer: toward zero, and then to the nearest end of the range."""
    limits = np.iinfo(dtype)
    return 0 if value != value else int(min(max(value, limits.min), limits.max))


class Draw(random.Random):
    """The random choices for one case of one version of an op."""

    def __new__(cls, *_):
        return super().__new__(cls)

    def __init__(self, kind, opset, seed):
        super().__init__(f"{kind} {opset} {seed}")
        self.kind, self.opset, self.number = kind, opset, seed
        self.index_type = self.choice(["int32", "int64"])

    def chance(self, share=0.5):
        return self.random() < share

    def size(self, least=0):
        """Now and then empty, or longer than a vector."""
        return least if self.chance(0.04) else self.choice([1, 1, 2, 2, 3, 3, 4, 5, 7] * 3 + [17])

    def shape(self, least_rank=0, most_rank=4, least=0):
        while True:
            shape = [self.size(least) for _ in range(self.randint(least_rank, most_rank))]
            if np.prod(shape) <= 600:
                return shape

    def narrowed(self, shape):
        """A shape that broadcasts to `shape`."""
        return [1 if self.chance(0.3) else size for size in shape[self.choice([0, self.randint(0, len(shape))]) :]]

    def signed(self, index, size):
        """Counts from the end, half of the time."""
        return index - size * self.chance()

    def axis(self, rank):
        return self.randrange(-rank, rank)

    def axes(self, rank, least=0):
        return [self.signed(axis, rank) for axis in self.sample(range(rank), self.randint(least, rank))]

    def indices(self, values):
        return np.array(values, self.index_type)

    def filled(self, shape, dtype, element):
        return np.array([element() for _ in range(int(np.prod(shape)))], dtype).reshape(shape)

    def tensor(self, shape, dtype, edges=True):
        """With `edges`, some tensors hold the ends of their type's range, infinities and NaN."""
        share_of_edges = 0.3 * (edges and self.chance(0.25))
        if np.dtype(dtype) == bool:
            return self.filled(shape, dtype, self.chance)
        if is_float(dtype):
            rare = [np.inf, -np.inf, np.nan, -0.0, 100, -100, 1e-4]

            def usual():
                return self.randint(-6, 6) / 2 if self.chance(0.3) else self.uniform(-3, 3)
        else:
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
            rare = [low, low + 1, high, high - 1, high // 2 + 1, high // 3]

            def usual():
                return self.randint(max(low, -6), 6)

        return self.filled(shape, dtype, lambda: self.choice(rare) if self.chance(share_of_edges) else usual())

    def any_tensor(self, least_rank=0, most_rank=4, types=ANY, least=0, edges=True):
        return self.tensor(self.shape(least_rank, most_rank, least), self.choice(types), edges)

    def operands(self, count, types):
        """Tensors of one type that broadcast against each other, and the attribute that says so."""
        shape, dtype, broadcasts = self.shape(), self.choice(types), self.chance(0.85)
        tensors = [self.tensor(self.narrowed(shape) if broadcasts else shape, dtype) for _ in range(count)]
        return tensors, {"auto_broadcast": "numpy" if broadcasts else "none"}
