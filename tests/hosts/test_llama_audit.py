"""The audit and `explain` inside stock llama.cpp. Whole models run on the fallback, which builds no programs."""

import importlib
import json
import re

import ggml
import numpy as np
import pytest
from apart import apart, settings
from keel.llama import load as load_into_llama
from llama_runs import logits
from oracle import worst_cosine

from tools import llama, tiny_gguf

pytestmark = pytest.mark.usefixtures("llama_cpp")

HALF = "INFERENCE_PRECISION_HINT=f16 KEEL_NARROWEST=YES"
TOKENS = (np.arange(7) * 37 % 250 + 3).tolist()

# The gate's product overflows, then the matrix after it, and the residual stream stays too large to its end.
LOUD = {f"blk.0.ffn_{name}{experts}.weight": 1000 for name in ("up", "gate") for experts in ("", "_exps")}


def environment(properties, plan=None):
    return {**settings(properties), "KEEL_DEVICE": "cpu", **({"KEEL_PLAN": str(plan)} if plan else {})}


def complete(model, properties, *words, plan=None, **more):
    fixed = ["--temp", 0, "-n", 2, "--ignore-eos", "-no-cnv", "-c", 256, "-p", "a", "--device", "KEEL0"]
    return llama.run("llama-completion", "-m", model, *fixed, *words, env=environment(properties, plan) | more).stderr


def audit(model, folder, *words, properties=HALF, **options):
    log = complete(model, f"{properties} KEEL_AUDIT_DIR={folder}", *words, **options)
    assert log.count("keel: the audit of") == 1
    assert "no such node" not in log
    return json.loads((folder / "audit.json").read_text()), log


def planned(folder):
    return json.loads((folder / "plan.json").read_text())["nodes"]


def on_keel_and_on_cpu(model, flash_attn):
    load_into_llama()
    host = importlib.import_module("llama_cpp")
    return [logits(host, model, TOKENS, on_keel, flash_attn=flash_attn) for on_keel in (True, False)]


@pytest.mark.parametrize(
    ("name", "flash_attn", "first"), [("llama", False, "ffn_swiglu-0"), ("mixtral", True, "ffn_moe_swiglu-0")]
)
def test_one_audit_finds_every_overflow_and_its_plan_repairs_the_run(tmp_path, name, flash_attn, first):
    model = tiny_gguf.write(name, tmp_path / "loud.gguf", LOUD)
    attention = ["-fa", "on" if flash_attn else "off"]
    (broken, right), _ = apart(on_keel_and_on_cpu, model, flash_attn, **environment(HALF))
    assert np.isfinite(right).all()
    assert not np.isfinite(broken).any()

    report, log = audit(model, tmp_path / "first", *attention)
    assert f"First fault: overflow in the store stage of node '{first}'" in log
    assert "the proof is a second audit with the plan" in log
    assert (report["first_fault"]["node"], report["repaired"]) == (first, False)
    plan = planned(tmp_path / "first")
    assert {first, "l_out-0", "l_out-1"} <= set(plan)
    assert len(plan) < len(report["nodes"]) / 3
    assert not any(re.search(r"node_\d", node["name"]) for node in report["nodes"])
    assert first in (tmp_path / "first/audit.html").read_text()

    repaired = environment(HALF, tmp_path / "first/plan.json")
    (got, _), _ = apart(on_keel_and_on_cpu, model, flash_attn, **repaired)
    assert worst_cosine(got, right) >= 0.999

    proof, log = audit(model, tmp_path / "second", *attention, plan=tmp_path / "first/plan.json")
    assert (proof["first_fault"], proof["changes"]) == (None, {})
    assert 0 < proof["runs"][0]["kl"] < 0.003
    assert "No fault." in log
    assert planned(tmp_path / "second") == plan


def test_two_devices_give_one_plan(tmp_path):
    model = tiny_gguf.write("llama", tmp_path / "loud.gguf", LOUD)
    _, log = audit(model, tmp_path, "--device", "KEEL0,KEEL1", "-ts", "1,2", "-lv", 4, KEEL_DEVICE="cpu,cpu")
    assert {"KEEL0", "KEEL1"} <= set(re.findall(r"(\S+) model buffer size", log))
    assert {"ffn_swiglu-0", "l_out-1"} <= set(planned(tmp_path))


