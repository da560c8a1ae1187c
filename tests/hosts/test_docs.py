"""Runs the examples of the README and the docs, on tiny models with the names that they use."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import openvino as ov
import openvino.opset13 as ops
import pytest
from ir import Ir, random
from PIL import Image

from tools import minilm, plot_ratios, tiny_gguf

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "thirdparty/README.md"]
BLOCKS = {
    f"{page.name}:{page.read_text()[: match.start()].count(chr(10)) + 1}": match.groups()
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for match in re.finditer(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
}

# What a reader has at hand by the time of a Python example.
PRELUDE = "import keel, numpy, openvino\ncore, ids = openvino.Core(), numpy.load('ids.npy')\n"

# Commands that would take minutes are narrowed, and those that need a terminal give way to their like.
REWRITES = [
    (r"^keel check *(#|$)", r"keel check --op gather \1"),
    (r"^keel tune", "keel tune --budget 0.5"),
    (r"\bllama-cli ", "llama-completion -p a -n 2 -no-cnv "),
    (r"^llama-bench ", "llama-bench -p 8 -n 2 -r 1 "),
    (r"^(llama-completion.*KEEL0,KEEL1)", r"GGML_BACKEND_PATH=build/lib/libggml-keel.so KEEL_DEVICE=cl:0,cpu \1"),
    (r'^(KEEL_SET="\$half)', r"GGML_BACKEND_PATH=build/lib/libggml-keel.so KEEL_DEVICE=cpu \1"),
    (r"^\./dev build && ", ""),
    # Two runs of one round may well differ, and that is status 1.
    (r"^\./dev sweep (compare .*)", r"python3 -m tools.sweep \1 || test $? = 1"),
    (r"^\./dev sweep", "python3 -m tools.sweep --rounds 1"),
]

# It runs the examples that need PyTorch or an exported model, and finds each by one of these words.
TOOLS_TEST = "tests/models/test_openvino_tools.py"
TOOLS = ["OVModelForCausalLM", "nncf.quantize", "LLMPipeline"]

# Commands that have a test of their own, which holds this text.
ELSEWHERE = [
    (r"\./dev test", ".ci/run", "./dev test"),
    (r"\./dev demo *(#|$)", "tests/models/test_minilm.py", "tools.demo"),
    (r"\./dev demo audit", "tests/models/test_examples.py", "tools.demo_audit"),
    (r"\./dev demo chat", "tests/models/test_examples.py", "tools.demo_chat"),
    (r"\./dev bundle|tar .*keel-bundle|\. keel/env|keel report", "tests/bundle/test_bundle.py", "keel report"),
    (r"keel tune .*--from", "tests/cli/test_report.py", "--from"),
    (r"\./dev judge", "tests/offline/test_judge.py", "tools.judge"),
    (r"benchmark_app |extension=|python3 .*offload", TOOLS_TEST, "benchmark_app"),
    (r"keel build-host", "tests/releases/conftest.py", "build-host"),
    (r"pip install", "tests/packages/test_pip.py", "install"),
    (r"cmake ", "tests/packages/test_cmake.py", "cmake"),
    (r".*(ggml-rpc-server|--rpc)", "tests/hosts/test_llama_models.py", "ggml-rpc-server"),
    (r"llama-server ", "tests/hosts/test_llama_server.py", "draft-simple"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, llama_cpp):
    made = tmp_path_factory.mktemp("docs")
    for name in ("build", "kernels_cl"):
        (made / name).symlink_to(ROOT / name)
    ids = ops.parameter([-1, -1], np.int64, name="input_ids")
    logits = ops.matmul(ops.gather(random(50, 32), ids, 0), random(32, 50), False, False, name="fc")
    logits.output(0).get_tensor().set_names({"logits"})
    minilm.save(ov.Model([logits], [ids]), made / "model.xml")
    np.save(made / "ids.npy", np.array([[3, 1, 4]]))
    np.save(made / "x.npy", random(4, 4))
    (made / "plan.json").write_text('{"version": 1, "nodes": {}}')
    graph = onnx.parser.parse_graph("square (float[4,4] x) => (float[4,4] y) { y = MatMul(x, x) }")
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)]), made / "model.onnx")
    tiny_gguf.write("llama", made / "model.gguf")
    return made


def run(folder, *words):
    environment = {
        **os.environ,
        "PATH": os.pathsep.join(
            [
                str(Path(sys.executable).parent),
                str(ROOT / "build/bin"),
                os.environ["KEEL_LLAMA_BIN"],
                os.environ["PATH"],
            ]
        ),
        "PYTHONPATH": os.pathsep.join(sys.path),
        "XDG_CACHE_HOME": str(folder / "cache"),
    }
    done = subprocess.run(
        words, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout


def shell_lines(text):
    for line in text.splitlines():
        for pattern, replacement in REWRITES:
            line = re.sub(pattern, replacement, line)
        owners = [(path, proof) for pattern, path, proof in ELSEWHERE if re.match(pattern, line)]
        assert all(proof in (ROOT / path).read_text() for path, proof in owners)
        if not owners:
            yield line


def run_cpp(folder, text):
    lines = text.splitlines()
    includes = [line for line in lines if line.startswith("#include")]
    body = [line for line in lines if line not in includes]
    (folder / "main.cpp").write_text("\n".join([*includes, "int main() {", *body, "return y[0] == 0 ? 0 : 1; }"]))
    ir = Ir(folder)
    ir.save(ir.op("MatMul", ir.parameter("x", "?,384"), random(384, 4), name="fc"))
    libraries = ROOT / "build/lib"
    run(
        folder,
        "g++",
        "-std=c++20",
        "main.cpp",
        f"-I{ROOT}/plugin/include",
        f"-L{libraries}",
        f"-Wl,-rpath,{libraries}",
        "-lkeel",
    )
    run(folder, "./a.out")


def read_as_tuning_file(folder, text):
    (folder / "own/tuning").mkdir(parents=True)
    (folder / "own/tuning/example.json").write_text(text)
    assert json.loads(
        run(folder, "sh", "-c", "keel explain model.xml -d cl:0 --shape 1,3 --json --set CACHE_DIR=own 2>&1")
    )
    shutil.rmtree(folder / "own")


@pytest.mark.parametrize("place", BLOCKS)
def test_example(folder, tmp_path, place):
    language, text = BLOCKS[place]
    if tools := [words for words in TOOLS if words in text]:
        assert f'example("{tools[0]}")' in (ROOT / TOOLS_TEST).read_text()
        return
    runners = {
        "sh": lambda: run(folder, "bash", "-ec", "\n".join(shell_lines(text))),
        "python": lambda: run(folder, sys.executable, "-c", PRELUDE + text),
        "cpp": lambda: run_cpp(tmp_path, text),
        "json": lambda: read_as_tuning_file(folder, text),
    }
    runners[language]()


def test_every_link_leads_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}

    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in anchors(target), (page.name, path, anchor)


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_every_path_that_a_page_names_exists():
    """Words in capitals, such as NAME, stand for any name."""
    path = r"`((?:base|kernel_selector|kernels_cl|plugin|tests|tools|scripts|examples|cmake)/[a-z0-9_./*]*)`"
    named = [(page.name, found) for page in PAGES for found in re.findall(path, page.read_text())]
    assert len(named) > 20
    assert [(page, found) for page, found in named if not any(ROOT.glob(found.rstrip("/")))] == []


def test_the_readmes_plot_has_the_figures_of_the_page():
    with Image.open(plot_ratios.PLOT) as plot:
        assert json.loads(plot.info["Description"]) == plot_ratios.read_ratios(), "run python3 -m tools.plot_ratios"
