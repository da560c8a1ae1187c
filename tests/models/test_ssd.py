"""torchvision's SSDLite with its NMS, against ONNX Runtime's CPU provider."""

import keel
import numpy as np
import onnx
from apart import apart
from onnx_models import on_host
from real_inputs import LEAST_SHARE_ON_DEVICE, share_on, waves
from spied import LIBRARY, Counts

# Each gives other counts of boxes.
PICTURES = [{"images": picture[None] * 0.2 + 0.5} for picture in waves(3, 3, 320, 320)]


def test_the_detections_are_the_hosts(core, opencl, exported, figures):
    path = exported("ssd-onnx") / "model.onnx"
    request = core.compile_model(path, opencl).create_infer_request()
    for inputs in PICTURES:
        boxes, scores, labels = request.infer(inputs).to_tuple()
        right_boxes, right_scores, right_labels = on_host(onnx.load(path), inputs)
        assert len(right_scores) > 10
        np.testing.assert_allclose(scores, right_scores, atol=1e-4)
        # Detections whose scores lie within the rounding may change places.
        fits = (labels[:, None] == right_labels) & (np.abs(boxes[:, None] - right_boxes).max(-1) < 0.05)
        assert (fits & (np.abs(scores[:, None] - right_scores) < 1e-4)).any(0).all()
    steps = request.explain()
    figures(f"{len(scores)} detections, {share_on(opencl, steps):.1%} of {len(steps)} steps on {opencl}")
    assert share_on(opencl, steps) >= LEAST_SHARE_ON_DEVICE


def costs(path, cache):
    request, found = keel.compile_model(path, "cl:0", {"CACHE_DIR": cache}).create_infer_request(), []
    for inputs in PICTURES:
        counts = Counts()
        request.infer(inputs)
        found.append((counts.launches, counts.waits, len(list(cache.rglob("*")))))
    return found


def test_the_classes_share_their_launches_and_their_wait(opencl, exported, cache, figures):
    found, _ = apart(costs, exported("ssd-onnx") / "model.onnx", cache, LD_PRELOAD=str(LIBRARY))
    launches, waits, programs = zip(*found, strict=True)
    figures(f"{launches[-1]} launches and {waits[-1]} waits on {opencl}")
    # The network has about 200 steps, and each of its 90 classes would add ten, and a wait.
    assert launches[-1] < 350
    assert waits[-1] < 20
    assert len(set(programs)) == 1
