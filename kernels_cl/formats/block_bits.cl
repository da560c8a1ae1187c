// Reads the bits of one of ggml's blocks, by the description that base/blocks.cpp gives its type.
//
// For each such type T among a program's constants, the JIT defines T_length, T_bytes, T_group, T_code_bits, T_zero,
// T_has_signed_codes, T_has_trits, T_scale_bytes, T_scale_at, T_offset_at, T_factor_bits, T_factor_count, T_factor_zero
// and T_odd_factor_unit as in BlockFormat, T_extra_bits and T_has_factors_in_steps as in weight_layout.hpp, and:
// T_has_table, T_table       the table's numbers plus T_zero, as the bytes of a uint4
// T_codes(read, block, i)    code `i` as it is stored. `read` is read_run, or read_run_lanes or read_trits for VEC
// codes T_factors(read, block, i)  the same for factor `i`. T_high_bits, T_signs and T_scattered_scale are alike
// T_point_length             of the grid, or 0. T_high_width, T_sign_width and T_sign_group are as in IqGrid
// T_points                   the grid's points, each as a word of packed 4-bit codes
// FOR_EACH_BLOCK_TYPE(X)     X(T) for each
#include "common/vector.cl"

// For a program that has one BLOCK_TYPE.
#define FORMAT(field) PASTE(BLOCK_TYPE, _##field)

// A BitRun. These are always constants, so each address folds to a few shifts and masks.
#define RUN_PARAMS                                                                                                     \
    uint start, uint width, uint place, uint first, uint count0, uint stride0, uint count1, uint stride1, uint count2, \
        uint stride2

#define RUN_ARGUMENTS start, width, place, first, count0, stride0, count1, stride1, count2, stride2

// Most strides are whole bytes or stay within one, so the byte and the shift are summed apart.
#define IN_RUN(i, PART)                                                                    \
    (start PART + (i) % count0 * (stride0 PART) + (i) / count0 % count1 * (stride1 PART) + \
     (i) / (count0 * count1) % count2 * (stride2 PART))
#define BYTE_IN_RUN(i) IN_RUN((i) - first, / 8)
#define SHIFT_IN_RUN(i) IN_RUN((i) - first, % 8)
#define BITS_OF_RUN(bits) ((i - first < count0 * count1 * count2 ? (bits) & ((1u << width) - 1) : 0u) << place)

// What one run holds of value `i`. Outside the run that is 0, and the address wraps to a byte within it.
INLINE uint read_run(__global const uchar* block, uint i, RUN_PARAMS) {
    __global const uchar* byte = block + BYTE_IN_RUN(i);
    const uint shift = SHIFT_IN_RUN(i);
    const bool crosses_bytes = start % 8 + (count0 - 1) * (stride0 % 8) + width > 8;
    const uint bits = crosses_bytes ? (byte[shift / 8] | (uint)byte[(shift + width - 1) / 8] << 8) >> shift % 8
                                    : (uint)*byte >> shift;
    return BITS_OF_RUN(bits);
}

// The same for VEC values. `i` is a multiple of VEC, and no value crosses bytes.
INLINE vuint read_run_lanes(__global const uchar* block, uint i, RUN_PARAMS) {
    if (stride0 == 8 && count0 % VEC == 0)
        return BITS_OF_RUN(to_vuint(VLOAD(block + BYTE_IN_RUN(i))) >> SHIFT_IN_RUN(i));
    const uint in_byte = stride0 < 8 ? count0 : 1;
    const vuint lanes = as_vuint(LANE_INDICES);
    vuint bits = 0;
    UNROLL for (uint lane = 0; lane < VEC; ++lane) {
        if (lane % in_byte == 0)
            bits = lanes >= lane ? (vuint)((uint)block[BYTE_IN_RUN(i + lane)] >> SHIFT_IN_RUN(i + lane)) : bits;
    }
    return BITS_OF_RUN(bits >> lanes % in_byte * stride0);
}

// The same for trits. Multiplying a byte by 3 drops its first digit.
INLINE vuint read_trits(__global const uchar* block, uint i, RUN_PARAMS) {
    const vuint digit = (i - first + as_vuint(LANE_INDICES)) / count0 % count1;
    const vuint power = digit == 4 ? (vuint)81 : (vuint)0x1B090301u >> 8 * digit & 0xFFu;
    return (read_run_lanes(block, i, RUN_ARGUMENTS) * power & 0xFFu) * 3 >> 8;
}

// The bits of a half that is the scale of a block of type T.
#define SCATTERED_SCALE(T, block) \
    (T##_scattered_scale(read_run, block, 0) | T##_scattered_scale(read_run, block, 1) << 8)
