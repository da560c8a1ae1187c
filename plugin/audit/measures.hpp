// The range of a tensor, and its distance from another.
#pragma once

#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "backends/backend.hpp"

namespace keel::audit {

inline constexpr double largest_half = 65504;

/// Of the finite values.
struct ValueRange {
    float least = std::numeric_limits<float>::infinity();
    float most = -std::numeric_limits<float>::infinity();
    std::uint64_t nans = 0;

    bool is_empty() const { return least > most; }
    double largest() const { return is_empty() ? 0 : std::max(-least, most); }
};

/// Over the elements where the reference is finite.
struct Difference {
    std::optional<double> error;  ///< the norm of the difference over that of the reference, where both are finite
    std::uint64_t infinities = 0;
    std::uint64_t nans = 0;

    std::uint64_t non_finite() const { return infinities + nans; }
    bool exceeds(double threshold) const { return non_finite() != 0 || error.value_or(0) > threshold; }
};

/// How far rows of logits are from their reference, as distributions. Rows that are not finite take no part.
struct Divergence {
    double kl_sum = 0;
    std::uint64_t same_tops = 0;
    std::uint64_t rows = 0;

    void add(std::span<const float> logits, std::span<const float> reference, std::size_t row_length);
};

/// In a mask, a value far below zero only says that a key is closed, and -inf says the same.
ValueRange range_of(std::span<const float> values, bool is_mask);
Difference compare(std::span<const float> values, std::span<const float> reference, bool is_mask);

/// Waits for the queue, and gives a view's elements in order. i8 stands for the rows of a cache.
void read_floats(Queue& queue, Buffer& buffer, const TensorView& view, std::vector<float>& values);

}  // namespace keel::audit
