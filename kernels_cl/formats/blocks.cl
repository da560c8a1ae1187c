// ggml's types where they lie, for common/cache_rows.cl: a KV cache, a view of weights, or a table that is not packed.
// read_row_T gives the VEC elements from place `at` of a row of whole blocks. formats/block_bits.cl has the constants.
#include "formats/block_bits.cl"
#include "formats/fp4.cl"

#define HALF_AT(pointer) vload_half(0, (__global const half*)(pointer))
#define SIGN_EXTENDED(bits, width) (as_vint((bits) << (32 - (width))) >> (32 - (width)))

// The table is held in words, since a lane cannot index an array of its own.
INLINE vuint look_up_byte(uint4 table, vuint codes) {
    const vuint low = codes < 4 ? (vuint)table.s0 : (vuint)table.s1;
    const vuint high = codes < 12 ? (vuint)table.s2 : (vuint)table.s3;
    return (codes < 8 ? low : high) >> (codes & 3u) * 8 & 0xFFu;
}

#define DEFINE_BLOCKS(T)                                                                              \
    typedef uchar stored_##T;                                                                         \
    INLINE vfloat numbers_##T(vuint codes) {                                                          \
        if (T##_has_signed_codes) return to_vfloat(SIGN_EXTENDED(codes, T##_code_bits));              \
        return to_vfloat(as_vint(T##_has_table ? look_up_byte(T##_table, codes) : codes)) - T##_zero; \
    }                                                                                                 \
    INLINE int factor_##T(__global const uchar* block, uint i) {                                      \
        return T##_factor_bits == 0 ? 1 : (char)T##_factors(read_run, block, i) - T##_factor_zero;    \
    }                                                                                                 \
    INLINE vfloat read_row_##T(__global const uchar* row, long stride, int at, int count) {           \
        __global const uchar* block = row + (uint)at / T##_length * T##_bytes;                        \
        const uint i = (uint)at % T##_length;                                                         \
        const vfloat numbers = numbers_##T(T##_codes(read_run_lanes, block, i));                      \
        if (T##_scale_bytes == 1) return numbers * fp4_scale(block[T##_scale_at]);                    \
        const float scale = HALF_AT(block + T##_scale_at) * factor_##T(block, i / T##_group);         \
        if (T##_offset_at < 0) return numbers * scale;                                                \
        const float offset = HALF_AT(block + T##_offset_at) * factor_##T(block, 8 + i / T##_group);   \
        return numbers * scale + (T##_factor_bits == 0 ? offset : -offset);                           \
    }

#ifdef FOR_EACH_BLOCK_TYPE
FOR_EACH_BLOCK_TYPE(DEFINE_BLOCKS)
#endif
