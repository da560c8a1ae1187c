"""How each ONNX model of the tests and the comparisons is made: from the hub, or by the exporter that its users run."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tools import exporter

PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def download(repository: str, files: list[str], folder: Path) -> None:
    """The files lie side by side, wherever the repository has them."""
    from huggingface_hub import hf_hub_download

    for file in files:
        try:
            found = hf_hub_download(repository, file)
        except Exception as error:
            # The hub's client raises the errors of whichever HTTP library it was built on.
            raise exporter.ExportError(f"{type(error).__name__} for {file} of {repository}") from error
        shutil.copyfile(found, folder / Path(file).name)


def by_optimum(repository: str, task: str, folder: Path) -> None:
    python, older = exporter.programs() / "python", exporter.cache() / "exporter/optimum-onnx"
    exporter.install("optimum-onnx", "installing optimum-onnx, once", "--no-deps", "--upgrade", "--target", older)
    call = "import sys, optimum.exporters.onnx as e; e.main_export(*sys.argv[1:], do_validation=False)"
    doing = f"exporting {repository} to ONNX, once: about a minute"
    exporter.run(doing, python, "-c", call, repository, folder, task, PYTHONPATH=str(older))


def by_genai(repository: str, folder: Path) -> None:
    options = ["--model_name", repository, "--precision", "int4", "--execution_provider", "cpu"]
    places = ["--output", str(folder), "--cache_dir", str(folder.parent / "scratch")]
    builder = [str(exporter.programs() / "python"), "-m", "onnxruntime_genai.models.builder"]
    doing = f"building {repository} with GenAI's model builder, once: about a minute"
    exporter.run(doing, *builder, *options, *places, "--extra_options", "hf_token=false")


def by_torch(network: str, folder: Path) -> None:
    script = Path(__file__).with_name("torch_networks.py")
    doing = f"exporting {network} to ONNX with PyTorch, once"
    exporter.run(doing, exporter.programs() / "python", "-P", script, network, folder / "model.onnx")


MODELS: dict[str, Callable[[Path], None]] = {
    "smollm2-onnx": partial(by_genai, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "minilm-onnx": partial(
        download, "Xenova/all-MiniLM-L6-v2", ["onnx/model.onnx", "onnx/model_quantized.onnx", "tokenizer.json"]
    ),
    "piper-onnx": partial(download, "rhasspy/piper-voices", [PIPER_VOICE, f"{PIPER_VOICE}.json"]),
    "kokoro-onnx": partial(download, "onnx-community/Kokoro-82M-v1.0-ONNX", ["onnx/model.onnx", "tokenizer.json"]),
    "resnet-onnx": partial(by_optimum, "microsoft/resnet-50", "image-classification"),
    "detr-onnx": partial(by_optimum, "facebook/detr-resnet-50", "object-detection"),
    "whisper-onnx": partial(by_optimum, "openai/whisper-tiny", "automatic-speech-recognition-with-past"),
    "wav2vec2-onnx": partial(by_optimum, "facebook/wav2vec2-base-960h", "automatic-speech-recognition"),
    "t5-onnx": partial(by_optimum, "google-t5/t5-small", "text2text-generation-with-past"),
    **{f"{network}-onnx": partial(by_torch, network) for network in ("mobilenet", "segmentation", "ssd", "unet")},
}
