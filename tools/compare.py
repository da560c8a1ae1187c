"""Keel against OpenVINO's CPU plugin, llama.cpp's CPU backend, ONNX Runtime's, tinygrad and OpenCV."""

import argparse
import os
import sys
from collections.abc import Callable
from functools import partial

import keel

from tools import (
    compare_cold,
    compare_encoders,
    compare_genai,
    compare_large,
    compare_llama,
    compare_models,
    compare_onnx,
    compare_provider,
    compare_quantised,
    compare_recurrent,
    compare_routes,
    compare_server,
    exports,
    llama,
)
from tools.onnx_workloads import WORKLOADS
from tools.turns import IN_F32

# At its defaults Keel quantises activations in these rows. OpenVINO does so only on some processors.
QUANTISING_ROWS: dict[str, Callable[..., None]] = {
    "layers": compare_encoders.layers,
    "minilm": compare_encoders.encoder,
    "chat": compare_models.chat,
    "routes-minilm": compare_routes.encoder,
    "routes-chat": compare_routes.chat,
}
ROWS: dict[str, Callable[[str, int], None]] = {
    **{name: partial(row, config={}) for name, row in QUANTISING_ROWS.items()},
    **{f"{name}-f32": partial(row, config=IN_F32) for name, row in QUANTISING_ROWS.items()},
    "load": compare_models.load,
    "cold": compare_cold.first_result,
    "cold-lengths": compare_cold.later_lengths,
    "memory": compare_models.memory,
    "context": compare_models.context,
    "vit": partial(compare_models.classifier, "ViT f32", "vit-fp32"),
    "resnet": partial(compare_models.classifier, "ResNet-50 f32", "resnet-fp32"),
    "mobilenet": partial(compare_models.classifier, "MobileNetV3 f32", "mobilenet-onnx", file="model.onnx"),
    "resnet-int8": compare_quantised.resnet,
    "onnx-int8": compare_quantised.encoder,
    "provider": compare_provider.encoder,
    "onnx-chat": compare_genai.in_sessions,
    "genai": compare_genai.under_genai,
    "llama": compare_llama.speed,
    "llama-mamba2": compare_recurrent.mamba2,
    "llama-delta-net": compare_recurrent.delta_net,
    "llama-types": compare_llama.weight_types,
    "llama-memory": compare_llama.memory,
    "llama-server": compare_server.busy,
    "llama-1b-prompt": compare_large.prompt,
    "llama-1b-long-prompt": compare_large.long_prompt,
    "llama-1b-generation": compare_large.generation,
    "llama-1b-read": compare_large.against_a_read,
    "llama-1b-memory": compare_large.memory,
}
# Programs that are built ahead count towards these.
AT_THE_DEFAULTS = ("load", "memory", "context", "llama-memory", "llama-1b-memory")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev compare", description=__doc__)
    names = [*ROWS, *compare_onnx.ROWS]
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(names)}; all by default")
    parser.add_argument("--device", default="cl:0")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--models", nargs="+", choices=WORKLOADS, help=f"for {', '.join(compare_onnx.ROWS)}")
    options = parser.parse_args()
    build_ahead = os.environ.get("KEEL_BUILD_AHEAD")
    rows = ROWS | {name: partial(row, options.models or list(WORKLOADS)) for name, row in compare_onnx.ROWS.items()}
    if unknown := set(options.rows) - set(names):
        parser.error(f"there is no row {min(unknown)}: use {', '.join(names)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    try:
        for row in options.rows or names:
            print(f"{row}: both sides in f32" if row.endswith("-f32") else row, flush=True)
            # With NO, a warm-up turn leaves every program built. The rows of a cold start take it out again.
            os.environ["KEEL_BUILD_AHEAD"] = build_ahead or ("BACKGROUND" if row in AT_THE_DEFAULTS else "NO")
            rows[row](options.device, options.rounds)
    except (keel.Error, exports.ExportError, llama.LlamaError) as error:
        sys.exit(f"dev: {error}")


if __name__ == "__main__":
    main()
