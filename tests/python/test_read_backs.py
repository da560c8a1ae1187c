"""Shapes that the device computes: each step still runs once, and what crosses a read-back keeps its value."""

import keel
import numpy as np
import pytest
from apart import apart
from ir import Ir
from spied import LIBRARY, current_spy


def launches(folder, cache, counts):
    found = []
    for count in counts:
        ir = Ir(folder)
        x, parts = ir.parameter("x", "2"), []
        for _ in range(count):
            x = ir.op("Negative", x)
            parts.append(ir.op("NonZero", x, output_type="i64"))
        path = ir.save(ir.op("Concat", *parts, axis=1))
        compiled = keel.compile_model(path, "cl:0", {"CACHE_DIR": cache, "KEEL_CHAIN": False})
        current_spy().launches = 0
        assert compiled(np.float32([0, 2]))[0].tolist() == [[1] * count]
        found.append(current_spy().launches)
    return found


@pytest.mark.usefixtures("opencl")
def test_launches_grow_with_the_read_backs_and_no_faster(tmp_path, cache):
    (few, many), _ = apart(launches, tmp_path, cache, (4, 8), LD_PRELOAD=str(LIBRARY))
    assert few >= 4
    assert many <= 2 * few


def test_nodes_that_differ_in_one_number_come_to_share_a_program(core, opencl, tmp_path):
    ir = Ir(tmp_path)
    x = ir.parameter("x", "2")
    # Only the last two sums have elements, so no other program is built.
    nothing = ir.parameter("nothing", "0")
    sums = [ir.op("Add", nothing if number < 40 else x, float(number), name=f"sum{number}") for number in range(42)]
    request = core.compile_model(ir.save(*sums), opencl).create_infer_request()
    results = request.infer([np.float32([1, 2]), np.float32([])])
    assert [results[40].tolist(), results[41].tolist()] == [[41, 42], [42, 43]]
    assert request.get_source("sum40") == request.get_source("sum41")


def random_model(folder, seed):
    """Sums and views of earlier tensors, with counts of nonzeros that are read back. Gives it with its NumPy twin."""
    random, ir = np.random.default_rng(seed), Ir(folder)
    layers, rules = [ir.parameter(name, "?", "i32") for name in "xy"], []
    for _ in range(random.integers(3, 25)):
        kind, (a, b) = random.integers(4), random.integers(len(layers), size=2)
        if kind == 0:
            layers.append(ir.op("Slice", layers[a], [-1], [-(2**30)], [-1]))
            rules.append(lambda values, a=a: values[a][::-1])
        elif kind == 1:
            count = ir.op("Gather", ir.op("ShapeOf", ir.op("NonZero", layers[a]), output_type="i32"), 1, 0)
            layers.append(ir.op("Subtract", layers[b], count))
            rules.append(lambda values, a=a, b=b: values[b] - np.count_nonzero(values[a]))
        else:
            layers.append(ir.op("Subtract", layers[a], layers[b]))
            rules.append(lambda values, a=a, b=b: values[a] - values[b])
    outputs = sorted({len(layers) - 1, *random.integers(len(layers), size=3)})

    def twin(*values):
        for rule in rules:
            values += (rule(values),)
        return [values[output].tolist() for output in outputs]

    return ir.save(*(layers[output] for output in outputs)), twin


@pytest.mark.parametrize(("device", "count"), [("cpu", 200), ("cl:0", 1)], indirect=["device"])
def test_random_models_with_read_backs(core, tmp_path, cases, figures, device, count):
    for seed in cases(count):
        path, twin = random_model(tmp_path, seed)
        request = core.compile_model(
            path, device, {"KEEL_FUSION": device == "cpu" and seed % 2 == 0}
        ).create_infer_request()
        for length in 5, 2000, 5:
            inputs = list(np.random.default_rng(seed).integers(-1, 2, (2, length), np.int32))
            assert [got.tolist() for got in request.infer(inputs).to_tuple()] == twin(*inputs), seed
    figures(f"{len(cases(count))} cases")


def test_state_and_profile_cover_the_steps_before_a_read_back(core, device, tmp_path):
    ir = Ir(tmp_path)
    past = ir.op("ReadValue", variable_id="total", variable_type="f32", variable_shape="2")
    total = ir.op("Add", past, ir.parameter("x", "2"), name="sum")
    ir.op("Assign", total, variable_id="total")
    compiled = core.compile_model(ir.save(ir.op("NonZero", total), total), device, {"PERF_COUNT": True})
    request = compiled.create_infer_request()
    for x, places, right in ([1, 0], [0], [1, 0]), ([-1, 2], [1], [0, 2]), ([3, 0], [0, 1], [3, 2]):
        assert [got.tolist() for got in request.infer(np.float32(x)).to_tuple()] == [[places], right]
    assert any("sum" in step.node_name for step in request.get_profiling_info())
