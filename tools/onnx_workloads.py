"""One inference of each float ONNX model, with seeded inputs of a usual size, for the tests and the comparisons."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tools.exports import export

Inputs = dict[str, Any]

# "The keel is the backbone of a ship.", by espeak-ng.
PHONEMES = "ðə kˈiːl ɪz ðə bˈækboʊn əvə ʃˈɪp."  # noqa: RUF001


def noise(*shape: int) -> Any:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def aligned(array: Any) -> Any:
    """On a cache line, as the outputs of ONNX Runtime are. NumPy's own arrays are not."""
    memory = np.empty(array.nbytes + 64, np.uint8)
    copy = memory[-memory.ctypes.data % 64 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def picture(height: int, width: int) -> Inputs:
    """Stripes under a little noise."""
    rows, columns = np.indices((height, width))
    stripes = np.array([np.sin((columns + slope * rows) / period) for slope, period in ((1, 5), (-2, 17), (0.3, 60))])
    return {"pixel_values": (0.5 + 0.3 * stripes + 0.05 * noise(1, 3, height, width)).astype(np.float32)}


def tokens(length: int) -> Inputs:
    ids = np.random.default_rng(0).integers(1000, 20000, (1, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


def next_token(layers: int, heads: int, encoded: int) -> Inputs:
    """The 33rd token of an Optimum decoder, whose past lies as the last run would have left it."""
    past = {
        f"past_key_values.{layer}.{side}.{part}": aligned(noise(2, layers, 1, heads, length, 64)[index, layer] / 2)
        for side, length in (("decoder", 32), ("encoder", encoded))
        for index, part in enumerate(("key", "value"))
        for layer in range(layers)
    }
    return {"input_ids": np.array([[1234]]), **past}


def piper(folder: Path) -> Inputs:
    """Its noise is scaled by 0."""
    table = json.loads((folder / "en_US-ljspeech-medium.onnx.json").read_text())["phoneme_id_map"]
    ids = [each for symbol in "_".join(f"^{PHONEMES}$") for each in table[symbol]]
    return {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": np.array([0, 1, 0], np.float32)}


def kokoro(folder: Path) -> Inputs:
    table = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
    ids = [0, *(table[symbol] for symbol in PHONEMES), 0]
    return {"input_ids": np.array([ids]), "style": 0.1 * noise(1, 256), "speed": np.ones(1, np.float32)}


@dataclass(frozen=True)
class Workload:
    title: str
    export: str
    inputs: Callable[[Path], Inputs]
    file: str = "model.onnx"

    def load(self) -> tuple[Path, Inputs]:
        folder = export(f"{self.export}-onnx")
        return folder / self.file, self.inputs(folder)


ENCODER, DECODER = "encoder_model.onnx", "decoder_with_past_model.onnx"
WORKLOADS = {
    "minilm": Workload(
        "MiniLM, 128 tokens", "minilm", lambda _: tokens(128) | {"token_type_ids": np.zeros((1, 128), np.int64)}
    ),
    "resnet": Workload("ResNet-50", "resnet", lambda _: picture(224, 224)),
    "mobilenet": Workload("MobileNetV3", "mobilenet", lambda _: picture(224, 224)),
    "segmentation": Workload("LR-ASPP, 512 x 512", "segmentation", lambda _: picture(512, 512)),
    "ssd": Workload("SSDLite with its NMS", "ssd", lambda _: {"images": picture(320, 320)["pixel_values"]}),
    "detr": Workload("DETR, 480 x 640", "detr", lambda _: picture(480, 640)),
    "whisper": Workload("Whisper's encoder", "whisper", lambda _: {"input_features": noise(1, 80, 3000) / 2}, ENCODER),
    "whisper-token": Workload("Whisper's decoder, one token", "whisper", lambda _: next_token(4, 6, 1500), DECODER),
    "wav2vec2": Workload("wav2vec2, 3 seconds", "wav2vec2", lambda _: {"input_values": noise(1, 48000)}),
    "t5": Workload("T5's encoder, 128 tokens", "t5", lambda _: tokens(128), ENCODER),
    "t5-token": Workload(
        "T5's decoder, one token",
        "t5",
        lambda _: next_token(6, 8, 128) | {"encoder_attention_mask": np.ones((1, 128), np.int64)},
        DECODER,
    ),
    "unet": Workload("DDPM's UNet", "unet", lambda _: {"sample": noise(1, 3, 32, 32), "timestep": np.array([500])}),
    "piper": Workload("Piper, one sentence", "piper", piper, "en_US-ljspeech-medium.onnx"),
    "kokoro": Workload("Kokoro, one sentence", "kokoro", kokoro),
}


def cosine(ours: Any, theirs: Any) -> float:
    """About the mean, so that an offset that both share counts for nothing. Other shapes give 0."""
    if np.shape(ours) != np.shape(theirs):
        return 0
    first, second = (each - each.mean() for each in np.array([ours, theirs], np.float64).reshape(2, -1))
    return float(first @ second / np.sqrt((first @ first) * (second @ second)))
