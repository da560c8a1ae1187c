// A model for many threads to share.
#pragma once

#include "tests/support/environment.hpp"

namespace keel::test {

inline constexpr std::int64_t model_width = 32;

/// x [1, 2, ?, model_width] goes through int8 weights, a ReLU named `relu`, attention over a KV cache, and enough small
/// layers for a chain. The second output is x times a constant, on an axis of its own, and is large.
os::Path write_model(const TemporaryFolder& folder);

}  // namespace keel::test
