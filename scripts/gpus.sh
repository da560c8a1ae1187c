# shellcheck shell=bash
# What can be checked of the GPU paths with no GPU.

# only_driver NAME ICD gives a folder for OCL_ICD_VENDORS that holds one driver.
only_driver() {
    mkdir -p "build/other-vendors/$1"
    cp "$2" "build/other-vendors/$1/"
    echo "$PWD/build/other-vendors/$1/"
}

find_ptxas() {
    local folder=$KEEL_DEV_CACHE/ptxas
    command -v ptxas && return
    [[ -e $folder ]] || quietly "${python:?}" -m pip install --no-deps --target "$folder" nvidia-cuda-nvcc-cu12
    echo "$folder/nvidia/cuda_nvcc/bin/ptxas"
}

# With `all`, the whole of `keel check` runs on each runtime. Otherwise only the paths that no other test reaches do.
test_gpu_paths() {
    local intel rusticl variant results
    system_packages clang-15 libclc-15 rocm-device-libs intel-opencl-icd mesa-opencl-icd
    conda_package intel-cpu intel-opencl-rt
    build keel_cli keel-offline-tests
    KEEL_PTXAS=$(find_ptxas) ctest --test-dir build --parallel "$(nproc)" --output-on-failure --no-tests=error -L offline

    intel=$(only_driver intel "$KEEL_DEV_CACHE"/intel-cpu/etc/OpenCL/vendors/*.icd)
    rusticl=$(only_driver rusticl /etc/OpenCL/vendors/rusticl.icd)
    on_intel() { OCL_ICD_VENDORS=$intel build/bin/keel "$@" --device cl:0; }
    on_rusticl() { OCL_ICD_VENDORS=$rusticl RUSTICL_ENABLE=llvmpipe LP_CL=1 build/bin/keel "$@" --device cl:0; }
    if [[ ${1:-} == all ]]; then
        on_intel check
        on_rusticl check
        return
    fi
    for variant in subgroups q8_1x16_blocks f16_64x64; do
        # A variant that is skipped has lost its probe.
        results=$(on_intel check --variant "$variant") || true
        echo "$results"
        grep --quiet ' 0 failed, 0 variants skipped' <<<"$results"
    done
    for variant in q8_64x64_local softmax_team64; do on_rusticl check --variant "$variant"; done
}
