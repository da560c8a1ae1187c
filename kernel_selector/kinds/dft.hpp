// The discrete Fourier transform of length N. A last axis has a real part, and may have an imaginary one. The inputs
// are:
//
//   signal  [..., L, 1 or 2]
//   roots   [N, 2]            dense: exp(-2 pi i n / N)
//   before  [S, 1 or 2]       the factors of the first S <= N elements. The others, and any past L, count as 0
//   after   [K, 1 or 2]       the factors of the first K <= N results
//
// The output is [..., K, 1 or 2]. The work for each row is N times the sum of N's prime factors.
#pragma once

#include <cstddef>
#include <cstdint>

namespace keel {

struct DftParams {
    bool is_inverse = false;  ///< whether it turns the other way. It scales nothing
    bool mirrors = false;     ///< whether each element n past S / 2 is the conjugate of element S - n
    bool operator==(const DftParams&) const = default;
};

/// Where the inputs lie.
struct DftInput {
    static constexpr std::size_t signal = 0, roots = 1, before = 2, after = 3;
};

/// The radix of the next pass, where this factor of N remains. It mirrors common/dft.cl.
constexpr std::int64_t next_radix(std::int64_t rest) {
    if (rest % 4 == 0) return 4;
    for (std::int64_t factor = 2; factor * factor <= rest; ++factor) {
        if (rest % factor == 0) return factor;
    }
    return rest;
}

}  // namespace keel
