"""Random calls on Dimension, Shape, PartialShape, Type and Tensor mean the same in `keel` as in `openvino`.

test_python_differences.py has the calls that differ on purpose, which are not made here.
"""

import copy

import numpy as np
from twins import Twins

TYPES = ["f32", "f16", "bf16", "f64", "boolean", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"]
DTYPES = [np.float32, np.float16, np.float64, bool, np.int8, np.int32, np.int64, np.uint8, np.uint64]


def some_bounds(t):
    least = t.number(0, 4)
    return t.pick((least, least), (least, least + t.number(1, 3)), (least, -1), (-1, least), (-1, -1))


def some_text(t):
    least, most = t.number(0, 4), t.number(4, 6)
    return t.pick("?", "-1", str(least), f"{least}..{most}", f"..{most}", f"{least}..", "x", "1.5")


def some_sizes(t, most=3):
    return [t.number(0, most) for _ in range(t.number(0, 3))]


def some_open_sizes(t):
    return [t.pick(t.number(-1, 3), some_bounds(t), some_text(t)) for _ in range(t.number(0, 3))]


def make_dimension(t, name):
    arguments = t.pick((), (t.number(-1, 5),), (np.int64(t.number(0, 5)),), some_bounds(t), (some_text(t),))
    return t.same(lambda s: s.ov.Dimension(*arguments), name)


def dimensions(t):
    if not (make_dimension(t, "a") and make_dimension(t, "b")):
        return
    size = t.number(-1, 5)
    t.same(lambda s: (s.a.is_static, s.a.is_dynamic, s.a.min_length, s.a.max_length, s.a.to_string()))
    t.same(lambda s: (s.a.get_min_length(), s.a.get_max_length()))
    t.same(lambda s: s.a.get_length())
    t.same(lambda s: len(s.a))
    t.same(lambda s: (s.a == s.b, s.a != s.b, s.a == size, s.a != size, s.a.compatible(s.b)))
    t.same(lambda s: (s.a.relaxes(s.b), s.a.refines(s.b), s.a.same_scheme(s.b)))


def some_slice(t):
    return slice(t.pick(None, t.number(-3, 3)), t.pick(None, t.number(-3, 3)), t.pick(None, 1, 2, -1))


def some_index(t, count):
    """OpenVINO reads out of bounds where an index is outside the shape."""
    return t.number(-count, max(count - 1, 0))


def shapes(t):
    sizes, others = some_sizes(t), some_sizes(t, 1)
    given = t.pick(sizes, tuple(sizes), np.int64(sizes), str(sizes), ",".join(map(str, sizes)), [*sizes, -1])
    if not t.same(lambda s: s.ov.Shape(given), "shape"):
        return
    index, part, size = some_index(t, len(sizes)), some_slice(t), t.number(0, 9)
    t.same(lambda s: (len(s.shape), list(s.shape), s.shape.to_string(), s.ov.Shape(s.shape)))
    t.same(lambda s: (s.shape == others, s.shape != tuple(others), s.shape == s.ov.Shape(others), s.shape == sizes))
    t.same(lambda s: s.shape[part])
    if sizes:
        t.same(lambda s: s.shape[index])
        index %= len(sizes)
        t.same(lambda s: (s.shape.__setitem__(index, size), s.shape))
        t.same(lambda s: (s.shape.__setitem__(index, s.ov.Dimension(size + 1)), s.shape))
    t.same(lambda s: (s.ov.PartialShape(s.shape), s.ov.PartialShape(others) == s.shape))


def make_partial_shape(t, name):
    sizes, rank = some_open_sizes(t), t.number(-1, 3)
    text = ",".join(some_text(t) for _ in sizes)
    given = t.pick(sizes, tuple(sizes), text, f"[{text}]", "...", "[...]", None)
    return t.same(lambda s: s.ov.PartialShape.dynamic(rank) if given is None else s.ov.PartialShape(given), name)


def partial_shapes(t):
    if not (make_partial_shape(t, "a") and make_partial_shape(t, "b")):
        return
    t.same(lambda s: (s.a.rank, s.a.is_static, s.a.is_dynamic, s.a.to_string()))
    t.same(lambda s: (s.a.get_min_shape(), s.a.get_max_shape()))
    t.same(lambda s: (s.a.to_shape(), s.a.get_shape()))
    t.same(lambda s: (s.a == s.b, s.a != s.b, s.a.compatible(s.b)))
    t.same(lambda s: (s.a.relaxes(s.b), s.a.refines(s.b), s.a.same_scheme(s.b)))
    if not t.same(lambda s: len(s.a)):
        return
    count = len(t.sides[0].a)
    index, part, size, bounds = some_index(t, count), some_slice(t), t.number(-1, 5), some_bounds(t)
    others = [t.number(0, 2) for _ in range(t.number(0, 2))]
    t.same(lambda s: (list(s.a), s.a[part]))
    t.same(lambda s: s.a.is_static and s.a == others)
    duplicate = t.pick(copy.copy, copy.deepcopy, None)
    t.same(lambda s: (duplicate or s.ov.PartialShape)(s.a), "copy")
    if count:
        t.same(lambda s: s.a[index])
        index %= count
        t.same(lambda s: s.a.get_dimension(index))
        t.same(lambda s: (s.a.__setitem__(index, size), s.a, s.copy))
        t.same(lambda s: (s.a.__setitem__(index, s.ov.Dimension(*bounds)), s.a, s.copy))


def types(t):
    names, dtype = (t.pick(*TYPES, "u4", "i4", "dynamic") for _ in range(2)), t.pick(*DTYPES)
    for keep, name in zip("ab", names, strict=True):
        t.same(lambda s, name=name: getattr(s.ov.Type, name), keep)
    t.same(lambda s: (s.a.type_name, s.a.get_type_name(), s.a.to_string(), s.a.bitwidth, s.a.size, s.a == s.b))
    t.same(lambda s: (s.a.is_real(), s.a.is_integral(), s.a.is_signed(), s.a.is_static(), s.a.is_dynamic()))
    t.same(lambda s: (s.a.real, s.a.integral, s.a.signed, s.a.compatible(s.b)))
    t.same(lambda s: (s.ov.Type(dtype), s.ov.Type(np.dtype(dtype)), s.ov.Type(dtype).to_dtype()))


def some_array(t, dtype, sizes):
    return t.random.integers(0, 100, sizes).astype(dtype)


def make_tensor(t, dtype):
    """Each side has an array of its own, to show what is shared."""
    array = np.array(some_array(t, dtype, some_sizes(t)))
    t.make("array", lambda s: array.copy())
    sizes, name, shared = some_sizes(t), t.pick(*TYPES), t.pick(False, True)
    how = t.pick("array", "array", "strided", "list", "type", "dtype", "bytes")
    if how == "array":
        return t.same(lambda s: s.ov.Tensor(s.array, shared_memory=shared), "tensor")
    if how == "strided":
        return t.same(lambda s: s.ov.Tensor(s.array.T, shared), "tensor")
    if how == "list":
        return t.same(lambda s: s.ov.Tensor(s.array.ravel().tolist()), "tensor")
    if how == "bytes":
        return t.same(lambda s: s.ov.Tensor(s.array, s.ov.Shape([array.nbytes]), s.ov.Type.u8), "tensor")
    t.make("tensor", lambda s: s.ov.Tensor(getattr(s.ov.Type, name) if how == "type" else dtype, sizes))
    return t.same(lambda s: s.tensor.data.fill(1))


def tensors(t):
    if not make_tensor(t, t.pick(*DTYPES)):
        return
    for _ in range(4):
        change_tensor(t)
        t.same(lambda s: (s.tensor, s.array, s.tensor.size, s.tensor.byte_size, repr(s.tensor)))
        t.same(lambda s: s.tensor.size and (list(s.tensor.strides), s.tensor.is_continuous()))


def change_tensor(t):
    ours = t.sides[0].tensor
    sizes, value = some_sizes(t), t.number(2, 9)
    source = np.array(some_array(t, ours.data.dtype, t.pick(ours.shape, sizes)))

    def reshape(s):
        grows = np.prod(sizes) > s.tensor.size
        s.tensor.shape = sizes
        # OpenVINO leaves new memory as it finds it.
        if grows:
            s.tensor.data.fill(value)

    def copy_to_new(s):
        s.tensor.copy_to(target := s.ov.Tensor(s.tensor.element_type, sizes))
        return target

    def change_duplicate(s):
        duplicate(s.tensor).data.fill(value)

    duplicate = t.pick(copy.copy, copy.deepcopy)
    t.same(
        t.pick(
            reshape,
            copy_to_new,
            change_duplicate,
            lambda s: s.array.fill(value),
            lambda s: s.tensor.data.fill(value),
            lambda s: s.tensor.copy_from(s.ov.Tensor(source)),
            # OpenVINO takes no array for bf16.
            lambda s: s.tensor.element_type == s.ov.Type.bf16 or s.tensor.copy_from(source),
        )
    )


def test_values(cases, figures):
    seeds = cases(60)
    kinds = dimensions, shapes, partial_shapes, types, tensors
    for kind in kinds:
        for seed in seeds:
            kind(Twins(seed))
    figures(f"{len(kinds) * len(seeds)} cases")
