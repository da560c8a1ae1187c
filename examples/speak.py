"""Speaks a text into a WAV file, with a Piper voice on Keel inside ONNX Runtime. espeak-ng makes the phonemes."""

import argparse
import json
import os
import re
import subprocess
import sys
import textwrap
import unicodedata
import wave
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_keel as ep
from huggingface_hub import hf_hub_download

PAUSE_SECONDS = 0.2
# The voice's attention is quadratic in the length of a sentence.
LONGEST_SENTENCE = 400


def session_options() -> Any:
    """For the best device, or for the one that KEEL_DEVICE names."""
    ort.register_execution_provider_library("keel", ep.get_library_path())
    options = ort.SessionOptions()
    options.add_provider_for_devices(
        [each for each in ort.get_ep_devices() if each.ep_name == ep.get_ep_name()][:1], {}
    )
    return options


def find_voice(voice: str) -> tuple[Path, Any]:
    """The model, and its settings."""
    files = [voice, f"{voice}.json"]
    if not os.path.isfile(voice):
        name = re.fullmatch(r"(([a-z]+)_[A-Z]+)-(\w+)-(\w+)", voice)
        if name is None:
            raise ValueError(f"{voice} is no file, and no name like en_US-ljspeech-medium")
        place = f"{name[2]}/{name[1]}/{name[3]}/{name[4]}"
        files = [hf_hub_download("rhasspy/piper-voices", f"{place}/{voice}.{end}") for end in ("onnx", "onnx.json")]
    return Path(files[0]), json.loads(Path(files[1]).read_text(encoding="utf-8"))


def sentences_of(text: str) -> list[str]:
    parts = re.split(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b[DM]r\.)(?<!\bMrs\.)\s+|\n\s*\n", text)
    return [line for part in parts for line in textwrap.wrap(part, LONGEST_SENTENCE)]


def phonemes_of(sentence: str, language: str) -> str:
    """espeak-ng drops the punctuation, by which the voice sets its pauses and its tune."""
    clauses = []
    for words, mark in re.findall(r"(.+?)([,;:](?= )|[.!?]*$)", sentence):
        line = ["espeak-ng", "-q", "--ipa", "-b", "1", "-v", language, "--stdin"]
        spoken = subprocess.run(line, input=words, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
        # A word of another language comes between the names of both, in brackets.
        if sounds := re.sub(r"\([a-z-]+\)", "", spoken).split():
            clauses.append(" ".join(sounds) + mark[:1])
    return unicodedata.normalize("NFD", " ".join(clauses))


def speak(session: Any, settings: Any, phonemes: str, speaker: int) -> Any:
    table = settings["phoneme_id_map"]
    symbols = "_".join(["^", *(symbol for symbol in phonemes if symbol in table), "$"])
    ids = [each for symbol in symbols for each in table[symbol]]
    scales = [settings["inference"][name] for name in ("noise_scale", "length_scale", "noise_w")]
    inputs = {
        "input": np.array([ids], np.int64),
        "input_lengths": np.array([len(ids)], np.int64),
        "scales": np.array(scales, np.float32),
    }
    if settings["num_speakers"] > 1:
        inputs["sid"] = np.array([speaker], np.int64)
    return session.run(None, inputs)[0].ravel()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", help="or - for the standard input")
    parser.add_argument("output", type=Path, help="the WAV file")
    parser.add_argument(
        "--voice",
        default="en_US-ljspeech-medium",
        help="a name in the hub's rhasspy/piper-voices, or an .onnx file that has its .onnx.json beside it",
    )
    parser.add_argument("--speaker", type=int, default=0, help="for a voice that has several")
    options = parser.parse_args()

    model, settings = find_voice(options.voice)
    if not 0 <= options.speaker < settings["num_speakers"]:
        parser.error(f"the voice's speakers are 0 to {settings['num_speakers'] - 1}")
    text = sys.stdin.read() if options.text == "-" else options.text
    sentences = [
        each for sentence in sentences_of(text) if (each := phonemes_of(sentence, settings["espeak"]["voice"]))
    ]
    if not sentences:
        parser.error("the text has nothing to say")

    session = ort.InferenceSession(model, session_options(), enable_fallback=0)
    rate = settings["audio"]["sample_rate"]
    pause = np.zeros(int(PAUSE_SECONDS * rate), np.float32)
    sound = np.concatenate(
        [part for each in sentences for part in (speak(session, settings, each, options.speaker), pause)]
    )
    with options.output.open("wb") as file, wave.open(file, "wb") as output:
        output.setparams((1, 2, rate, len(sound), "NONE", ""))
        output.writeframes((sound.clip(-1, 1) * 32767).astype(np.int16).tobytes())
    print(f"{options.output}: {len(sound) / rate:.1f} s")


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"speak: {error}")
