"""An op that stock OpenVINO runs and Keel lacks."""

import numpy as np
import openvino.opset1 as first_opset

TYPE, REASON = "Interpolate", "unknown op: Keel has no Interpolate of opset1"


def lacking(image, name=None):
    """The first Interpolate, which leaves a tensor of 4 axes as it is. The size of its last must be known."""
    size = image.get_output_partial_shape(0)[3].get_length()
    return first_opset.interpolate(image, np.int64([size]), {"axes": [3], "mode": "nearest"}, name=name)
