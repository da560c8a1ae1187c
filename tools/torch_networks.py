"""Exports a network with torch.onnx. It runs in the exporter's environment: torch_networks.py NETWORK FILE.

torchvision's weights are not on the hub. So the SSD and the segmentation net have seeded random weights, and their
outputs mean nothing, though they are of the usual size.
"""

import sys
from typing import Any

import torch

OPSET = 17
Network = tuple[Any, dict[str, Any], list[str]]


def pictures(count: int, side: int) -> Any:
    """Noise with structure at every scale, between 0 and 1."""
    layers = [torch.rand(count, 3, cells, cells) for cells in (2, 5, 12, 40, side)]
    return sum(torch.nn.functional.interpolate(layer, side, mode="bilinear") for layer in layers) / len(layers)


def calibrated(model: Any, side: int) -> Any:
    """Measures each batch norm's statistics. Without that, random weights give activations that vanish."""
    for module in model.eval().modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            # A bias keeps most units in their linear range, or the depth would magnify each rounding error.
            module.bias.uniform_(0.5, 1.5)
            module.momentum = 1.0
            module.train()
    model(pictures(8, side))
    return model.eval()


def mobilenet() -> Network:
    import timm

    model = timm.create_model("mobilenetv3_large_100.ra_in1k", pretrained=True, exportable=True)
    return model.eval(), {"pixel_values": pictures(1, 224)}, ["logits"]


def segmentation() -> Network:
    from torchvision.models.segmentation import lraspp_mobilenet_v3_large

    model = calibrated(lraspp_mobilenet_v3_large(weights_backbone=None), 256)
    return model, {"pixel_values": pictures(1, 512)}, ["logits"]


def ssd() -> Network:
    from torchvision.models.detection import ssdlite320_mobilenet_v3_large

    model = calibrated(ssdlite320_mobilenet_v3_large(weights_backbone=None, score_thresh=0.05), 320)
    # As in a trained detector, most boxes are background, and the scores of the rest lie well apart.
    for block in model.head.classification_head.module_list:
        last = block[-1]
        last.weight.normal_(0, 2 / last.in_channels**0.5)
        last.weight -= last.weight.mean(1, keepdim=True)
        last.bias.view(-1, model.head.classification_head.num_columns)[:, 0] = 9
    return model, {"images": pictures(1, 320)}, ["boxes", "scores", "labels"]


def unet() -> Network:
    from diffusers import UNet2DModel

    model = UNet2DModel.from_pretrained("google/ddpm-cifar10-32")
    return model.eval(), {"sample": torch.randn(1, 3, 32, 32), "timestep": torch.tensor([500])}, ["noise"]


def main() -> None:
    network, file = sys.argv[1:]
    torch.manual_seed(0)
    with torch.no_grad():
        model, inputs, outputs = {each.__name__: each for each in (mobilenet, segmentation, ssd, unet)}[network]()
        names = {"input_names": list(inputs), "output_names": outputs}
        torch.onnx.export(model, tuple(inputs.values()), file, opset_version=OPSET, dynamo=False, **names)


if __name__ == "__main__":
    main()
