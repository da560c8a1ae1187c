"""Shows flan-t5-small's encoder failing in half precision, finds the cause, and repairs it."""

import argparse
import sys
from pathlib import Path

import keel
import numpy as np
from tokenizers import Tokenizer

from tools import exports
from tools.demo_chat import run_demo
from tools.keel_cli import Array

HALF_GPU = {"INFERENCE_PRECISION_HINT": "f16", "KEEL_NARROWEST": "YES"}
TEXT = "Translate to German: The keel is the backbone of a ship, and the rest of the hull is built on it."
OUTPUT = Path(__file__).parent.parent / "build/audit"


def show(title: str, output: Array, right: Array) -> None:
    ours, theirs = (rows - rows.mean(axis=-1, keepdims=True) for rows in (output[0], right[0]))
    cosine = ((ours * theirs).sum(axis=-1) / np.linalg.norm(ours, axis=-1) / np.linalg.norm(theirs, axis=-1)).min()
    values = " ".join(f"{value:8.4f}" for value in output[0, 0, :5])
    print(f"{title:24}{values} ...  worst cosine to f32: {cosine:.5f}", flush=True)


def demonstrate(device: str, text: str) -> bool:
    core = keel.Core()
    print(f"Model: flan-t5-small's encoder\nDevice: {core.get_property(device, 'FULL_DEVICE_NAME')}\n", flush=True)
    folder = exports.export("t5-fp32")
    model = core.read_model(folder / "openvino_encoder_model.xml")
    ids = np.array([Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    right = core.compile_model(model, device)(inputs)[0]
    show("In f32", right, right)
    show("In half", core.compile_model(model, device, HALF_GPU)(inputs)[0], right)

    print("\nAuditing. The first time, this builds kernels for about a minute.\n", flush=True)
    plan, page = OUTPUT / "plan.json", OUTPUT / "report.html"
    report = keel.audit(model, inputs, device, HALF_GPU, plan_out=plan, html=page, core=core)
    print(f"{report}\nThe page is {page}.\n")
    if report.repaired:
        show(
            "In half, with the plan",
            core.compile_model(model, device, {**HALF_GPU, "KEEL_PLAN": plan})(inputs)[0],
            right,
        )
    return report.repaired or report.first_fault is None


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev demo audit", description=__doc__)
    parser.add_argument("--device", default="AUTO")
    parser.add_argument("--prompt", default=TEXT)
    options = parser.parse_args()
    return run_demo(lambda: 0 if demonstrate(options.device, options.prompt) else 1)


if __name__ == "__main__":
    sys.exit(main())
