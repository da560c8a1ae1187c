"""The onnx package's node tests, in the fallback. ./dev test onnx runs them on a device."""

import collections

import numpy as np
import onnx
import pytest
from onnx_models import one_node

from tools import onnx_nodes


@pytest.fixture(scope="module")
def node_tests():
    return onnx_nodes.node_tests()


@pytest.mark.parametrize("route", [onnx_nodes.inside_host, onnx_nodes.by_own_reader])
def test_none_is_wrong_and_most_run(node_tests, route):
    run = route("cpu")
    verdicts = {test.name: onnx_nodes.attempt(run, test) for test in node_tests if test.host_passes}
    assert {name: detail for name, (verdict, detail) in verdicts.items() if verdict == "wrong"} == {}
    assert collections.Counter(verdict for verdict, _ in verdicts.values())["right"] >= 0.85 * len(verdicts) > 1000


def test_a_wrong_result_is_seen(node_tests):
    [test] = (test for test in node_tests if test.name == "test_abs")
    assert onnx_nodes.attempt(lambda test: [np.abs(test.inputs["x"]) * np.float32(1.01)], test)[0] == "wrong"


def test_each_op_is_taken_or_has_its_reason(core, tmp_path):
    for op in {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}:
        onnx.save(one_node(op, [], opset=onnx.defs.onnx_opset_version())[0], path := tmp_path / f"{op}.onnx")
        with pytest.raises(ValueError, match=f"node 'node' \\({op}\\)") as error:
            core.read_model(path)
        assert not str(error.value).endswith(f"does not have the op {op}")
