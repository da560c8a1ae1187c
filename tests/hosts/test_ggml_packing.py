"""A GPU packs llama.cpp's weights where they lie, by a kernel. PoCL poses as one."""

import ctypes
import functools
import itertools
import re

import ggml
import numpy as np
import pytest
from apart import apart, settings
from spied import AS_GPU, LIBRARY

pytestmark = pytest.mark.usefixtures("llama_cpp")

CARD = {"LD_PRELOAD": str(LIBRARY), **AS_GPU}


def read_through_the_packed_form():
    values = np.random.default_rng(0).standard_normal((32, 64)).astype(np.float32)
    rows = ggml.stored(values, "Q4_0")
    with ggml.Graph() as graph:
        weights = graph.tensor(values, "Q4_0")
        # A row with a single one picks out a weight of each column, and q8 holds it to within a rounding.
        picked = graph.run(graph.mul_mat(weights, graph.tensor(np.eye(64)[[37]])))
        np.testing.assert_allclose(picked.ravel(), ggml.meant(rows, "Q4_0")[:, 37], rtol=4 * 2.0**-23)
        np.testing.assert_array_equal(ggml.read_bytes(weights), rows.ravel())


def test_a_kernel_packs_the_weights():
    assert "failed" not in apart(read_through_the_packed_form, **CARD)[1]


def test_the_host_packs_them_where_that_kernel_does_not_build(tmp_path):
    (tmp_path / "gpu").mkdir()
    (tmp_path / "gpu/pack_blocks.cl").write_text("#error so that the host packs")
    _, warnings = apart(read_through_the_packed_form, KEEL_KERNEL_DIR=str(tmp_path), **CARD)
    assert "so the host packs the weights" in warnings


def each_use_of(kind):
    random = np.random.default_rng(0)
    values = random.standard_normal((3, 32, 512)).astype(np.float32)
    rows = ggml.stored(values, kind)
    meant = ggml.meant(rows, kind)
    # q8 holds these exactly, so what is left is the rounding of f32 sums of 512 terms near 1.
    x = random.choice([-1.0, 1.0], (40, 512))
    assert_close = functools.partial(np.testing.assert_allclose, rtol=0, atol=2e-4)
    with ggml.Graph() as graph:
        weights, experts = graph.tensor(values[0], kind), graph.tensor(values, kind)
        assert_close(graph.run(graph.mul_mat(weights, graph.tensor(x[0]))), meant[0] @ x[0])
        assert_close(graph.run(graph.mul_mat(weights, graph.tensor(x))), x @ meant[0].T)
        ids = np.arange(40) % 3
        routed = graph.mul_mat_id(experts, graph.tensor(x[:, None]), graph.tensor(ids[:, None], "I32"))
        assert_close(graph.run(routed), np.einsum("tnk,tk->tn", meant[ids], x))
        picked = graph.run(graph.get_rows(weights, graph.tensor([31, 3], "I32")))
        np.testing.assert_array_equal(picked, meant[0, [31, 3]])
        np.testing.assert_array_equal(ggml.read_bytes(experts), rows.ravel())


# Each type builds five programs on each device, so only KEEL_EVERY_CASE takes them all.
QUANTISED = [kind for kind in ggml.WEIGHT_TYPES if kind not in ("F32", "F16", "BF16", "F8_E4M3")]
USES = [("Q3_K", "cpu"), ("Q3_K", "gpu"), ("IQ3_XXS", "cpu"), ("IQ3_S", "gpu")]
if ggml.EVERY_CASE:
    USES = list(itertools.product(QUANTISED, ["cpu", "gpu"]))


@pytest.mark.parametrize(("kind", "device"), USES)
def test_weights_stay_packed_and_take_the_integer_kernels(kind, device):
    _, log = apart(each_use_of, kind, **(CARD if device == "gpu" else {}), **settings("PERF_COUNT=YES"))
    runs = {name: int(count) for count, name in re.findall(r"(\d+) x +\S+ +((?:fc_bf_tiled|gemm|embedding)\w+)", log)}
    assert runs.pop("embedding_portable") == 1
    assert sum(runs.values()) == 3, log
    assert all(name.startswith("fc_bf_tiled_q8") and not name.endswith("portable") for name in runs), log
    assert "failed" not in log


def every_point_of_each_grid():
    for kind in ggml.WEIGHT_TYPES[3:]:
        size = ggml.call("row_size", ggml.TYPES[kind], 2048, gives=ctypes.c_size_t)
        rows = np.random.default_rng(0).integers(0, 256, (128, size), np.uint8)
        with ggml.Graph() as graph, np.errstate(all="ignore"):
            weights = graph.new_tensor_2d(ggml.TYPES[kind], 2048, 128)
            graph.buffers.append(ggml.call("backend_alloc_ctx_tensors", graph.context, graph.backend))
            ggml.write(weights, rows)
            got = graph.run(graph.get_rows(weights, graph.tensor(np.arange(128), "I32")))
            np.testing.assert_array_equal(got, ggml.meant(rows, kind), kind)


def test_any_bytes_mean_what_the_gguf_package_says():
    """A quantiser leaves points of a grid unused. These bytes have each point 16 times on average."""
    apart(every_point_of_each_grid, KEEL_DEVICE="cpu")
