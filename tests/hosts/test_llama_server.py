"""Stock llama-server with small random models, on loopback, against the same server on its CPU backend."""

import importlib
import itertools
import json
import re
import time

import numpy as np
import pytest
from apart import apart
from keel.llama import load as load_into_llama
from llama_runs import opened
from oracle import worst_cosine
from spied import AS_GPU, LIBRARY, Counts

from tools import tiny_gguf
from tools.llama_server import GREEDY, serve

CARD = {"LD_PRELOAD": str(LIBRARY), **AS_GPU}
COMMON = ["-fa", "on", "-c", 4096, "-lv", 4, "--no-warmup"]
# Both sides round K and V to halves. The logits have a spread of 1, and the best two lie 0.3 apart on average.
NEAR_TIE = 0.01


def prompt(number, length=40):
    return np.random.default_rng(number).integers(35, 130, length).tolist()


@pytest.fixture(scope="module")
def models(llama_cpp, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    # The server holds back bytes that are no UTF-8, so these models say only ASCII.
    is_ascii = np.isin(np.arange(len(tiny_gguf.TOKENS)), range(35, 130))[:, None]
    return {
        name: tiny_gguf.write(name, folder / f"{name}.gguf", {"output.weight": is_ascii})
        for name in ("llama", "mixtral", "bert")
    }


@pytest.fixture(scope="module")
def peers(models):
    with (
        serve(models["llama"], *COMMON, "-t", 1, with_keel=False) as dense,
        serve(models["mixtral"], *COMMON, "-t", 1, with_keel=False) as routed,
    ):
        yield {"llama": dense, "mixtral": routed}


@pytest.fixture(scope="module")
def server(models):
    with serve(models["llama"], *COMMON, "-np", 4, "--slot-save-path", models["llama"].parent) as started:
        assert "KEEL0 model buffer size" in started.log()
        yield started


def assert_greedy(peer, given, answer):
    right = peer.complete(given, len(answer))["tokens"]
    assert len(set(right)) > 1
    assert peer.gap(given, answer, right) <= NEAR_TIE


@pytest.mark.parametrize(("slots", "layout"), [(4, "--kv-unified"), (16, "--no-kv-unified")])
def test_busy_slots_give_the_greedy_answers(models, peers, slots, layout):
    requests = [(prompt(number, 5 + number * 11 % 50), 24 + number * 7 % 20) for number in range(2 * slots)]
    with serve(models["llama"], *COMMON, "-np", slots, layout) as busy:
        answers = busy.answer_all(requests, slots)
        together = busy.ask("/completion", {**GREEDY, "prompt": [given for given, _ in requests], "n_predict": 16})
    assert "KEEL0 model buffer size" in busy.log()
    assert {result["id_slot"] for result in together} == set(range(slots))
    for (given, count), answer, result in zip(requests, answers, together, strict=True):
        assert len(answer) == count
        assert_greedy(peers["llama"], given, answer)
        assert_greedy(peers["llama"], given, result["tokens"])


def events_of(response):
    return (json.loads(line.removeprefix(b"data: ")) for line in response if line.startswith(b"data: "))


def test_a_stream_gives_each_token_as_an_event(server, peers):
    with server.open("/completion", {**GREEDY, "prompt": prompt(1), "n_predict": 20, "stream": True}) as response:
        *pieces, last = events_of(response)
    assert last["stop"]
    assert [len(piece["tokens"]) for piece in pieces] == [1] * 20
    assert_greedy(peers["llama"], prompt(1), [piece["tokens"][0] for piece in pieces])


def test_a_cancelled_request_frees_its_slot_for_the_next(server, peers):
    endless = {**GREEDY, "prompt": prompt(2), "n_predict": -1, "stream": True, "id_slot": 2}
    with server.open("/completion", endless) as response:
        assert len(list(itertools.islice(events_of(response), 3))) == 3
    deadline = time.monotonic() + 60
    while server.ask("/slots")[2]["is_processing"]:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert "cancel task" in server.log()
    assert_greedy(peers["llama"], prompt(3), server.complete(prompt(3), 20, id_slot=2)["tokens"])


def test_a_saved_slot_goes_on_in_another(server, peers):
    given = prompt(4) + server.complete(prompt(4), 10, id_slot=0)["tokens"]
    saved = server.ask("/slots/0?action=save", {"filename": "slot"})["n_saved"]
    server.ask("/slots/0?action=erase", {})
    assert server.ask("/slots/3?action=restore", {"filename": "slot"})["n_restored"] == saved == len(given) - 1
    resumed = server.complete(given, 20, id_slot=3, cache_prompt=True)
    assert resumed["timings"]["prompt_n"] == 1
    assert_greedy(peers["llama"], given, resumed["tokens"])


def test_embeddings(models):
    texts = {"input": ["one sentence", "and a longer one in the same batch", "a third"]}
    sides = []
    for with_keel in (True, False):
        with serve(models["bert"], *COMMON, "--embeddings", "--pooling", "mean", with_keel=with_keel) as embedder:
            sides.append(np.array([row["embedding"] for row in embedder.ask("/v1/embeddings", texts)["data"]]))
        assert ("KEEL0 model buffer size" in embedder.log()) == with_keel
    assert sides[0].shape == (3, tiny_gguf.WIDTH)
    assert worst_cosine(*sides) >= 0.9999


def test_a_draft_model_changes_no_answer(models, peers, tmp_path):
    # Close enough to be right at times, and wrong at others, when the target must take its tokens back.
    draft = tiny_gguf.write("llama", tmp_path / "draft.gguf", {"blk.1.ffn_down.weight": 0.5})
    words = ["-md", draft, "--spec-type", "draft-simple", "-devd", "KEEL0", "--spec-draft-p-min", 0]
    with serve(models["llama"], *COMMON, "-np", 1, *words) as drafted:
        result = drafted.complete(prompt(5), 48)
    assert drafted.log().count("KEEL0 model buffer size") == 2
    assert 0 < result["timings"]["draft_n_accepted"] < result["timings"]["draft_n"]
    assert_greedy(peers["llama"], prompt(5), result["tokens"])


def products_on_the_device(folder):
    """The names of the nodes in all the matmuls that Keel compiled."""
    steps = [step for file in folder.iterdir() for step in json.loads(file.read_text())["steps"]]
    assert {step["device"] for step in steps} == {"cl:0"}
    return {name for step in steps if step["op"] == "fully_connected" for name in step["nodes"]}


@pytest.mark.parametrize(
    ("words", "node"),
    [
        (["-ngl", 2, "--load-mode", "mmap"], "Vcur-0"),
        (["--cpu-moe", "--load-mode", "mmap"], "ffn_moe_down-0"),
        (["--cpu-moe", "--load-mode", "none"], "ffn_moe_down-0"),
    ],
    ids=["some layers", "experts", "experts in pinned memory"],
)
def test_weights_on_the_host_go_to_the_card_for_a_prompt_alone(models, peers, cache, tmp_path, words, node):
    env = {**CARD, "KEEL_SET": f"CACHE_DIR={cache} KEEL_EXPLAIN_DIR={tmp_path}"}
    with serve(models["mixtral"], *COMMON, "-np", 1, *words, env=env) as split:
        for length, is_offloaded in ((1, False), (40, True)):
            assert_greedy(peers["mixtral"], prompt(6, length), split.complete(prompt(6, length), 12)["tokens"])
            assert (node in products_on_the_device(tmp_path)) == is_offloaded
        # Other experts, in the same place.
        assert_greedy(peers["mixtral"], prompt(7), split.complete(prompt(7), 12)["tokens"])
    assert ("KEEL0_Host model buffer size" in split.log()) == ("none" in words)


def test_a_cache_of_experts_is_refilled_for_tokens_and_copied_from_for_prompts(models, peers):
    with serve(models["mixtral"], *COMMON, "-np", 1, "--cpu-moe", "--moe-cache-mib", 12, env=CARD) as cached:
        for tokens in (prompt(6, 1), prompt(7)):
            assert_greedy(peers["mixtral"], tokens, cached.complete(tokens, 12)["tokens"])
    assert re.search(r"large batches: [1-9]\d* experts copied from the cache", cached.log())


def cost_of_a_token(path):
    load_into_llama()
    with opened(importlib.import_module("llama_cpp"), path, True, flash_attn=True) as model:
        for token in prompt(8, 4):
            seen = Counts()
            model.eval([token])
            logits = np.ctypeslib.as_array(model._ctx.get_logits(), [len(tiny_gguf.TOKENS)])
        assert np.isfinite(logits).all()
        names = ("waits", "written_bytes", "read_bytes", "pinned_bytes", "mapped_bytes", "buffers")
        return {name: getattr(seen, name) for name in names}


def test_a_token_waits_once_and_only_its_inputs_and_logits_cross(models):
    # Its embedding, its position, its places in K and in V, a mask of 256 halves, and the row that has logits.
    inputs = 4 * tiny_gguf.WIDTH + 4 + 8 + 8 + 2 * 256 + 4
    logits, index_check = 4 * len(tiny_gguf.TOKENS), 4
    assert apart(cost_of_a_token, models["mixtral"], **CARD)[0] == {
        "waits": 1,
        "written_bytes": inputs,
        "read_bytes": logits + index_check,
        "pinned_bytes": inputs + logits,
        "mapped_bytes": 0,
        "buffers": 0,
    }
