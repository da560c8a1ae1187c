"""Draws a box around each thing in a picture, with DETR on Keel inside ONNX Runtime."""

import argparse
import json
import os
import sys
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_keel as ep
from huggingface_hub import snapshot_download
from PIL import Image, ImageDraw, ImageFont, ImageOps

FILES = ["config.json", "preprocessor_config.json", "model.onnx", "onnx/model.onnx"]


def session_options() -> Any:
    """For the best device, or for the one that KEEL_DEVICE names."""
    ort.register_execution_provider_library("keel", ep.get_library_path())
    options = ort.SessionOptions()
    options.add_provider_for_devices(
        [each for each in ort.get_ep_devices() if each.ep_name == ep.get_ep_name()][:1], {}
    )
    return options


def read_picture(path: Path) -> Any:
    """Upright as a viewer shows it, in 8-bit colour, and on white where it is transparent."""
    picture = ImageOps.exif_transpose(Image.open(path))
    if picture.mode.startswith("I"):
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA")).convert("RGB")


def pixels_of(picture: Any, scaling: dict[str, Any]) -> Any:
    size = scaling["size"]
    scale = min(size["shortest_edge"] / min(picture.size), size["longest_edge"] / max(picture.size))
    resized = picture.resize([max(1, round(side * scale)) for side in picture.size], Image.Resampling.BILINEAR)
    pixels = (np.asarray(resized) / 255 - scaling["image_mean"]) / scaling["image_std"]
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)


def detect(folder: Path, picture: Any) -> list[tuple[float, str, list[int]]]:
    """The score, the label and the corners of each box, best first."""
    labels = json.loads((folder / "config.json").read_text())["id2label"]
    inputs = {"pixel_values": pixels_of(picture, json.loads((folder / "preprocessor_config.json").read_text()))}
    model = folder / "model.onnx" if (folder / "model.onnx").exists() else folder / "onnx/model.onnx"
    session = ort.InferenceSession(model, session_options(), enable_fallback=0)
    # Some exports take a mask of the padding, at a size of their own.
    for port in session.get_inputs():
        if port.name == "pixel_mask":
            sizes = zip(port.shape, inputs["pixel_values"][:, 0].shape, strict=True)
            inputs[port.name] = np.ones([stated if isinstance(stated, int) else own for stated, own in sizes], np.int64)
    (logits,), (boxes,) = session.run(["logits", "pred_boxes"], inputs)

    odds = np.exp(logits - logits.max(1, keepdims=True))
    # The last class stands for no object.
    scores = (odds / odds.sum(1, keepdims=True))[:, :-1]
    centres, halves = boxes[:, :2], boxes[:, 2:] / 2
    corners = np.hstack([centres - halves, centres + halves]).clip(0, 1) * (2 * picture.size)
    found = zip(scores.max(1), scores.argmax(1), corners.round().astype(int).tolist(), strict=True)
    return sorted(((float(score), labels[str(index)], box) for score, index, box in found), reverse=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="Optimum's ONNX export: a repository of the hub, or a folder")
    parser.add_argument("picture", type=Path)
    parser.add_argument("output", type=Path, help="the picture with its boxes")
    parser.add_argument("--least-score", type=float, default=0.9)
    options = parser.parse_args()
    if options.output.exists() and options.output.samefile(options.picture):
        parser.error("the output would replace the picture")
    if options.output.suffix.lower() not in Image.registered_extensions():
        parser.error(f"the name {options.output} tells no format of picture")

    picture = read_picture(options.picture)
    folder = options.model if os.path.isdir(options.model) else snapshot_download(options.model, allow_patterns=FILES)
    found = [each for each in detect(Path(folder), picture) if each[0] >= options.least_score]
    pen, line = ImageDraw.Draw(picture), max(2, max(picture.size) // 300)
    for score, label, box in found:
        print(f"{score:6.1%}  {label}  {box}")
        pen.rectangle(box, outline="red", width=line)
        place = (box[0] + 2 * line, box[1] + 2 * line)
        pen.text(place, label, "white", ImageFont.load_default(8 * line), stroke_width=1, stroke_fill="black")
    picture.save(options.output)


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError) as error:
        sys.exit(f"detect: {error}")
