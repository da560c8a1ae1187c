# shellcheck shell=bash
# Builds for other systems with Debian's cross-compilers. The dependencies take CMake's fetching route, from Debian's
# own source packages.

cross_cache=$KEEL_DEV_CACHE/cross

# apt with lists of its own, which also hold sources. The machine's packages stay as they are.
private_apt() {
    apt-get --option Dir::State::Lists="$cross_cache/apt/lists" --option Dir::Cache="$cross_cache/apt" \
        --option Dir::Etc::SourceList="$cross_cache/apt/sources.list" --option Dir::Etc::SourceParts=/nonexistent \
        --option APT::Sandbox::User="$(id --user --name)" "$@"
}

fetch_cross_sources() {
    [[ ! -e $cross_cache/.installed ]] || return 0
    say "fetching the sources of Keel's dependencies"
    system_packages dpkg-dev
    rm -rf "$cross_cache"
    mkdir -p "$cross_cache/apt/lists/partial"
    local mirror release options="signed-by=/usr/share/keyrings/debian-archive-keyring.gpg"
    release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    mirror=$(apt-get indextargets --format "\$(REPO_URI)" "Codename: $release" "Origin: Debian" | head -1)
    printf '%s [%s] %s %s main\n' deb "$options" "$mirror" "$release" deb-src "$options" "$mirror" "$release" \
        >"$cross_cache/apt/sources.list"
    quietly private_apt update
    (
        cd "$cross_cache" || exit
        quietly private_apt source fmtlib pugixml nlohmann-json3 cli11 xxhash googletest
        mkdir include
        ln -s /usr/include/CL include/
    )
    touch "$cross_cache/.installed"
}

# Prints the options with which CMake takes those sources, one in a line.
dependencies_from_sources() {
    local name
    for name in FMT:fmtlib PUGIXML:pugixml NLOHMANN_JSON:nlohmann-json3 CLI11:cli11 XXHASH:xxhash GTEST:googletest; do
        echo "-DFETCHCONTENT_SOURCE_DIR_${name%:*}=$(echo "$cross_cache/${name#*:}"-*/)"
    done
    ln -sfn /usr/include/protozero "$cross_cache/include/protozero"
    printf '%s\n' -D{OpenCL,OPENCL_HPP,PROTOZERO}_INCLUDE_DIR="$cross_cache/include"
}

# cross_build SYSTEM TARGETS OPTIONS... It does not optimise, which would double the time.
cross_build() {
    local folder=build/cross-$1 sources
    mapfile -t sources < <(dependencies_from_sources)
    quietly cmake -S . -B "$folder" -G Ninja --toolchain "cmake/$1.cmake" -DKEEL_PRECOMPILED_HEADERS=ON \
        -DCMAKE_CXX_FLAGS_RELEASE=-O0 -DKEEL_WARNINGS_AS_ERRORS=ON "${sources[@]}" "${@:3}"
    local -a targets
    read -ra targets <<<"$2"
    quietly cmake --build "$folder" --parallel "$(nproc)" --target "${targets[@]}"
    say "built $2 for $1"
}

test_other_systems() {
    system_packages g++-aarch64-linux-gnu g++-mingw-w64-x86-64-posix qemu-user
    fetch_cross_sources
    cross_build aarch64 "keel_cli ggml-keel keel-unit-tests keel-kernel-tests" -DKEEL_LLAMA_CPP_DIR="$(realpath "$1")" \
        -DCMAKE_PROJECT_keel_INCLUDE="$PWD/cmake/emulated_build_time.cmake"
    # The machine's drivers are not for this processor.
    local emulated=(env OCL_ICD_VENDORS=/nonexistent/ qemu-aarch64 -L /usr/aarch64-linux-gnu) programs=build/cross-aarch64/bin
    "${emulated[@]}" "$programs/keel" devices
    "${emulated[@]}" "$programs/keel-unit-tests" --gtest_brief=1
    "${emulated[@]}" "$programs/keel-kernel-tests" --gtest_brief=1 --gtest_filter='*Fallback*' &
    local fallback_tests=$!
    cross_build mingw keel_cli -DKEEL_BUILD_TESTS=OFF
    wait "$fallback_tests"
}
