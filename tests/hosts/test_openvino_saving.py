"""What OpenVINO saves, exports and caches of a model with Keel's ops is whole, and runs in another process."""

import gc
import json
import os
import re

import keel
import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
from apart import apart
from ir import random
from lacking import lacking
from oracle import IN_F32

from tools import routes

SIZE = 128
X = random(2, SIZE, seed=9)
FIRST, BIAS, TABLE = random(SIZE, SIZE) / 8, random(SIZE, seed=1), random(SIZE, SIZE, seed=2)
CODES = np.random.default_rng(0).integers(-127, 128, (SIZE, SIZE), np.int8)
IDS = np.int64([3, 77])
INPUTS = {"x": X, "ids": IDS}
# Keel then reports its steps, and keeps 8-bit activations out of the comparison.
EXACT = {"DYNAMIC_QUANTIZATION_GROUP_SIZE": "0"}
ON_CPU = {"KEEL_DEVICE": "cpu", "KEEL_SET": "DYNAMIC_QUANTIZATION_GROUP_SIZE=0 PERF_COUNT=YES"}


def write_model(path):
    """Plain and compressed weights, a softmax, attention, and constants and an op that stay with OpenVINO."""
    x, ids = ops.parameter([-1, SIZE], np.float32, name="x"), ops.parameter([-1], np.int64, name="ids")
    weights = ops.multiply(ops.convert(ops.constant(CODES), np.float32), np.full((SIZE, 1), 2**-9, np.float32))
    hidden = ops.add(ops.add(ops.matmul(x, FIRST, False, False, name="first"), BIAS), ops.gather(TABLE, ids, 0))
    heads = ops.unsqueeze(hidden, 0)
    mixed = lacking(ops.unsqueeze(ops.scaled_dot_product_attention(heads, heads, heads), 0))
    y = ops.softmax(ops.matmul(mixed, weights, False, True), 3)
    ov.save_model(ov.Model([y, hidden], [x, ids]), path, compress_to_fp16=False)
    return path


def outputs(compiled):
    return compiled(INPUTS).to_tuple()


def assert_right(got, right):
    for ours, theirs in zip(got, right, strict=True):
        # Sums of SIZE terms below 1, in f32, through three layers.
        np.testing.assert_allclose(ours, theirs, atol=3 * SIZE * 2.0**-24 * np.abs(theirs).max())


@pytest.fixture(scope="module")
def right(tmp_path_factory):
    path = write_model(tmp_path_factory.mktemp("stock") / "m.xml")
    return outputs(ov.Core().compile_model(path, "CPU", IN_F32))


def extended():
    core = ov.Core()
    core.add_extension(keel.openvino.extension_path())
    return core


def keel_types(model):
    return sorted(node.get_type_name() for node in model.get_ops() if node.get_type_name().startswith("Keel"))


def save_in_every_way(folder, device, cache):
    """Over the model's own path too, where stock OpenVINO dies of SIGBUS and leaves two empty files."""
    after = {}
    for route in routes.ROUTES:
        for name, save in [("save", lambda *both: ov.save_model(*both, False)), ("serialize", ov.serialize)]:
            path = write_model(folder / f"{route}-{name}.xml")
            size = path.with_suffix(".bin").stat().st_size
            model = routes.read(route, path, device, {"CACHE_DIR": cache, **EXACT})
            save(model, path)
            assert path.with_suffix(".bin").stat().st_size >= size
            after[path] = keel_types(model)
        compiled = ov.Core().compile_model(model, "CPU", IN_F32)
        after[route] = outputs(compiled)
        (folder / f"{route}.blob").write_bytes(compiled.export_model().getvalue())
    return after


def load_in_every_way(folder):
    core, loaded = extended(), {}
    for path in folder.glob("*.xml"):
        ov.save_model(core.read_model(path), path, False)
        model = core.read_model(path)
        loaded[path] = keel_types(model), outputs(core.compile_model(model, "CPU", IN_F32))
    for path in folder.glob("*.blob"):
        loaded[path] = None, outputs(core.import_model(path.read_bytes(), "CPU", IN_F32))
    return loaded


def test_what_is_saved_or_exported_runs_in_another_process(tmp_path, right, opencl, cache):
    saved, _ = apart(save_in_every_way, tmp_path, opencl, cache)
    loaded, _ = apart(load_in_every_way, tmp_path, **ON_CPU)
    assert saved[tmp_path / "extension-save.xml"] == ["KeelAttention", "KeelMatMul", "KeelMatMul", "KeelSoftmax"]
    assert saved[tmp_path / "regions-save.xml"] == ["KeelRegion"] * 2
    assert len(loaded) == 6
    for path, (types, got) in loaded.items():
        assert types == saved.get(path)
        assert_right(got, right)
    for route in routes.ROUTES:
        assert_right(saved[route], right)


def run_after_emptying_the_file(folder):
    results = []
    for route in routes.ROUTES:
        path = write_model(folder / f"{route}.xml")
        model = routes.read(route, path, "cpu", EXACT)
        os.truncate(path.with_suffix(".bin"), 0)
        results.append(outputs(ov.Core().compile_model(model, "CPU", IN_F32)))
    return results


def test_a_model_with_keels_ops_needs_its_file_no_more(tmp_path, right):
    for got in apart(run_after_emptying_the_file, tmp_path)[0]:
        assert_right(got, right)


