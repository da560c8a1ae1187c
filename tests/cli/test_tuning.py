"""keel tune and its files, weights that pass the limit on one buffer, and the sweep's files."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ir import Ir, random

ROOT = Path(__file__).parents[2]


@pytest.fixture
def tuned(keel, tmp_path):
    """A softmax, and its tuning file in a cache of its own, changed to name the portable variant."""
    keel.cache = tmp_path / "cache"
    ir = Ir(tmp_path)
    model = ir.save(ir.op("Softmax", ir.parameter("x", "8,512"), axis=1))
    report = keel.json("tune", model)
    assert ([op["op"] for op in report["ops"]], report["skipped"]) == (["softmax"], 0)
    path = Path(report["file"])
    assert path.parent == keel.cache / "tuning"
    saved = json.loads(path.read_text())
    assert (saved["version"], saved["entries"][0]["variant"]) == (1, report["ops"][0]["kernel"])
    saved["entries"][0]["variant"] = "softmax_portable"
    path.write_text(json.dumps(saved))
    return model, path


def choice(keel, model, **properties):
    (step,) = keel.steps(model, **properties)
    return step["kernel"].endswith("portable"), step["tuning"]


def test_explain_says_which_tuning_chose(keel, tuned):
    model, path = tuned
    assert choice(keel, model) == (True, "device")
    assert choice(keel, model, KEEL_TUNING="NO") == (False, "default")
    assert choice(keel, model, KEEL_VARIANT="softmax_team64") == (False, "forced")
    sibling = path.rename(path.with_name("another-driver.json"))
    assert choice(keel, model) == (True, "family")
    sibling.write_text(json.dumps(json.loads(sibling.read_text()) | {"family": "another"}))
    assert choice(keel, model) == (False, "default")


def test_a_damaged_file_gives_a_warning_and_the_defaults_and_is_kept(keel, tuned):
    model, path = tuned
    good = path.read_text()
    for text in [
        good[:-9],
        "",
        "[" * 10**5,
        good.replace('"version": 1', '"version": 2'),
        good.replace("[512]", "[-1]"),
    ]:
        path.write_text(text)
        done = keel.call("explain", model, "--json")
        assert (done.returncode, json.loads(done.stdout)["steps"][0]["tuning"]) == (0, "default")
        assert (done.stderr.count("\n"), str(path) in done.stderr) == (1, True)
        assert "does not overwrite" in keel.refusal("tune", model)
        assert path.read_text() == text


def test_tuning_more_keeps_the_rest_and_the_contract(keel, tuned, tmp_path):
    _, path = tuned
    ir = Ir(tmp_path)
    model = ir.save(ir.int8_matmul(ir.parameter("x", "1,256"), random(96, 256) * 127, 0.01))
    inputs = {"x": random(1, 256)}
    assert keel.json("tune", model, "--budget=4")["ops"][0]["rejected"] == []
    assert [entry["op"] for entry in json.loads(path.read_text())["entries"]] == ["fully_connected", "softmax"]
    after, before = (keel.steps(model, KEEL_TUNING=use)[0] for use in ("YES", "NO"))
    assert (after["tuning"], [after[key] for key in ("acc", "src", "store")]) == (
        "device",
        [before[key] for key in ("acc", "src", "store")],
    )
    np.testing.assert_allclose(keel.run(model, inputs)[0], keel.run(model, inputs, KEEL_TUNING="NO")[0], atol=1e-5)


def test_what_cannot_be_tuned_is_refused(keel):
    assert "above 0" in keel.refusal("tune", "--budget=0")
    assert "CACHE_DIR" in keel.refusal("tune", CACHE_DIR="")
    keel.device = "cpu"
    assert "OpenCL device" in keel.refusal("tune")


@pytest.mark.parametrize("device", ["cl:0", "cpu"])
def test_weights_larger_than_one_buffer_run_in_pieces(keel, tmp_path, device):
    keel.device = device
    ir = Ir(tmp_path)
    table = ir.const(random(200, 64))
    x = ir.op("Gather", table, ir.parameter("ids", "?", "i64"), 0)
    gate, up, left, right = (
        ir.op("MatMul", x, random(64, size, seed=size + i)) for i, size in enumerate([96, 96, 48, 53])
    )
    logits = ir.op("Add", ir.op("MatMul", x, table, transpose_b="true"), random(200))
    model = ir.save(logits, ir.op("Multiply", ir.op("Swish", gate), up), left, right, x)
    inputs, limit = {"ids": np.array([0, 31, 32, 199, -1, 100])}, {"KEEL_BUFFER_LIMIT": 8192}
    assert len(keel.steps(model, inputs=inputs, **limit)) > 4 * len(keel.steps(model, inputs=inputs))
    for pieces, whole in zip(keel.run(model, inputs, **limit), keel.run(model, inputs), strict=True):
        assert pieces.tobytes() == whole.tobytes()
    out = f"--output={tmp_path}"
    assert "axis of size 200" in keel.refusal("run", model, out, inputs={"ids": np.array([200])}, **limit)
    assert "one buffer may have 100" in keel.call("run", model, out, inputs=inputs, KEEL_BUFFER_LIMIT=100).stderr


def sweep(*words):
    return subprocess.run(
        [sys.executable, "-m", "tools.sweep", *words], cwd=ROOT, capture_output=True, text=True, check=False
    )


def test_the_sweep_writes_its_files_and_flags_what_is_slower(opencl, cache, tmp_path):
    done = sweep(
        "--op=softmax",
        "--shape=64,512",
        "--rounds=1",
        f"--device={opencl}",
        f"--set=CACHE_DIR={cache}",
        f"--out={tmp_path}",
    )
    assert done.returncode == 0, done.stderr
    assert {path.name for path in tmp_path.iterdir()} >= {"sweep.json", "sweep.csv", "roofline.png"}
    old = tmp_path / "sweep.json"
    results = json.loads(old.read_text())
    first = next(csv.DictReader((tmp_path / "sweep.csv").read_text().splitlines()))
    assert (first["shape"], float(first["median_ms"])) == ("64x512", results["rows"][0]["median_ms"])

    share = results["rows"][0]["share_of_roofline"]
    for factors, status in [([0.95], 0), ([0.8], 1), ([0.5, 0.8, 1.1], 0), ([2], 0)]:
        results["rows"][0]["rounds_of_roofline"] = [share * factor for factor in factors]
        (tmp_path / "new.json").write_text(json.dumps(results))
        done = sweep("compare", old, tmp_path / "new.json")
        assert (done.returncode, "SLOWER  softmax f32 64x512" in done.stdout) == (status, status == 1)
    assert sweep("compare", old, tmp_path / "sweep.csv").returncode == 2
