"""Ops that take indices, or give them."""

import operator

import numpy as np

from .case import ANY, NUMBERS, Case, exact, generates, is_float

# Their order is not specified. In Keel the last wins.
REPEATED = "of two updates to one place, it may keep the first"
JOINS = {
    "none": lambda _, update: update,
    "sum": operator.add,
    "mean": operator.add,
    "sub": operator.sub,
    "prod": operator.mul,
    "min": min,
    "max": max,
}


def indices_into(d, shape, size, negative):
    return d.filled(shape, d.index_type, lambda: d.randrange(-size if negative else 0, size))


def tuples_into(d, shape, sizes, negative):
    return np.stack([indices_into(d, shape, size, negative) for size in sizes], -1)


@generates("Gather", 2)
def gather(d):
    x = d.any_tensor(1, least=1)
    axis = d.randrange(x.ndim)
    batch = d.randint(0, axis) if d.opset >= 7 else 0
    indices = indices_into(d, [*x.shape[:batch], *d.shape(0, 2)], x.shape[axis], d.opset >= 8)
    result = np.empty([*x.shape[:axis], *indices.shape[batch:], *x.shape[axis + 1 :]], x.dtype)
    for at in np.ndindex(x.shape[:batch]):
        result[at] = x[at].take(indices[at], axis - batch)
    attributes = {"batch_dims": d.signed(batch, indices.ndim) if batch < indices.ndim else batch}
    return Case([x, indices], [d.indices(d.signed(axis, x.ndim))], attributes if d.opset >= 7 else {}, [result])


@generates("GatherElements")
def gather_elements(d):
    x = d.any_tensor(1, least=1)
    axis, shape = d.axis(x.ndim), list(x.shape)
    shape[axis] = d.size()
    indices = indices_into(d, shape, x.shape[axis], d.chance())
    return Case([x, indices], [], {"axis": axis}, [np.take_along_axis(x, indices, axis)])


@generates("GatherND", 2)
def gather_nd(d):
    x = d.any_tensor(1, least=1)
    batch = d.randrange(x.ndim)
    end = d.randint(batch + 1, x.ndim)
    tuples = tuples_into(d, [*x.shape[:batch], *d.shape(0, 2)], x.shape[batch:end], d.opset >= 8)
    result = np.empty([*tuples.shape[:-1], *x.shape[end:]], x.dtype)
    for at in np.ndindex(tuples.shape[:-1]):
        result[at] = x[(*at[:batch], *tuples[at])]
    if d.opset < 8 and batch > 1:
        result = result.reshape(np.prod(x.shape[:batch]), *result.shape[batch:])
    return Case([x, tuples], [], {"batch_dims": batch}, [result])


def repeats(places):
    return REPEATED if len(set(places)) < len(places) else None


@generates("ScatterUpdate", 2)
def scatter_update(d):
    x = d.any_tensor(1, 3, NUMBERS, least=1)
    axis = d.randrange(x.ndim)
    indices = indices_into(d, d.shape(0, 2), x.shape[axis], False)
    updates, result = d.tensor([*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]], x.dtype), x.copy()
    before = [slice(None)] * axis
    for at in np.ndindex(indices.shape):
        result[(*before, indices[at])] = updates[(*before, *at)]
    fault = repeats(indices.ravel().tolist()) if indices.ndim else "CPU refuses a scalar index of ScatterUpdate"
    return Case([x, indices, updates], [d.indices(d.signed(axis, x.ndim))], {}, [result], stock_fault=fault)


@generates("ScatterNDUpdate", 3)
def scatter_nd_update(d):
    reduction = d.choice(["none", "sum", "sub", "prod", "min", "max"]) if d.opset >= 15 else "none"
    x = d.any_tensor(1, 3, ANY if reduction == "none" else NUMBERS, least=1, edges=False)
    depth = d.randint(1, x.ndim)
    tuples = tuples_into(d, [d.randint(0, 3) for _ in range(d.randint(0, 2))], x.shape[:depth], d.opset >= 15)
    updates = d.tensor([*tuples.shape[:-1], *x.shape[depth:]], x.dtype, edges=not is_float(x.dtype))
    result, values, places = exact(x), exact(updates), []
    for at in np.ndindex(updates.shape):
        place = (*tuples[at[: tuples.ndim - 1]] % x.shape[:depth], *at[tuples.ndim - 1 :])
        result[place] = JOINS[reduction](result[place], values[at])
        places.append(place)
    attributes = {"reduction": reduction} if d.opset >= 15 else {}
    return Case([x, tuples, updates], [], attributes, [result], [], repeats(places) if reduction == "none" else None)


