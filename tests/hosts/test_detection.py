"""ONNX's detection ops beside ONNX Runtime's CPU provider, and the edges of those of both front ends."""

import itertools

import keel
import numpy as np
import onnx.reference
import pytest
from ir import Ir, Output, random
from onnx_models import assert_like_host, assert_same, on_host, on_keel, one_node, save

F = np.float32


def boxes_within(side, *shape, seed=0):
    low = (random(*shape, 2, seed=seed) + 1) * side / 4
    return np.concatenate([low, low + (random(*shape, 2, seed=seed + 1) + 1.2) * side / 4], -1)


@pytest.mark.parametrize("has_centres", [0, 1])
def test_suppression_agrees_with_the_host(core, tmp_path, has_centres):
    # Scores in tenths, so that many tie. The last shape has enough for the candidates to be counted first.
    settings = [np.int64([7]), F([0.4]), F([0.65])]
    for (images, classes, count), given in itertools.product(
        [(2, 3, 40), (1, 1, 1), (1, 2, 0), (1, 9, 4000)], range(4)
    ):
        data = [boxes_within(8, images, count), random(images, classes, count, seed=2).round(1)]
        model, inputs = one_node("NonMaxSuppression", data + settings[:given], center_point_box=has_centres)
        assert_like_host(core, "cpu", model, inputs, tmp_path)


def test_a_threshold_that_no_overlap_can_have_is_refused(core, tmp_path):
    model, _ = one_node("NonMaxSuppression", [random(1, 2, 4), random(1, 1, 2), [2], F([1.5])], constant=[3])
    with pytest.raises(keel.InputError, match=r"iou_threshold is 1\.5, which is not from 0 to 1"):
        core.read_model(save(model, tmp_path))


def test_a_new_count_of_boxes_builds_no_program(core, opencl, tmp_path):
    model, inputs = one_node("NonMaxSuppression", [boxes_within(8, 1, 9), random(1, 2, 9), [2**62], F([0.5]), F([0])])
    for port, axis in zip(model.graph.input, [1, 2], strict=False):
        port.type.tensor_type.shape.dim[axis].dim_param = "count"
    programs, counts = tmp_path / "programs", []
    request = keel.Core().compile_model(save(model, tmp_path), opencl, {"CACHE_DIR": programs}).create_infer_request()
    for count, threshold in (300, 0), (1, -1), (77, 2), (1000, 0.5):
        inputs |= {"x0": boxes_within(8, 1, count), "x1": random(1, 2, count, seed=count), "x4": F([threshold])}
        assert_same(request.infer(inputs).to_tuple(), on_host(model, inputs))
        assert {step.device for step in request.explain()} == {opencl}
        counts.append(len(list(programs.rglob("*"))))
    assert counts == [counts[0]] * 4


def test_region_ops_agree_with_the_host(core, tmp_path):
    data, regions, images = random(2, 3, 9, 7), boxes_within(24, 6) - 3, np.int64([0, 1, 1, 0, 1, 0])
    modes = [None, "half_pixel", "output_half_pixel"]
    for mode, pooling, ratio in itertools.product(modes, ["avg", "max"], [0, 2]):
        form = {"mode": pooling, "sampling_ratio": ratio, "coordinate_transformation_mode": mode, "spatial_scale": 0.5}
        model, inputs = one_node(
            "RoiAlign", [data, regions, images], opset=16 if mode else 13, output_height=2, output_width=3, **form
        )
        assert_like_host(core, "cpu", model, inputs, tmp_path)
    model, inputs = one_node("MaxRoiPool", [data, F(np.c_[images, regions])], pooled_shape=[7, 3], spatial_scale=0.5)
    assert_like_host(core, "cpu", model, inputs, tmp_path)


