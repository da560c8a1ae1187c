"""Ops that sort or search, and those that reduce segments of an axis."""

import bisect
import itertools
import math

import numpy as np

from .case import FLOATS, NUMBERS, Case, exact, generates, is_float


def rank_key(value):
    """NaN is the largest, and equals itself."""
    return (True, 0) if value != value else (False, value)


def search(row, value, after_equals):
    keys = [rank_key(element) for element in row.tolist()]
    return (bisect.bisect_right if after_equals else bisect.bisect_left)(keys, rank_key(value.item()))


def index_type(d):
    return d.choice([("i32", "int32"), ("i64", "int64")])


@generates("Bucketize", 2)
def bucketize(d):
    values = d.any_tensor(types=NUMBERS)
    mixes = d.chance(0.3) and np.abs(values.astype(float)).max(initial=0) < 1000
    bounds = np.unique(d.tensor([d.size()], d.choice(NUMBERS) if mixes else values.dtype, edges=not mixes))
    holds_right, (name, dtype) = d.chance(), index_type(d)
    result = np.reshape([search(bounds, value, not holds_right) for value in values.flat], values.shape)
    return Case([values, bounds], [], {"with_right_bound": holds_right, "output_type": name}, [result], [dtype])


@generates("SearchSorted", 2)
def search_sorted(d):
    rows = np.sort(d.any_tensor(1, 3, NUMBERS))
    values = d.tensor(d.shape(1) if rows.ndim == 1 else [*rows.shape[:-1], d.size()], rows.dtype)
    right, (name, dtype) = d.chance(), index_type(d)
    found = [search(rows if rows.ndim == 1 else rows[at[:-1]], values[at], right) for at in np.ndindex(values.shape)]
    attributes = {"right_mode": right, "output_type": name}
    return Case([rows, values], [], attributes, [np.reshape(found, values.shape)], [dtype])


@generates("Unique", 4)
def unique(d):
    # Stock crashes as it builds this layer on an empty constant.
    x = d.any_tensor(least=1)
    axis = d.axis(x.ndim) if x.ndim and d.chance() else None
    whole, along = (x.reshape(-1), 0) if axis is None else (x, axis)
    if d.chance(0.7):
        whole[...] = whole.take([d.randint(0, place) for place in range(whole.shape[along])], along)
    keys = [tuple(map(rank_key, part.reshape(-1).tolist())) for part in np.moveaxis(whole, along, 0)]
    is_sorted, (index_name, indices), (count_name, counts) = d.chance(), index_type(d), index_type(d)
    distinct = sorted(set(keys)) if is_sorted else list(dict.fromkeys(keys))
    firsts = np.array([keys.index(key) for key in distinct], int)
    results = [whole.take(firsts, along), firsts, [*map(distinct.index, keys)], [*map(keys.count, distinct)]]
    attributes = {"sorted": is_sorted, "index_element_type": index_name, "count_element_type": count_name}
    settings = [] if axis is None else [d.indices([axis])]
    is_hard = along % whole.ndim or (whole.ndim > 1 and not is_sorted)
    fault = "it mistakes slices that are unsorted, or along an inner axis" if is_hard else None
    return Case([x], settings, attributes, results, [x.dtype, indices, indices, counts], fault)


@generates("SparseFillEmptyRows", 2)
def fill_empty_rows(d):
    rows, columns, dtype = d.size(), d.size(1), d.choice(NUMBERS)
    all_places = list(itertools.product(range(rows), range(columns)))
    places = d.sample(all_places, min(len(all_places), d.size()))
    values, filler = d.tensor([len(places)], dtype), d.tensor([], dtype)
    is_empty = [all(place[0] != row for place in places) for row in range(rows)]
    entries = dict(zip(places, values, strict=True)) | {(row, 0): filler for row in range(rows) if is_empty[row]}
    results = [np.reshape(sorted(entries), (-1, 2)), np.array([entries[at] for at in sorted(entries)], dtype), is_empty]
    inputs = [values, d.indices([rows, columns]), d.indices(places).reshape(-1, 2), filler]
    return Case(inputs[:3], inputs[3:], {}, results, [d.index_type, dtype, bool])


def sum_of_bag(table, members, weights, mean, default):
    if not members:
        return exact(table[default]) if default >= 0 else np.zeros(table.shape[1:], int)
    total = sum(exact(table[row, ...]) * weight for row, weight in zip(members, weights, strict=True))
    if not mean:
        return total
    return total / len(members) if is_float(table.dtype) else np.trunc(np.asarray(total, float) / len(members))


