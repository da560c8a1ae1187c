"""Random numbers have their distribution, are new in each inference, and repeat for a seed."""

import math

import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
from onnx import helper
from onnx_models import describe, make_model, on_keel, one_node, save

COUNT = 20000

# By Dvoretzky, Kiefer and Wolfowitz, a right generator is further from its distribution once in 10^8 seeds.
LARGEST_DISTANCE = math.sqrt(math.log(2e8) / (2 * COUNT))


def distance(samples, distribution):
    return np.abs(distribution(np.sort(samples.ravel())) - (np.arange(COUNT) + 0.5) / COUNT).max()


def save_ir(folder, node, parameters=()):
    ov.save_model(ov.Model(node.outputs(), list(parameters)), folder / "model.xml", compress_to_fp16=False)
    return folder / "model.xml"


def draws(compiled, inputs=(), count=3):
    request = compiled.create_infer_request()
    return [request.infer(list(inputs))[0].tobytes() for _ in range(count)]


def test_numbers_follow_their_distribution(core, opencl, tmp_path):
    like = [np.zeros((2, COUNT // 2), np.float32)]
    [uniform] = on_keel(core, opencl, *one_node("RandomUniformLike", like, low=2.0, high=6.0, seed=1.0), tmp_path)
    assert distance(uniform, lambda x: (x - 2) / 4) < LARGEST_DISTANCE
    [normal] = on_keel(core, opencl, *one_node("RandomNormalLike", like, mean=1.0, scale=3.0, seed=2.0), tmp_path)
    assert distance(normal, np.vectorize(lambda x: (1 + math.erf((x - 1) / 3 / math.sqrt(2))) / 2)) < LARGEST_DISTANCE
    assert abs(np.corrcoef(normal)[0, 1]) < 6 / math.sqrt(COUNT // 2)


def test_choices_follow_their_chances(core, tmp_path):
    chances = np.float32([0, 0.1, 0.2, 0, 0.3, 0.4, 0])
    with np.errstate(divide="ignore"):
        model, inputs = one_node("Multinomial", [np.log(chances[None]) + 500], sample_size=COUNT, seed=3.0)
    counts = np.bincount(on_keel(core, "cpu", model, inputs, tmp_path)[0][0], minlength=len(chances))
    assert np.abs(np.cumsum(counts / COUNT - chances)).max() < LARGEST_DISTANCE
    assert not counts[chances == 0].any()

    [tosses] = on_keel(core, "cpu", *one_node("Bernoulli", [np.tile(np.float32([0, 0.3, 1]), (COUNT, 1))]), tmp_path)
    assert tosses.mean(0).tolist() == [0, pytest.approx(0.3, abs=LARGEST_DISTANCE), 1]


def test_a_class_is_drawn_once_without_replacement(core, tmp_path):
    chances = np.float32([0.6, 0.3, 0.1, 0])
    node = ops.multinomial(np.tile(chances, (COUNT, 1)), np.array([2]), "i32", False, False, 1, 2)
    pairs = core.compile_model(save_ir(tmp_path, node), "cpu")([])[0]
    expected = np.outer(chances / (1 - chances), chances) * (1 - np.eye(4))
    shares = np.bincount(pairs @ [4, 1], minlength=16) / COUNT
    assert np.abs(np.cumsum(shares - expected.ravel())).max() < LARGEST_DISTANCE
    assert not shares[expected.ravel() == 0].any()


def test_a_seed_gives_openvinos_numbers_in_each_inference(core, opencl, tmp_path):
    """The launches are replayed from the second inference on, and a new shape has a schedule of its own."""
    shape = ops.parameter([2], np.int64)
    path = save_ir(tmp_path, ops.random_uniform(shape, np.float32(0), np.float32(1), "f32", 150, 10), [shape])
    requests = [
        each.create_infer_request() for each in (core.compile_model(path, opencl), ov.compile_model(path, "CPU"))
    ]
    for sizes in ([2, 3], [2, 3], [2, 3], [5, 7], [2, 3]):
        np.testing.assert_array_equal(*(request.infer([np.int64(sizes)])[0] for request in requests), strict=True)


@pytest.mark.parametrize(("seed", "properties"), [({"seed": 5.0}, {}), ({}, {"KEEL_SEED": 5}), ({}, {})])
def test_only_a_seed_makes_a_sequence_repeat(core, opencl, tmp_path, seed, properties):
    path = save(one_node("RandomUniform", [], shape=[8], **seed)[0], tmp_path)
    first, second = (core.compile_model(path, opencl, properties) for _ in range(2))
    sequence = draws(first) + draws(first)
    assert len(set(sequence)) == 6
    assert (draws(second, count=6) == sequence) == bool(seed or properties)


def test_equal_nodes_and_the_turns_of_a_loop_draw_apart(core, tmp_path):
    def noise(name):
        return helper.make_node("RandomUniform", [], [name], shape=[4])

    ports = [describe("turn", np.int64(0)), describe("go", np.True_)]
    body = helper.make_graph([noise("inner")], "body", ports, [ports[1], describe("inner", np.zeros(4, np.float32))])
    nodes = [noise("a"), noise("b"), helper.make_node("Loop", ["turns", ""], ["c"], body=body)]
    model = make_model(nodes, {}, ["a", "b", "c"], {"turns": np.int64(3)})
    assert len(np.unique(np.vstack(on_keel(core, "cpu", model, {}, tmp_path, KEEL_SEED=1)))) == 20


def test_noise_that_decides_a_shape_is_drawn_once(core, opencl, tmp_path):
    nodes = [
        helper.make_node("RandomUniform", [], ["noise"], shape=[64]),
        helper.make_node("Less", ["noise", "half"], ["is_low"]),
        helper.make_node("NonZero", ["is_low"], ["places"]),
    ]
    model = make_model(nodes, {}, ["noise", "places"], {"half": np.float32(0.5)})
    request = core.compile_model(save(model, tmp_path), opencl).create_infer_request()
    seen = set()
    for _ in range(3):
        noise, places = request.infer([]).to_tuple()
        np.testing.assert_array_equal(places[0], np.flatnonzero(noise < 0.5))
        seen.add(noise.tobytes())
    assert len(seen) == 3
