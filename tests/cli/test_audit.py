"""keel audit on small models, each built around one fault."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from ir import Ir, random, state

HALF_GPU = {"INFERENCE_PRECISION_HINT": "f16", "KEEL_NARROWEST": "YES"}


def audit(keel, model, inputs, *words, status=0, **properties):
    done = keel.call("audit", model, "--json", *words, inputs=inputs, **properties)
    assert (done.returncode, done.stderr) == (status, "")
    return json.loads(done.stdout)


def cause(report):
    return tuple(report["first_fault"][key] for key in ("node", "stage", "kind"))


def node(report, name):
    return next(each for each in report["nodes"] if each["name"] == name)


# The activations, the weights' codes and their scale. Each pair of groups cancels, or is small, so all fits in half.
ROWS = {
    1016: ([127 / 128], [8], 127),
    1024: ([127 * 128, 8 * 128], [8, 1], 2**-7),
    113792: ([127 / 128] * 128, [7] * 128, 2**-7),
    8192: ([127 * 2**-13, 64 * 2**-13], [64, 1], 2**-13),
    0: ([127 * 256, 256], [0, 0], 256),
}
FAILING_CELLS = [
    (1016, "weight_first", "overflow"),
    (1024, "activation_first", "overflow"),
    *((113792, order, "overflow") for order in ("weight_first", "activation_first", "product")),
    (8192, "product", "underflow"),
    (0, "product", "overflow"),
]


def scale_order_model(folder, row, order):
    activations, codes, scale = (np.pad(each, (0, 128 - len(each))) if np.ndim(each) else each for each in ROWS[row])
    ir = Ir(folder)
    before = ir.op("Abs", ir.parameter("x", "?,128"), name="before")
    fc = state(ir.int8_matmul(before, np.tile(codes, (2, 1)), scale), scale_order=order)
    return ir.save(ir.op("Negative", fc, name="after")), {"x": np.float32([activations])}


@pytest.mark.parametrize(("row", "order", "kind"), FAILING_CELLS)
@pytest.mark.parametrize("device", ["cl:0", "cpu"])
def test_each_failing_cell_of_the_scale_order_table(keel, tmp_path, device, row, order, kind):
    keel.device = device
    report = audit(keel, *scale_order_model(tmp_path, row, order), DYNAMIC_QUANTIZATION_GROUP_SIZE=128, **HALF_GPU)
    assert cause(report) == ("fc", "scale", kind)
    assert node(report, "fc")["counts"]["scale"][kind] > 0
    assert all((each["headroom"] or 1) >= 1 for each in report["nodes"])
    assert (report["repaired"], report["changes"]) == (True, {"fc": {"scale_order": "f32"}})


@pytest.mark.parametrize(("row", "order"), [(1016, "product"), (1024, "weight_first"), (8192, "weight_first")])
def test_a_cell_that_is_right_raises_no_alarm(keel, tmp_path, row, order):
    report = audit(keel, *scale_order_model(tmp_path, row, order), DYNAMIC_QUANTIZATION_GROUP_SIZE=128, **HALF_GPU)
    assert (report["first_fault"], report["repaired"], report["changes"]) == (None, False, {})


def product(folder, x, weights, **contract):
    ir = Ir(folder)
    fc = ir.op("MatMul", ir.parameter("x", f"?,{len(x)}"), np.float32(weights)[:, None], name="fc")
    return ir.save(state(fc, **contract)), {"x": np.float32([x])}


@pytest.mark.parametrize(
    ("x", "weights", "contract", "stage", "kind", "change"),
    [
        ([70000, 0], [2**-10, 1], {}, "source", "overflow", {"src": "f32"}),
        ([1e-9, 0], [1e6, 1], {}, "source", "underflow", {"src": "f32"}),
        ([200, 200, -200], [200] * 3, {}, "accumulator", "overflow", {"acc": "f32"}),
        ([1] * 3000, [1] * 3000, {}, "accumulator", "error", {"acc": "f32"}),
        ([300, 0], [300, 1], {}, "accumulator", "overflow", {"acc": "f32", "store": "f32"}),
        ([300, 0], [300, 1], {"acc": "f32"}, "store", "overflow", {"store": "f32"}),
    ],
)
@pytest.mark.parametrize("device", ["cl:0", "cpu"])
def test_each_stage_and_its_cheapest_repair(keel, tmp_path, device, x, weights, contract, stage, kind, change):
    keel.device = device
    model, inputs = product(tmp_path, x, weights, **contract)
    report = audit(keel, model, inputs, f"--plan-out={tmp_path}/new/plan.json", **HALF_GPU)
    assert (cause(report), report["changes"]) == (("fc", stage, kind), {"fc": change})
    assert min(report["cost"].values()) > 0
    repaired = keel.run(model, inputs, f"--plan={tmp_path}/new/plan.json", **HALF_GPU)[0]
    assert repaired.item() == pytest.approx(np.dot(x, weights), rel=2**-9)


def test_the_threshold_decides_what_is_an_error(keel, tmp_path):
    model, inputs = product(tmp_path, [1] * 2100, [1] * 2100)
    report = audit(keel, model, inputs, **HALF_GPU)
    assert (report["first_fault"], node(report, "fc")["error"]) == (None, pytest.approx(52 / 2100))
    found = audit(keel, model, inputs, "--threshold=0.01", "--no-repair", status=1, **HALF_GPU)
    assert (cause(found), found["repaired"]) == (("fc", "accumulator", "error"), False)


def residual_stream(folder, name="up"):
    """Three values overflow in `up`, and become NaN two nodes later."""
    ir = Ir(folder)
    up = ir.op("Multiply", ir.parameter("x", "?,19"), 1000.0, name=name)
    seen = ir.op("Reshape", up, [-1], name="view", special_zero="false")
    model = ir.save(ir.op("Divide", seen, ir.op("Add", seen, 1.0, name="sum"), name="ratio"))
    return model, {"x": np.float32([[1] * 16 + [70, 80, -90]])}


def test_the_cause_is_named_and_not_the_first_nan(each_keel, tmp_path):
    report = audit(each_keel, *residual_stream(tmp_path), "--half")
    assert cause(report) == ("up", "store", "overflow")
    up = node(report, "up")
    assert (up["min"], up["max"], up["headroom"]) == (-90000, 80000, pytest.approx(65504 / 90000))
    assert up["counts"]["store"] == {"overflow": 3, "underflow": 0, "nan": 0}
    assert (node(report, "ratio")["counts"]["store"]["nan"], node(report, "ratio")["fault"]) == (3, None)
    assert report["changes"] == {name: {"store": "f32"} for name in ("up", "view", "sum")}
    assert [run["output_error"] for run in report["runs"]] == [None]
    assert report["runs_after"][0]["output_error"] < 2**-10


def test_an_underflow_too_small_for_the_threshold_is_traced_from_its_effect(keel, tmp_path):
    ir = Ir(tmp_path)
    square = ir.op("Multiply", *[ir.op("Abs", ir.parameter("x", "3"), name="innocent")] * 2, name="square")
    model = ir.save(ir.op("Log", ir.op("Sqrt", square, name="root"), name="log"))
    report = audit(keel, model, {"x": np.float32([1, 2, 1e-4])}, **HALF_GPU)
    assert (cause(report), report["changes"]) == (("square", "store", "underflow"), {"square": {"store": "f32"}})


def test_a_mask_and_an_infinity_of_f32_are_no_faults(keel, tmp_path):
    ir = Ir(tmp_path)
    x, closed = ir.parameter("x", "1,4"), ir.parameter("closed", "1,4")
    mask = ir.op("Select", ir.op("Greater", closed, 0.0), float(np.finfo(np.float32).min), 0.0, name="mask")
    model = ir.save(ir.op("Softmax", ir.op("Add", x, mask), axis=1), ir.op("Log", closed))
    report = audit(keel, model, {"x": random(1, 4), "closed": np.float32([[0, 0, 1, 1]])}, "--half")
    assert report["first_fault"] is None
    assert node(report, "mask")["counts"]["store"]["overflow"] == 2


def test_half_tries_quantised_activations_on_and_off(keel, tmp_path):
    ir = Ir(tmp_path)
    model = ir.save(ir.int8_matmul(ir.parameter("x", "1,32"), np.ones((1, 32)), 2**-10))
    report = audit(keel, model, {"x": np.full((1, 32), 1e5, np.float32)}, "--half")
    runs = {run["settings"]["DYNAMIC_QUANTIZATION_GROUP_SIZE"]: run["first_fault"] for run in report["runs"]}
    assert runs == {"32": None, "0": report["first_fault"]}
    assert (cause(report), len(report["runs_after"])) == (("fc", "source", "overflow"), 2)


def test_nan_in_the_weights_cannot_be_repaired(each_keel, tmp_path):
    model, inputs = product(tmp_path, [1, 2], [1, np.nan])
    report = audit(each_keel, model, inputs, "--half", f"--plan-out={tmp_path}/plan.json", status=1)
    assert (cause(report), report["first_fault"]["repairable"], report["repaired"]) == (
        ("fc", "source", "nan"),
        False,
        False,
    )
    assert "weights" in report["first_fault"]["detail"]
    assert not (tmp_path / "plan.json").exists()
    assert "no contract can repair" in each_keel.call("audit", model, inputs=inputs).stdout


def test_a_nan_that_the_model_discards_is_no_fault(keel, tmp_path):
    ir = Ir(tmp_path)
    x = ir.parameter("x", "2")
    model = ir.save(ir.op("Select", ir.op("Less", x, 0.0), x, ir.op("Sqrt", x)))
    assert audit(keel, model, {"x": np.float32([-1, 4])}, "--half")["first_fault"] is None


def test_the_new_plan_holds_the_old_one(keel, tmp_path):
    plan = tmp_path / "plan.json"
    plan.write_text(json.dumps({"version": 1, "nodes": {"fc": {"acc": "f32"}}}))
    audit(keel, *product(tmp_path, [300, 0], [300, 1]), f"--plan={plan}", f"--plan-out={plan}", **HALF_GPU)
    assert json.loads(plan.read_text())["nodes"] == {"fc": {"acc": "f32", "store": "f32"}}


def test_the_marked_copy_needs_no_plan(keel, tmp_path):
    model, inputs = residual_stream(tmp_path)
    done = keel.call("audit", model, "--half", f"--mark={tmp_path}/marked.xml", inputs=inputs)
    assert "on Keel's kernels, not OpenVINO's" in done.stdout
    assert np.isfinite(keel.run(tmp_path / "marked.xml", inputs, **HALF_GPU)[0]).all()
    assert not np.isfinite(keel.run(model, inputs, **HALF_GPU)[0]).all()


@pytest.mark.parametrize("output", ["--mark=model.xml", "--mark=link.xml", "--html=model.bin", "--plan-out=model.xml"])
def test_the_model_is_never_overwritten(keel, tmp_path, output):
    model, inputs = product(tmp_path, [300, 0], [300, 1])
    (tmp_path / "link.bin").symlink_to("model.bin")
    files = model.read_bytes(), model.with_suffix(".bin").read_bytes()
    assert "does not overwrite" in keel.refusal("audit", model, output.replace("=", f"={tmp_path}/"), inputs=inputs)
    assert files == (model.read_bytes(), model.with_suffix(".bin").read_bytes())


@pytest.mark.parametrize(
    ("word", "message"), [("--steps=2", "keeps no state"), ("--threshold=0", "above 0"), ("--mark=a.txt", ".xml")]
)
def test_bad_options(keel, tmp_path, word, message):
    model, inputs = product(tmp_path, [1, 0], [1, 1])
    assert message in keel.refusal("audit", model, word, inputs=inputs)


def test_the_page_in_a_browser(keel, tmp_path, require):
    browser = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    require(browser, "Chromium is not installed")
    name = '</title><script>document.body.remove()</script><img src=x onerror="alert(1)">&amp;'
    page = tmp_path / "page.html"
    audit(keel, *residual_stream(tmp_path, name), "--half", f"--html={page}")
    words = [browser, "--headless", "--no-sandbox", f"--user-data-dir={tmp_path}/profile", "--dump-dom", page.as_uri()]
    shown = subprocess.run(words, capture_output=True, text=True, check=True, timeout=120).stdout
    assert (shown.count("<svg"), shown.count('<path class="after"'), shown.count('<path class="before dots"')) == (
        3,
        2,
        2,
    )
    assert "<td>" + name.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;") in shown
    assert not any(text in shown for text in ("<script", "<img", "<link", "http://", "https://"))


def test_ordinary_builds_have_no_counting(keel, tmp_path):
    model, inputs = product(tmp_path, [1, 0], [1, 1])
    source = keel.json("explain", model, "--source=fc", inputs=inputs, **HALF_GPU)["source"]
    assert "#define AUDIT" not in source
    assert "__kernel void fc_bf_tiled_stream(MATMUL_PARAMS" in source
