// indices [..., 1] and packed weights -> [..., K]. Indices follow the rule of a gather.
#pragma once

#include <cstdint>

namespace keel {

/// Both are 0 unless the weights are a piece of a larger table.
struct EmbeddingParams {
    std::int64_t table_rows = 0;
    std::int64_t first_held = 0;
    bool operator==(const EmbeddingParams&) const = default;
};

}  // namespace keel
