"""Weights of 2 and 3 bits, codebooks and experts, as OpenVINO and NNCF write them."""

import ctypes
import re
from pathlib import Path

import keel
import nncf
import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
from apart import apart
from openvino import opset17
from spied import AS_GPU, LIBRARY

from tools import minilm

F = np.float32
# Every value below is a small multiple of a power of two, so that any order of sums in f32 is exact.
SCALES = np.float16([0.25, -0.5, 1])


def draw(choices, *shape):
    return np.random.default_rng(shape).choice(choices, shape)


def signs(*shape):
    """Activations that 8-bit codes hold, but for the rounding of their scale."""
    return draw(F([-1, 1]), *shape)


def chain(*shape, kind="u4", zeros=None, book=None, group=32):
    """A constant [..., K] in groups along K, and its values."""
    count = 2 ** getattr(ov.Type, kind).bitwidth
    codes = draw(np.arange(count, dtype=np.uint8), *shape[:-1], shape[-1] // group, group)
    node, values, each_group = ops.constant(codes, getattr(ov.Type, kind)), F(codes), (*codes.shape[:-1], 1)
    if book:
        table = np.float16(np.random.default_rng(book).integers(-32, 32, count) / 8)
        node, values = ops.gather(ops.constant(table), ops.convert(node, np.uint8), 0), F(table)[codes]
    else:
        node = ops.convert(node, np.float16)
    if zeros == "codes":
        zero = draw(np.arange(count, dtype=np.uint8), *each_group)
        node, values = (
            ops.subtract(node, ops.convert(ops.constant(zero, getattr(ov.Type, kind)), np.float16)),
            values - zero,
        )
    elif zeros:
        zero = np.float16(count // 2) if zeros == "middle" else draw(np.float16([0.5, -3, 7.25]), *each_group)
        node, values = ops.subtract(node, ops.constant(zero)), values - zero
    scales = draw(SCALES, *each_group)
    node = ops.convert(ops.reshape(ops.multiply(node, scales), np.int64(shape), False), F)
    return node, (values * scales).reshape(shape)


FORMATS = {
    "int2": {"kind": "u2", "zeros": "middle"},
    "int3": {"kind": "u3", "zeros": "codes"},
    "codebook": {"kind": "u4", "book": 1},
    "long codebook": {"kind": "u8", "book": 2},
    "real zero points": {"kind": "u4", "zeros": "real"},
}


def same(got, right):
    np.testing.assert_allclose(got, right, rtol=0, atol=2.0**-20 * np.abs(right).max())


def saved(folder, results, inputs):
    return minilm.save(ov.Model(results, inputs), folder / "model.xml")


def check_formats(folder, device, cache, names):
    x, ids = ops.parameter([-1, 96], F), ops.parameter([-1], np.int32)
    nodes, tables = zip(*(chain(37, 96, **FORMATS[name]) for name in names), strict=True)
    results = [result for node in nodes for result in (ops.matmul(x, node, False, True), ops.gather(node, ids, 0))]
    model = keel.compile_model(saved(folder, results, [x, ids]), device, {"CACHE_DIR": cache})
    for rows in (1, 19):
        got = model([signs(rows, 96), np.int32([36, 0, 17])]).to_tuple()
        for table, product, gathered in zip(tables, got[::2], got[1::2], strict=True):
            same(product, signs(rows, 96) @ table.T)
            assert (gathered == table[[36, 0, 17]]).all()


def test_each_format_decodes(tmp_path, device, cache):
    check_formats(tmp_path, device, cache, list(FORMATS))


def test_a_gpus_kernels_decode_narrow_codes(tmp_path, opencl, cache):
    _, warnings = apart(check_formats, tmp_path, opencl, cache, ["int3"], LD_PRELOAD=str(LIBRARY), **AS_GPU)
    assert warnings == ""


@pytest.mark.parametrize("mode", ["int2_sym", "int3_sym", "cb4", "adaptive_codebook"])
def test_what_nncf_writes_is_decoded_as_openvino_does(core, tmp_path, mode):
    x = ops.parameter([-1, 64], F)
    layer = ops.matmul(x, F(np.random.default_rng(0).standard_normal((24, 64))), False, True)
    settings = {"mode": nncf.CompressWeightsMode(mode), "group_size": 32, "all_layers": True}
    if mode == "adaptive_codebook":
        settings["dataset"] = nncf.Dataset([signs(8, 64)])
    model = nncf.compress_weights(ov.Model([layer], [x]), **settings)
    product = next(node for node in model.get_ops() if node.get_type_name() == "MatMul")
    table = ov.Model([product.input_value(1)], [])
    path = minilm.save(model, tmp_path / "model.xml")
    # OpenVINO computes the chain in f16, which Keel does not round to.
    right = ov.Core().compile_model(table, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})()[0]
    np.testing.assert_allclose(core.compile_model(path, "cpu")(np.eye(64, dtype=F))[0], right.T, rtol=2.0**-10)


def by_runs(x, matrices, ends):
    """Rows after the last run give zeros."""
    runs = np.searchsorted(ends, np.arange(len(x)), "right")
    return np.einsum("tk,tnk->tn", x, np.concatenate([matrices, 0 * matrices[:1]])[runs])


def grouped(folder, matrices):
    x, ends = ops.parameter([-1, 64], F), ops.parameter([3], np.int32)
    return saved(folder, [opset17.grouped_matmul(x, matrices, ends)], [x, ends])


@pytest.mark.parametrize("limit", [0, 4096])
def test_grouped_matmul_takes_each_run_through_its_matrix(core, tmp_path, device, limit):
    node, matrices = chain(3, 37, 64, zeros="middle")
    model = core.compile_model(grouped(tmp_path, node), device, {"KEEL_BUFFER_LIMIT": limit})
    for rows, ends in [(3, [1, 1, 3]), (3, [0, 0, 2]), (13, [0, 9, 13]), (13, [5, 6, 11])]:
        same(model([signs(rows, 64), np.int32(ends)])[0], by_runs(signs(rows, 64), matrices, ends))


@pytest.mark.parametrize("rows", [3, 13])
def test_offsets_that_are_no_runs_are_refused(core, tmp_path, device, rows):
    model = core.compile_model(grouped(tmp_path, chain(3, 37, 64, zeros="middle")[0]), device)
    for ends in ([2, 1, 3], [-1, 1, 3], [1, 2, rows + 1]):
        with pytest.raises(keel.InputError, match=r"GroupedMatMul.*outside"):
            model([signs(rows, 64), np.int32(ends)])


def products(columns, depth):
    """For each form of weights: a function of the input `x` [4, 2, depth], and its twin in NumPy."""
    stack, stacked = chain(4, columns // 4, depth, zeros="middle")
    book, booked = chain(columns, depth, book=1)
    real, reals = chain(columns, depth, zeros="real", group=128)
    left, lefts = chain(columns, depth, kind="u2", zeros="middle")
    whole, wholes = chain(columns, depth, kind="u3")
    table, tabled = chain(16, columns // 16, depth)
    half = ops.split(whole, 0, 2).output(1)
    ids = ops.parameter([1], np.int32, name="ids")
    return ids, [
        (lambda x: ops.matmul(x, stack, False, True), lambda x: x @ stacked.swapaxes(1, 2)),
        (lambda x: opset17.grouped_matmul(x, stack), lambda x: x @ stacked.swapaxes(1, 2)),
        (lambda x: ops.matmul(x, book, False, True), lambda x: x @ booked.T),
        (lambda x: ops.matmul(x, real, False, True), lambda x: x @ reals.T),
        (lambda x: ops.matmul(left, x, False, True), lambda x: lefts @ x.swapaxes(1, 2)),
        (lambda x: ops.matmul(x, half, False, True), lambda x: x @ wholes[columns // 2 :].T),
        (lambda _: ops.reduce_max(ops.gather(table, ids, 0), 2), lambda _: tabled[[2]].max(2)),
    ]


def resident_bytes():
    ctypes.CDLL(None).malloc_trim(0)
    return int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def test_weights_stay_at_their_own_size(core, tmp_path):
    columns, depth = 2048, 1024
    x, (ids, forms) = ops.parameter([4, 2, depth], F), products(columns, depth)
    path = saved(tmp_path, [form(x) for form, _ in forms], [x, ids])
    # The second copy is measured, so that the library's own pages are not.
    model = core.compile_model(path, "cpu")
    before = resident_bytes()
    copy = core.compile_model(path, "cpu")
    held = resident_bytes() - before
    del copy
    for got, (_, twin) in zip(model([signs(4, 2, depth), np.int32([2])]).to_tuple(), forms, strict=True):
        same(got, twin(signs(4, 2, depth)))
    # The file has 6 MB, and a whole matrix as floats would add 7.
    assert held < 2 * path.with_suffix(".bin").stat().st_size


def test_the_kernels_take_experts_and_weights_on_the_left(core, opencl, tmp_path):
    x, (ids, forms) = ops.parameter([4, 2, 128], F), products(80, 128)
    forms = [forms[0], forms[4], forms[6]]
    model = core.compile_model(saved(tmp_path, [form(x) for form, _ in forms], [x, ids]), opencl)
    for got, (_, twin) in zip(model([signs(4, 2, 128), np.int32([2])]).to_tuple(), forms, strict=True):
        same(got, twin(signs(4, 2, 128)))
