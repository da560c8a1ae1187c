"""Runs llama.cpp's test-backend-ops on the ops and types that Keel means to have, and counts the cases that it took."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tools import llama

OPS = (
    "MUL_MAT,MUL_MAT_ID,FLASH_ATTN_EXT,SOFT_MAX,ADD,SUB,MUL,DIV,ADD_ID,SCALE,CLAMP,GET_ROWS,SET_ROWS,CPY,CONT,CONCAT,PAD,"
    "RMS_NORM,NORM,ROPE,SUM_ROWS,ARGSORT,TOP_K,ARGMAX,FILL,SET,ACC,OPT_STEP_SGD,OPT_STEP_ADAMW,"
    "ABS,SGN,NEG,STEP,TANH,ELU,RELU,SIGMOID,GELU,GELU_QUICK,GELU_ERF,SILU,HARDSWISH,HARDSIGMOID,EXP,EXPM1,SOFTPLUS,"
    "XIELU,FLOOR,CEIL,ROUND,TRUNC,REGLU,GEGLU,GEGLU_ERF,GEGLU_QUICK,SWIGLU,SWIGLU_OAI,SWIGLU_CLAMP"
)
TYPES = {"f32", "f16", "bf16", "q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "q3_K", "q4_K", "q5_K", "q6_K", "mxfp4"}
INTEGERS = {"i8", "i16", "i32", "i64"}
LEAST_SHARE_ACCEPTED = 0.95


@dataclass(frozen=True)
class Case:
    op: str
    parameters: str
    accepted: bool
    error: str

    def __str__(self) -> str:
        return f"{self.op}({self.parameters})"

    def is_in_scope(self) -> bool:
        return set(re.findall(r"\w*type\w*=([a-z]\w*\d\w*)", self.parameters)) <= TYPES | INTEGERS


def cases(mode: str, names: str) -> list[Case]:
    """`mode` is test, or support to run nothing."""
    words = [mode, "-b", "KEEL0", "-o", names, "--output", "csv"]
    # The CPU backend's threads would spin while Keel's work.
    done = llama.run("test-backend-ops", *words, env={"OMP_WAIT_POLICY": "PASSIVE"}, check=False)
    found = [
        Case(row["op_name"], row["op_params"], row["supported"] == "1", row["error_message"])
        for row in csv.DictReader(io.StringIO(done.stdout))
        if row["backend_name"] == "KEEL0"
    ]
    # A crash leaves no row for its case.
    if (
        not found
        or done.returncode < 0
        or (done.returncode != 0 and not failures(found) and mode == "test" and any(case.accepted for case in found))
    ):
        raise llama.LlamaError(f"test-backend-ops ended with status {done.returncode}\n{done.stderr[-2000:]}")
    return found


def failures(found: Iterable[Case]) -> list[Case]:
    return [case for case in found if case.accepted and case.error]


def run(ops: list[str]) -> bool:
    """All of them, where none is named."""
    ops = ops or OPS.split(",")
    found: list[Case] = []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for op, ran in zip(ops, pool.map(lambda op: cases("test", op), ops), strict=True):
            found += ran
            counts = Counter(case.accepted for case in ran if case.is_in_scope())
            print(f"{op:16} {counts[True]:5} of {counts.total():5} accepted, {len(failures(ran))} failed", flush=True)
    for case in failures(found):
        print(f"failed: {case}: {case.error}")
    counts = Counter(case.accepted for case in found if case.is_in_scope())
    share = counts[True] / counts.total()
    print(f"{counts[True]} of {counts.total()} accepted ({share:.1%}), {len(failures(found))} failed")
    return not failures(found) and share >= LEAST_SHARE_ACCEPTED
