"""Reductions, normalisations and products."""

import functools
import math
import operator

import numpy as np

from .case import FLOATS, NUMBERS, Case, exact, generates, is_float, saturated
from .elementwise import toward_zero


def floats(d, least_rank, most_rank=4):
    return d.any_tensor(least_rank, most_rank, FLOATS, edges=False)


def reduced_row(kind, row, dtype):
    if kind in ("Min", "Max"):
        return np.nan if any(value != value for value in row) else {"Min": min, "Max": max}[kind](row)
    if kind == "Mean":
        return (operator.truediv if is_float(dtype) else toward_zero)(sum(row), len(row))
    if kind == "L2":
        length = math.sqrt(sum(value * value for value in row))
        return length if is_float(dtype) else saturated(length, dtype)
    return {"Sum": sum, "Prod": math.prod, "L1": lambda row: sum(map(abs, row)), "LogicalAnd": all, "LogicalOr": any}[
        kind
    ](row)


@generates("ReduceSum ReduceMean ReduceProd ReduceMin ReduceMax ReduceL1 ReduceL2 ReduceLogicalAnd ReduceLogicalOr", 2)
def reduce(d):
    kind = d.kind.removeprefix("Reduce")
    # The specification leaves the mean and the extremes of nothing undefined.
    shape = d.shape(0, 3 if kind == "Prod" else 4, least=int(kind in ("Mean", "Min", "Max")))
    dtype = d.choice(["bool"] if kind.startswith("Logical") else NUMBERS)
    x = d.tensor(shape, dtype, edges=kind not in ("Mean", "L2", "Prod"))
    axes, keep_dims = d.axes(x.ndim), d.chance()
    moved = np.moveaxis(exact(x), axes, range(x.ndim - len(axes), x.ndim))
    result = np.empty(moved.shape[: x.ndim - len(axes)], object)
    for at in np.ndindex(result.shape):
        result[at] = reduced_row(kind, moved[(*at, ...)].ravel().tolist(), dtype)
    given = d.indices(axes[0] if len(axes) == 1 and d.chance() else axes)
    fault = "CPU saturates a sum of squares in 8 bits" if kind == "L2" and x.itemsize == 1 else None
    result = np.expand_dims(result, axes) if keep_dims else result
    return Case([x], [given], {"keep_dims": keep_dims}, [result], stock_fault=fault)


@generates("CumSum", 2)
def cum_sum(d):
    x, exclusive, reverse = d.any_tensor(1, types=NUMBERS), d.chance(), d.chance()
    axis = d.axis(x.ndim)
    rows = np.moveaxis(exact(x), axis, 0)[:: -1 if reverse else 1]
    sums = np.cumsum(np.concatenate([np.zeros_like(rows[:1]), rows[:-1]]) if exclusive else rows, 0)
    result = np.moveaxis(sums[:: -1 if reverse else 1], 0, axis)
    return Case([x], [d.indices(axis)], {"exclusive": exclusive, "reverse": reverse}, [result])


def log_softmax(values, axis):
    return values - np.logaddexp.reduce(values, axis, keepdims=True, initial=-np.inf)


@generates("Softmax LogSoftmax")
def softmax(d):
    x = floats(d, 1)
    x *= d.choice([1, 1, 40])
    axis = d.axis(x.ndim) if d.opset > 1 else d.randrange(x.ndim)
    result = log_softmax(exact(x), axis)
    return Case([x], [], {"axis": axis}, [np.exp(result) if d.kind == "Softmax" else result])


def epsilon(d):
    """f32 holds each of these, and so does its text in a file."""
    return d.choice([2**-10, 2**-4, 0.5])


def mean(values, axes):
    return values.sum(tuple(axes), keepdims=True) / math.prod(values.shape[axis] for axis in axes)


@generates("MVN", 3)
def mvn(d):
    x, eps, divides = floats(d, 1 if d.opset >= 6 else 3, 5), epsilon(d), d.chance(0.7)
    attributes, settings, fault = {"eps": eps, "normalize_variance": divides}, [], None
    if d.opset >= 6:
        axes = d.axes(x.ndim, 1)
        attributes["eps_mode"], settings = d.choice(["INSIDE_SQRT", "OUTSIDE_SQRT"]), [d.indices(axes)]
    elif d.chance():
        attributes["across_channels"] = d.chance()
        axes = range(1 if attributes["across_channels"] else 2, x.ndim)
    else:
        axes = attributes["reduction_axes"] = sorted(d.sample(range(x.ndim), d.randint(1, x.ndim)))
        attributes["across_channels"] = 1 in axes
        if axes != list(range(1 if 1 in axes else 2, x.ndim)):
            fault = "CPU skips the reduction_axes of the first MVN"
    centred = exact(x) - mean(exact(x), axes)
    variance = mean(centred**2, axes)
    deviation = np.sqrt(variance) + eps if attributes.get("eps_mode") == "OUTSIDE_SQRT" else np.sqrt(variance + eps)
    return Case([x], settings, attributes, [centred / deviation if divides else centred], stock_fault=fault)


@generates("NormalizeL2", 2)
def normalize_l2(d):
    x, eps, mode = floats(d, 1), epsilon(d), d.choice(["add", "max"])
    axes = d.axes(x.ndim)
    squares = (exact(x) ** 2).sum(tuple(axes), keepdims=True)
    result = x / np.sqrt(squares + eps if mode == "add" else np.maximum(squares, eps)) if axes else x != 0
    return Case([x], [d.indices(axes)], {"eps": eps, "eps_mode": mode}, [result])


@generates("GRN")
def grn(d):
    x, bias = floats(d, 2), epsilon(d)
    return Case([x], [], {"bias": bias}, [x / np.sqrt((exact(x) ** 2).sum(1, keepdims=True) + bias)])