def test_deformable_convolution_agrees_with_the_reference(core, device, tmp_path):
    arguments = [random(2, 4, 5, 6), random(6, 2, 2, 3), 2 * random(2, 24, 3, 3), random(6), random(2, 12, 3, 3)]
    form = {"group": 2, "offset_group": 2, "strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 1]}
    model, inputs = one_node("DeformConv", arguments, constant=[1, 3], opset=19, **form)
    expected = onnx.reference.ReferenceEvaluator(model).run(None, inputs)
    assert_same(on_keel(core, device, model, inputs, tmp_path), expected, atol=1e-5)


def test_regions_that_are_absurd(core, device, tmp_path):
    regions = F([[-4e5, -4e5, 4e5, 4e5], [np.nan, 0, 2, 2], [0, 0, np.inf, 3e38], [3, 3, 1, 1]])
    model, inputs = one_node("RoiAlign", [np.full([1, 1, 4, 4], 64e10, F), regions, np.zeros(4, np.int64)])
    request = core.compile_model(save(model, tmp_path), device).create_infer_request()
    # The points are a pixel apart, and 6 along each axis lie within a pixel of the image.
    np.testing.assert_allclose(request.infer(inputs)[0].ravel(), [36, 0, 0, 0], 1e-6)
    for image in -1, 1, 2**40:
        with pytest.raises(RuntimeError, match="an index is outside the axis of size 1"):
            request.infer(inputs | {"x2": np.int64([0, 0, 0, image])})


def test_half_precision_keeps_the_indices_of_boxes(core, tmp_path):
    """A half holds whole numbers only up to 2048."""
    ir, count = Ir(tmp_path), 2100
    layer = ir.op(
        "MulticlassNms",
        ir.parameter("boxes", f"1,{count},4"),
        ir.parameter("scores", f"1,{count},{count}"),
        outputs=3,
        score_threshold=0.5,
        iou_threshold=0.5,
    )
    scores = np.zeros([1, count, count], F)
    scores[0, 2051, 2049] = 1
    properties = {"INFERENCE_PRECISION_HINT": "f16", "KEEL_NARROWEST": True}
    compiled = core.compile_model(ir.save(Output(layer, 1)), "cpu", properties)
    assert compiled([boxes_within(8, 1, count), scores])[0].tolist() == [[2049]]


@pytest.mark.parametrize(
    ("kind", "shapes", "attributes", "words"),
    [
        ("NonMaxSuppression", ["1,3,4", "1,2,4"], {}, r"scores must have shape \[1,\?,3\], not \[1,2,4\]"),
        ("NonMaxSuppression", ["1,3,4", "1,2,3", [1, 2]], {}, "input 2 must be one number"),
        ("MulticlassNms", ["2,3,4", "2,3", [2, 2]], {"outputs": 3}, "add up to more than the 3 boxes"),
        ("DetectionOutput", ["1,8", "1,5", "1,2,10"], {"keep_top_k": 1, "nms_threshold": 1}, "no multiple of 2"),
        ("ROIAlign", ["1,1,2,2", "1,4", [0]], {"sampling_ratio": 10**6, "spatial_scale": 1}, "sampling_ratio"),
        (
            "PSROIPooling",
            ["1,5,2,2", "1,5"],
            {"output_dim": 1, "group_size": 2, "spatial_scale": 1},
            "its data must have shape",
        ),
        ("PriorBox", [[10**6, 10**6], [9, 9]], {"min_size": 1, "offset": 0}, "table"),
        ("PriorBox", [[1, 1], [9, 9]], {"fixed_size": 4, "offset": 0}, "do not fit each other"),
        ("NV12toRGB", ["1,4,2,1"], {}, "the height is 4, which is no multiple of 3"),
        ("ReorgYolo", ["1,4,3,2"], {"stride": 2}, "the height is 3, which is no multiple of 2"),
    ],
)
def test_a_layer_that_does_not_fit_is_refused(core, tmp_path, kind, shapes, attributes, words):
    ir, given = Ir(tmp_path), {f"x{i}": shape for i, shape in enumerate(shapes) if isinstance(shape, str)}
    sources = [ir.parameter(f"x{i}", each) if isinstance(each, str) else each for i, each in enumerate(shapes)]
    path = ir.save(ir.op(kind, *sources, opset=9, **attributes))
    with pytest.raises(keel.InputError, match=words):
        core.compile_model(path, "cpu")({name: random(*map(int, shape.split(","))) for name, shape in given.items()})


def test_lists_with_no_boxes(core, tmp_path):
    ir = Ir(tmp_path)
    boxes, scores, flat = ir.parameter("boxes", "2,?,4"), ir.parameter("scores", "2,3,?"), ir.parameter("flat", "1,?")
    kept = ir.op("MatrixNms", boxes, scores, outputs=3)
    priors = ir.parameter("priors", "1,2,?")
    head = ir.op("DetectionOutput", flat, flat, priors, opset=1, num_classes=4, keep_top_k=2, nms_threshold=0.5)
    path = ir.save(*(Output(kept, position) for position in range(3)), head)
    inputs = [random(2, 0, 4), random(2, 3, 0), random(1, 0), random(1, 2, 0)]
    rows, indices, counts, detections = core.compile_model(path, "cpu")(inputs).to_tuple()
    assert (rows.shape, indices.shape, counts.tolist()) == ((0, 6), (0, 1), [0, 0])
    assert detections.ravel().tolist() == [-1] + [0] * 13


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_a_convolution_of_three_axes_runs_on_the_device(core, opencl, tmp_path, op):
    form = {"strides": [1, 2, 1], "dilations": [2, 1, 1], "pads": [1, 0, 1, 0, 1, 1]}
    model, inputs = one_node(op, [random(2, 4, 5, 6, 7), random(4, 4, 2, 3, 3, seed=1)], constant=[1], **form)
    request = core.compile_model(save(model, tmp_path), opencl).create_infer_request()
    assert_same(request.infer(inputs).to_tuple(), on_host(model, inputs), atol=1e-5)
    steps = request.explain()
    assert {step.device for step in steps} == {opencl}
    assert any(step.kernel.startswith("convolution") for step in steps)
