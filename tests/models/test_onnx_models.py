"""Float models inside ONNX Runtime with its fallback off, against its CPU provider."""

import json

import numpy as np
import pytest
from real_inputs import LEAST_SHARE_ON_DEVICE

from tools import ort
from tools.onnx_workloads import WORKLOADS, cosine, noise

LEAST_COSINE = 0.999
# The SSD, Piper and Kokoro have tests of their own.
NAMES = [name for name in WORKLOADS if name not in ("ssd", "piper", "kokoro")]


@pytest.fixture
def check(opencl, cache, tmp_path, figures):
    def against_host(path, *runs):
        session = ort.keel_session(path, opencl, CACHE_DIR=cache, KEEL_EXPLAIN_DIR=tmp_path)
        host = ort.host_session(path)
        pairs = [
            pair for inputs in runs for pair in zip(session.run(None, inputs), host.run(None, inputs), strict=True)
        ]
        assert [ours.shape for ours, _ in pairs] == [theirs.shape for _, theirs in pairs]
        worst = np.min([cosine(ours, theirs) for ours, theirs in pairs if theirs.size > 0])
        steps = [step for file in tmp_path.glob("steps-*.json") for step in json.loads(file.read_text())["steps"]]
        share = np.mean([step["device"] == opencl for step in steps])
        figures(f"cosine {worst:.7f}, {share:.1%} of {len(steps)} steps on {opencl}")
        assert worst >= LEAST_COSINE
        assert share >= LEAST_SHARE_ON_DEVICE

    return against_host


@pytest.mark.parametrize("name", NAMES)
def test_a_model_matches_the_host(check, exported, name):
    exported(f"{WORKLOADS[name].export}-onnx")
    check(*WORKLOADS[name].load())


@pytest.mark.parametrize(("name", "encoded"), [("whisper", (1, 1500, 384)), ("t5", (1, 128, 512))])
def test_both_branches_of_a_merged_decoder_match_the_host(check, exported, name, encoded):
    folder = exported(f"{name}-onnx")
    later = WORKLOADS[f"{name}-token"].inputs(folder) | {"encoder_hidden_states": noise(*encoded)}
    first = later | {key: value[:, :, :0] for key, value in later.items() if key.startswith("past")}
    first["input_ids"] = np.array([[11, 222, 3333]])
    check(
        folder / "decoder_model_merged.onnx",
        first | {"use_cache_branch": np.array([False])},
        later | {"use_cache_branch": np.array([True])},
    )
