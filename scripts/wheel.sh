# shellcheck shell=bash
# Wheels for any x86-64 Linux from glibc 2.28 on, built with conda-forge's compiler and sysroot.
#
# They bring no C++ runtime and no ICD loader: either could hide a driver, as scripts/bundle.sh explains.

manylinux=$KEEL_DEV_CACHE/manylinux-gcc-12.4
# nanobind's stable ABI starts at 3.12, so that wheel serves every later Python too.
wheel_pythons=(3.10 3.11 3.12)

# need_conda_package is conda_package for one that the work cannot go on without.
need_conda_package() { CI=true conda_package "$@"; }

fetch_manylinux_compiler() {
    [[ ! -e $manylinux/.adapted ]] || return 0
    need_conda_package "${manylinux##*/}" gxx_impl_linux-64=12.4 sysroot_linux-64=2.28
    need_conda_package libstdcxx-7.5 libstdcxx-ng=7.5 --no-deps
    local gcc=$manylinux/lib/gcc/x86_64-conda-linux-gnu/12.4.0
    # manylinux_2_28 promises only GCC 7's C++ runtime. The linker takes what that lacks, such as std::filesystem, from
    # the compiler's archive. The rest stays the process's, so streams and exceptions pass between Keel and a host.
    rm -f "$gcc/libstdc++.so"
    printf 'GROUP("%s" "%s")\n' "$KEEL_DEV_CACHE/libstdcxx-7.5/lib/libstdc++.so.6" "$gcc/libstdc++.a" >"$gcc/libstdc++.so"
    # The compiler would put its own folder on every binary's search path.
    sed --in-place 's/%{!static:-rpath [^}]*}//' "$gcc/specs"
    touch "$manylinux/.adapted"
}

# The notices of all that is compiled in.
gather_licences() {
    local name
    mkdir -p "$1"
    for name in fmtlib pugixml nlohmann-json3 cli11 xxhash; do cp "${cross_cache:?}/$name"-*/debian/copyright "$1/$name"; done
    for name in libprotozero-dev opencl-c-headers opencl-clhpp-headers robin-map-dev; do
        cp "/usr/share/doc/$name/copyright" "$1/${name%-dev}"
    done
    cp /usr/share/common-licenses/Apache-2.0 "$1/"
    cp "$KEEL_DEV_CACHE"/python/lib/*/site-packages/nanobind-*.dist-info/licenses/LICENSE "$1/nanobind"
    cp thirdparty/README.md "$1/THIRD-PARTY.md"
}

# wheel_for PYTHON_VERSION PROJECT. All share one build folder, so only Python's extension module is compiled again.
wheel_for() {
    local work=$PWD/build/manylinux name options
    need_conda_package "python-$1" "python=$1"
    # The same for every wheel, so that no flag differs. pip would give each its own nanobind and OpenVINO.
    mapfile -t options < <(
        dependencies_from_sources
        sed -En 's/^(KEEL_LLAMA_CPP_DIR|KEEL_ONNXRUNTIME_DIR|OpenVINO_DIR|nanobind_DIR|CMAKE_CXX_COMPILER_LAUNCHER):\w+=/-D\1=/p' \
            build/CMakeCache.txt
    )
    # Debian's headers and libraries are for a newer glibc.
    for name in fmt pugixml nlohmann_json CLI11; do options+=("-DCMAKE_DISABLE_FIND_PACKAGE_$name=ON"); done
    options+=(-DXXHASH_INCLUDE_DIR="$(echo "$cross_cache"/xxhash-*/)")
    options+=(-DKEEL_BUILD_OPENVINO=ON -DKEEL_BUILD_ONNXRUNTIME=ON -DKEEL_USE_ONEDNN=OFF)
    options=("${options[@]/#-D/--config-settings=cmake.define.}")

    say "building $2 for Python $1"
    rm -rf "$work/unaudited"
    # With DT_RPATH in place of DT_RUNPATH, the folders of a conda's Python would outrank the system's ICD loader.
    CXX=$manylinux/bin/x86_64-conda-linux-gnu-g++ LDFLAGS='-pthread -Wl,--exclude-libs,libstdc++.a,--enable-new-dtags' \
        PYTHONPATH='' quietly "${python:?}" -m pip --python "$KEEL_DEV_CACHE/python-$1/bin/python" wheel --no-deps --verbose \
        --wheel-dir "$work/unaudited" --config-settings build-dir="$work/build" "${options[@]}" \
        --config-settings "wheel.force-include.$(realpath --relative-to "$2" "$work/licences")=\${SKBUILD_METADATA_DIR}/licenses" "$2"
    # With no patcher, a library that would have to be grafted is an error. OpenVINO's plugin must use its host's copy.
    quietly "$python" -m auditwheel repair --plat manylinux_2_28_x86_64 --only-plat --exclude 'libopenvino.so.*' \
        --patcher none --wheel-dir build/wheels "$work"/unaudited/*.whl
}

build_wheels() {
    local version
    system_packages robin-map-dev
    configure
    python_packages wheel
    fetch_cross_sources
    fetch_manylinux_compiler
    gather_licences build/manylinux/licences
    rm -rf build/wheels
    for version in "${wheel_pythons[@]}"; do wheel_for "$version" .; done
    wheel_for "$version" ./plugin/hosts/onnxruntime
    quietly "$python" -m abi3audit --strict build/wheels/*-abi3-*.whl
    quietly "$python" -m build --sdist --outdir build/wheels
    du --human-readable build/wheels/*
}
