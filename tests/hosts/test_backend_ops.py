"""A fixed sample of llama.cpp's test-backend-ops. `./dev test ggml` runs all of it."""

import math
import re
import zlib
from collections import defaultdict

import pytest

from tools import backend_ops

# Most cases need a program of their own, which takes PoCL a second or two.
CASES_OF = defaultdict(
    lambda: 1, {"MUL_MAT": 24, "FLASH_ATTN_EXT": 20, "MUL_MAT_ID": 8, "SOFT_MAX": 4, "ROPE": 4, "SET_ROWS": 4, "CPY": 4}
)
# These are put together from kernels that have tests of their own. The fallback checks how, and compiles nothing.
ON_FALLBACK = re.compile(
    r"(CONV|IM2COL|COL2IM|POOL|DSV4|PAD_)\w*|OUT_PROD|UPSCALE|ROLL|ARANGE|TIMESTEP_EMBEDDING|ROPE_BACK|"
    r"TRI|DIAG|SOLVE_TRI|SUM|COUNT_EQUAL|L2_NORM|GROUP_NORM"
)
CASES_ON_FALLBACK = 8
LEAST_CASES = {"accepted": 23_300, "opencl": 130, "fallback": 160}


@pytest.fixture(scope="module")
def offered(llama_cpp):
    return backend_ops.cases("support")


def test_nearly_all_cases_are_accepted(offered):
    assert backend_ops.share_accepted(offered) >= backend_ops.LEAST_SHARE_ACCEPTED
    assert sum(case.accepted for case in offered) >= LEAST_CASES["accepted"]


def is_small(case):
    """By the largest shape or whole number among its parameters."""
    shapes = re.findall(r"=\[?([\d,]*\d)", case.parameters)
    return all(math.prod(map(int, shape.split(","))) <= 30_000 for shape in shapes)


@pytest.mark.parametrize("device", ["opencl", "fallback"])
def test_a_sample_agrees_with_the_cpu_backend(offered, device, monkeypatch):
    on_fallback = device == "fallback"
    if on_fallback:
        monkeypatch.setenv("KEEL_DEVICE", "cpu")
    by_op = defaultdict(list)
    for case in sorted(set(offered), key=lambda case: zlib.crc32(str(case).encode())):
        is_wanted = case.accepted and bool(ON_FALLBACK.fullmatch(case.op)) == on_fallback
        is_wanted = is_wanted and (not on_fallback or is_small(case))
        if is_wanted and len(by_op[case.op]) < (CASES_ON_FALLBACK if on_fallback else CASES_OF[case.op]):
            by_op[case.op].append(str(case))
    ran = backend_ops.cases("test", (name for names in by_op.values() for name in names))
    assert backend_ops.failures(ran) == []
    assert sum(case.compared for case in ran) >= LEAST_CASES[device]
