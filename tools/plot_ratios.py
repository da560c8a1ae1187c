"""Draws the README's plot from the tables of docs/performance.md. Run it as python3 -m tools.plot_ratios."""

import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from tools.sweep_plots import BLUE, ORANGE

DOCS = Path(__file__).parent.parent / "docs"
PAGE, PLOT = DOCS / "performance.md", DOCS / "images/ratios.png"
HATCH: dict[str, Any] = {"hatch": "/////", "edgecolor": "white", "linewidth": 0}


@dataclass(frozen=True)
class Bars:
    """`rows` gives each label the text that finds its row. "A > B" is the first row with B from the one with A on."""

    heading: str
    rows: dict[str, str]
    column: str = "Ratio"
    is_narrower: bool = False  # Keel has 8-bit activations where the host has floats


def named(*names: str) -> dict[str, str]:
    return {name: name for name in names}


def suffixed(rows: dict[str, str], suffix: str) -> dict[str, str]:
    return {f"{label}, {suffix}": row for label, row in rows.items()}


def phases(model: str, first_row: str, second_row: str) -> dict[str, str]:
    return {f"{model} prompt": first_row, f"{model} decoding": f"{first_row} > {second_row}"}


INT4 = named("MiniLM int4") | phases("SmolLM2 int4", "SmolLM2", "Decoding")
COMPRESSED = named("MiniLM int8") | INT4
ONNX_MODELS = named("MiniLM", "ResNet-50", "MobileNetV3", "LR-ASPP", "SSDLite", "DETR", "wav2vec2", "DDPM", "Piper")
ONNX_MODELS |= named("Kokoro") | {"Whisper-tiny encoder": "Whisper", "Whisper-tiny decoding": "Whisper > Its decoder"}
ONNX_MODELS |= {"T5-small encoder": "T5", "T5-small decoding": "T5 > Its decoder"}
MIXES = ("Q4_0", "Q4_K_M")

PANELS = {
    "OpenVINO's CPU plugin": [
        Bars("Models against OpenVINO", COMPRESSED, "At the defaults", is_narrower=True),
        Bars("Models against OpenVINO", suffixed(COMPRESSED, "both in f32"), "Both in f32"),
        Bars("Models against OpenVINO", named("MiniLM f32"), "At the defaults"),
        Bars("Models against OpenVINO", named("ViT-base f32", "ResNet-50 f32", "MobileNetV3 f32")),
        Bars("Quantised models", {"ResNet-18 int8": "ResNet-18"}),
        Bars("Inside OpenVINO", suffixed(INT4, "region pass"), "By the region pass", is_narrower=True),
        Bars("Inside OpenVINO", suffixed(INT4, "extension"), "By the extension", is_narrower=True),
    ],
    "ONNX Runtime's CPU provider": [
        Bars("Float models inside ONNX Runtime", ONNX_MODELS),
        Bars("Quantised models", {"MiniLM int8": "MiniLM"}),
        Bars("A language model inside ONNX Runtime", {"SmolLM2 int4 prompt": "A session"}, "prompt"),
        Bars("A language model inside ONNX Runtime", {"SmolLM2 int4 decoding": "A session"}, "Decoding"),
    ],
    "llama.cpp's CPU backend": [
        Bars("A model of 1B parameters", {f"1B {mix} prompt, 512": f"512 > {mix}" for mix in MIXES}),
        Bars("A model of 1B parameters", {f"1B {mix} prompt, 4,096": f"4,096 > {mix}" for mix in MIXES}),
        Bars("A model of 1B parameters", {f"1B {mix} decoding": f"Generating > {mix}" for mix in MIXES}),
        Bars("Inside llama.cpp", {f"SmolLM2 {mix} prompt": f"prompt > {mix}" for mix in MIXES}),
        Bars("Inside llama.cpp", {f"SmolLM2 {mix} decoding": f"Generating > {mix}" for mix in MIXES}),
        Bars("llama-server", {"SmolLM2 server, 4 slots": "| 4,", "SmolLM2 server, 16 slots": "| 16,"}),
        Bars("Recurrent layers", phases("Mamba-2 layers", "Mamba-2", "One token")),
        Bars("Recurrent layers", phases("Delta net layers", "delta net", "One token")),
    ],
}


def read_cell(page: str, heading: str, row: str, column: str) -> float:
    """The number with which the cell starts, in the first table under the heading that has it."""
    section = re.split(r"\n#+ ", page.partition(f"# {heading}\n")[2])[0]
    for table in re.findall(r"(?:^\|.*\n)+", section, re.MULTILINE):
        header, _, *lines = table.splitlines()
        for text in row.split(" > "):
            lines = next((lines[number:] for number, line in enumerate(lines) if text in line), [])
        for title, cell in zip(header.split("|"), lines[0].split("|") if lines else [], strict=False):
            if column in title and (number := re.match(r" \d+\.\d+", cell)):
                return float(number[0])
    raise LookupError(f"{PAGE.name} has no ratio under '{heading}', in the row '{row}' and the column '{column}'")


def read_ratios() -> dict[str, dict[str, float]]:
    page = PAGE.read_text()
    return {
        host: {
            label: read_cell(page, bars.heading, row, bars.column)
            for bars in groups
            for label, row in bars.rows.items()
        }
        for host, groups in PANELS.items()
    }


def draw_panel(axes: Axes, host: str, ratios: dict[str, float]) -> None:
    narrower = {label for bars in PANELS[host] if bars.is_narrower for label in bars.rows}
    for place, (label, ratio) in enumerate(ratios.items()):
        style = HATCH if label in narrower else {}
        axes.barh(place, ratio - 1, 0.7, left=1, color=BLUE if ratio >= 1 else ORANGE, **style)
        axes.annotate(f"{ratio:.2f}", (max(ratio, 1), place), (3, 0), textcoords="offset points", va="center", size=8)
    axes.set_title(f"To {host}", size=10, loc="right")
    axes.set_xscale("log", base=2)
    axes.set_xticks([0.5, 1, 2, 4], ["0.5", "1", "2", "4"], size=8)
    axes.set_yticks(range(len(ratios)), list(ratios), size=8)
    axes.tick_params(axis="y", length=0)
    axes.spines[["left", "top", "right"]].set_visible(False)
    axes.axvline(1, color="black", linewidth=0.8)


def draw(ratios: dict[str, dict[str, float]]) -> None:
    """The file keeps its figures as text too, so that a test can hold them against the page."""
    rows = max(map(len, ratios.values()))
    every = [ratio for panel in ratios.values() for ratio in panel.values()]
    figure = Figure(figsize=(10, 1 + 0.18 * rows), layout="constrained")
    for axes, (host, panel) in zip(figure.subplots(1, len(ratios)), ratios.items(), strict=True):
        draw_panel(axes, host, panel)
        axes.set(xlim=(0.95 * min(every), 1.7 * max(every)), ylim=(rows - 0.4, -0.6))
    keys = [
        Patch(color=BLUE, label="Keel is faster"),
        Patch(color=ORANGE, label="Keel is slower"),
        Patch(facecolor="#5b6573", label="Keel has 8-bit activations, and the host floats", **HATCH),
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False, fontsize=8)
    figure.suptitle(
        "Keel's speed as a ratio to each host, on 2 CPU cores with AVX2 through PoCL. No GPU was timed", size=10
    )
    figure.savefig(PLOT, dpi=120, metadata={"Description": json.dumps(ratios)})


if __name__ == "__main__":
    try:
        draw(read_ratios())
    except LookupError as error:
        sys.exit(f"plot_ratios: {error}")
