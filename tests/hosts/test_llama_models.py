"""Small models with random weights in stock llama.cpp, against its CPU backend."""

import contextlib
import importlib
import re
import socket
import subprocess
import time

import gguf
import numpy as np
import pytest
from apart import apart
from ggml import TYPES
from keel.llama import load as load_into_llama
from llama_runs import embeddings, logits, most_splits
from oracle import worst_cosine

from tools import llama, tiny_gguf

TOKENS = (np.arange(44) * 37 % 250 + 3).tolist()
IN_F32 = {"type_k": TYPES.F32, "type_v": TYPES.F32}

# The CPU backend has a table of halves for GELU, and both sides round K and V to the cache's type.
LEAST_COSINE = {"F32": 0.99999, "F16": 0.9999, "Q8_0": 0.999, "Q4_0": 0.98}

# All that -ctk and -ctv accept, each with the type above whose digits it has at least.
CACHE_TYPES = {"F32": "F32", "F16": "F16", "BF16": "Q8_0", "Q8_0": "Q8_0"}
CACHE_TYPES |= dict.fromkeys(["F8_E4M3", "Q4_0", "Q4_1", "IQ4_NL", "Q5_0", "Q5_1"], "Q4_0")


@pytest.fixture(scope="module")
def tiny(llama_cpp, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")

    def path(name, weights="F32"):
        target = folder / f"{name}-{weights}.gguf"
        if not target.exists() and weights == "F32":
            tiny_gguf.write(name, target)
        elif not target.exists():
            llama.run("llama-quantize", path(name), target, weights, with_keel=False)
        return target

    return path


def cosine_on_keel(llama_cpp, capfd, path, **options):
    got = logits(llama_cpp, path, TOKENS, True, **options)
    assert most_splits(capfd.readouterr().err) <= 2
    return worst_cosine(got, logits(llama_cpp, path, TOKENS, False, **options))


@pytest.mark.parametrize("flash_attn", [True, False])
@pytest.mark.parametrize("name", ["llama", "mixtral", "gemma2", "gpt-oss", "gpt2"])
def test_decoders(llama_cpp, tiny, capfd, name, flash_attn):
    assert cosine_on_keel(llama_cpp, capfd, tiny(name), flash_attn=flash_attn, **IN_F32) >= LEAST_COSINE["F32"]


@pytest.mark.parametrize("flash_attn", [True, False])
def test_an_embedder(llama_cpp, tiny, capfd, flash_attn):
    texts = ["one sentence", "and a longer one in the same batch"]
    got = embeddings(llama_cpp, tiny("bert"), texts, True, flash_attn=flash_attn)
    assert most_splits(capfd.readouterr().err) <= 2
    assert (
        worst_cosine(got, embeddings(llama_cpp, tiny("bert"), texts, False, flash_attn=flash_attn))
        >= LEAST_COSINE["F16"]
    )


def test_the_host_has_no_other_cache_types(llama_cpp):
    listed = re.search(
        r"--cache-type-k TYPE.*?allowed values:(.*?)\(", llama.run("llama-completion", "-h").stdout, re.S
    )
    assert set(re.findall(r"\w+", listed[1].upper())) == set(CACHE_TYPES)


def with_cache(kind, flash_attn):
    # llama.cpp takes a V of blocks only with flash attention.
    values = "F16" if "Q" in kind and not flash_attn else kind
    return {"type_k": TYPES[kind], "type_v": TYPES[values], "flash_attn": flash_attn}


@pytest.mark.parametrize("flash_attn", [True, False])
@pytest.mark.parametrize("kind", ["F16", "Q8_0", "Q4_0", "IQ4_NL", "F8_E4M3"])
def test_cache_types(llama_cpp, tiny, capfd, kind, flash_attn):
    cosine = cosine_on_keel(llama_cpp, capfd, tiny("llama"), **with_cache(kind, flash_attn))
    assert cosine >= LEAST_COSINE[CACHE_TYPES[kind]]


def cosines_of_every_cache(path):
    load_into_llama()
    host = importlib.import_module("llama_cpp")
    return {
        (kind, flash_attn): worst_cosine(
            *(logits(host, path, TOKENS, on_keel, **with_cache(kind, flash_attn)) for on_keel in (True, False))
        )
        for kind in CACHE_TYPES
        for flash_attn in (True, False)
    }


def test_every_cache_type_on_the_fallback(tiny):
    """It builds no programs, and `keel check` holds each type's kernels to it."""
    cosines, log = apart(cosines_of_every_cache, tiny("llama"), KEEL_DEVICE="cpu")
    assert most_splits(log) <= 2
    assert {case: cosine for case, cosine in cosines.items() if not cosine >= LEAST_COSINE[CACHE_TYPES[case[0]]]} == {}


@pytest.mark.parametrize("weights", ["Q4_0", "Q4_K_M"])
def test_quantised_weights(llama_cpp, tiny, capfd, weights):
    path = tiny("llama", weights)
    # The CPU backend's own quantising of activations is the coarser, so it gets the same weights as floats.
    llama.run(
        "llama-quantize", "--allow-requantize", path, expanded := path.with_suffix(".f32"), "F32", with_keel=False
    )
    got = logits(llama_cpp, path, TOKENS, True, flash_attn=True)
    assert most_splits(capfd.readouterr().err) <= 2
    assert worst_cosine(got, logits(llama_cpp, expanded, TOKENS, False)) >= LEAST_COSINE["Q8_0"]


def complete(model, *words, **options):
    fixed = [
        "--temp",
        "0",
        "-n",
        "24",
        "--ignore-eos",
        "-no-cnv",
        "-c",
        "256",
        "-fa",
        "on",
        "-p",
        "The same tokens",
        "-lv",
        "4",
    ]
    done = llama.run("llama-completion", "-m", model, *fixed, *words, **options)
    assert len(set(done.stdout)) > 20
    return done.stdout, set(re.findall(r"(\S+) model buffer size", done.stderr)) - {"CPU", "CPU_Mapped"}, done.stderr


@pytest.fixture(scope="module")
def on_one_device(tiny):
    text, devices, _ = complete(tiny("llama", "Q4_0"), "--device", "KEEL0")
    assert devices == {"KEEL0"}
    return text


def test_a_device_in_the_hosts_memory_does_not_hold_the_file_mapped_too(tiny):
    *_, log = complete(tiny("llama", "Q4_0"), "--device", "KEEL0")
    assert re.search(r"\bCPU model buffer size", log)
    assert "CPU_Mapped" not in log


@contextlib.contextmanager
def rpc_server(log):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = [llama.program("ggml-rpc-server"), "--host", "127.0.0.1", "--port", str(port), "--device", "KEEL0"]
    with log.open("w") as file, subprocess.Popen(words, env=llama.environment(), stdout=file, stderr=file) as server:
        try:
            while True:
                assert server.poll() is None, log.read_text()
                with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()


def test_two_rpc_servers_give_the_same_tokens(tiny, on_one_device, tmp_path):
    with rpc_server(tmp_path / "first") as first, rpc_server(tmp_path / "second") as second:
        text, devices, _ = complete(tiny("llama", "Q4_0"), "--rpc", f"{first},{second}", "-ts", "1,2", with_keel=False)
    assert (text, devices) == (on_one_device, {f"RPC0[{first}]", f"RPC0[{second}]"})


def importance(model, folder, *words, **options):
    """llama-imatrix's sums of the squares of each product's inputs, which its eval callback reads."""
    (text := folder / "text").write_text(" ".join(str(number**3) for number in range(40)))
    fixed = ["-f", text, "-o", folder / "imatrix.gguf", "-c", 64, "-b", 64, "--chunks", 2, "--process-output", "-t", 1]
    log = llama.run("llama-imatrix", "-m", model, *fixed, "-lv", 4, *words, **options).stderr
    tensors = gguf.GGUFReader(folder / "imatrix.gguf").tensors
    return {tensor.name: np.array(tensor.data) for tensor in tensors if tensor.name.endswith(".in_sum2")}, log


@pytest.mark.parametrize(("name", "through_rpc"), [("llama", False), ("mixtral", False), ("llama", True)])
def test_the_importance_matrix_is_the_cpu_backends(tiny, tmp_path, name, through_rpc):
    right, _ = importance(tiny(name), tmp_path, with_keel=False)
    if through_rpc:
        with rpc_server(tmp_path / "server") as address:
            got, log = importance(tiny(name), tmp_path, "--rpc", address, with_keel=False)
    else:
        got, log = importance(tiny(name), tmp_path, "--device", "KEEL0")
    assert re.search(r"(KEEL0|RPC0\S+) model buffer size", log)
    assert got.keys() == right.keys()
    assert len(right) >= 15
    for weights, sums in right.items():
        np.testing.assert_allclose(got[weights], sums, rtol=0.03, err_msg=weights)


def test_two_devices_give_the_same_tokens(tiny, on_one_device):
    words = ["--device", "KEEL0,KEEL1", "-ts", "1,2"]
    text, devices, _ = complete(tiny("llama", "Q4_0"), *words, env={"KEEL_DEVICE": "cl:0,cl:0"})
    assert (text, devices) == (on_one_device, {"KEEL0", "KEEL1"})


def test_every_step_is_on_the_device_and_programs_are_kept(tiny, cache):
    env = {"KEEL_SET": f"CACHE_DIR={cache} PERF_COUNT=YES"}
    *_, log = complete(tiny("llama", "Q4_0"), "--device", "KEEL0", "--no-warmup", env=env)
    assert "KEEL0 computed 24 graphs with 2 programs" in log
    assert set(re.findall(r" x  (\S+)", log)) == {"cl:0"}
