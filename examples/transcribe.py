"""Prints what is said in a sound or video file, with Whisper on Keel inside ONNX Runtime."""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import av
import numpy as np
import onnxruntime as ort
import onnxruntime_ep_keel as ep
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

PARTS = ["encoder_model.onnx", "decoder_model.onnx", "decoder_with_past_model.onnx"]
FILES = ["*.json", *(f"*{part}{data}" for part in PARTS for data in ("", "_data"))]
RATE, FRAME, HOP = 16000, 400, 160
WINDOW = 30 * RATE
SILENCE = 1e-4


def session_options() -> Any:
    """For the best device, or for the one that KEEL_DEVICE names."""
    ort.register_execution_provider_library("keel", ep.get_library_path())
    options = ort.SessionOptions()
    options.add_provider_for_devices(
        [each for each in ort.get_ep_devices() if each.ep_name == ep.get_ep_name()][:1], {}
    )
    return options


def read_sound(path: Path) -> Any:
    """Any format, rate and number of channels."""
    with path.open("rb") as file, av.open(file) as container:
        if not container.streams.audio:
            raise ValueError(f"{path} has no sound")
        mono = av.AudioResampler("flt", "mono", RATE)
        frames = [each for frame in container.decode(audio=0) for each in mono.resample(frame)] + mono.resample(None)
        return np.concatenate([np.zeros(0, np.float32), *(frame.to_ndarray()[0] for frame in frames)])


def windows_of(sound: Any) -> Iterator[Any]:
    """Each ends at the quietest tenth of its last 8 seconds, so that no word is cut."""
    tenth, searched = RATE // 10, 8 * RATE
    while len(sound) > WINDOW:
        loudness = np.square(sound[WINDOW - searched : WINDOW]).reshape(-1, tenth).sum(1)
        end = WINDOW - searched + tenth * int(loudness.argmin()) + tenth // 2
        yield sound[:end]
        sound = sound[end:]
    yield sound


def mel_filters(count: int) -> Any:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz, or 15 mels."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / step, count + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))
    bins = np.fft.rfftfreq(FRAME, 1 / RATE)
    return np.array([np.interp(bins, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0]) for i in range(count)])


def spectrogram(sound: Any, filters: Any) -> Any:
    padded = np.pad(np.pad(sound, (0, WINDOW - len(sound))), FRAME // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, FRAME)[:WINDOW:HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(FRAME + 1)[:-1])) ** 2
    level = np.log10(np.maximum(filters @ power.T, 1e-10))
    return (np.maximum(level, level.max() - 8)[None] / 4 + 1).astype(np.float32)


class Whisper:
    def __init__(self, folder: Path) -> None:
        self.rules = json.loads((folder / "generation_config.json").read_text())
        self.filters = mel_filters(json.loads((folder / "config.json").read_text())["num_mel_bins"])
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        models = folder if (folder / PARTS[0]).exists() else folder / "onnx"
        options = session_options()
        self.encoder, self.first, self.next = (
            ort.InferenceSession(models / part, options, enable_fallback=0) for part in PARTS
        )
        device = next(each for each in ort.get_ep_devices() if each.ep_name == ep.get_ep_name())
        # A device that works in host memory has none of its own.
        memory = device.memory_info(ort.OrtDeviceMemoryType.DEFAULT)
        self.place = ("gpu", memory.device_id, memory.device_vendor_id) if memory else ()

    def decode(self, session: Any, tokens: list[int], state: dict[str, Any]) -> Any:
        """The last token's logits. The keys and values go into `state`, and stay on the device."""
        fed = tokens if session is self.first else tokens[-1:]
        state["input_ids"] = ort.OrtValue.ortvalue_from_numpy(np.array([fed], np.int64))
        binding = session.io_binding()
        for port in session.get_inputs():
            binding.bind_ortvalue_input(port.name, state[port.name])
        binding.bind_output("logits")
        for port in session.get_outputs()[1:]:
            length = len(tokens) if ".decoder." in port.name else state["encoder_hidden_states"].shape()[1]
            shape = (1, port.shape[1], length, port.shape[3])
            present = ort.OrtValue.ortvalue_from_shape_and_type(shape, np.float32, *self.place)
            binding.bind_ortvalue_output(port.name, present)
            state[port.name.replace("present", "past_key_values")] = present
        session.run_with_iobinding(binding)
        return binding.get_outputs()[0].numpy()[0, -1].copy()

    def prompt(self, language: str | None, state: dict[str, Any]) -> list[int]:
        start, last = self.rules["decoder_start_token_id"], self.rules["no_timestamps_token_id"]
        if not self.rules.get("is_multilingual"):
            return [start, last]
        languages = self.rules["lang_to_id"]
        if language is None:
            logits = self.decode(self.first, [start], state)
            chosen = max(languages.values(), key=lambda token: logits[token])
        elif (chosen := languages.get(f"<|{language}|>")) is None:
            raise ValueError(f"the model knows no language {language}: use a code such as en")
        return [start, chosen, self.rules["task_to_id"]["transcribe"], last]

    def transcribe(self, sound: Any, language: str | None) -> str:
        encoded = self.encoder.run(None, {"input_features": spectrogram(sound, self.filters)})[0]
        state = {"encoder_hidden_states": ort.OrtValue.ortvalue_from_numpy(encoded)}
        tokens = self.prompt(language, state)
        logits = self.decode(self.first, tokens, state)
        logits[self.rules["begin_suppress_tokens"]] = -np.inf
        end = self.rules["eos_token_id"]
        while len(tokens) < self.rules["max_length"]:
            logits[self.rules["suppress_tokens"]] = -np.inf
            # The tokens after that one are languages, tasks and times.
            tokens.append(int(logits[: end + 1].argmax()))
            if tokens[-1] == end:
                break
            logits = self.decode(self.next, tokens, state)
        return str(self.tokenizer.decode(tokens)).strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="Optimum's ONNX export: a repository of the hub, or a folder")
    parser.add_argument("sound", type=Path)
    parser.add_argument("--language", help="a code such as en. By default it is detected")
    options = parser.parse_args()

    sound = read_sound(options.sound)
    folder = options.model if os.path.isdir(options.model) else snapshot_download(options.model, allow_patterns=FILES)
    whisper = Whisper(Path(folder))
    for window in windows_of(sound):
        # Whisper makes words up where there is no sound at all.
        if np.abs(window).max(initial=0) > SILENCE:
            print(whisper.transcribe(window, options.language), flush=True)


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError, av.FFmpegError) as error:
        sys.exit(f"transcribe: {error}")
