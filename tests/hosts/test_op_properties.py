"""Each version of each op, on random attributes, types and shapes, against its specification and stock OpenVINO.

Keel must give what the specification does. So must stock OpenVINO, which is left out only of the cases that have a
fault of its own named. That keeps the specification, as it is written in op_cases/, honest.
"""

import collections
import itertools
import re
from pathlib import Path

import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
from op_cases import GENERATORS, Draw
from stock import Stock, factory

NEWEST_OPSET = 17
REFUSED_VERSIONS = {("Interpolate", 1)}
SEEDS = 5
LAYERS_IN_A_STOCK_MODEL = 25
# Each new program takes PoCL about a second.
SHARE_ON_OPENCL = 0.01

# Relative to an element, and to the largest one.
TOLERANCES = {"float16": 1e-3, "float32": 1e-5, "float64": 1e-12}
STOCK_TOLERANCES = {"float16": 2e-2, "float32": 2e-4, "float64": 2e-4}


def table_of_ops():
    """A unit test keeps this page equal to Keel's own table."""
    page = (Path(__file__).parents[2] / "docs" / "ops.md").read_text().partition("## Ops of ONNX")[0]
    return sorted(kind for row in re.findall(r"^\| [A-Z] \| (.*) \|$", page, re.MULTILINE) for kind in row.split(", "))


def versions_of(kind):
    """The first opset that holds each version."""
    firsts = {}
    for opset in range(1, NEWEST_OPSET + 1):
        try:
            firsts.setdefault(factory(opset).create(kind).get_type_info().version_id, opset)
        except RuntimeError:
            continue
    return [opset for opset in firsts.values() if (kind, opset) not in REFUSED_VERSIONS]


def save(d, case, path):
    """Gives the inputs of the model. Each input of the layer is a constant, or a parameter with some sizes open."""
    sources, parameters, inputs = [], [], []
    is_dynamic = d.chance(0.3)
    for position, array in enumerate(case.inputs):
        if d.chance(0.1 if position == 0 else 0.3 if position < len(case.data) else 0.8):
            sources.append(ops.constant(ov.Tensor(array.copy())))
            continue
        shape = [-1 if is_dynamic and position < len(case.data) and d.chance() else size for size in array.shape]
        sources.append(ops.parameter(shape, ov.Type(array.dtype)))
        parameters.append(sources[-1])
        inputs.append(array.copy())
    try:
        node = factory(d.opset).create(d.kind, sources, case.attributes)
    except RuntimeError as error:
        # Stock lets a window overhang its whole input only where the sizes are open, and Unique's axis is a constant.
        if not re.search("larger than the data shape|Unique operator must be connected", str(error)):
            raise
        return save(d, case, path)
    ov.save_model(ov.Model(node.outputs(), parameters), path, compress_to_fp16=False)
    return inputs


def difference(results, expected, tolerances):
    """In words, or None."""
    for got, right in zip(results, expected, strict=True):
        if (got.dtype, got.shape) != (right.dtype, right.shape):
            return f"{got.dtype} {got.shape}, and not {right.dtype} {right.shape}"
        agrees = got == right
        if tolerance := tolerances.get(right.dtype.name):
            largest = float(np.abs(right[np.isfinite(right)]).max(initial=1))
            agrees = np.isclose(got.astype(float), right.astype(float), tolerance, tolerance * min(largest, 100), True)
        if not np.all(agrees):
            return f"{got[~agrees][:4]}, and not {right[~agrees][:4]}, at {np.argwhere(~agrees)[:4].tolist()}"
    return None


def stock_fault(case):
    """The named reason why stock OpenVINO may differ in this case, if there is one."""
    expected = case.expected
    if case.stock_fault:
        return case.stock_fault
    if any(array.size == 0 for array in case.inputs + expected):
        return "it mistakes empty tensors"
    if any(array.dtype.kind == "f" and not np.isfinite(array).all() for array in case.inputs + expected):
        return "it does not keep infinities and NaN"
    scalars = [array for array in case.settings if array.ndim == 0]
    if any(x.dtype.kind in "iu" and np.abs(x.astype(float)).max() > 2**24 for x in case.data + scalars + expected):
        return "CPU computes integers in i32 or f32"
    pairs = zip(case.results, expected, strict=True)
    if any(right.dtype.kind in "iu" and np.any(np.asarray(result, object) != right) for result, right in pairs):
        return "CPU saturates an integer that should wrap"
    return None


@pytest.fixture(scope="module")
def stock():
    process = Stock()
    yield process
    process.close()


def described(d, case):
    shown = [array.tolist() if array.size <= 6 else array.shape for array in case.inputs]
    return f"{d.kind}-{d.opset}, seed {d.number}, {case.inputs[0].dtype} {shown} {case.attributes}"


def keel_failures(core, devices, d, case, path):
    inputs = save(d, case, path)
    for device in devices:
        try:
            found = difference(core.compile_model(path, device)(inputs).to_tuple(), case.expected, TOLERANCES)
        except RuntimeError as error:
            found = str(error)
        if found:
            yield f"{described(d, case)}: {device} gives {found}"


def stock_failures(stock, drawn, verdicts):
    """Counts in `verdicts` what became of each case."""
    faults = [stock_fault(case) for _, case in drawn]
    verdicts.update(filter(None, faults))
    asked = [pair for pair, fault in zip(drawn, faults, strict=True) if not fault]
    for first in range(0, len(asked), LAYERS_IN_A_STOCK_MODEL):
        batch = asked[first : first + LAYERS_IN_A_STOCK_MODEL]
        layers = [(d.kind, d.opset, case.data, case.settings, case.attributes) for d, case in batch]
        for (d, case), layer, answer in zip(batch, layers, stock.outputs(layers), strict=True):
            if not isinstance(answer, str) and difference(answer, case.expected, STOCK_TOLERANCES):
                # Another layer may have damaged its heap.
                stock.close()
                [answer] = stock.outputs([layer])
            if isinstance(answer, str):
                verdicts[answer] += 1
            elif found := difference(answer, case.expected, STOCK_TOLERANCES):
                yield f"{described(d, case)}: stock gives {found}"
            else:
                verdicts["it agrees"] += 1


def draw_cases(kinds, cases):
    for kind in kinds:
        generator, weight = GENERATORS[kind]
        for opset, seed in itertools.product(versions_of(kind), cases(SEEDS * weight)):
            d = Draw(kind, opset, seed)
            yield d, generator(d)


def test_each_op_has_a_generator():
    assert sorted(GENERATORS) == table_of_ops()
    assert all(map(versions_of, GENERATORS))


@pytest.mark.parametrize("family", sorted({generator.__module__ for generator, _ in GENERATORS.values()}))
def test_ops_follow_their_specification(core, opencl, stock, cases, figures, tmp_path, family):
    kinds = [kind for kind, (generator, _) in GENERATORS.items() if generator.__module__ == family]
    failures, verdicts = [], collections.Counter()
    with np.errstate(all="ignore"):
        drawn = list(draw_cases(kinds, cases))
        for d, case in drawn:
            devices = ["cpu", opencl] if d.chance(SHARE_ON_OPENCL) else ["cpu"]
            failures += keel_failures(core, devices, d, case, tmp_path / "op.xml")
        failures += stock_failures(stock, drawn, verdicts)
    figures(f"{len(drawn)} cases. Of stock: " + "; ".join(f"{text} ({n})" for text, n in verdicts.most_common()))
    assert not failures, "\n".join(failures)
    assert verdicts["it agrees"] > len(drawn) / 3
