// An image of u8 or i8 codes, its zero point [1], then packed 8-bit weights -> an image of N channels, with an
// epilogue. In the place of the weights there may be filters [K, N] of codes and their zero points [N]. A matmul is a
// window of one tap.
//
// Each product is of two codes less their zero points, and padding counts as zero. Sums are exact, modulo 2^32.
// An i32 output is those sums. Otherwise the result is a sum times the scale of its column.
// The image's zero point has the image's type, or is a whole number in f32.
// K counts the taps in order, and within each tap the channels of one group, which packed weights pad to whole quads.
#pragma once

#include "kernel_selector/window.hpp"

namespace keel {

/// The codes in a word.
inline constexpr std::int64_t quad_codes = 4;

struct IntegerConvolutionInput {
    enum : std::size_t { image, zero, filters, filter_zeros };
};

struct IntegerConvolutionParams {
    WindowParams window;  ///< never transposed

    bool operator==(const IntegerConvolutionParams&) const = default;
};

}  // namespace keel
