"""Ranks sentences by their similarity to a query with an int4 all-MiniLM-L6-v2, and shows the kernels that ran."""

import argparse
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np

from tools import keel_cli, minilm, tiny_encoder
from tools.keel_cli import Array, Inputs

QUERY = "Why does my model give NaN in half precision?"
SENTENCES = [
    "The keel keeps a sailing boat from tipping over.",
    "Activations above 65504 overflow 16-bit floats, and the network outputs NaN.",
    "Simmer the onions for twenty minutes before adding the stock.",
    "Quantising the weights to four bits makes a neural model smaller.",
    "The night train to Vienna leaves at half past nine.",
    "Mixed precision training keeps its sums in 32-bit floats to stay stable.",
]


def prepare(texts: list[str]) -> tuple[Path, Inputs]:
    try:
        inputs = minilm.tokenize(texts)
        path = minilm.make_ir("int4")
        print("Model: all-MiniLM-L6-v2, with int4 weights", flush=True)
        return path, inputs
    except minilm.HubUnreachableError as error:
        print(f"The model hub cannot be reached ({error}).")
        print("Model: a small generated one. Its weights are random, so it sees only shared words.", flush=True)
        model = minilm.compress(tiny_encoder.make_model(), "int4")
        return minilm.save(model, minilm.models_folder() / "tiny-int4.xml"), tiny_encoder.tokenize(texts)


def embed(model: Path, inputs: Inputs, device: str) -> Array:
    """The mean over each sentence's tokens, with length 1."""
    tokens = keel_cli.run(model, inputs, "--device", device)[0]
    sums = (tokens * inputs["attention_mask"][..., None]).sum(axis=1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev demo", description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--query", default=QUERY)
    parser.add_argument("--sentence", action="append", help="a sentence to rank; give it once for each")
    options = parser.parse_args()
    sentences = options.sentence or SENTENCES

    model, inputs = prepare([options.query, *sentences])
    bench = keel_cli.command("bench", model, inputs, "--device", options.device)
    vectors = embed(model, inputs, bench["device"])
    print(f"\n{options.query}")
    for score, sentence in sorted(zip(vectors[1:] @ vectors[0], sentences, strict=True), reverse=True):
        print(f"  {score:6.3f}  {sentence}")

    line = "  {:>5}  {:>6}  {:6}  {:32}  {:4} {:4} {}"
    print("\n" + line.format("steps", "ms", "device", "kernel", "acc", "src", "store"))
    kinds = [tuple(step[key] for key in ("device", "kernel", "acc", "src", "store")) for step in bench["steps"]]
    for kind, count in Counter(kinds).most_common():
        milliseconds = sum(step["ms"] for step, each in zip(bench["steps"], kinds, strict=True) if each == kind)
        print(line.format(count, f"{milliseconds:.2f}", *kind))
    print(f"\n{inputs['input_ids'].size} tokens in {bench['median_ms']:.1f} ms")
    print(f"For each step and its reasons: . build/env && keel explain {model} --why")


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as failure:
        # keel has already said why.
        sys.exit(failure.returncode)
