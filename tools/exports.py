"""Exports a model to IR or to ONNX as its users would, and prints the folder."""

import argparse
import sys
from functools import partial
from pathlib import Path

from tools import exporter, onnx_exports
from tools.exporter import ExportError

__all__ = ["MODELS", "SMOLLM2", "ExportError", "export"]

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"

# The repository, and what follows --weight-format.
MODELS = {
    "smollm2-int4": (SMOLLM2, "int4 --group-size 64 --ratio 1.0"),
    "smollm2-fp16": (SMOLLM2, "fp16"),
    "gpt2-fp16": ("openai-community/gpt2", "fp16"),
    "gpt2-int8": ("openai-community/gpt2", "int8"),
    "t5-fp32": ("google/flan-t5-small", "fp32"),
    "whisper-fp32": ("openai/whisper-tiny", "fp32"),
    "minilm-fp32": ("sentence-transformers/all-MiniLM-L6-v2", "fp32"),
    "vit-fp32": ("google/vit-base-patch16-224", "fp32"),
    "resnet-fp32": ("microsoft/resnet-50", "fp32"),
}


def write_ir(repository: str, weights: str, folder: Path) -> None:
    options = ["export", "openvino", "--model", repository, "--weight-format", *weights.split(), str(folder)]
    exporter.run(f"exporting {repository} to IR, once: about a minute", exporter.programs() / "optimum-cli", *options)


def write_quantised_resnet(folder: Path) -> None:
    python, script = exporter.programs() / "python", Path(__file__).with_name("quantise_resnet.py")
    # Under CI, OpenVINO's tools send no usage reports.
    doing, quiet = "quantising ResNet-18 with NNCF, once", {"CI": "true", "NNCF_CI": "1"}
    exporter.run(doing, python, "-P", script, folder / "openvino_model.xml", **quiet)


WRITERS = onnx_exports.MODELS | {"resnet18-int8": write_quantised_resnet}


def export(name: str) -> Path:
    return exporter.kept(name, WRITERS.get(name) or partial(write_ir, *MODELS[name]))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev export", description=__doc__)
    parser.add_argument("name", choices=[*MODELS, *WRITERS])
    try:
        print(export(parser.parse_args().name))
    except ExportError as error:
        sys.exit(f"dev: {error}")


if __name__ == "__main__":
    main()
