"""The program cache, and work on templates with KEEL_KERNEL_DIR."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from ir import Ir, random

from tools.keel_cli import KEEL

TEMPLATES = Path(__file__).parents[2] / "kernels_cl"


@pytest.fixture
def templates(tmp_path):
    return shutil.copytree(TEMPLATES, tmp_path / "templates")


def edit(path, old, new):
    """Gives the line of the edit."""
    text = path.read_text()
    path.write_text(text.replace(old, new, 1))
    return text[: text.index(old)].count("\n") + 1


def softmax_model(folder):
    ir = Ir(folder)
    return ir.save(ir.op("SoftMax", ir.parameter("x", "1,2"), axis=1, name="softmax"))


def test_a_second_process_and_a_new_length_build_nothing(keel, tmp_path):
    ir = Ir(tmp_path)
    hidden = ir.int8_matmul(ir.parameter("x", "?,64"), 100 * random(32, 64), 0.01)
    model = ir.save(ir.op("SoftMax", ir.op("MatMul", hidden, hidden, transpose_b="true"), axis=1))
    cache = tmp_path / "new cache"

    def built(rows):
        return keel.json("bench", model, f"--shape=x={rows},64", "--runs=1", CACHE_DIR=cache)["programs_built"]

    assert [built(20), built(20), built(77)] == [4, 0, 0]
    for entry in cache.iterdir():
        entry.write_bytes(entry.read_bytes()[:-1])
    assert [built(20), built(20)] == [4, 0]


def test_an_unusable_cache_gives_one_warning(keel, tmp_path):
    model = softmax_model(tmp_path)
    done = keel.call("explain", model, CACHE_DIR=model / "cache")
    assert (done.returncode, done.stderr.count("programs will not be cached")) == (0, 1)


def test_an_edited_include_is_used_without_a_rebuild(keel, tmp_path, templates):
    model, inputs = softmax_model(tmp_path), {"x": np.zeros((1, 2), np.float32)}
    env = {"KEEL_KERNEL_DIR": str(templates)}
    assert keel.run(model, inputs, env=env)[0].tolist() == [[0.5, 0.5]]
    edit(templates / "common/weights_of_logits.cl", "1.0f / sum", "3.0f / sum")
    assert keel.run(model, inputs, env=env)[0].tolist() == [[1.5, 1.5]]
    checked = keel.call("check", "--op=softmax", "--variant=portable", "--shape=2,9", env=env)
    assert (checked.returncode, "FAILED" in checked.stdout) == (1, True)


def test_a_template_may_call_any_built_in_function(keel, tmp_path, templates):
    edit(templates / "common/weights_of_logits.cl", "1.0f / sum", "hypot(3.0f, 4.0f) / sum")
    inputs = {"x": np.zeros((1, 2), np.float32)}
    done = keel.call("run", softmax_model(tmp_path), "-o", tmp_path, inputs=inputs, KEEL_KERNEL_DIR=templates)
    assert "failed to build" not in done.stderr
    assert np.load(tmp_path / "0.npy").tolist() == [pytest.approx([2.5, 2.5], rel=2.0**-20)]


def test_a_check_outlives_a_variant_that_crashes(keel, templates):
    edit(
        templates / "common/scan.cl",
        "__kernel",
        "#if TEAM == 64\n#pragma clang __debug llvm_fatal_error\n#endif\n__kernel",
    )
    done = keel.call("check", "--op=scan", "--json", env={"KEEL_KERNEL_DIR": str(templates)})
    variants = {variant["kernel"]: variant for variant in json.loads(done.stdout)["variants"]}
    assert done.returncode == 1
    assert "the driver may have crashed" in variants.pop("scan_team64")["failures"][0]
    assert {(variant["passed"] > 0, len(variant["failures"])) for variant in variants.values()} == {(True, 0)}


def test_a_check_needs_no_temporary_folder(keel, tmp_path):
    apart = keel.json("check", "--op=scan")
    assert apart["passed"] > 0
    assert keel.json("check", "--op=scan", env={"TMPDIR": str(tmp_path / "missing")}) == apart


def test_a_variant_that_fails_to_build_gives_way(keel, tmp_path, templates):
    model, inputs = softmax_model(tmp_path), {"x": np.zeros((1, 2), np.float32)}
    line = edit(templates / "common/weights_of_logits.cl", "1.0f / sum", "no_such_name / sum")
    done = keel.call("run", model, "-o", tmp_path, inputs=inputs, KEEL_KERNEL_DIR=templates)
    assert done.returncode == 0
    assert done.stderr.count("softmax_portable failed to build") == 1
    assert f"common/weights_of_logits.cl:{line}:" in done.stderr
    assert np.load(tmp_path / "0.npy").tolist() == [[0.5, 0.5]]

    forced = keel.call("explain", model, KEEL_KERNEL_DIR=templates, KEEL_VARIANT="softmax_portable")
    assert (forced.returncode, "no_such_name" in forced.stderr) == (1, True)


def test_a_nodes_name_stays_out_of_its_source_and_off_the_terminal(keel, tmp_path):
    name = 'a */ "\n#error b\x9b'
    ir = Ir(tmp_path)
    model = ir.save(ir.op("Sqrt", ir.parameter("x", "4"), name=name))
    source = keel.json("explain", model, "--source", name)["source"]
    assert ("op_sqrt(t0)" in source, "#error" in source) == (True, False)
    assert keel.steps(model)[0]["nodes"] == [name]
    assert keel.call("explain", model).stdout.count("\n") == 2


@pytest.mark.parametrize(
    ("op", "variant", "shape"),
    [
        ("fully_connected", "split", "5,19,41"),
        ("fully_connected", "local", "9,19,41"),
        ("fully_connected", "portable", "2,19,41"),
        ("gemm", "split", "2,3,41"),
        ("gemm", "32x32_local", "9,19,41"),
        *[(op, "team", "2,300") for op in ("softmax", "norm", "reduce")],
        *[(op, "portable", "3,37") for op in ("softmax", "gather", "embedding", "copy", "elementwise")],
        *[(op, "team", "2,300") for op in ("argmax", "scan")],
        ("argmax", "portable", "2,1100"),
        ("top_k", "team64", "2,300"),
        ("top_k", "portable", "1,1100"),
        ("scatter", "portable", "3,37"),
        ("suppression", "team64", "1,70"),
        ("region_sampling", "portable", "9,3"),
        ("rope", "portable", "3,38"),
        *[(op, "portable", "5,3") for op in ("sinkhorn", "triangular_solve", "search", "segment")],
        ("rnn", "team64", "2,9"),
        *[(op, "portable", "3,6") for op in ("dft", "random_bits", "ctc_loss")],
        ("attention", "team64", "2,140,9"),
        ("attention", "direct", "2,19,8"),
        ("attention", "local", "19,41,9"),
        ("attention", "portable", "2,19,9"),
    ],
)
def test_gpu_variants_have_no_race_and_stay_in_bounds(keel, oclgrind, op, variant, shape):
    result = keel.json("check", f"--op={op}", f"--variant={variant}", f"--shape={shape}", wrapper=oclgrind)
    # Oclgrind has neither sub-groups nor halves. The twins of those paths have their own test.
    runnable = [entry for entry in result["variants"] if not re.search("_subgroups|_f16_", entry["kernel"])]
    assert runnable
    assert all(entry["passed"] > 0 for entry in runnable)


def test_oclgrind_sees_a_missing_barrier(keel, oclgrind, templates):
    edit(templates / "gpu/fc_bf_tiled_split.cl", "sums[r];\n    barrier(CLK_LOCAL_MEM_FENCE);", "sums[r];")
    words = ["--op=gemm", "--variant=1x16_split", "--shape=1,1,9"]
    assert "data race" in keel.call("check", *words, wrapper=oclgrind, KEEL_KERNEL_DIR=templates).stderr


def test_the_twins_of_vendor_instructions_have_no_races(oclgrind):
    words = [*oclgrind, "--local-mem-size", "65536", KEEL.with_name("keel-kernel-tests"), "--gtest_filter=Twins.*"]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr, "PASSED  ] 1 test" in done.stdout) == (0, "", True)
