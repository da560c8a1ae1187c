"""A long life leaves memory flat: the heap, the resident pages and the driver's objects."""

import ctypes
import os
from pathlib import Path

import keel
import numpy as np
import pytest
import small_models
from apart import apart
from ir import random
from spied import LIBRARY, current_spy

KB = 1024


class HeapFigures(ctypes.Structure):
    """glibc's mallinfo2."""

    _fields_ = [
        (name, ctypes.c_size_t)
        for name in "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split()  # noqa: SIM905
    ]


def in_use():
    """Bytes on the heap, resident bytes, and OpenCL objects."""
    library = ctypes.CDLL(None)
    library.mallinfo2.restype = HeapFigures
    library.malloc_trim(0)
    heap = library.mallinfo2()
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return np.array([heap.uordblks + heap.hblkhd, resident, current_spy().references])


def inferences(folder, device, cache):
    core = keel.Core()
    encoder, decoder, counted = (
        core.compile_model(model(folder), device, {"CACHE_DIR": cache}).create_infer_request()
        for model in (small_models.encoder, small_models.decoder, small_models.counted)
    )
    softmax = core.compile_model(small_models.softmax(folder), device, {"CACHE_DIR": cache}).create_infer_request()
    lengths = np.random.default_rng(0)

    def infer(count):
        for turn in range(count // 4):
            if turn % 50 == 0:
                decoder.reset_state()
            rows, columns = lengths.integers(1, 200, 2)
            encoder.infer(small_models.ids(rows))
            decoder.infer(small_models.tokens(1 + rows % 5))
            counted.infer(np.float32([rows]))
            softmax.infer(random(rows, columns))

    infer(2000)
    before = in_use()
    infer(10_000)
    return before, in_use()


def loads(folder, device, cache, cores):
    path, shared = small_models.encoder(folder), keel.Core()
    if cores == "new beside one":
        shared.compile_model(path, device, {"CACHE_DIR": cache})

    def load(count):
        for _ in range(count):
            core = shared if cores == "one" else keel.Core()
            core.compile_model(path, device, {"CACHE_DIR": cache})(small_models.ids(100))

    load(10)
    before = in_use()
    load(100)
    return before, in_use()


def assert_flat(figures, work, *arguments):
    (before, after), _ = apart(work, *arguments, LD_PRELOAD=str(LIBRARY))
    heap, resident, objects = after - before
    figures(f"heap {heap // KB:+} of {before[0] // KB} KB, resident {resident // KB:+} of {before[1] // KB} KB")
    assert objects == 0
    assert resident < 4096 * KB
    # That is less than one smallest allocation for each inference, or the weights for each load.
    assert heap < 256 * KB


# oneDNN has a cache of its own, of 1024 primitives, whose size moves with the shapes in it.
@pytest.mark.parametrize("device", ["cl:0", "cpu"], indirect=True)
def test_10000_inferences_over_changing_shapes(tmp_path, device, cache, figures):
    assert_flat(figures, inferences, tmp_path, device, cache)


@pytest.mark.parametrize("cores", ["one", "new", "new beside one"])
def test_100_loads_and_unloads(tmp_path, device, cache, figures, cores):
    assert_flat(figures, loads, tmp_path, device, cache, cores)
