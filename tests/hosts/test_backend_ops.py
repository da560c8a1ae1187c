"""A fixed sample of llama.cpp's test-backend-ops. `./dev test ggml` runs all of it."""

import zlib
from collections import defaultdict

import pytest

from tools import backend_ops

# Most cases need a program of their own, which takes PoCL a second or two.
CASES_OF = defaultdict(
    lambda: 1, {"MUL_MAT": 24, "FLASH_ATTN_EXT": 20, "MUL_MAT_ID": 8, "SOFT_MAX": 4, "ROPE": 4, "SET_ROWS": 4, "CPY": 4}
)
LEAST_CASES = {"accepted": 22_500, "run": 150}


@pytest.fixture(scope="module")
def offered(llama_cpp):
    return backend_ops.cases("support")


def test_nearly_all_cases_are_accepted(offered):
    assert backend_ops.share_accepted(offered) >= backend_ops.LEAST_SHARE_ACCEPTED
    assert sum(case.accepted for case in offered) >= LEAST_CASES["accepted"]


def test_a_sample_agrees_with_the_cpu_backend(offered):
    by_op = defaultdict(list)
    for case in sorted(set(offered), key=lambda case: zlib.crc32(str(case).encode())):
        if case.accepted and len(by_op[case.op]) < CASES_OF[case.op]:
            by_op[case.op].append(str(case))
    ran = backend_ops.cases("test", (name for names in by_op.values() for name in names))
    assert backend_ops.failures(ran) == []
    assert sum(case.compared for case in ran) >= LEAST_CASES["run"]
