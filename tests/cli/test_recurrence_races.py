"""Oclgrind watches the GPU's recurrence for races and for accesses out of bounds, over two chunks of tokens."""

import subprocess

from tools.keel_cli import KEEL


def test_the_sliced_recurrence_has_no_races(oclgrind: list[str]) -> None:
    check = [str(KEEL), "check", "-d", "cl:0", "--variant", "recurrence_sliced", "--shape", "18,40"]
    done = subprocess.run([*oclgrind, *check, "--op", "recurrence"], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr, "2 cases passed" in done.stdout) == (0, "", True)
