# shellcheck shell=bash
# Installs what ./dev needs, and builds. Downloads stay in a cache outside the checkout.

export KEEL_DEV_CACHE=${KEEL_DEV_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/keel/dev}
python=$KEEL_DEV_CACHE/python/bin/python
# pip compiles no module, since few are ever imported. Those that are keep their bytecode here.
export PYTHONPYCACHEPREFIX=$KEEL_DEV_CACHE/bytecode
unset PYTHONDONTWRITEBYTECODE
export ORT_DISABLE_TELEMETRY=1

say() { echo "dev: $*" >&2; }

# Keeps a long step's output back unless it fails.
quietly() {
    local log
    log=$(mktemp)
    "$@" >"$log" 2>&1 || {
        cat "$log" >&2
        rm "$log"
        return 1
    }
    rm "$log"
}

system_packages() {
    local package missing=() as_root=()
    if ! command -v apt-get >/dev/null; then
        say "this is not Debian, so install the likes of these yourself: $*"
        return
    fi
    for package; do
        [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    say "installing ${missing[*]}"
    ((EUID == 0)) || as_root=(sudo)
    quietly "${as_root[@]}" apt-get update
    quietly "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "${missing[@]}"
}

# conda_package FOLDER SPEC [OPTION...]. Keel works without these, so only CI stops where one cannot be had.
conda_package() {
    local prefix=$KEEL_DEV_CACHE/$1 conda
    [[ ! -e $prefix/.installed ]] || return 0
    conda=$(command -v micromamba || command -v mamba || command -v conda || true)
    if [[ -n $conda ]]; then
        say "installing $2 from conda-forge"
        rm -rf "$prefix"
        quietly "$conda" create --yes --prefix "$prefix" --override-channels --channel conda-forge "${@:2}" && touch "$prefix/.installed" && return
    fi
    say "going on without $2, which needs micromamba or conda"
    [[ -z ${CI:-} ]]
}

# Takes the names of files in tools/requirements.
python_packages() {
    local group folder=$KEEL_DEV_CACHE/python
    # The package is built for the machine's python3, so an environment that another version made is of no use.
    if [[ ! -e $folder/bin/pip || $("$python" --version 2>&1) != "$(python3 --version 2>&1)" ]]; then
        system_packages python3 python3-venv ca-certificates
        python3 -m venv --clear "$folder"
    fi
    for group; do
        cmp --silent "tools/requirements/$group.txt" "$folder/$group.txt" && continue
        say "installing the Python packages of tools/requirements/$group.txt"
        quietly "$python" -m pip install --no-compile --requirement "tools/requirements/$group.txt"
        cp "tools/requirements/$group.txt" "$folder/"
    done
}

# other_release PACKAGE VERSION puts a host into a folder of its own.
other_release() {
    local folder=$KEEL_DEV_CACHE/$1-$2
    [[ ! -e $folder ]] || return 0
    quietly "$python" -m pip install --no-deps --no-compile --upgrade --target "$folder.part" "$1==$2"
    mv "$folder.part" "$folder"
}

other_openvino() { other_release openvino "$1"; }
other_onnxruntime() { other_release onnxruntime "$1"; }

# conda-forge's oneDNN needs one function of a newer C++ runtime than Debian's, and Python may have loaded Debian's
# already. So Keel links to a copy that takes this function from a small library, and the rest from the process.
adapt_onednn() {
    local source=$KEEL_DEV_CACHE/onednn-3.13 folder=$KEEL_DEV_CACHE/onednn-3.13-adapted
    [[ -e $source/.installed && ! -e $folder/.installed ]] || return 0
    system_packages patchelf
    rm -rf "$folder"
    mkdir -p "$folder/lib"
    ln -s "$source/include" "$folder/include"
    ln -s libdnnl.so.3 "$folder/lib/libdnnl.so"
    cp "$source/lib/libdnnl.so.3" "$source/lib/libgomp.so.1" "$folder/lib/"
    # The loader looks for each version that oneDNN asks of the runtime in the library that takes its place.
    objdump --private-headers "$folder/lib/libdnnl.so.3" | grep -oE '(GLIBCXX|CXXABI)_[0-9.]+' |
        sed 's/$/ {};/; /^CXXABI_1.3.15 /s/{}/{ __cxa_call_terminate; }/' >"$folder/versions"
    g++ -O2 -shared -fPIC thirdparty/newer_cxx_runtime.cpp -o "$folder/lib/libkeel-cxx.so" \
        -Wl,--version-script="$folder/versions",-soname,libkeel-cxx.so
    patchelf --replace-needed libstdc++.so.6 libkeel-cxx.so "$folder/lib/libdnnl.so.3"
    touch "$folder/.installed"
}

# The machine's own OpenCL drivers and one PoCL: two PoCLs in a process would load each other's parts.
write_environment() {
    local icd newer=$KEEL_DEV_CACHE/pocl-7.1/etc/OpenCL/vendors/pocl.icd
    mkdir -p build/vendors build/lib
    rm -f build/vendors/*.icd
    for icd in /etc/OpenCL/vendors/*.icd; do
        # With no GPU these find nothing, and Mesa's would load a second LLVM into every process.
        [[ ! -e /dev/dri && $icd =~ /(mesa|rusticl|intel)\.icd$ ]] && continue
        [[ ! -e $icd ]] || cp "$icd" build/vendors/
    done
    [[ ${KEEL_POCL:-} == system || ! -e $newer ]] || cp "$newer" build/vendors/pocl.icd
    # Intel's OpenCL runtime from conda-forge needs a newer C++ runtime than Debian's, and a process has only one.
    [[ ! -e $KEEL_DEV_CACHE/onednn-3.13/.installed ]] || ln -sf "$KEEL_DEV_CACHE/onednn-3.13/lib/libstdc++.so.6" build/lib/
    {
        printf 'export PATH=%q:"%s"\n' "$PWD/build/bin" "\$PATH"
        printf 'export LD_LIBRARY_PATH=%q"%s"\n' "$PWD/build/lib" "\${LD_LIBRARY_PATH:+:\$LD_LIBRARY_PATH}"
        printf 'export PYTHONPATH=%q"%s"\n' "$PWD/build/python" "\${PYTHONPATH:+:\$PYTHONPATH}"
        printf 'export OCL_ICD_VENDORS=%q\n' "$PWD/build/vendors/"
    } >build/env
    export OCL_ICD_VENDORS=${OCL_ICD_VENDORS:-$PWD/build/vendors/} PYTHONPATH=$PWD/build/python${PYTHONPATH:+:$PYTHONPATH}
}

has_onnxruntime_headers() { [[ -n ${KEEL_ONNXRUNTIME_DIR:-} || -e $KEEL_DEV_CACHE/onnxruntime-1.24.2/.installed ]]; }

# What only the plugins for ONNX Runtime and llama.cpp need.
fetch_host_headers() {
    # The wheel lacks them.
    conda_package onnxruntime-1.24.2 'onnxruntime-cpp=1.24.2=*cpu' --no-deps
    fetch_llama
}

# configure [--no-hosts]. A plugin whose headers are here already stays in the build.
configure() {
    system_packages g++ cmake ninja-build ccache ocl-icd-opencl-dev opencl-clhpp-headers pocl-opencl-icd libpugixml-dev \
        libfmt-dev libxxhash-dev libcli11-dev nlohmann-json3-dev libgtest-dev libprotozero-dev
    conda_package pocl-7.1 pocl-cpu=7.1
    conda_package onednn-3.13 'onednn=3.13.*=omp*'
    adapt_onednn
    python_packages build
    [[ ${1:-} == --no-hosts ]] || fetch_host_headers
    "$python" -c 'import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null ||
        system_packages python3-dev
    write_environment
    export PYTHONPATH=$PYTHONPATH:${llama_package:?}:${llama_tree:?}/gguf-py
    export CCACHE_DIR=$KEEL_DEV_CACHE/ccache CCACHE_BASEDIR=$PWD
    # Without these ccache keeps nothing that was built with a precompiled header.
    export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
    quietly cmake -S . -B build -G Ninja -DCMAKE_CXX_COMPILER_LAUNCHER="$(command -v ccache)" -DCMAKE_CXX_FLAGS_RELEASE=-O2 \
        -DKEEL_WARNINGS_AS_ERRORS="$([[ -n ${CI:-} ]] && echo ON || echo OFF)" -U 'DNNL_*' \
        -DKEEL_ONEDNN_DIR="$KEEL_DEV_CACHE/onednn-3.13-adapted" -DKEEL_BUILD_PYTHON=ON -DPython_EXECUTABLE="$python" \
        -DKEEL_PRECOMPILED_HEADERS=ON -DKEEL_UNITY_BUILD="${KEEL_UNITY:-ON}" \
        -DKEEL_BUILD_OPENVINO=ON -DKEEL_LLAMA_CPP_DIR="$([[ ! -e ${llama_tree:?} ]] || realpath "$llama_tree")" \
        -DKEEL_BUILD_ONNXRUNTIME="$(has_onnxruntime_headers && echo ON || echo OFF)" \
        -DKEEL_ONNXRUNTIME_DIR="${KEEL_ONNXRUNTIME_DIR:-$KEEL_DEV_CACHE/onnxruntime-1.24.2}"
}

build() {
    local target targets=()
    if [[ $* == keel_cli ]]; then configure --no-hosts; else configure; fi
    for target; do
        [[ $target == onnxruntime_ep_keel ]] && ! has_onnxruntime_headers || targets+=("$target")
    done
    cmake --build build --parallel "$(nproc)" --target "${targets[@]}" >&2
}
