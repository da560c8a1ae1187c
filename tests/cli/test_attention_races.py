"""Oclgrind watches the twins of the GPU's attention kernels for races and for accesses out of bounds."""

import subprocess

from tools.keel_cli import KEEL


def test_the_twins_of_attention_have_no_races(oclgrind: list[str]) -> None:
    tests = [str(KEEL.with_name("keel-kernel-tests")), "--gtest_filter=AttentionTwins.*"]
    done = subprocess.run([*oclgrind, "--local-mem-size", "65536", *tests], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr, "PASSED  ] 4 tests" in done.stdout) == (0, "", True)
