"""Runs llama.cpp's test-backend-ops, and counts the cases that Keel took, of all but those for training."""

import csv
import io
import os
import re
import time
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tools import llama

# Models run ROPE_BACK and OUT_PROD in inference too, so those count.
FOR_TRAINING = re.compile(r"(?!ROPE_BACK$)\w+_BACK|CROSS_ENTROPY_LOSS|OPT_STEP_\w+")
LEAST_SHARE_ACCEPTED = 0.95
# Their names must fit in one argument, of which Linux allows 128 KiB.
CASES_OF_A_PROCESS = 300


@dataclass(frozen=True)
class Case:
    op: str
    parameters: str
    accepted: bool
    compared: bool  # the CPU backend lacks a few forms, and then nothing runs
    error: str

    def __str__(self) -> str:
        return f"{self.op}({self.parameters})"

    def is_in_scope(self) -> bool:
        return not FOR_TRAINING.fullmatch(self.op)


def case_of(row: dict[str, str]) -> Case:
    """A case that did not run names each backend that declined one of its nodes."""
    is_supported = row["supported"] == "1"
    compared = is_supported and row["test_mode"] == "test"
    accepted = is_supported or "KEEL0" not in row["backend_name"]
    return Case(row["op_name"], row["op_params"], accepted, compared, row["error_message"] if compared else "")


def cases(mode: str, names: Iterable[str] = ()) -> list[Case]:
    """`mode` is test, or support to run nothing. A name is that of an op or of a case. With none, all are taken."""
    chosen = ",".join(names)
    words = [mode, "-b", "KEEL0", "--output", "csv", *(["-o", chosen] if chosen else [])]
    # The CPU backend's threads would spin while Keel's work.
    done = llama.run(
        "test-backend-ops", *words, env={"OMP_WAIT_POLICY": "PASSIVE", "KEEL_BUILD_AHEAD": "NO"}, check=False
    )
    # A failure prints its error on the same stream, before its row.
    table = "\n".join(line[line.index('"') :] for line in done.stdout.splitlines() if '","' in line)
    found = [case_of(row) for row in csv.DictReader(io.StringIO(table))]
    # A crash leaves no row for its case.
    is_unexplained = done.returncode != 0 and not failures(found) and any(case.compared for case in found)
    if not found or done.returncode < 0 or is_unexplained:
        last = f", after {found[-1]}" if found else ""
        raise llama.LlamaError(f"test-backend-ops ended with status {done.returncode}{last}\n{done.stderr[-2000:]}")
    return found


def failures(found: Iterable[Case]) -> list[Case]:
    return [case for case in found if case.error]


def share_accepted(found: Iterable[Case]) -> float:
    counts = Counter(case.accepted for case in found if case.is_in_scope())
    return counts[True] / counts.total() if counts else 1


def summary(found: list[Case]) -> str:
    accepted, compared = sum(case.accepted for case in found), sum(case.compared for case in found)
    return f"{accepted} of {len(found)} accepted, {compared} compared, {len(failures(found))} failed"


def batches_of(offered: list[Case]) -> list[list[str]]:
    """The cases of one op stay together, since they share their programs."""
    names = list(dict.fromkeys(str(case) for case in sorted(offered, key=lambda case: case.op)))
    return [names[first : first + CASES_OF_A_PROCESS] for first in range(0, len(names), CASES_OF_A_PROCESS)]


def run_batch(names: list[str]) -> tuple[list[Case], str, float]:
    """Also gives what ended it early, and its seconds."""
    start = time.monotonic()
    try:
        found = cases("test", names)
        missing = sorted(set(names) - {str(case) for case in found})
        error = f"no result for {missing[0]}" if missing else ""
    except llama.LlamaError as crash:
        found, error = [], str(crash)
    return found, error, time.monotonic() - start


def run(words: list[str]) -> bool:
    """The words name ops, by default all. One such as 2/8 takes only the second of each eight batches."""
    pieces = [word for word in words if re.fullmatch(r"\d+/\d+", word)]
    piece, count = map(int, pieces[-1].split("/")) if pieces else (1, 1)
    if not 1 <= piece <= count:
        raise llama.LlamaError(f"there is no piece {piece} of {count}")
    offered = cases("support", [word for word in words if word not in pieces])
    batches = list(enumerate(batches_of(offered), 1))[piece - 1 :: count]
    found: list[Case] = []
    ended_early = False
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = pool.map(run_batch, (names for _, names in batches))
        for (number, names), (ran, error, seconds) in zip(batches, results, strict=True):
            found += ran
            ended_early |= bool(error)
            ops = " to ".join(dict.fromkeys(name.split("(")[0] for name in (names[0], names[-1])))
            print(f"batch {number}, {ops}: {error or summary(ran)}, {seconds:.0f} s", flush=True)
            for case in failures(ran):
                print(f"failed: {case}: {case.error}", flush=True)
    in_scope = [case for case in found if case.is_in_scope()]
    for op, declined in Counter(case.op for case in in_scope if not case.accepted).most_common():
        print(f"declined: {declined} of {op}")
    print(f"without those for training: {summary(in_scope)} ({share_accepted(found):.1%} accepted)")
    # The bar is for the whole suite.
    has_enough = bool(words) or share_accepted(found) >= LEAST_SHARE_ACCEPTED
    return has_enough and not ended_early and not failures(found)
