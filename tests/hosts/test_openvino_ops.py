"""Every op type of the installed OpenVINO: in an IR, in a model from memory, and under the region pass."""

import re
from pathlib import Path

import keel
import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
from ir import Ir, random
from op_cases import GENERATORS, Draw
from oracle import IN_F32
from stock import factory
from test_op_properties import TOLERANCES, difference, stock_fault, versions_of

LEAST_TAKEN = 190


def newest_versions():
    tables = Path(ov.__file__).parent.glob("include/openvino/opsets/opset*_tbl.hpp")
    entries = [entry for table in tables for entry in re.findall(r"_OP_REG\((\w+), ov::op::v(\d+)", table.read_text())]
    return {kind: max(int(version), 1) for kind, version in sorted(entries, key=lambda entry: int(entry[1]))}


def test_each_type_is_taken_or_declined_with_a_reason(core, tmp_path, figures):
    versions, declined = newest_versions(), {}
    for kind, opset in versions.items():
        ir = Ir(tmp_path)
        try:
            core.read_model(ir.save(ir.op(kind, ir.parameter("x", "2"), name="it", opset=opset)))
        except keel.InputError as error:
            if "unknown op" in str(error):
                declined[kind] = re.search(r"\(node 'it': (.+)\)\. To run", str(error))
    figures(f"Keel takes {len(versions) - len(declined)} of {len(versions)} types, and declines {sorted(declined)}")
    assert [kind for kind, reason in declined.items() if not reason] == []
    assert "strings" in declined["StringTensorPack"][1]
    assert len(versions) - len(declined) >= LEAST_TAKEN


def plain_cases(kinds):
    """For each op, its first case that has no edge and no type that the CPU plugin narrows."""
    for kind in kinds:
        opset = versions_of(kind)[-1]
        for seed in range(200):
            with np.errstate(all="ignore"):
                case = GENERATORS[kind][0](Draw(kind, opset, seed))
                types = {array.dtype.name for array in case.inputs + case.expected}
                if not stock_fault(case) and types <= {"float32", "int32", "int64", "bool"}:
                    yield kind, opset, case
                    break


def model_of(cases):
    parameters, nodes = [], []
    for kind, opset, case in cases:
        sources = [ops.parameter(array.shape, ov.Type(array.dtype)) for array in case.data]
        constants = [ops.constant(ov.Tensor(array.copy())) for array in case.settings]
        nodes.append(factory(opset).create(kind, sources + constants, case.attributes))
        parameters += sources
    return ov.Model([ops.result(output) for node in nodes for output in node.outputs()], parameters)


def failures(cases, compiled):
    results = iter(compiled([array.copy() for *_, case in cases for array in case.data]).to_tuple())
    found = {
        kind: difference([next(results) for _ in case.expected], case.expected, TOLERANCES) for kind, _, case in cases
    }
    return {kind: text for kind, text in found.items() if text}


def test_each_op_is_read_from_memory(core):
    cases = list(plain_cases(GENERATORS))
    assert len(cases) > 0.9 * len(GENERATORS)
    assert failures(cases, core.compile_model(model_of(cases), "cpu")) == {}


def test_the_region_pass_takes_each_op():
    cases = list(plain_cases(kind for kind in GENERATORS if kind not in ("RandomUniform", "Multinomial")))
    model = model_of(cases)
    assert keel.openvino.offload(model, "cpu").left == []
    assert failures(cases, ov.Core().compile_model(model, "CPU", IN_F32)) == {}


def test_a_region_whose_sizes_depend_on_data_serves_each_inference():
    x = ops.parameter([6], np.float32)
    distinct = ops.unique(ops.floor(x))
    model = ov.Model([ops.negative(distinct.output(0)).output(0), distinct.output(3)], [x])
    assert keel.openvino.offload(model, "cpu").left == []
    compiled = ov.Core().compile_model(model, "CPU", IN_F32)
    for values in ([1, 1.5, 0, 4, 4, 1], [2] * 6, range(6)):
        right, counts = np.unique(np.floor(np.float32(values)), return_counts=True)
        assert [got.tolist() for got in compiled(np.float32(values)).values()] == [(-right).tolist(), counts.tolist()]


def test_a_size_that_depends_on_data_and_is_stated_as_fixed_stays_with_openvino():
    boxes, scores = ops.parameter([1, 6, 4], np.float32), ops.parameter([1, 1, 6], np.float32)
    kept = ov.opset4.non_max_suppression(ops.abs(boxes), scores, np.int64(5), np.float32(0.5), np.float32(0.3))
    model, inputs = ov.Model([kept], [boxes, scores]), [random(1, 6, 4), random(1, 1, 6)]
    right = ov.Core().compile_model(model, "CPU", IN_F32)(inputs)[0]
    (left,) = keel.openvino.offload(model, "cpu").left
    assert left.reason == "its size depends on the data, and OpenVINO states it as [5,3]"
    np.testing.assert_array_equal(ov.Core().compile_model(model, "CPU", IN_F32)(inputs)[0], right, strict=True)


@pytest.mark.parametrize("route", ["extension", "regions"])
def test_random_numbers_stay_with_openvino_and_are_no_constant(tmp_path, monkeypatch, route):
    monkeypatch.setenv("KEEL_DEVICE", "cpu")
    x, host = ops.parameter([4, 4], np.float32), ov.Core()
    noise = ops.random_uniform([4, 4], np.float32(0), np.float32(1), "f32", 1, 2)
    model = ov.Model([ops.matmul(ops.tanh(x), noise, False, False), noise], [x])
    if route == "regions":
        assert [left.type for left in keel.openvino.offload(model, "cpu").left] == ["RandomUniform"]
    else:
        ov.save_model(model, tmp_path / "m.xml", False)
        host.add_extension(keel.openvino.extension_path())
        model = host.read_model(tmp_path / "m.xml")
    compiled = host.compile_model(model, "CPU", IN_F32)
    first, second = (compiled(random(4, 4)).to_tuple() for _ in range(2))
    assert not np.array_equal(first[1], second[1])
    for product, drawn in (first, second):
        np.testing.assert_allclose(product, np.tanh(random(4, 4)) @ drawn, atol=1e-5)
