# shellcheck shell=bash
# The tests of many threads under ThreadSanitizer, in a build of their own that holds nothing else.

test_threads() {
    local folder=build/threads
    system_packages clang-22 libclang-rt-22-dev llvm-22
    # Clang puts the sanitizer's runtime in the program, so the library has to leave its symbols undefined.
    quietly cmake -S . -B "$folder" -G Ninja -DCMAKE_CXX_COMPILER=clang++-22 -DKEEL_PRECOMPILED_HEADERS=ON \
        -DCMAKE_CXX_FLAGS_RELEASE="-O1 -gline-tables-only -fsanitize=thread" -DKEEL_USE_ONEDNN=OFF -DKEEL_BUILD_CLI=OFF \
        -DKEEL_LLAMA_CPP_DIR= -DCMAKE_CXX_STANDARD_LIBRARIES=-Wl,-z,undefs
    quietly cmake --build "$folder" --parallel "$(nproc)" --target keel-thread-tests
    # Only PoCL, since Intel's GPU driver loads its parts in a way that the sanitizer refuses. And only this build's
    # library, where build/env would put the ordinary one first.
    OCL_ICD_VENDORS=$PWD/build/vendors/pocl.icd LD_LIBRARY_PATH=$PWD/$folder/lib \
        TSAN_OPTIONS="halt_on_error=1 ${TSAN_OPTIONS:-}" "$folder/bin/keel-thread-tests" "$@"
}
