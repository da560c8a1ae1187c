"""Makes IR of all-MiniLM-L6-v2 by the light route: its ONNX file, read by OpenVINO and compressed by NNCF."""

import logging
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from tools.keel_cli import Inputs

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MODES = {"int8": "int8_asym", "int4": "int4_asym", "nf4": "nf4"}
LONGEST_INPUT = 512


class HubUnreachableError(Exception):
    pass


def download(file: str) -> str:
    try:
        return str(hf_hub_download(REPOSITORY, file))
    except Exception as error:
        # The hub's client raises the errors of whichever HTTP library it was built on.
        raise HubUnreachableError(f"{type(error).__name__} for {REPOSITORY}") from error


def models_folder() -> Path:
    return Path(os.environ["KEEL_DEV_CACHE"]) / "models"


def compress(model: Any, weights: str) -> Any:
    # NNCF takes seconds to import, which a cached model does not need.
    import nncf

    nncf.set_log_level(logging.ERROR)
    return nncf.compress_weights(model, mode=nncf.CompressWeightsMode(MODES[weights]))


def save(model: Any, path: Path) -> Path:
    """The .xml comes last, so that an interrupted save is not taken for a model."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        staged = Path(folder) / path.name
        ov.save_model(model, staged, compress_to_fp16=False)
        staged.with_suffix(".bin").replace(path.with_suffix(".bin"))
        staged.replace(path)
    return path


def make_ir(weights: str) -> Path:
    """`weights` is f32, int8, int4 or nf4."""
    path = models_folder() / f"minilm-{weights}.xml"
    if path.exists():
        return path
    model = ov.Core().read_model(download("onnx/model.onnx"))
    return save(model if weights == "f32" else compress(model, weights), path)


def tokenize(sentences: list[str]) -> Inputs:
    tokenizer = Tokenizer.from_file(download("tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(LONGEST_INPUT)
    encoded = tokenizer.encode_batch(sentences)
    return {
        "input_ids": np.array([each.ids for each in encoded], np.int64),
        "attention_mask": np.array([each.attention_mask for each in encoded], np.int64),
        "token_type_ids": np.array([each.type_ids for each in encoded], np.int64),
    }