@generates(
    "EmbeddingBagPacked EmbeddingBagPackedSum EmbeddingBagOffsets EmbeddingBagOffsetsSum EmbeddingSegmentsSum", 2
)
def embedding_bag(d):
    table = d.any_tensor(2, 3, [*FLOATS, "int32", "int64"], least=1, edges=False)
    count, default, fault = d.size(1), -1, None
    shape = [count, d.size(1)] if "Packed" in d.kind else [d.size(1)]
    indices = d.filled(shape, d.index_type, lambda: d.randrange(len(table)))
    data, settings = [table, indices], []
    if "Packed" in d.kind:
        bags = np.arange(indices.size).reshape(shape).tolist()
    elif "Offsets" in d.kind:
        offsets = sorted(d.randrange(indices.size + d.chance(0.2)) for _ in range(count))
        fault = "it leaves an empty bag at the end unwritten" if indices.size in offsets else None
        data.append(d.indices(offsets))
        bags = [range(start, end) for start, end in itertools.pairwise([*offsets, indices.size])]
    else:
        ids = [d.randrange(count) for _ in indices]
        if d.chance(0.7):
            ids.sort()
        fault = None if ids == sorted(ids) else "it takes the ids to be sorted"
        data.append(d.indices(ids))
        settings.append(d.indices(count))
        bags = [[place for place, bag in enumerate(ids) if bag == number] for number in range(count)]
    mean = not d.kind.endswith("Sum") and d.chance()
    has_weights = not mean and d.chance()
    if "Packed" not in d.kind and (has_weights or d.chance()):
        default = d.randrange(-1 if "Offsets" in d.kind else 0, len(table))
        settings.append(d.indices(default))
    weights = d.tensor(shape, table.dtype, edges=False) if has_weights else np.ones(shape, table.dtype)
    settings += [weights] * has_weights
    rows, factors = indices.reshape(-1), exact(weights).reshape(-1)
    sums = [sum_of_bag(table, [rows[i] for i in bag], [factors[i] for i in bag], mean, default) for bag in bags]
    attributes = {} if d.kind.endswith("Sum") else {"reduction": "mean" if mean else "sum"}
    return Case(data, settings, attributes, [np.stack(sums)], stock_fault=fault)


@generates("SegmentMax", 3)
def segment_max(d):
    # Stock crashes as it builds this layer on no ids.
    x = d.tensor([d.size(1), *d.shape(0, 2)], d.choice(NUMBERS))
    ids = np.array(sorted(d.randrange(6) for _ in x), int)
    settings = [d.indices(d.randrange(8))] if d.chance() else []
    count = int(settings[0]) if settings else ids.max(initial=-1) + 1
    lowest = d.chance()
    result = np.full(
        [count, *x.shape[1:]], (np.finfo if is_float(x.dtype) else np.iinfo)(x.dtype).min * lowest, x.dtype
    )
    for segment in set(ids[ids < count]):
        result[segment] = x[ids == segment].max(axis=0)
    fault = "it fills with the lowest value of another type" if lowest and x.dtype not in ("float32", "int32") else None
    return Case([x, d.indices(ids)], settings, {"fill_mode": "LOWEST" if lowest else "ZERO"}, [result], [], fault)


@generates("AdaptiveMaxPool", 2)
def adaptive_max_pool(d):
    x = d.any_tensor(3, 5, FLOATS, least=1)
    sizes, (name, dtype) = [d.randint(1, 4) for _ in x.shape[2:]], index_type(d)
    numbers = np.arange(math.prod(x.shape[2:])).reshape(x.shape[2:])
    places = np.empty([*x.shape[:2], *sizes], int)
    for at in np.ndindex(places.shape):
        axes = zip(at[2:], x.shape[2:], sizes, strict=True)
        window = tuple(slice(i * size // count, math.ceil((i + 1) * size / count)) for i, size, count in axes)
        places[at] = numbers[window].flat[x[at[:2]][window].argmax()]
    maxima = np.take_along_axis(x.reshape(*x.shape[:2], -1), places.reshape(*x.shape[:2], -1), 2)
    results = [maxima.reshape(places.shape), places]
    return Case([x], [d.indices(sizes)], {"index_element_type": name}, results, [x.dtype, dtype])


@generates("LRN", 3)
def local_response(d):
    x = d.any_tensor(4, 4, FLOATS, edges=False)
    axes, size = d.choice([[1], [1], [2, 3], [0, 2]]), d.randint(1, 5)
    attributes = {"alpha": d.choice([0.5, 2**-10]), "beta": d.choice([0.75, 2.0]), "bias": d.choice([1.0, 2.0, 2.5])}
    result, reach = exact(x), (size - 1) // 2
    for at in np.ndindex(x.shape):
        near = [slice(max(i - reach, 0), i + reach + 1) if axis in axes else i for axis, i in enumerate(at)]
        squares = (exact(x[tuple(near)]) ** 2).sum()
        result[at] /= (attributes["bias"] + attributes["alpha"] / size ** len(axes) * squares) ** attributes["beta"]
    fault = "it rounds the bias down" if attributes["bias"] % 1 else None
    return Case([x], [d.indices(axes)], attributes | {"size": size}, [result], [], fault)
