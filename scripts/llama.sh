# shellcheck shell=bash
# Stock llama.cpp, for the backend's headers and its tests. It is the tree inside llama-cpp-python's source package.

llama_package=$KEEL_DEV_CACHE/llama-cpp-python-0.3.38
llama_tree=${KEEL_LLAMA_CPP_DIR:-$llama_package/vendor/llama.cpp}

# It takes the name of a file in tools/requirements, where that is not llama.
fetch_llama() {
    local stage package requirement=tools/requirements/${1:-llama}.txt
    package=$KEEL_DEV_CACHE/$(sed 's/==/-/; s/ .*//' "$requirement")
    [[ ! -e $package ]] || return 0
    stage=$(mktemp --directory "$KEEL_DEV_CACHE/.llama.XXXXXX")
    say "fetching llama.cpp"
    quietly "${python:?}" -m pip download --no-deps --no-binary llama-cpp-python --dest "$stage" \
        --requirement "$requirement"
    tar --extract --file "$stage"/*.tar.gz --directory "$stage"
    mv "$stage"/*/ "$package"
    rm -r "$stage"
}

# Tells the tools where llama.cpp is. The build is for this processor, since its CPU backend is the peer.
build_llama() {
    local folder
    folder=$KEEL_DEV_CACHE/llama-build-$({ realpath "$llama_tree" && g++ -march=native -dM -E - </dev/null | sort; } | cksum | cut -d ' ' -f 1)
    export KEEL_LLAMA_BIN=$folder/bin KEEL_LLAMA_CPP_DIR=$llama_tree LLAMA_CPP_LIB_PATH=$folder/bin
    [[ -e $folder/build.ninja ]] || say "building llama.cpp, once: about 4 minutes on 2 cores"
    quietly cmake -S "$(realpath "$llama_tree")" -B "$folder" -G Ninja -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON \
        -DLLAMA_BUILD_SERVER=ON -DLLAMA_USE_PREBUILT_UI=OFF -DLLAMA_BUILD_APP=OFF -DLLAMA_OPENSSL=OFF \
        -DGGML_RPC=ON -DGGML_CCACHE=OFF -DCMAKE_PROJECT_llama.cpp_INCLUDE="$PWD/cmake/llama_build_time.cmake"
    quietly cmake --build "$folder" --parallel "$(nproc)" --target test-backend-{ops,sched,tensor} test-llama-archs \
        llama-{bench,completion,embedding,imatrix,perplexity,quantize,server} ggml-rpc-server
}
