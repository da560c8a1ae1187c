"""Writes ResNet-18 after nncf.quantize. It runs in the exporter's environment: quantise_resnet.py FILE.xml."""

import sys
from typing import Any

import nncf
import openvino
import timm
import torch

SHAPE = [1, 3, 224, 224]
PICTURES = 16


def picture() -> Any:
    """Noise with structure at every scale, about as large as a normalised photograph."""
    layers = [torch.randn(1, 3, cells, cells) for cells in (2, 5, 14, 56)]
    enlarged = [torch.nn.functional.interpolate(layer, SHAPE[2:], mode="bilinear") for layer in layers]
    return 0.7 * torch.stack(enlarged).sum(0).numpy()


def main() -> None:
    torch.manual_seed(0)
    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    model = openvino.convert_model(network, example_input=torch.zeros(SHAPE), input=SHAPE)
    quantised = nncf.quantize(model, nncf.Dataset([picture() for _ in range(PICTURES)]), subset_size=PICTURES)
    openvino.save_model(quantised, sys.argv[1], compress_to_fp16=False)


if __name__ == "__main__":
    main()
