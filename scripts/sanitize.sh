# shellcheck shell=bash
# One build under AddressSanitizer and UndefinedBehaviorSanitizer, which the unit tests and the fuzzers share.
#
# A fuzz target is tests/fuzz/NAME_fuzzer.cpp. Its seeds are the files in tests/fuzz/seeds/NAME/, and those that
# tests/fuzz/seeds/NAME_seeds.py writes into the folder that it is given. Either may be missing.

sanitized=build/sanitize

# Takes the names of CMake's targets.
build_sanitized() {
    local flags=(-gline-tables-only -D_GLIBCXX_ASSERTIONS -fno-sanitize-recover=all
        "-fsanitize=address,undefined,fuzzer-no-link"
        # These check every use of a pointer, as AddressSanitizer does already.
        "-fno-sanitize=null,object-size,vptr,pointer-overflow")
    system_packages clang-22 libclang-rt-22-dev llvm
    configure
    python_packages test
    quietly cmake -S . -B "$sanitized" -G Ninja -DCMAKE_CXX_COMPILER=clang++-22 -DCMAKE_CXX_FLAGS="${flags[*]}" \
        -DCMAKE_CXX_FLAGS_RELEASE=-O1 -DKEEL_PRECOMPILED_HEADERS=ON -DKEEL_USE_ONEDNN=OFF -DKEEL_BUILD_CLI=OFF \
        -DKEEL_BUILD_FUZZERS=ON -DKEEL_LLAMA_CPP_DIR=
    say "building $* under the sanitizers"
    quietly cmake --build "$sanitized" --parallel "$(nproc)" --target "$@"
    export UBSAN_OPTIONS=print_stacktrace=1
    # A shell that has read build/env would load the plain libkeel.so.
    export LD_LIBRARY_PATH=$PWD/$sanitized/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

fuzz_targets() {
    basename --suffix _fuzzer.cpp tests/fuzz/*_fuzzer.cpp
}

# run_fuzzer NAME OPTIONS... Any folder among the options comes before the seeds, and so receives the new inputs.
run_fuzzer() {
    local source=tests/fuzz/seeds/$1 folder=$sanitized/fuzz/$1
    rm -rf "$folder/seeds"
    mkdir -p "$folder/seeds" "$folder/corpus"
    [[ ! -d $source ]] || cp "$source"/* "$folder/seeds"
    [[ ! -e ${source}_seeds.py ]] || PYTHONPATH=.:tests/support:tests/hosts "${python:?}" "${source}_seeds.py" "$folder/seeds"
    "$sanitized/bin/fuzz-$1" -timeout=20 -malloc_limit_mb=512 -artifact_prefix="$folder/" -print_final_stats=1 \
        "${@:2}" "$folder/seeds"
}

# fuzz [NAME] [SECONDS]. The corpus grows from run to run, and a finding is left beside it.
fuzz() {
    local name names
    mapfile -t names < <(fuzz_targets)
    if [[ -n ${1:-} && ! $1 =~ ^[0-9]+$ ]]; then
        if [[ ! -e tests/fuzz/$1_fuzzer.cpp ]]; then
            say "there is no fuzz target '$1': give one of ${names[*]}"
            return 2
        fi
        names=("$1")
        shift
    fi
    build_sanitized "${names[@]/#/fuzz-}"
    for name in "${names[@]}"; do
        say "fuzzing $name for ${1:-600} s"
        run_fuzzer "$name" -max_total_time="${1:-600}" "$sanitized/fuzz/$name/corpus"
    done
}

test_sanitized() {
    local name
    build_sanitized keel-unit-tests keel-api-tests fuzzers
    "$sanitized/bin/keel-unit-tests" --gtest_brief=1
    "$sanitized/bin/keel-api-tests" --gtest_brief=1 --gtest_filter='-*onednn*'
    for name in $(fuzz_targets); do
        quietly run_fuzzer "$name" -runs=0
        say "the seeds of $name are clean"
    done
}
