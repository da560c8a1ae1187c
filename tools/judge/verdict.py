"""The figures of one hot op on one GPU, and what is wrong with them."""

from dataclasses import asdict, dataclass, field
from typing import Any

from tools.judge.code import Compiled, Unit
from tools.judge.details import widths
from tools.judge.loops import Tally, count_loops, hot_loop, tally_of, unit_of
from tools.judge.memory import Traffic, share
from tools.judge.selector import Step

# The most instructions for each IMMA.16832 or HMMA.16816. llama.cpp's CUDA backend has 18.4, 37.6 and 7.7.
MOST_INSTRUCTIONS = {"matmul/q4_0/512": 20, "matmul/q4_0/16": 40, "attention128/f16/512": 10, "causal128/f16/512": 10}
LANE_PRODUCTS_OF_IMMA = 128
LANE_PRODUCTS_OF_HMMA = 64
GPUS_WITH_CUDA_COUNTS = ("h100", "rtx4060")
WIDE_LOAD = 16
LEAST_SECTOR_USE = 0.95
LEAST_MATRIX_ROWS = 16
POINT_BYTES = {"iq1": 8, "iq2": 8, "iq3": 4}  # of one look-up in a grid
RECURRENCES = ("mamba2", "delta")

# Another schedule of the same work moves a count by a few instructions.
SLACK = 1.02


@dataclass
class Verdict:
    variant: str
    registers: int
    occupancy: str
    spills: int  # bytes, in the worst of the step's launches
    scratch: int
    unit: str
    per_product: float | None = None  # instructions of one lane, on the usual path
    per_multiply: float | None = None  # instructions for each of the unit's
    per_multiply_listed: float | None = None  # the same over every branch
    is_too_low: bool = False  # an inner loop was counted for one round
    loads: str = ""
    main_load: int | None = None  # the width of the loads that bring the most bytes
    sectors: float | None = None
    sectors_by_request: float | None = None
    bank_passes: float | None = None
    faults: list[str] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value not in (None, False, "", [])}


def rounded(value: float | None, digits: int = 3) -> float | None:
    return None if value is None else float(f"{value:.{digits}g}")


def sums_products(op: str) -> bool:
    return not op.startswith(("norm", "softmax", "rope", "elementwise", "gather", "embedding"))


def needs_matrix(gpu: str, op: str) -> bool:
    _, kind, rows = op.split("/")
    # No default contract lets f32 be narrowed, and Turing has no instruction for bf16.
    return sums_products(op) and int(rows) >= LEAST_MATRIX_ROWS and kind != "f32" and (gpu, kind) != ("t4", "bf16")


def find_faults(gpu: str, op: str, verdict: Verdict, has_matrix: bool) -> list[str]:
    most = MOST_INSTRUCTIONS.get(op) if gpu in GPUS_WITH_CUDA_COUNTS else None
    is_counted = verdict.unit == "matrix" and verdict.per_product is not None and not verdict.is_too_low
    # By products, or a smaller matrix instruction would meet the bar with more work.
    count = (verdict.per_product or 0) * (LANE_PRODUCTS_OF_IMMA if op.startswith("matmul") else LANE_PRODUCTS_OF_HMMA)
    streams = op.endswith("/1")
    checks = {
        "spills": verdict.spills > 0,
        "scratch": verdict.scratch > 0,
        "no matrix instruction": has_matrix and needs_matrix(gpu, op) and verdict.unit != "matrix",
        f"over {most} instructions": most is not None and (not is_counted or count > most),
        "narrow loads": streams and (verdict.main_load or 0) < WIDE_LOAD,
        "wasted sectors": streams and verdict.sectors is not None and verdict.sectors < LEAST_SECTOR_USE,
    }
    return [fault for fault, is_found in checks.items() if is_found]


def note_loads(verdict: Verdict, tally: Tally, point_bytes: int = 0, lanes: int = 1) -> None:
    """Look-ups in a grid, which are a byte for each product, stay in the cache. They are not the stream of weights."""
    verdict.loads = widths(tally.accesses, "global load")
    loads = [
        (each.width * n - (tally.products / lanes if each.width == point_bytes else 0), each.width)
        for each, n in tally.accesses.items()
        if each.kind == "global load"
    ]
    verdict.main_load = max(loads)[1] if loads else None


def judge(gpu: str, step: Step, programs: list[Compiled], traffic: Traffic | None, has_matrix: bool) -> Verdict:
    main = programs[step.main_index()]
    verdict = Verdict(
        step.variant,
        main.registers,
        main.occupancy,
        spills=max(each.spills for each in programs),
        scratch=max(each.scratch for each in programs),
        unit=unit_of(main.instructions).name.lower(),
    )
    if step.name.startswith(RECURRENCES):
        # The state is read once, outside every loop.
        note_loads(verdict, tally_of(main.instructions, unit_of(main.instructions)))
    elif sums_products(step.name) and (loop := hot_loop(count_loops(main.instructions))):
        verdict.per_product = rounded(loop.usual.instructions * main.lanes / loop.usual.products, digits=4)
        verdict.per_multiply = rounded(loop.usual.instructions / loop.usual.multiplies)
        verdict.per_multiply_listed = rounded(loop.listing.instructions / loop.listing.multiplies)
        verdict.is_too_low = loop.usual.unknown_loops > 0
        note_loads(verdict, loop.usual, POINT_BYTES.get(step.name.split("/")[1][:3], 0), main.lanes)
    if traffic:
        verdict.sectors = rounded(share([traffic.groups]))
        verdict.sectors_by_request = rounded(share(traffic.requests))
        verdict.bank_passes = rounded(1 / clear if (clear := share(traffic.local)) else None)
    verdict.faults = find_faults(gpu, step.name, verdict, has_matrix)
    return verdict


def regressions(verdict: Verdict, committed: dict[str, Any]) -> list[str]:
    """Empty where the verdict is no worse than the committed one."""
    now = verdict.as_json()
    found = [fault for fault in verdict.faults if fault not in committed.get("faults", [])]
    if Unit[verdict.unit.upper()] < Unit[committed["unit"].upper()]:
        found.append(f"multiplies on the {verdict.unit} unit, not the {committed['unit']} unit")
    if verdict.is_too_low and not committed.get("is_too_low"):
        found.append("an inner loop's rounds can no longer be counted")
    for name in ("spills", "scratch"):
        if now.get(name, 0) > committed.get(name, 0):
            found.append(f"{name} {now[name]}, and was {committed.get(name, 0)}")
    for name, sign in (("per_product", 1), ("bank_passes", 1), ("main_load", -1), ("sectors", -1)):
        if name in committed and (name not in now or (now[name] / committed[name]) ** sign > SLACK):
            found.append(f"{name} {now.get(name, 'is not counted')}, and was {committed[name]}")
    return found
