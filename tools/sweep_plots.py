"""The pictures of a sweep."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

Row = dict[str, Any]
BLUE, ORANGE = "#0b62c4", "#c2410c"


def label(row: Row) -> str:
    return f"{row['op']} {row['type']} {'x'.join(map(str, row['shape']))} {row['model']}".strip()


def bars(rows: list[Row], field: str, axis: str) -> Figure:
    figure = Figure(figsize=(9, 1 + 0.16 * len(rows)), layout="constrained")
    axes = figure.subplots()
    values = [row[field] for row in rows]
    if field == "ratio_to_peer":
        colours = [BLUE if value >= 1 else ORANGE for value in values]
        drawn = axes.barh(range(len(rows)), [value - 1 for value in values], left=1, color=colours)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")
    else:
        drawn = axes.barh(
            range(len(rows)), values, color=[BLUE if row["unit"] == "GOP/s" else "#5b6573" for row in rows]
        )
    axes.bar_label(drawn, [f"{value:.2f}" for value in values], fontsize=7, padding=2)
    axes.set_yticks(
        range(len(rows)), [label(row) + ("" if row["chosen"] else f" {row['kernel']}") for row in rows], fontsize=7
    )
    axes.set(xlabel=axis, ylim=(len(rows), -1))
    axes.axvline(1, color="black", linewidth=0.8)
    axes.use_sticky_edges = False
    axes.margins(x=0.08)
    return figure


def trade_off(rows: list[Row]) -> Figure:
    figure = Figure(figsize=(9, 4), layout="constrained")
    axes = figure.subplots()
    for row, marker in zip(rows, "osD^vP*Xph", strict=False):
        name = row["type"] + (" (rounded in software)" if row["is_emulated"] else "")
        axes.semilogy(row["relative_time"], row["error"], marker, markersize=9, alpha=0.8, label=name)
    axes.set(xlabel="time, as a share of that with f32 activations", ylabel="relative error", xlim=(0, None))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", fontsize=8)
    return figure


def draw(results: Row, folder: Path) -> list[str]:
    """Gives the names of the files."""
    ours = [row for row in results["rows"] if not row["is_peer"]]
    figures = {}
    if ours:
        figures["roofline.png"] = bars(
            ours, "share_of_roofline", "share of the roofline: products (blue) or memory (grey)"
        )
    if raced := [row for row in ours if "ratio_to_peer" in row]:
        figures["peers.png"] = bars(raced, "ratio_to_peer", "speed, as a ratio to the fastest peer")
    if results["precision"]:
        figures["precision.png"] = trade_off(results["precision"])
    for name, figure in figures.items():
        figure.suptitle(f"{results['device']}, {results['platform']} {results['driver']}", fontsize=9, parse_math=False)
        figure.savefig(folder / name, dpi=100)
    return list(figures)
