"""IRs with FakeQuantize run as integers. Every scale is a power of two, so NumPy's results are the exact ones."""

import json

import numpy as np
import pytest
from ir import Ir, state
from numpy.lib.stride_tricks import sliding_window_view

CHANNELS = 16
PADDED = {"strides": "1,1", "dilations": "1,1", "pads_begin": "1,1", "pads_end": "1,1"}


def fake_quantized(x, low, step, levels=256):
    return np.rint(np.clip((x - low) / step, 0, levels - 1)) * step + low


def windows(x, filler):
    return sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=filler), (3, 3), (2, 3))


class Network:
    """Each method takes and gives a layer with its value."""

    def __init__(self, folder):
        self.ir, self.random = Ir(folder), np.random.default_rng(0)
        self.inputs = {"x": np.float32(self.random.integers(-600, 600, (2, 3, 6, 7)) / 128)}
        self.x = self.ir.parameter("x", "?,3,6,7"), np.float64(self.inputs["x"])

    def quantise(self, x, zero, step, levels=256):
        ends = [np.float32(-zero * step), np.float32((levels - 1 - zero) * step)]
        return self.ir.op("FakeQuantize", x[0], *ends, *ends, levels=levels), fake_quantized(
            x[1], ends[0], step, levels
        )

    def weights(self, *shape, compressed=True):
        codes = self.random.integers(-127, 128, shape)
        scales = np.float32(2.0 ** self.random.integers(-11, -8, shape[:1] + (1,) * (len(shape) - 1)))
        if not compressed:
            return self.quantise((np.float32((codes + 0.25) * scales), codes * scales), 127, scales, 255)
        converted = self.ir.op("Convert", np.int8(codes), destination_type="f32")
        return self.ir.op("Multiply", converted, scales), codes * scales

    def convolve(self, x, name, compressed=True):
        filters = self.weights(CHANNELS, x[1].shape[1], 3, 3, compressed=compressed)
        bias = np.float32(self.random.integers(-64, 64, (1, CHANNELS, 1, 1)) / 64)
        layer = self.ir.op("Convolution", x[0], filters[0], name=name, **PADDED)
        return self.ir.op("Add", layer, bias), np.einsum("bcyxij,ncij->bnyx", windows(x[1], 0), filters[1]) + bias

    def relu(self, x):
        return self.ir.op("ReLU", x[0]), np.maximum(x[1], 0)

    def resnet(self):
        """A stem, a max-pool, a block with a residual, and a head."""
        stem = self.quantise(self.relu(self.convolve(self.quantise(self.x, 128, 2**-5), "stem")), 0, 2**-5)
        pool = self.ir.op("MaxPool", stem[0], kernel="3,3", outputs=2, **PADDED), windows(stem[1], -1).max((4, 5))
        block = self.quantise(self.convolve(pool, "block", compressed=False), 101, 2**-3)
        total = self.quantise(self.relu((self.ir.op("Add", pool[0], block[0]), pool[1] + block[1])), 0, 2**-2, 128)
        rows = self.ir.op("Reshape", total[0], np.int64([0, -1]), special_zero="true")
        head = self.weights(5, total[1][0].size)
        logits = self.ir.op("MatMul", rows, head[0], name="head", transpose_b="true")
        return self.ir.save(logits), total[1].reshape(2, -1) @ head[1].T


def integer_nodes(keel, model, **properties):
    steps = keel.steps(model, "--shape", "x=2,3,6,7", **properties)
    assert all(step["src"] == "q8" for step in steps if step["op"] == "integer_convolution")
    found = {node for step in steps if step["op"] == "integer_convolution" for node in step["nodes"]}
    return found & {"stem", "block", "head"}, steps


def test_a_residual_network_keeps_codes_between_its_layers(each_keel, tmp_path):
    network = Network(tmp_path)
    model, right = network.resnet()
    np.testing.assert_array_equal(each_keel.run(model, network.inputs)[0], right)
    nodes, steps = integer_nodes(each_keel, model)
    assert nodes == {"stem", "block", "head"}
    product = "integer_convolution"
    assert [step["op"] for step in steps] == ["elementwise", product, "pooling", product, "copy", product]


def test_the_kernels_of_a_gpu_give_the_same_codes(keel, tmp_path):
    network = Network(tmp_path)
    model, right = network.resnet()
    np.testing.assert_array_equal(keel.run(model, network.inputs, KEEL_AS_GPU="h100")[0], right)


@pytest.mark.parametrize(
    ("properties", "integers"),
    [
        ({"KEEL_FUSION": "NO"}, 3),
        ({"DYNAMIC_QUANTIZATION_GROUP_SIZE": 0}, 3),
        ({"EXECUTION_MODE_HINT": "ACCURACY"}, 0),
        ({"KEEL_SKIP_PASSES": "integers"}, 0),
    ],
)
def test_the_properties_that_bear_on_integers(keel, tmp_path, properties, integers):
    keel.device, network = "cpu", Network(tmp_path)
    model, right = network.resnet()
    assert len(integer_nodes(keel, model, **properties)[0]) == integers
    got = keel.run(model, network.inputs, **properties)[0]
    # In floats a tie may round either way, which moves an input of the head by one step.
    np.testing.assert_allclose(got, right, rtol=0, atol=0 if integers else 0.02 * np.abs(right).max())


def test_a_node_that_states_a_wider_src_stays_in_floats(keel, tmp_path):
    keel.device, network = "cpu", Network(tmp_path)
    x = network.quantise(network.x, 128, 2**-5)
    outputs = [network.convolve(x, name) for name in ("stem", "block")]
    state(network.ir.layers.find("layer[@name='block']"), src="f32")
    model = network.ir.save(*(layer for layer, _ in outputs))
    assert integer_nodes(keel, model)[0] == {"stem"}
    np.testing.assert_array_equal(keel.run(model, network.inputs), [right for _, right in outputs])


@pytest.mark.parametrize(("zero", "levels"), [(127.5, 256), (128, 257), (-3, 256)])
def test_levels_that_are_no_codes_stay_in_floats(keel, tmp_path, zero, levels):
    keel.device, network = "cpu", Network(tmp_path)
    network.x[1][:] = network.inputs["x"] = network.inputs["x"] + np.float32(2**-9)
    layer, right = network.convolve(network.quantise(network.x, zero, 2**-5, levels), "stem")
    model = network.ir.save(layer)
    assert integer_nodes(keel, model)[0] == set()
    np.testing.assert_allclose(keel.run(model, network.inputs)[0], right, atol=1e-5)


def test_the_audit_finds_that_integer_sums_lose_nothing(keel, tmp_path):
    keel.device, network = "cpu", Network(tmp_path)
    done = keel.call("audit", network.resnet()[0], "--json", inputs=network.inputs)
    report = json.loads(done.stdout)
    assert (done.returncode, report["first_fault"]) == (0, None)
    found = {node["name"]: (node["used"]["src"], node["error"]) for node in report["nodes"]}
    assert [found[name] for name in ("stem", "block", "head")] == [("q8", 0)] * 3
