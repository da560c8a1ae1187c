"""Includes and links run one way between the layers, and no host's spelling reaches the graph or the runtime."""

import re
from fnmatch import fnmatch
from pathlib import Path

import pytest

from tools import compile_commands

ROOT = Path(__file__).parents[2]

# A layer may use those of the rows before its own, and none of its own row. A file belongs to its longest match.
ROWS = [
    ["plugin/include/*"],
    ["base/*"],
    ["kernel_selector/*", "plugin/jobs/*"],
    ["plugin/backends/backend.hpp"],
    ["plugin/backends/cpu/*"],
    ["plugin/graph/*"],
    ["plugin/ops/*"],
    ["plugin/passes/*"],
    ["plugin/frontends/openvino/*", "plugin/frontends/onnx/*", "plugin/frontends/ggml/*"],
    ["plugin/backends/ocl/*", "plugin/backends/onednn/*"],
    ["plugin/runtime/*", "plugin/check/*"],
    ["plugin/audit/*", "plugin/tune/*"],
    ["plugin/api/*", "plugin/report/*"],
    [f"plugin/hosts/{host.name}/*" for host in (ROOT / "plugin/hosts").iterdir()],
]
RANKS = {layer: rank for rank, row in enumerate(ROWS) for layer in row}

# These come after the front ends, and serve every host all the same.
BLIND_TO_FRONT_ENDS = ("plugin/backends/", "plugin/runtime/", "plugin/check/", "plugin/tune/")

NEUTRAL = ("plugin/graph/", "plugin/ops/", "plugin/passes/", "plugin/runtime/")
SPELLINGS = {
    "XML": r"\bLayer\b|pugi|\bxml_\w+|\bir::|[.>]attributes\b",
    "an opset": r"(?i)opset",
    "ggml": r"\bggml[_:.-]|\bGGML_",
    "ONNX": r"\bonnx::|Proto\b",
    "OpenVINO": r"\bov::|<openvino/",
}


def layer_of(path):
    return max((layer for layer in RANKS if fnmatch(path, layer)), key=len, default=None)


def may_use(user, used):
    if used.startswith("plugin/frontends/") and user.startswith(BLIND_TO_FRONT_ENDS):
        return False
    return user == used or RANKS[used] < RANKS[user]


def without_comments(code):
    return re.sub(r'("(?:\\.|[^"\\\n])*")|//.*', lambda match: match[1] or "", code)


def source_faults(sources):
    """`sources` has the text of each file, by its path from the root."""
    for path, text in sources.items():
        code, layer = without_comments(text), layer_of(path)
        if layer is None:
            yield f"{path} is in no layer"
            continue
        for name in re.findall(r'#include ["<](.+)[">]', code):
            used = layer_of(name) or layer_of(f"plugin/{name}")
            if ".." in name or (used and not may_use(layer, used)):
                yield f"{path} includes {name}"
        for host, pattern in SPELLINGS.items():
            if path.startswith(NEUTRAL) and (found := re.search(pattern, code)):
                yield f"{path} has {found[0]} of {host}"


def link_faults(cmake, targets):
    """`targets` has the paths of each target's sources. A target is in the last layer that it has a source of."""
    layers = {name: max(filter(None, map(layer_of, paths)), key=RANKS.get) for name, paths in targets.items()}
    for command, words in re.findall(
        r"^ *(keel_library|keel_helper|target_link_libraries)\((.*?)\)", cmake, re.M | re.S
    ):
        target, *links = words.split()
        if command == "keel_helper":
            target, links = f"keel-{target}", links[:1]
        for link in links:
            if {target, link} <= layers.keys() and not may_use(layers[target], layers[link]):
                yield f"{target} links to {link}"


def files(*patterns):
    folders = [ROOT / folder for folder in ("base", "kernel_selector", "plugin")]
    found = [path for folder in folders for pattern in patterns for path in folder.rglob(pattern)]
    return {path.relative_to(ROOT).as_posix(): path.read_text() for path in found}


@pytest.fixture(scope="module")
def targets():
    sources, found = files("*.cpp"), {}
    for entry in compile_commands.entries(ROOT / "build"):
        path = Path(entry["file"]).as_posix().removeprefix(f"{ROOT.as_posix()}/")
        target = re.search(
            r"plugin/.*?([\w-]+)\.dir/|(keel_base|keel_selector)\.dir/", entry["command"].split(" -o ")[1]
        )
        if path in sources and target:
            found.setdefault(target[1] or target[2], []).append(path)
    # An interface library has no sources of its own.
    return found | {"keel_kinds": found["keel_kind_objects"]}


def test_includes_run_one_way_and_the_graph_is_neutral():
    sources = files("*.cpp", "*.hpp")
    assert {layer_of(path) for path in sources} >= RANKS.keys()
    assert list(source_faults(sources)) == []


def test_links_run_one_way(targets):
    assert list(link_faults("\n".join(files("CMakeLists.txt").values()), targets)) == []


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("base/a.cpp", '#include "kernel_selector/op.hpp"'),
        ("plugin/graph/a.cpp", '#include "ops/steps.hpp"'),
        ("plugin/graph/a.cpp", '#include "../ops/steps.hpp"'),
        ("plugin/frontends/ggml/a.cpp", '#include "frontends/openvino/reader.hpp"'),
        ("plugin/runtime/a.cpp", "#include <frontends/openvino/reader.hpp>"),
        ("plugin/hosts/cli/a.cpp", '#include "hosts/ggml/device.hpp"'),
        ("plugin/elsewhere/a.cpp", "int a;"),
        ("plugin/ops/pad/a.cpp", "explicit Pad(const Layer& layer);"),
        ("plugin/passes/a.cpp", 'node.attributes.at("axis");'),
        ("plugin/ops/pad/a.cpp", "if (opset < 12) return;"),
        ("plugin/graph/a.hpp", "const ggml_tensor* source;"),
        ("plugin/runtime/a.cpp", "#include <ggml.h>"),
    ],
)
def test_a_wrong_line_is_found(path, line):
    assert len(list(source_faults({path: line}))) == 1
    assert list(source_faults({"plugin/graph/a.cpp": f"// {line}"})) == []


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("keel_library(keel_graph graph keel_cpu\n  keel_runtime)", "keel_graph links to keel_runtime"),
        ("target_link_libraries(keel_base PRIVATE keel_selector)", "keel_base links to keel_selector"),
        ("target_link_libraries(keel_tune PUBLIC keel_audit)", "keel_tune links to keel_audit"),
    ],
)
def test_a_wrong_link_is_found(targets, line, fault):
    assert list(link_faults(line, targets)) == [fault]
