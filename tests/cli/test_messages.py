"""What reaches the terminal: no control character of a model's, and one line where a slow path is taken."""

import json
import re

import numpy as np
import pytest
from ir import Ir, random

CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")
HOSTILE = "\x1b[2J\x9b2J\x7f\x07é語"
ESCAPED = r"\x1b[2J\xc2\x9b2J\x7f\x07é語"


def hostile_model(folder, kind="MatMul"):
    ir = Ir(folder)
    return ir.save(ir.op(kind, ir.parameter("x" + HOSTILE, "?,4"), random(4, 4), name=HOSTILE))


def test_no_message_has_a_control_character(keel, tmp_path):
    model = hostile_model(tmp_path)
    forced = keel.call("explain", model, "--why", KEEL_VARIANT="fc_bf_tiled_q8_1x1_portable")
    assert re.search(f"KEEL_VARIANT.*{re.escape(ESCAPED)}", forced.stderr)
    as_json = keel.call("explain", model, "--json")
    assert HOSTILE in json.loads(as_json.stdout)["steps"][0]["nodes"]
    keel.device = "cpu"
    audited = [keel.call("audit", model, *form, inputs={"x" + HOSTILE: random(1, 4)}) for form in ([], ["--json"])]
    assert [done.returncode for done in audited] == [0, 0]
    refused = keel.call("explain", hostile_model(tmp_path, "Unknown" + HOSTILE))
    assert ESCAPED in refused.stderr
    for done in forced, as_json, *audited, refused:
        assert not CONTROL.search(done.stdout + done.stderr), done.args


@pytest.mark.parametrize("raw", [b"\x9b", b"\xc0\x9b", b"\xe0\x82\x9b", b"\xed\xa0\x80", b"\xe2\x82"])
def test_bytes_that_are_not_utf8_are_escaped(keel, tmp_path, raw):
    model = hostile_model(tmp_path, "Unknown@")
    model.write_bytes(model.read_bytes().replace(b"@", raw))
    assert "Unknown" + "".join(f"\\x{byte:02x}" for byte in raw) in keel.refusal("explain", model)


def test_a_line_break_in_a_name_stays_on_the_line(keel, tmp_path):
    model = hostile_model(tmp_path, "Unknown")
    model.write_text(model.read_text().replace("é語", "&#10;forged"))
    assert r"\x0aforged" in keel.refusal("explain", model)
    (tmp_path / "plan.json").write_text(json.dumps({"version": 1, "nodes": {"a\nb": {}}}))
    assert r"node 'a\x0ab'" in keel.refusal("explain", hostile_model(tmp_path), "--plan", tmp_path / "plan.json")


def quotients(folder, length):
    """Two steps that have no kernel, since a divisor could be zero."""
    ir = Ir(folder)
    x, y = ir.parameter("x", str(length), "i32"), ir.parameter("y", str(length), "i32")
    return ir.save(ir.op("Divide", x, y, name="first"), ir.op("Divide", y, x, name="second"))


def test_one_line_says_that_a_heavy_step_falls_back(keel, tmp_path):
    assert keel.call("explain", quotients(tmp_path, 1000)).stderr == ""
    heavy = quotients(tmp_path, 2**20)
    assert re.fullmatch(
        r"keel: node 'first' \(Divide\) runs in the slow fallback, and not on cl:0: .*divisor.*\n",
        keel.call("explain", heavy).stderr,
    )
    assert keel.call("explain", heavy, KEEL_FALLBACK="Divide").stderr == ""
    keel.device = "cpu"
    assert keel.call("explain", heavy).stderr == ""


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (np.float32([1.5]), "i32"),
        (np.int64([2**32 + 1]), "i32"),
        (np.int64([-1]), "u8"),
        (np.int64([2]), "boolean"),
        (np.uint64([2**63]), "i64"),
        (np.int64([2**24 + 1]), "f32"),
        (np.float64([1e39]), "f32"),
        (np.float32([1e5]), "f16"),
    ],
)
def test_a_value_that_the_inputs_type_cannot_hold_is_refused(keel, tmp_path, given, wanted):
    ir = Ir(tmp_path)
    keel.device = "cpu"
    model = ir.save(ir.parameter("x", "1", wanted))
    assert "input 'x'" in keel.refusal("run", model, "-o", tmp_path, inputs={"x": given})
