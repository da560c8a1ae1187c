"""Devices, `auto`, progress, and the sweep."""

import json
import os
import pty
import subprocess

from ir import Ir

from tools.keel_cli import KEEL


def test_without_opencl_auto_says_so_in_one_line(keel, tmp_path):
    ir = Ir(tmp_path)
    keel.device = "auto"
    (tmp_path / "none").mkdir()
    env = {"OCL_ICD_VENDORS": str(tmp_path / "none")}
    done = keel.call("explain", ir.save(ir.op("Sqrt", ir.parameter("x", "4"))), "--json", env=env)
    assert json.loads(done.stdout)["device"] in ("onednn", "cpu")
    assert (done.stderr.count("\n"), "no GPU" in done.stderr) == (1, True)
    assert "OpenCL lists no device" in keel.json("devices", env=env)["notes"][-1]


def test_auto_never_takes_a_simulator(keel, oclgrind, tmp_path):
    ir = Ir(tmp_path)
    keel.device = "auto"
    assert keel.json("devices", wrapper=oclgrind)["devices"][0]["type"] == "simulator"
    done = keel.call("explain", ir.save(ir.op("Sqrt", ir.parameter("x", "4"))), "--json", wrapper=oclgrind)
    assert json.loads(done.stdout)["device"] in ("onednn", "cpu")


def test_check_passes_on_each_device(each_keel):
    result = each_keel.json("check", "--op=softmax")
    assert result["failed"] == 0
    assert result["passed"] >= 20


def test_long_work_shows_progress_on_a_terminal():
    ours, theirs = pty.openpty()
    subprocess.run([KEEL, "check", "--device=cpu", "--op=norm"], stderr=theirs, stdout=subprocess.DEVNULL, check=True)
    os.close(theirs)
    assert b"0/1 cpu_fallback" in os.read(ours, 1000)
    os.close(ours)


def test_the_sweep_times_the_chosen_variant_beside_its_peer(keel, devices):
    words = ["--device=cl:0", f"--set=CACHE_DIR={keel.cache}", "--op=softmax", "--shape=8,64", "--rounds=1", "--json"]
    rows = json.loads(subprocess.check_output([KEEL.with_name("keel-sweep"), *words]))["rows"]
    assert [row["chosen"] for row in rows].count(True) == 1
    assert all(("ratio_to_peer" in row) == ("onednn" in devices and not row["is_peer"]) for row in rows)


def test_a_skipped_variant_says_what_the_device_lacks(keel):
    results = keel.json("check", "--op=attention", "--variant=xmx8")["variants"]
    assert [result["skipped"].split()[0] for result in results] == ["needs"]
