"""Where Keel cannot serve, it says so in one line, and the host carries on."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tools import llama

pytestmark = pytest.mark.usefixtures("llama_cpp")


def refusal(program, **environment):
    done = subprocess.run(
        [program, "--list-devices"], env=llama.environment() | environment, capture_output=True, text=True, check=True
    )
    assert "Available devices" in done.stdout
    assert "KEEL" not in done.stdout
    (line,) = [line for line in done.stderr.splitlines() if line.startswith("keel:")]
    return line


def test_an_old_host_is_told_how_to_rebuild(require, tmp_path):
    program = Path(os.environ["KEEL_DEV_CACHE"]) / "llama-9222/bin/llama-bench"
    require(program.exists(), "conda-forge's llama.cpp is not installed")
    assert "`keel build-host llama --source DIR`" in refusal(program, KEEL_HOSTS_DIR=str(tmp_path))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        ('const char* ggml_op_name(int) { return "ADD"; }', "another number for NONE"),
        ("long ggml_blck_size(int) { return 64; }", "its blocks of q4_0 have another size"),
        ("unsigned long ggml_type_size(int) { return 18; }", "its blocks of q4_1 have another size"),
        ("unsigned long ggml_tensor_overhead() { return 8; }", "its tensors have another size"),
        ("void* ggml_backend_get_device(void** words) { return words[3]; }", "its ggml_backend has other slots"),
    ],
)
def test_a_host_of_the_same_version_with_other_tables_is_declined(tmp_path, function, cause):
    """The host is a stand-in with one function of its own, and the rest from the real ggml."""
    (tmp_path / "host.cpp").write_text(f"""#include <dlfcn.h>
        extern "C" {function}
        int main(int, char** words) {{
            return ((int (*)())dlsym(dlopen(words[1], RTLD_NOW), "ggml_backend_score"))() + 7;
        }}""")
    link = ["-rdynamic", "-Wl,--no-as-needed", llama.program("libggml-base.so"), f"-Wl,-rpath,{llama.program('')}"]
    subprocess.run(["g++", "host.cpp", "-o", "host", *link], cwd=tmp_path, check=True)
    done = subprocess.run([tmp_path / "host", llama.BACKEND], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (7, 1)
    assert cause in done.stderr


def test_a_module_in_the_cache_runs_only_where_it_is_the_users_alone(tmp_path):
    (digest,) = set(re.findall(rb"KEEL_PRIVATE_(\w+)", (llama.BACKEND.parent / "libkeel.so").read_bytes()))
    module = tmp_path / "keel/hosts" / digest.decode() / "lib/libkeel_ggml-1.0.0.so"
    module.parent.mkdir(parents=True)
    source = '#include <stdio.h>\n__attribute__((constructor)) void start() { puts("it ran"); }'
    subprocess.run(["gcc", "-shared", "-fPIC", "-xc", "-", "-o", module], input=source, text=True, check=True)

    def outcome(mode, folder=""):
        module.chmod(mode)
        variables = {"XDG_CACHE_HOME": str(tmp_path), "KEEL_HOSTS_DIR": str(folder), "KEEL_DEVICE": "cl:99"}
        done = llama.run("llama-bench", "--list-devices", env=variables)
        return "it ran" in done.stdout, "not this user's alone" in done.stderr

    assert outcome(0o600) == (True, False)
    assert outcome(0o666) == (False, True)
    assert outcome(0o644, tmp_path / "keel/hosts") == (True, False)


def test_a_machine_with_no_device(tmp_path):
    line = refusal(llama.program("llama-bench"), OCL_ICD_VENDORS=f"{tmp_path}/", KEEL_DEVICE="")
    assert "there is no usable OpenCL device" in line


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("KEEL_SET", "NO_SUCH=1", "NO_SUCH"),
        ("KEEL_DEVICE", "cl:99", "cl:99"),
        ("KEEL_PLAN", "absent.json", "absent.json"),
    ],
)
def test_a_bad_setting(name, value, cause):
    assert cause in refusal(llama.program("llama-bench"), **{name: value})
