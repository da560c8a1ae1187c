// Rounds each block of a row to numbers that share one exponent. It works on the bits alone, so a device with no
// denormals gives the same result. A work-item takes one block.
//
// `Format` is BlockFloatParams of kernel_selector/kinds/block_float.hpp. VEC is 1.
#include "common/view.cl"

typedef struct {
    long block;
    long fraction_bits;
    long least_exponent;
    long most_exponent;
    long largest_significand;
    long flushes;
} Format;

#define LEAST_SHARED_EXPONENT (-127)
#define EXPONENT_OF(bits) ((int)((bits) >> 23) - 127)

// The bits of significand * 2^exponent, which a float holds exactly.
INLINE uint compose(uint significand, int exponent) {
    if (significand == 0) return 0;
    const int top = 31 - clz(significand);
    if (exponent + top < -126) return significand << (exponent + 149);
    return (uint)(exponent + top + 126) * 0x800000u + (significand << (23 - top));
}

INLINE uint round_magnitude(uint bits, int scale, const Format* format) {
    if (bits == 0) return 0;
    const uint significand = bits < 0x800000u ? bits : (bits & 0x7FFFFFu) | 0x800000u;
    const int last_place = LARGER(EXPONENT_OF(bits), -126) - 23;
    const int exponent = last_place + 31 - (int)clz(significand) - scale;
    if (format->flushes && exponent < 0) return 0;
    const int step = scale + LARGER(exponent, format->least_exponent) - format->fraction_bits;
    const int shift = step - last_place;
    if (shift <= 0) return bits;
    if (shift > 25) return 0;
    const uint steps = (significand + (1u << (shift - 1)) - 1 + (significand >> shift & 1)) >> shift;
    const bool is_top = LARGER(exponent, format->least_exponent) == format->most_exponent;
    return compose(is_top ? SMALLER(steps, format->largest_significand) : steps, step);
}

__kernel void block_float(__global const uint* input, View input_view, __global uint* output, View output_view,
                          Extent extent, Format format, long blocks) {
    const long index = get_global_id(0);
    if (index >= blocks) return;
    const long row_blocks = (extent.size[0] + format.block - 1) / format.block;
    const long first = index % row_blocks * format.block;
    const long end = SMALLER(first + format.block, extent.size[0]);
    input += offset_of(&extent, &input_view, index / row_blocks, 1);
    output += offset_of(&extent, &output_view, index / row_blocks, 1);

    uint largest = 0;
    for (long at = first; at < end; ++at) largest = max(largest, input[at * input_view.stride[0]] & ~SIGN_BIT);
    const int scale = LARGER(EXPONENT_OF(largest) - format.most_exponent, LEAST_SHARED_EXPONENT);
    for (long at = first; at < end; ++at) {
        const uint bits = input[at * input_view.stride[0]];
        const uint size = round_magnitude(bits & ~SIGN_BIT, scale, &format);
        // An integer has no -0.
        const uint sign = size == 0 && format.most_exponent == 0 ? 0 : bits & SIGN_BIT;
        output[at * output_view.stride[0]] = largest < 0x7F800000u ? size | sign : 0x7FC00000u;
    }
}
