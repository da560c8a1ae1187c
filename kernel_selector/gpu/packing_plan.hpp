// The launches that pack weights on a GPU, into the same bytes as plugin/backends/cpu/packing.cpp gives.
#pragma once

#include "kernel_selector/launch.hpp"
#include "kernel_selector/weight_layout.hpp"

namespace keel {

/// Input 0 holds the source. Input 1 holds what follows the codes in each tile, unless the type is one of ggml's.
struct PackingJob {
    WeightLayout layout;
    TensorView codes;         ///< [N, groups, g] in input 0
    std::int64_t offset = 0;  ///< of the first tile in the output, in bytes
    bool in_place = false;    ///< the source is dense rows where the tiles will be, and input 0 only has room for them
};

/// Codes of 2 and 3 bits have no kernel.
bool has_packing_kernel(const PackingJob& job);
KernelPlan plan_packing(const PackingJob& job);

}  // namespace keel
