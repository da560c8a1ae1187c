"""The audit of real models."""

import statistics
import time

import keel
import numpy as np
import openvino as ov
from oracle import kl_divergence, openvino_outputs, oracle_model, worst_cosine
from real_inputs import TEXTS, encoder_inputs, tokenize

from tools.decoding import Decoder
from tools.demo_audit import HALF_GPU


def test_t5_is_repaired(core, opencl, exported, tmp_path, figures):
    folder = exported("t5-fp32")
    path, inputs = folder / "openvino_encoder_model.xml", encoder_inputs("t5", folder, 2)
    plan, marked = tmp_path / "plan.json", tmp_path / "marked.xml"
    report = keel.audit(path, inputs, opencl, HALF_GPU, plan_out=plan, mark=marked, core=core)
    assert (report.first_fault.stage, report.first_fault.kind, report.repaired) == ("store", "overflow", True)
    assert "block.2.layer.1" in report.first_fault.node
    assert len(report.changes) <= len(report.nodes) / 4

    right = openvino_outputs(path, inputs)[0]
    broken = core.compile_model(path, opencl, HALF_GPU)
    assert not np.isfinite(broken(inputs)[0]).all()
    repairs = (
        core.compile_model(path, opencl, HALF_GPU | {"KEEL_PLAN": plan}),
        core.compile_model(marked, opencl, HALF_GPU),
    )
    cosines = [worst_cosine(compiled(inputs)[0], right) for compiled in repairs]
    assert min(cosines) >= 0.999
    stock = ov.Core().read_model(marked).get_ops()
    seen = {node.get_friendly_name() for node in stock if any("DisablePrecision" in key for key in node.get_rt_info())}
    assert seen >= report.changes.keys()
    figures(f"{len(report.changes)} of {len(report.nodes)} nodes widened, cosines {cosines}\n{report}")

    def seconds(work):
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    def ratio(config):
        found = seconds(lambda: keel.audit(path, inputs, opencl, HALF_GPU, repair=False, core=core))
        return found / seconds(lambda: core.compile_model(path, opencl, config)(inputs))

    figures(f"first fault after {statistics.median(ratio(HALF_GPU) for _ in range(5)):.1f} ordinary runs")


def test_minilm_raises_no_alarm(core, opencl, exported, figures):
    folder = exported("minilm-fp32")
    ids, mask = tokenize(folder, TEXTS)
    inputs = {"input_ids": ids, "attention_mask": mask}
    report = keel.audit(folder / "openvino_model.xml", inputs, opencl, HALF_GPU, core=core)
    assert report.first_fault is None, report
    figures(f"worst own error {max(node['error'] or 0 for node in report.nodes):.4f}\n{report}")


def test_half_sums_in_the_head_of_gpt2_change_its_answer(core, opencl, exported, figures):
    folder = exported("gpt2-fp16")
    path, (ids, mask) = folder / "openvino_model.xml", tokenize(folder, TEXTS)
    got = Decoder(core.compile_model(path, opencl, HALF_GPU)).feed(ids, mask)
    lost = kl_divergence(got, Decoder(oracle_model(path)).feed(ids, mask)).mean()
    assert lost > 0.003

    report = keel.audit(path, {"input_ids": ids, "attention_mask": mask}, opencl, HALF_GPU, steps=2, core=core)
    assert [node["name"] for node in report.nodes if node["fault"]] == ["__module.lm_head/aten::linear/MatMul"]
    assert (report.first_fault.stage, report.repaired) == ("accumulator", True)
    figures(f"KL {lost:.4f} from OpenVINO\n{report}")


def test_smollm2_over_eight_steps(core, opencl, exported, figures):
    folder = exported("smollm2-int4")
    ids = tokenize(folder, TEXTS[1:])[0]
    report = keel.audit(folder / "openvino_model.xml", {"input_ids": ids}, opencl, half=True, steps=8, core=core)
    assert len(report.data["runs"]) == 2
    assert report.first_fault is None or report.repaired
    figures(str(report))
