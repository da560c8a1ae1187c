"""The whole applications of examples/, from a file in to a file out."""

import json
import os
import re
import shutil
import subprocess
import sys
import wave
from pathlib import Path

import av
import matplotlib.cbook
import numpy as np
import pytest
from PIL import Image
from real_inputs import LEAST_SHARE_ON_DEVICE

EXAMPLES = Path(__file__).parents[2] / "examples"
TEXT = "Good morning, my friend. We will walk to the river, and then go home."


def start(name, *words, **variables):
    line = [sys.executable, EXAMPLES / f"{name}.py", *words]
    return subprocess.run(line, capture_output=True, text=True, env=os.environ | variables, check=False)


@pytest.fixture(scope="module")
def run(opencl, cache, tmp_path_factory):
    def on_device(name, *words):
        notes = tmp_path_factory.mktemp("steps")
        done = start(name, *words, KEEL_DEVICE=opencl, KEEL_SET=f"CACHE_DIR={cache} KEEL_EXPLAIN_DIR={notes}")
        assert done.returncode == 0, done.stderr
        assert not any(json.loads(file.read_text())["left"] for file in notes.glob("regions-*.json"))
        steps = [step for file in notes.glob("steps-*.json") for step in json.loads(file.read_text())["steps"]]
        assert np.mean([step["device"] == opencl for step in steps]) >= LEAST_SHARE_ON_DEVICE
        return done.stdout

    return on_device


@pytest.fixture
def piper(exported, require):
    require(shutil.which("espeak-ng"), "espeak-ng is not installed")
    return exported("piper-onnx") / "en_US-ljspeech-medium.onnx"


def words_of(text):
    return re.findall(r"\w+", text.lower())


def test_piper_writes_a_wav_file_in_a_voice_from_the_hub(run, piper, tmp_path):
    run("speak", TEXT, tmp_path / "speech.wav")
    with wave.open(str(tmp_path / "speech.wav")) as sound:
        assert (sound.getnchannels(), sound.getsampwidth(), sound.getframerate()) == (1, 2, 22050)
        assert 3 < sound.getnframes() / 22050 < 9


def test_whisper_hears_what_piper_said_twice_in_a_long_stereo_recording(run, exported, piper, tmp_path):
    # With no noise, the voice says the same in every run.
    settings = json.loads(Path(f"{piper}.json").read_text())
    settings["inference"] |= {"noise_scale": 0, "noise_w": 0}
    (tmp_path / "voice.onnx.json").write_text(json.dumps(settings))
    (tmp_path / "voice.onnx").symlink_to(piper)
    run("speak", TEXT, tmp_path / "speech.wav", "--voice", tmp_path / "voice.onnx")
    with wave.open(str(tmp_path / "speech.wav")) as sound:
        said = np.frombuffer(sound.readframes(-1), np.int16)
    # The second time crosses the end of the first 30 seconds.
    samples = np.concatenate([said, np.zeros(28 * 22050 - len(said), np.int16), said])
    frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
    frame.sample_rate = 22050
    with av.open(tmp_path / "memo.m4a", "w") as file:
        stream = file.add_stream("aac", 44100, layout="stereo")
        file.mux([*stream.encode(frame), *stream.encode(None)])
    assert words_of(run("transcribe", exported("whisper-onnx"), tmp_path / "memo.m4a")) == 2 * words_of(TEXT)


def test_detr_finds_a_person_in_a_photo_that_is_stored_on_its_side(run, exported, tmp_path):
    upright = Image.open(matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    tags = Image.Exif()
    tags[Image.ExifTags.Base.Orientation] = 6
    upright.rotate(90, expand=True).save(tmp_path / "photo.jpg", exif=tags, quality=95)
    # The hub's repositories keep the model in a folder of its own.
    folder = tmp_path / "model"
    shutil.copytree(exported("detr-onnx"), folder, ignore=shutil.ignore_patterns("*.onnx"))
    (folder / "onnx").symlink_to(exported("detr-onnx"))

    printed = run("detect", folder, tmp_path / "photo.jpg", tmp_path / "boxes.png", "--least-score=0.7")
    boxes = {label: json.loads(box) for label, box in re.findall(r"%  (.+)  (\[.+\])", printed)}
    assert set(boxes) == {"person", "tie"}
    left, top, right, bottom = boxes["tie"]
    assert 200 < left < right < 350
    assert 400 < top < bottom < 560
    drawn = Image.open(tmp_path / "boxes.png")
    assert drawn.size == upright.size
    assert drawn.getpixel((left, bottom)) == (255, 0, 0)


@pytest.mark.parametrize(
    ("name", "words", "cause"),
    [
        ("transcribe", ["FOLDER", "TEXT"], "Invalid data"),
        ("transcribe", ["FOLDER", "absent.wav"], "No such file"),
        ("detect", ["FOLDER", "TEXT", "boxes.png"], "cannot identify image"),
        ("detect", ["FOLDER", "TEXT", "TEXT"], "would replace the picture"),
        ("speak", ["Hello", "out.wav", "--voice=absent.onnx"], "is no file"),
    ],
)
def test_bad_input_gets_a_message(tmp_path, name, words, cause):
    (tmp_path / "notes").write_text("Neither a sound nor a picture.")
    done = start(name, *({"FOLDER": tmp_path, "TEXT": tmp_path / "notes"}.get(word, word) for word in words))
    assert done.returncode != 0
    assert cause in done.stderr
    assert "Traceback" not in done.stderr