@generates("ScatterElementsUpdate", 4)
def scatter_elements_update(d):
    is_new = d.opset >= 12
    reduction = d.choice(["none", "sum", "prod", "min", "max", "mean"]) if is_new else "none"
    x, joins_data = d.any_tensor(1, 3, NUMBERS, least=1, edges=False), d.chance()
    axis = d.randrange(x.ndim)
    shape = [d.randint(1, size + 2 * (is_new and own == axis)) for own, size in enumerate(x.shape)]
    indices = indices_into(d, shape, x.shape[axis], is_new)
    updates = d.tensor(shape, x.dtype, edges=not is_float(x.dtype) and reduction != "mean")
    result, values, found = exact(x), exact(updates), {}
    for at in np.ndindex(*shape):
        place = (*at[:axis], indices[at] % x.shape[axis], *at[axis + 1 :])
        found.setdefault(place, [result[place]] * joins_data).append(values[at])
    for place, (total, *others) in found.items():
        for value in others:
            total = JOINS[reduction](total, value)
        if reduction == "mean":
            total = (operator.truediv if is_float(x.dtype) else operator.floordiv)(total, 1 + len(others))
        result[place] = total
    attributes = {"reduction": reduction, "use_init_val": joins_data} if is_new else {}
    fault = REPEATED if reduction == "none" and len(found) < indices.size else None
    if reduction == "mean" and not is_float(x.dtype):
        fault = "CPU does not round a mean of integers down"
    return Case([x, indices, updates], [d.indices(d.signed(axis, x.ndim))], attributes, [result], stock_fault=fault)


@generates("OneHot", 2)
def one_hot(d):
    depth, dtype = d.randint(1, 5), d.choice(ANY)
    mode = d.choice(["ignore_negative", "normalize"]) if d.opset >= 16 else None
    indices = indices_into(d, d.shape(0, 3), depth + 2, mode is not None)
    axis, on, off = d.axis(indices.ndim + 1), d.tensor([], dtype), d.tensor([], dtype)
    places = np.where((indices < 0) & (mode == "normalize"), indices + depth, indices)
    result = np.moveaxis(np.where(places[..., None] == np.arange(depth), on, off), -1, axis)
    attributes = {"axis": axis, **({"negative_indices_mode": mode} if mode else {})}
    return Case([indices], [d.indices(depth), on, off], attributes, [result], [dtype])


@generates("NonZero")
def non_zero(d):
    x = d.any_tensor(1)
    if x.dtype == np.float64:
        x *= d.choice([1, 1e-300])
    fault = "CPU holds f64 as f32" if x.dtype == np.float64 else None
    return Case([x], [], {"output_type": "i" + d.index_type[3:]}, [np.array(np.nonzero(x))], [d.index_type], fault)


@generates("TopK", 3)
def top_k(d):
    x = d.any_tensor(1, types=NUMBERS, least=1)
    axis, mode, sort = d.axis(x.ndim), d.choice(["max", "min"]), d.choice(["value", "index"])
    k, index_type = d.randint(1, x.shape[axis] + d.chance(0.2)), d.choice(["int32", "int64"])
    attributes = {"axis": axis, "mode": mode, "sort": sort, "index_element_type": "i" + index_type[3:]}
    if d.opset >= 11:
        attributes["stable"] = d.chance()

    def ranked(row):
        keys = [(True, 0) if value != value else (False, value) for value in row.tolist()]
        order = sorted(range(len(row)), key=keys.__getitem__, reverse=mode == "max")[:k]
        return sorted(order) if sort == "index" else order

    indices = np.apply_along_axis(ranked, axis, x)
    has_ties = np.any(np.diff(np.sort(x, axis), axis=axis) == 0)
    fault = "its TopK is not stable unless asked" if has_ties and not attributes.get("stable") else None
    if k > x.shape[axis]:
        fault = "CPU mistakes a k that is longer than the axis"
    return Case(
        [x], [d.indices(k)], attributes, [np.take_along_axis(x, indices, axis), indices], [x.dtype, index_type], fault
    )
