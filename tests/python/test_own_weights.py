"""A compiled model depends on no file."""

import os
import re
from pathlib import Path

import keel
import numpy as np
import pytest
from apart import apart
from ir import Ir, random

X, WEIGHTS, BIAS, LARGE = random(1, 8), random(8, 4, seed=1), random(4, seed=2), random(2**14, 4, seed=3)


def every_use_of_a_constant(folder):
    """Packed, added on the device, large, read on the host for a shape, and given as an output."""
    ir = Ir(folder)
    total = ir.op("Add", ir.op("MatMul", ir.parameter("x", "?,8"), WEIGHTS), BIAS)
    return ir.save(ir.op("Reshape", total, [2, -1], special_zero="false"), ir.op("Add", total, LARGE), ir.const(BIAS))


def zero(path):
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))


def empty(path):
    os.truncate(path, 0)


@pytest.mark.parametrize("spoil", [zero, empty, Path.unlink])
def test_the_file_may_change_after_compiling(core, device, tmp_path, spoil):
    path = every_use_of_a_constant(tmp_path)
    compiled = core.compile_model(path, device)
    assert str(path.with_suffix(".bin")) not in Path("/proc/self/maps").read_text()
    spoil(path.with_suffix(".bin"))
    total = X @ WEIGHTS + BIAS
    for got, right in zip(compiled(X).to_tuple(), [total.reshape(2, 2), total + LARGE, BIAS], strict=True):
        # 10 terms below 1 in f32.
        np.testing.assert_allclose(got, right, rtol=0, atol=10 * 10 * 2.0**-24)


@pytest.mark.parametrize("spoil", [zero, empty])
def test_a_file_that_changed_since_it_was_read_is_refused(core, tmp_path, spoil):
    path = every_use_of_a_constant(tmp_path)
    # File times are coarser than this test is long.
    os.utime(path.with_suffix(".bin"), (0, 0))
    model = core.read_model(path)
    spoil(path.with_suffix(".bin"))
    with pytest.raises(keel.InputError, match=r"model\.bin: the file has changed"):
        core.compile_model(model, "cpu")
    with pytest.raises(keel.InputError, match="the file has changed"):
        model.reshape([1, 8])


def test_a_file_that_was_replaced_since_it_was_read_keeps_its_weights(core, tmp_path):
    path = every_use_of_a_constant(tmp_path)
    model = core.read_model(path)
    (tmp_path / "new").write_bytes(b"")
    (tmp_path / "new").replace(path.with_suffix(".bin"))
    assert np.array_equal(core.compile_model(model, "cpu")(X)[2], BIAS)


def peak_megabytes_of_loading(path, device, cache):
    def megabytes(field):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024

    def load():
        return keel.compile_model(path, device, {"CACHE_DIR": cache})(np.int64([5]))[0]

    # The first model brings the driver and its compiler into memory, and the second keeps them there.
    load()
    held = keel.compile_model(path, device, {"CACHE_DIR": cache})
    held(np.int64([5]))
    Path("/proc/self/clear_refs").write_text("5")
    before = megabytes("VmRSS")
    assert load().tolist() == [5]
    return megabytes("VmHWM") - before


@pytest.mark.parametrize("device", ["cl:0", "cpu"], indirect=True)
def test_a_large_constant_is_in_memory_once(tmp_path, cache, device):
    megabytes = 128
    ir = Ir(tmp_path)
    path = ir.save(ir.op("Gather", np.arange(megabytes << 18, dtype=np.int32), ir.parameter("at", "1", "i64"), 0))
    peak, _ = apart(peak_megabytes_of_loading, path, device, cache)
    assert peak < 1.25 * megabytes
