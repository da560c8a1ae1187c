"""Writes the small node tests of the onnx package into the folder given, with their lists of integers as constants."""

import sys
from pathlib import Path

import onnx

from tools.onnx_nodes import node_tests

LONGEST_LIST, LARGEST_SEED = 16, 4096

for test in node_tests():
    model = onnx.load_from_string(test.model)
    for name, array in list(test.inputs.items())[1:]:
        if array.size <= LONGEST_LIST:
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    if model.ByteSize() <= LARGEST_SEED:
        (Path(sys.argv[1]) / test.name).write_bytes(model.SerializeToString())