def per_channel(values, rank):
    return exact(values).reshape([len(values)] + [1] * (rank - 2))


@generates("GroupNormalization")
def group_normalization(d):
    groups, eps, dtype = d.randint(1, 3), epsilon(d), d.choice(FLOATS)
    x = d.tensor([d.size(), groups * d.randint(1, 3), *d.shape(0, 2)], dtype, edges=False)
    gain, bias = (d.tensor(x.shape[1:2], dtype, edges=False) for _ in range(2))
    rows = exact(x).reshape(len(x), groups, math.prod(x.shape[1:]) // groups)
    centred = rows - mean(rows, [2])
    normed = (centred / np.sqrt(mean(centred**2, [2]) + eps)).reshape(x.shape)
    result = normed * per_channel(gain, x.ndim) + per_channel(bias, x.ndim)
    return Case([x, gain, bias], [], {"num_groups": groups, "epsilon": eps}, [result])


@generates("BatchNormInference")
def batch_norm(d):
    x, eps = d.any_tensor(2, types=FLOATS, least=1, edges=False), epsilon(d)
    vectors = [d.tensor(x.shape[1:2], x.dtype, edges=False) for _ in range(4)]
    vectors[3] = np.abs(vectors[3])
    gain, bias, centre, variance = (per_channel(vector, x.ndim) for vector in vectors)
    vectors.insert(0 if d.opset >= 5 else 2, x)
    return Case(vectors, [], {"epsilon": eps}, [(x - centre) / np.sqrt(variance + eps) * gain + bias])


@generates("MatMul", 4)
def matmul(d):
    batch, dtype, (rows, depth, columns) = d.shape(0, 2), d.choice(NUMBERS), d.shape(3, 3)
    operands, factors, attributes = [], [], {}
    for name, matrix in [("transpose_a", [rows, depth]), ("transpose_b", [depth, columns])]:
        factor = d.tensor([depth] if d.chance(0.15) else d.narrowed(batch) + matrix, dtype, edges=False)
        attributes[name] = d.chance()
        operands.append(factor.swapaxes(-1, -2).copy() if attributes[name] and factor.ndim > 1 else factor)
        factors.append(factor.astype(float))
    return Case(operands, [], attributes, [operator.matmul(*factors)])


@generates("Einsum", 4)
def einsum(d):
    sizes, dtype = {letter: min(d.size(), 4) for letter in "abcAB"}, d.choice([*FLOATS, "int32", "int64"])
    batch = d.shape(0, 2, least=1) if d.chance(0.3) else None
    subscripts, operands = [], []
    for _ in range(d.randint(1, 3)):
        letters = d.choices(list(sizes), k=d.randint(1, 3))
        shape = [sizes[letter] for letter in letters]
        if batch is not None:
            place = d.randint(0, len(letters))
            letters.insert(place, "...")
            shape[place:place] = d.narrowed(batch)
        subscripts.append("".join(letters))
        operands.append(d.tensor(shape, dtype, edges=False))
    equation = ",".join(subscripts)
    if d.chance(0.7):
        used = [letter for letter in sizes if letter in equation]
        equation += "->" + "..." * (batch is not None) + "".join(d.sample(used, d.randint(0, len(used))))
    return Case(operands, [], {"equation": equation}, [np.einsum(equation, *(x.astype(float) for x in operands))])


@generates("ScaledDotProductAttention", 4)
def attention(d):
    batch, dtype = [d.randint(1, 3) for _ in range(d.randint(1, 3))], d.choice(FLOATS)
    (queries, keys, depth, width), causal = d.shape(4, 4, least=1), d.chance(0.3)
    tensor = functools.partial(d.tensor, edges=False)
    shared = [1 if d.chance(0.2) else size for size in batch]
    inputs = [tensor([*batch, queries, depth], dtype), *(tensor([*shared, keys, n], dtype) for n in (depth, width))]
    mask = tensor([*d.narrowed(batch), d.choice([1, queries]), keys], d.choice([dtype, "bool"]))
    if mask.dtype == bool:
        mask[..., 0] = True
    optional = [mask, np.array(d.choice([0.125, 0.5, 1]), dtype), tensor([*batch, 1, 1], dtype)][: d.randint(0, 3)]
    q, k, v = map(exact, inputs)
    scores = q @ k.swapaxes(-1, -2) * (exact(optional[1]) if len(optional) > 1 else depth**-0.5)
    if causal:
        scores = np.where(np.tri(queries, keys, dtype=bool), scores, -np.inf)
    elif optional:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if len(optional) > 2:
        scores = np.concatenate([scores, np.broadcast_to(optional[2], [*batch, queries, 1])], -1)
    return Case(inputs + optional, [], {"causal": causal}, [np.exp(log_softmax(scores, -1))[..., :keys] @ v])


@generates("GroupedMatMul", 2)
def grouped_matmul(d):
    groups, depth, columns, dtype = d.randint(1, 4), d.size(1), d.size(1), d.choice(["float32", "float16"])
    weights = d.tensor([groups, columns, depth], dtype, edges=False)
    if d.chance(0.3):
        x = d.tensor([groups, d.size(), depth], dtype, edges=False)
        return Case([x], [weights], {}, [exact(x) @ exact(weights).swapaxes(1, 2)])
    counts = [d.randint(0, 3) for _ in range(groups)]
    x = d.tensor([sum(counts), depth], dtype, edges=False)
    result = np.einsum("rk,rnk->rn", exact(x), exact(weights).repeat(counts, 0))
    return Case([x], [weights, d.indices(np.cumsum(counts))], {}, [result])
