# shellcheck shell=bash
# Installs what ./dev needs, and builds. Downloads stay in a cache outside the checkout.

export KEEL_DEV_CACHE=${KEEL_DEV_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/keel/dev}
python=$KEEL_DEV_CACHE/python/bin/python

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

# conda_package FOLDER SPEC. Keel works without these, so only CI stops where one cannot be had.
conda_package() {
    local prefix=$KEEL_DEV_CACHE/$1 conda
    [[ ! -e $prefix/.installed ]] || return 0
    conda=$(command -v micromamba || command -v mamba || command -v conda || true)
    if [[ -n $conda ]]; then
        say "installing $2 from conda-forge"
        rm -rf "$prefix"
        quietly "$conda" create --yes --prefix "$prefix" --override-channels --channel conda-forge "$2" && touch "$prefix/.installed" && return
    fi
    say "going on without $2, which needs micromamba or conda"
    [[ -z ${CI:-} ]]
}

# Takes the names of files in tools/requirements.
python_packages() {
    local group folder=$KEEL_DEV_CACHE/python
    if ! "$python" -m pip --version >/dev/null 2>&1; then
        system_packages python3 python3-venv ca-certificates
        python3 -m venv --clear "$folder"
    fi
    for group; do
        cmp --silent "tools/requirements/$group.txt" "$folder/$group.txt" && continue
        say "installing the Python packages of tools/requirements/$group.txt"
        quietly "$python" -m pip install --requirement "tools/requirements/$group.txt"
        cp "tools/requirements/$group.txt" "$folder/"
    done
}

# The machine's own OpenCL drivers and one PoCL: two PoCLs in a process would load each other's parts.
write_environment() {
    local icd newer=$KEEL_DEV_CACHE/pocl-7.1/etc/OpenCL/vendors/pocl.icd
    mkdir -p build/vendors build/lib
    rm -f build/vendors/*.icd
    for icd in /etc/OpenCL/vendors/*.icd; do
        [[ ! -e $icd ]] || cp "$icd" build/vendors/
    done
    [[ ${KEEL_POCL:-} == system || ! -e $newer ]] || cp "$newer" build/vendors/pocl.icd
    # conda-forge's oneDNN needs a newer C++ runtime than Debian's, and a process has only one.
    [[ ! -e $KEEL_DEV_CACHE/onednn-3.13/.installed ]] || ln -sf "$KEEL_DEV_CACHE/onednn-3.13/lib/libstdc++.so.6" build/lib/
    {
        printf 'export PATH=%q:"%s"\n' "$PWD/build/bin" "\$PATH"
        printf 'export LD_LIBRARY_PATH=%q"%s"\n' "$PWD/build/lib" "\${LD_LIBRARY_PATH:+:\$LD_LIBRARY_PATH}"
        printf 'export OCL_ICD_VENDORS=%q\n' "$PWD/build/vendors/"
    } >build/env
    export OCL_ICD_VENDORS=${OCL_ICD_VENDORS:-$PWD/build/vendors/}
}

configure() {
    system_packages g++ cmake ninja-build ccache ocl-icd-opencl-dev opencl-clhpp-headers pocl-opencl-icd libpugixml-dev \
        libfmt-dev libxxhash-dev libcli11-dev nlohmann-json3-dev libgtest-dev
    conda_package pocl-7.1 pocl-cpu=7.1
    conda_package onednn-3.13 'onednn=3.13.*=omp*'
    write_environment
    export CCACHE_DIR=$KEEL_DEV_CACHE/ccache CCACHE_BASEDIR=$PWD
    quietly cmake -S . -B build -G Ninja -DCMAKE_CXX_COMPILER_LAUNCHER="$(command -v ccache)" -DCMAKE_CXX_FLAGS_RELEASE=-O2 \
        -DKEEL_WARNINGS_AS_ERRORS="$([[ -n ${CI:-} ]] && echo ON || echo OFF)" -DKEEL_ONEDNN_DIR="$KEEL_DEV_CACHE/onednn-3.13"
}

build() {
    configure
    cmake --build build --parallel "$(nproc)" --target "$@" >&2
}