def compile_with_cache(path, cache):
    """By path with the extension, and after the region pass on a Core with the extension and on one without."""
    config = {**IN_F32, "CACHE_DIR": str(cache)}
    compiled = [extended().compile_model(path, "CPU", config)]
    for core in extended(), ov.Core():
        model = ov.Core().read_model(path)
        keel.openvino.offload(model, "cpu", EXACT)
        compiled.append(core.compile_model(model, "CPU", config))
    return [(each.get_property("LOADED_FROM_CACHE"), outputs(each)) for each in compiled]


def test_openvinos_cache_holds_keels_ops_and_never_stands_in_for_them(tmp_path, right):
    path, cache = write_model(tmp_path / "m.xml"), tmp_path / "blobs"

    def stock():
        return ov.Core().compile_model(path, "CPU", {**IN_F32, "CACHE_DIR": str(cache)})

    stock()
    assert stock().get_property("LOADED_FROM_CACHE")
    for hits in [False, False, False], [True, True, False]:
        results, log = apart(compile_with_cache, path, cache, **ON_CPU)
        assert [was_cached for was_cached, _ in results] == hits
        assert re.search("keel: .* x .*first", log)
        for _, got in results:
            assert_right(got, right)
    assert_right(outputs(stock()), right)


@pytest.fixture
def environment(monkeypatch):
    monkeypatch.setenv("KEEL_DEVICE", "cpu")
    monkeypatch.setenv("KEEL_SET", "KEEL_NARROWEST=YES")


@pytest.mark.usefixtures("environment")
def test_a_model_that_was_compiled_without_keel_is_not_imported_as_if_keel_ran_it(tmp_path):
    blob = ov.Core().compile_model(write_model(tmp_path / "m.xml"), "CPU", IN_F32).export_model().getvalue()
    with pytest.raises(RuntimeError, match="compiled without Keel"):
        extended().import_model(blob, "CPU", IN_F32)


@pytest.mark.usefixtures("environment")
def test_attention_that_openvino_fused_stays_its_own_in_an_imported_model():
    x = ops.parameter([1, -1, SIZE], np.float32, name="x")
    keel.openvino.offload(model := ov.Model([ops.tanh(x)], [x]), "cpu")
    heads = model.get_result().input_value(0)
    model = ov.Model([ops.scaled_dot_product_attention(heads, heads, heads)], [x])
    compiled = ov.Core().compile_model(model, "CPU", IN_F32)
    imported = extended().import_model(compiled.export_model().getvalue(), "CPU", IN_F32)
    np.testing.assert_array_equal(imported(X[None])[0], compiled(X[None])[0])


def large_sum():
    """For inputs of 200 it passes the largest half on the way to 40000."""
    x = ops.parameter([1, 3], np.float32, name="x")
    return ov.Model([ops.matmul(x, np.float32([[200], [200], [-200]]), False, False, name='a "sum", <1>')], [x])


def total(compiled):
    return compiled(np.full((1, 3), 200, np.float32))[0].item()


@pytest.mark.usefixtures("environment")
@pytest.mark.parametrize(("planned", "right"), [({}, np.inf), ({"acc": "f32"}, 40000)])
def test_a_saved_region_keeps_its_precision_and_its_plan(tmp_path, planned, right):
    (tmp_path / "plan.json").write_text(json.dumps({"version": 1, "nodes": {'a "sum", <1>': planned}}))
    properties = {"INFERENCE_PRECISION_HINT": "f16", "KEEL_PLAN": tmp_path / "plan.json"}
    keel.openvino.offload(model := large_sum(), "cpu", properties)
    ov.save_model(model, tmp_path / "m.xml")
    del model
    gc.collect()
    assert total(extended().compile_model(tmp_path / "m.xml", "CPU", IN_F32)) == right


@pytest.mark.parametrize(("mark", "right"), [(None, np.inf), ("f32", 40000)])
def test_a_saved_layer_keeps_its_marks(tmp_path, monkeypatch, mark, right):
    monkeypatch.setenv("KEEL_DEVICE", "cpu")
    monkeypatch.setenv("KEEL_SET", "KEEL_NARROWEST=YES INFERENCE_PRECISION_HINT=f16")
    ov.save_model(large_sum(), tmp_path / "m.xml", False)
    model = extended().read_model(tmp_path / "m.xml")
    if mark:
        model.get_result().input_value(0).node.get_rt_info()["keel.acc"] = mark
    ov.save_model(model, tmp_path / "m.xml")
    assert total(extended().compile_model(tmp_path / "m.xml", "CPU", IN_F32)) == right


def test_an_imported_region_keeps_all_that_this_process_gave_to_offload(monkeypatch):
    monkeypatch.setenv("KEEL_DEVICE", "cpu")
    keel.openvino.offload(model := large_sum(), "cpu", {"INFERENCE_PRECISION_HINT": "f16", "KEEL_NARROWEST": True})
    blob = ov.Core().compile_model(model, "CPU", IN_F32).export_model().getvalue()
    assert total(extended().import_model(blob, "CPU", IN_F32)) == np.inf


@pytest.mark.usefixtures("environment")
@pytest.mark.parametrize(
    ("pattern", "replacement", "cause"),
    [('output_shapes="[^"]*"', 'output_shapes=""', "0 output shapes"), ('marks=""', 'marks="acc=f33"', "f33")],
)
def test_a_damaged_op_is_refused(tmp_path, pattern, replacement, cause):
    keel.openvino.offload(model := large_sum(), "cpu")
    ov.save_model(model, path := tmp_path / "m.xml")
    path.write_text(re.sub(pattern, replacement, path.read_text()))
    with pytest.raises(RuntimeError, match=f"a saved KeelRegion: .*{cause}"):
        extended().read_model(path)
