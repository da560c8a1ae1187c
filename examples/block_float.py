"""Plots a text encoder's error against the mantissa width and block size of its weights, for both underflow rules."""

import argparse
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import keel
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from tokenizers import Tokenizer

TEXT = "The keel is the backbone of a ship. It runs from the bow to the stern, and the hull is built on it."
RULES = ("round", "flush")


def matrices(xml: Path, weights: NDArray[np.uint8]) -> list[NDArray[np.float32]]:
    """Views of the f32 matrices in an IR's weights."""
    found = {}
    for data in ElementTree.parse(xml).iterfind("layers/layer[@type='Const']/data[@element_type='f32']"):
        if data.attrib["shape"].count(",") == 1:
            start, shape = int(data.attrib["offset"]), [int(size) for size in data.attrib["shape"].split(",")]
            found[start] = weights[start : start + int(data.attrib["size"])].view(np.float32).reshape(shape)
    return list(found.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="an f32 export, such as that of ./dev export minilm-fp32")
    parser.add_argument("picture", type=Path)
    parser.add_argument("--bits", type=int, nargs="+", default=[3, 4, 5, 6, 8, 10])
    parser.add_argument("--blocks", type=int, nargs="+", default=[2, 8, 32, 128])
    parser.add_argument("--device", default="AUTO")
    options = parser.parse_args()

    core, xml = keel.Core(), options.folder / "openvino_model.xml"
    tokenizer = Tokenizer.from_file(str(options.folder / "tokenizer.json"))
    tokenizer.no_padding()
    ids = np.array([tokenizer.encode(TEXT).ids])
    known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    inputs = {port.any_name: known[port.any_name] for port in core.read_model(xml).inputs}
    right = core.compile_model(xml, options.device)(inputs)[0]

    def error(bits: int, block: int, rule: str) -> float:
        weights, zeroed = np.fromfile(xml.with_suffix(".bin"), np.uint8), 0
        for matrix in (rounded := matrices(xml, weights)):
            matrix[:], underflows = keel.bfp_quantize(matrix, bits, block, rule, options.device)
            zeroed += underflows
        with tempfile.TemporaryDirectory() as folder:
            weights.tofile(file := Path(folder) / "weights.bin")
            output = core.compile_model(core.read_model(xml, file), options.device)(inputs)[0]
        relative = float(np.linalg.norm(output - right) / np.linalg.norm(right))
        share = zeroed / sum(matrix.size for matrix in rounded)
        print(f"{rule}  {bits:2} bits  block {block:3}  error {relative:.4f}  underflows {share:.1%}", flush=True)
        return relative

    figure = Figure(figsize=(8, 3.2), layout="constrained")
    for axes, rule in zip(figure.subplots(1, 2, sharey=True), RULES, strict=True):
        for block in options.blocks:
            axes.semilogy(
                options.bits, [error(bits, block, rule) for bits in options.bits], "o-", label=f"block {block}"
            )
        axes.set(title=f'underflow="{rule}"', xlabel="bits of a mantissa, with its sign")
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("relative error of the output")
    figure.axes[1].legend()
    figure.savefig(options.picture, dpi=100)


if __name__ == "__main__":
    main()