def test_an_overflow_in_the_cache_gets_no_plan(tmp_path):
    model = tiny_gguf.write("llama", tmp_path / "loud.gguf", {"blk.1.attn_v.weight": 1e5})
    report, log = audit(model, tmp_path / "f16")
    assert re.search(r"No plan can repair this: overflow in the store stage of node 'cache_v_l1.*-ctk and -ctv", log)
    assert (report["plan"], (tmp_path / "f16/plan.json").exists(), "KEEL_PLAN" in log) == (None, False, False)

    wider = ["-ctk", "bf16", "-ctv", "bf16"]
    audit(model, tmp_path / "bf16", *wider)
    assert audit(model, tmp_path / "proof", *wider, plan=tmp_path / "bf16/plan.json")[0]["first_fault"] is None


def logits_near_2048():
    """Halves are 2 apart there: a small relative error, and a large one between tokens."""
    weights = 8 + np.random.default_rng(0).standard_normal((64, 256)) / 16
    with ggml.Graph() as graph:
        exact = graph.scale(graph.tensor(np.full((2, 256), 2)), 0.5)
        head = graph.mul_mat(graph.tensor(weights), exact)
        ggml.call("set_name", head, b"result_output")
        graph.run(head)


def test_logits_that_drift_name_what_to_widen(tmp_path):
    _, log = apart(logits_near_2048, **environment(f"{HALF} KEEL_AUDIT_DIR={tmp_path}"))
    assert "node 'result_output': its rounding changes the model's answer" in log
    assert set(planned(tmp_path)) == {"result_output"}
    _, log = apart(logits_near_2048, **environment(f"{HALF} KEEL_AUDIT_DIR={tmp_path}", tmp_path / "plan.json"))
    assert "No fault." in log


def divide_by_a_small_product():
    with ggml.Graph() as graph:
        ones = graph.tensor(np.ones(32))
        small = graph.mul(*graph.tensors(([1e-5] + [1] * 31, "F32"), ([1e-5] + [1] * 31, "F32")))
        quotient = graph.div(graph.scale(ones, 1e-6), small)
        ggml.call("set_name", small, b"small")
        return graph.run(quotient)[0].item()


def test_an_underflow_that_shows_only_later_is_traced(tmp_path):
    assert apart(divide_by_a_small_product, **environment(HALF))[0] == np.inf
    _, log = apart(divide_by_a_small_product, **environment(f"{HALF} KEEL_AUDIT_DIR={tmp_path}"))
    assert "First fault: underflow in the store stage of node 'small'" in log
    result, _ = apart(divide_by_a_small_product, **environment(HALF, tmp_path / "plan.json"))
    assert result == pytest.approx(1e4, rel=0.02)


def unnamed_product():
    with ggml.Graph() as graph:
        return (
            graph.run(graph.mul_mat(*graph.tensors((np.full((16, 256), 16), "F16"), (np.full((1, 256), 32), "F32"))))
            .max()
            .item()
        )


def test_a_plan_may_still_use_the_number_of_an_unnamed_node(tmp_path):
    (tmp_path / "plan.json").write_text(json.dumps({"version": 1, "nodes": {"node_0": {"acc": "f32", "store": "f32"}}}))
    assert apart(unnamed_product, **environment(HALF, tmp_path / "plan.json"))[0] == 131072


def test_each_compiled_graph_is_explained(tmp_path):
    model = tiny_gguf.write("llama", tmp_path / "plain.gguf")
    (tmp_path / "plan.json").write_text(json.dumps({"version": 1, "nodes": {"result_output": {"acc": "f32"}}}))
    log = complete(model, f"{HALF} PERF_COUNT=YES KEEL_EXPLAIN_DIR={tmp_path}/steps", plan=tmp_path / "plan.json")
    programs = int(re.search(r"graphs with (\d+) programs", log)[1])
    assert {path.name for path in (tmp_path / "steps").iterdir()} == {f"steps-{n}.json" for n in range(programs)}
    steps = json.loads((tmp_path / f"steps/steps-{programs - 1}.json").read_text())["steps"]
    sums = {step["nodes"][0]: step["acc"] for step in steps if step["op"] == "fully_connected"}
    assert (sums.pop("result_output"), set(sums.values())) == ("f32", {"f16"})


def test_a_folder_that_cannot_be_made_is_refused_before_the_run(tmp_path):
    (tmp_path / "file").touch()
    done = llama.run("llama-completion", "--list-devices", env=environment(f"KEEL_AUDIT_DIR={tmp_path}/file/audit"))
    assert re.search(r"keel: not loaded: .*file/audit: cannot make the folder", done.stderr)
