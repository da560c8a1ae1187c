"""Identity matrices and inverses, and the promotion of types."""

import math
import statistics

import numpy as np

from .case import ANY, FLOATS, Case, each, exact, generates, is_float

NAMES = {"bool": "boolean"} | {dtype: dtype[0] + str(8 * np.dtype(dtype).itemsize) for dtype in ANY if dtype != "bool"}


def inverse_erf(x):
    if not abs(x) < 1:
        return math.copysign(math.inf, x) if abs(x) == 1 else math.nan
    return statistics.NormalDist().inv_cdf((1 + x) / 2) / math.sqrt(2)


@generates("ErfInv", 2)
def erf_inv(d):
    def element():
        return d.choice([d.choice([-1, 1]) * (1 - 2 ** d.uniform(-depth, 0)), *rare])

    depth, rare = d.choice([6, 24]), [1, -1, 1.5, np.nan, 0] if d.chance(0.2) else []
    x = d.filled(d.shape(), d.choice(["float32", "float32", "float16"]), element)
    fault = "it is rough in the tails" if np.any(abs(x) > 0.99) else None
    return Case([x], [], {}, [each(inverse_erf, exact(x))], stock_fault=fault)


@generates("Inverse", 3)
def inverse(d):
    """One large element in each row and column keeps the matrix far from singular. Off the diagonal, it needs swaps."""
    side, transposes = d.choice([1, 2, 3, 4, 7]), d.chance()
    x = d.tensor([*d.shape(0, 2, 1)[:2], side, side], d.choice(FLOATS), edges=False)
    for at in np.ndindex(x.shape[:-2]):
        x[at][np.eye(side, dtype=bool)] = 0
        x[at][range(side), d.sample(range(side), side)] = d.choice([-4, 4]) * side
    return Case(
        [x], [], {"adjoint": transposes}, [np.linalg.inv(exact(x).swapaxes(-1, -2) if transposes else exact(x))]
    )


@generates("Eye", 2)
def eye(d):
    rows, columns, diagonal, dtype = d.size(), d.size(), d.randint(-4, 4), d.choice(ANY)
    batch = [d.shape(1, 2)] if d.chance() else []
    numbers = [d.indices([number] if d.chance() else number) for number in (rows, columns, diagonal)]
    result = np.broadcast_to(np.eye(rows, columns, diagonal), [*(batch[0] if batch else []), rows, columns])
    return Case([], [*numbers, *map(d.indices, batch)], {"output_type": NAMES[dtype]}, [result], [dtype])


@generates("ConvertPromoteTypes", 6)
def promote_types(d):
    inputs = [d.any_tensor(0, d.choice([0, 2]), edges=False) for _ in range(2)]
    scalars_yield = d.chance()
    kinds = [2 if is_float(x.dtype) else int(x.dtype != bool) for x in inputs]
    if kinds[0] != kinds[1]:
        dtype = inputs[np.argmax(kinds)].dtype
    elif scalars_yield and (inputs[0].ndim == 0) != (inputs[1].ndim == 0):
        dtype = max(inputs, key=np.ndim).dtype
    else:
        # NumPy too gives f64 for u64 and a signed integer.
        dtype = np.promote_types(*(x.dtype for x in inputs))
    attributes = {
        "promote_unsafe": True,
        "pytorch_scalar_promotion": scalars_yield,
        "u64_integer_promotion_target": "f64",
    }
    return Case(inputs, [], attributes, [*map(exact, inputs)], [dtype] * 2)
