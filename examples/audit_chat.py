"""Audits a chat model on a prompt and its first greedy steps, under a half-precision GPU's settings."""

import argparse
import sys
from pathlib import Path

import keel
from tokenizers import Tokenizer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="from optimum-cli, or from ./dev export smollm2-int4")
parser.add_argument("prompt", help="as the model should see it, with any chat template applied")
parser.add_argument("--steps", type=int, default=8)
parser.add_argument("--device", default="AUTO")
parser.add_argument("--plan-out", type=Path)
parser.add_argument("--html", type=Path)
options = parser.parse_args()

ids = Tokenizer.from_file(str(options.folder / "tokenizer.json")).encode(options.prompt).ids
report = keel.audit(
    options.folder / "openvino_model.xml",
    {"input_ids": [ids]},
    options.device,
    half=True,
    steps=options.steps,
    plan_out=options.plan_out,
    html=options.html,
)
print(report)
sys.exit(0 if report.repaired or not report.first_fault else 1)
