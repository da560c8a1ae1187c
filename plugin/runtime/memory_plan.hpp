// Gives tensors their buffers, so that two share one where their lives do not overlap.
#pragma once

#include <cstddef>
#include <vector>

namespace keel {

/// From the first step that writes a tensor to the last that reads it, both included.
struct Lifetime {
    std::size_t bytes = 0;
    int first = 0;
    int last = 0;
};

struct MemoryPlan {
    std::vector<std::size_t> slot_of;  ///< for each tensor
    std::vector<std::size_t> slot_bytes;
};

MemoryPlan plan_memory(const std::vector<Lifetime>& tensors);

}  // namespace keel
