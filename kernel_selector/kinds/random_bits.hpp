// i64 [2] -> u32 [N]: the words of Philox 4x32-10, four to a block. The input is the key, and the number of the first
// block. That is data and no parameter, so that launches which are replayed still give new numbers.
#pragma once

#include <cstdint>

namespace keel {

struct RandomBitsParams {
    std::uint64_t stream = 0;  ///< the high half of the counter
    bool operator==(const RandomBitsParams&) const = default;
};

}  // namespace keel
