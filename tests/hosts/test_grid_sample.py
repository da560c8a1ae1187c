"""GridSample on each device beside stock OpenVINO, and on the inputs that have no plain answer."""

import itertools

import numpy as np
import openvino as ov
import openvino.opset9 as ops
import pytest
from ir import Ir, random
from oracle import openvino_outputs

F = np.float32
MODES = ["bilinear", "bicubic", "nearest"]
PADDINGS = ["zeros", "border", "reflection"]


def sampler(folder, *forms, data="?,?,?,?", grid="?,?,?,2", data_type="f32", opset=9):
    ir = Ir(folder)
    inputs = ir.parameter("data", data, data_type), ir.parameter("grid", grid)
    return ir.save(*(ir.op("GridSample", *inputs, opset=opset, **form) for form in forms or [{}]))


def test_each_form_agrees_with_stock(core, device, tmp_path):
    choices = itertools.product(MODES, PADDINGS, [True, False])
    forms = [{"mode": mode, "padding_mode": padding, "align_corners": aligned} for mode, padding, aligned in choices]
    inputs = [random(2, 3, 9, 14), 2.5 * random(2, 5, 7, 2, seed=1)]
    parameters, path = [ops.parameter(each.shape, F) for each in inputs], tmp_path / "model.xml"
    ov.save_model(ov.Model([ops.grid_sample(*parameters, form) for form in forms], parameters), path)
    results = core.compile_model(path, device)(inputs).to_tuple()
    for form, got, right in zip(forms, results, openvino_outputs(path, enumerate(inputs)), strict=True):
        np.testing.assert_allclose(got, right, atol=2e-5, err_msg=str(form))


def test_coordinates_that_are_not_finite_and_an_empty_batch(core, device, tmp_path):
    model = core.compile_model(sampler(tmp_path, *({"padding_mode": padding} for padding in PADDINGS)), device)
    image, grid = F([[[[1, 2, 3]]]]), F([[[[np.nan, 0], [np.inf, 0], [-1e30, 0], [0, 0]]]])
    results = np.reshape(model([image, grid]).to_tuple(), [3, 4])
    np.testing.assert_array_equal(results, [[np.nan, 0, 0, 2], [np.nan, 3, 1, 2], [np.nan, np.nan, np.nan, 2]])
    assert model([image[:0], grid[:0]])[0].shape == (0, 1, 1, 4)
    with pytest.raises(RuntimeError, match="has no pixel to sample"):
        model([image[..., :0], grid])
    with pytest.raises(RuntimeError, match=r"it takes data \[N,C,H,W\]"):
        model([np.tile(image, [2, 1, 1, 1]), grid])


@pytest.mark.parametrize(
    ("layer", "words"),
    [
        ({"data": "1,1,2,2,2"}, "it takes data"),
        ({"grid": "1,2,2,3"}, "it takes data"),
        ({"data_type": "i32"}, "i32"),
        ({"opset": 8}, "unknown op"),
    ],
)
def test_a_layer_that_does_not_fit_is_refused(core, tmp_path, layer, words):
    with pytest.raises(RuntimeError, match=words):
        core.compile_model(sampler(tmp_path, **layer), "cpu")
