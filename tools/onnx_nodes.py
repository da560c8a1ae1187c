"""Runs the node tests of the onnx package on Keel, inside ONNX Runtime with its fallback off, or by Keel's own reader.

The count is of the tests on numeric tensors that the host's CPU provider passes. A wrong result among them fails.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import argparse
import collections
import pickle
import re
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

Array = NDArray[Any]
Runner = Callable[["NodeTest"], Sequence[Array]]

# Their right values are those of NumPy's generator.
RANDOM = re.compile("bernoulli|training_dropout(?!_zero_ratio)")
FATAL_ONLY = 4


@dataclass
class NodeTest:
    name: str
    model: bytes
    inputs: dict[str, Array]
    outputs: list[Array]
    rtol: float
    atol: float
    host_passes: bool = False

    def fault_in(self, results: Sequence[Array]) -> str:
        try:
            for result, wanted in zip(results, self.outputs, strict=True):
                assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape), f"{result.dtype} {result.shape}"
                if wanted.dtype.kind in "biu":
                    np.testing.assert_array_equal(result, wanted)
                else:
                    np.testing.assert_allclose(result, wanted, rtol=self.rtol, atol=self.atol)
        except (AssertionError, ValueError) as error:
            return " ".join(str(error).split())
        return ""


def on_host(test: NodeTest) -> Sequence[Array]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    results: Sequence[Array] = onnxruntime.InferenceSession(test.model, options).run(None, test.inputs)
    return results


def attempt(run: Runner, test: NodeTest) -> tuple[str, str]:
    try:
        results = run(test)
    # ONNX Runtime's exceptions have no other base.
    except Exception as error:
        return "refused", " ".join(str(error).split())
    fault = test.fault_in(results)
    return ("wrong" if fault else "right"), fault


def collect() -> list[NodeTest]:
    from onnx.backend.test.case.node import collect_testcases

    def as_array(value: object) -> Array | None:
        value = onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
        is_numeric = isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "OSU"
        return np.asarray(value) if is_numeric else None

    tests = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases: list[Any] = collect_testcases()
    for case in cases:
        given, wanted = case.data_sets[0]
        arrays = [array for value in (*given, *wanted) if (array := as_array(value)) is not None]
        if len(arrays) < len(given) + len(wanted) or RANDOM.search(case.name):
            continue
        inputs = dict(zip((port.name for port in case.model.graph.input), arrays[: len(given)], strict=False))
        test = NodeTest(case.name, case.model.SerializeToString(), inputs, arrays[len(given) :], case.rtol, case.atol)
        test.host_passes = attempt(on_host, test)[0] == "right"
        tests.append(test)
    return tests


def node_tests() -> list[NodeTest]:
    """The package computes them as it is imported, which takes a minute, so they are kept."""
    onnxruntime.set_default_logger_severity(FATAL_ONLY)
    path = Path(os.environ["KEEL_DEV_CACHE"]) / f"onnx-nodes-{onnx.__version__}-{onnxruntime.__version__}.pickle"
    if not path.exists():
        part = path.with_suffix(f".{os.getpid()}")
        part.write_bytes(pickle.dumps([vars(test) for test in collect()]))
        part.rename(path)
    return [NodeTest(**fields) for fields in pickle.loads(path.read_bytes())]


def inside_host(device: str) -> Runner:
    from tools.ort import keel_session

    def run(test: NodeTest) -> Sequence[Array]:
        results: Sequence[Array] = keel_session(test.model, device=device).run(None, test.inputs)
        return results

    return run


def by_own_reader(device: str) -> Runner:
    import keel

    core = keel.Core()

    def run(test: NodeTest) -> Sequence[Array]:
        # The Python package carries bf16 as the bits of float16.
        inputs = {name: x.view(np.float16) if x.dtype.name == "bfloat16" else x for name, x in test.inputs.items()}
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder) / "model.onnx").write_bytes(test.model)
            results = core.compile_model(path, device)(inputs).to_tuple()
        pairs = zip(results, test.outputs, strict=True)
        return [result.view(wanted.dtype) if wanted.dtype.name == "bfloat16" else result for result, wanted in pairs]

    return run


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev test onnx", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the names")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--alone", action="store_true", help="by Keel's own reader, and also those that the host fails")
    parser.add_argument("--refusals", action="store_true", help="list each test that Keel refuses, with the reason")
    options = parser.parse_args()

    run = (by_own_reader if options.alone else inside_host)(options.device)
    counts: collections.Counter[tuple[bool, str]] = collections.Counter()
    for test in node_tests():
        if not re.search(options.pattern, test.name) or not (test.host_passes or options.alone):
            continue
        verdict, detail = attempt(run, test)
        counts[test.host_passes, verdict] += 1
        if verdict == "wrong" or (verdict == "refused" and options.refusals):
            print(
                f"{verdict}{'' if test.host_passes else ' (the host fails too)'}: {test.name}: {detail[:400]}",
                flush=True,
            )
    for host_passes in (True, False):
        right, wrong, refused = (counts[host_passes, verdict] for verdict in ("right", "wrong", "refused"))
        if total := right + wrong + refused:
            which = "passes" if host_passes else "fails"
            share = f"{right} right ({right / total:.1%})"
            print(f"Of {total} that the host {which}: {share}, {wrong} wrong, {refused} refused")
    sys.exit(1 if not counts or counts[True, "wrong"] else 0)


if __name__ == "__main__":
    main()
