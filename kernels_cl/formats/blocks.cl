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

INLINE float half_of_bits(ushort bits) {
    return vload_half(0, (const half*)&bits);
}

// The fourth bits of codes i to i + 3 of a grid, one code in each byte.
INLINE uint signs_of_quad(uint signs, uint width, uint i) {
    if (width == 1) return signs * 0x08080808u;
    if (width == 7) signs |= popcount(signs) % 2 << 7;
    return ((signs >> i % 8 & 0xFu) * 0x00204081u & 0x01010101u) << 3;
}

#define DEFINE_GRID(T)                                                                                                 \
    static __constant uint points_##T[] = {T##_points};                                                                \
    INLINE uint grid_quad_##T(__global const uchar* block, uint i) {                                                   \
        const uint length = LARGER(T##_point_length, 4), point = i / length;                                           \
        const uint ranks = points_##T[T##_codes(read_run, block, point) | T##_high_bits(read_run, block, point) << 8]; \
        const uint signs = T##_signs(read_run, block, i / T##_sign_group);                                             \
        return (ranks >> i % length & 0x07070707u) | signs_of_quad(signs, T##_sign_width, i);                          \
    }                                                                                                                  \
    INLINE vuint grid_codes_##T(__global const uchar* block, uint i) {                                                 \
        const vuint lanes = as_vuint(LANE_INDICES);                                                                    \
        vuint quads = 0;                                                                                               \
        UNROLL for (uint lane = 0; lane < VEC; lane += 4) quads =                                                      \
            lanes >= lane ? (vuint)grid_quad_##T(block, (i + lane) / 4 * 4) : quads;                                   \
        return quads >> (i + lanes) % 4 * 8 & 0xFu;                                                                    \
    }

#define DEFINE_BLOCKS(T)                                                                                            \
    typedef uchar stored_##T;                                                                                       \
    DEFINE_GRID(T)                                                                                                  \
    INLINE vuint codes_##T(__global const uchar* block, uint i) {                                                   \
        if (T##_point_length > 0) return grid_codes_##T(block, i);                                                  \
        return T##_has_trits ? T##_codes(read_trits, block, i) : T##_codes(read_run_lanes, block, i);               \
    }                                                                                                               \
    INLINE vfloat numbers_##T(vuint codes) {                                                                        \
        if (T##_has_signed_codes) return to_vfloat(SIGN_EXTENDED(codes, T##_code_bits));                            \
        return to_vfloat(as_vint(T##_has_table ? look_up_byte(T##_table, codes) : codes)) - T##_zero;               \
    }                                                                                                               \
    INLINE float factor_##T(__global const uchar* block, uint i) {                                                  \
        if (T##_factor_bits == 0) return 1;                                                                         \
        const int stored = (char)T##_factors(read_run, block, i / T##_group);                                       \
        return T##_odd_factor_unit != 0 ? (2 * stored + 1) * T##_odd_factor_unit : stored - T##_factor_zero;        \
    }                                                                                                               \
    INLINE vfloat read_row_##T(__global const uchar* row, long stride, int at, int count) {                         \
        __global const uchar* block = row + (uint)at / T##_length * T##_bytes;                                      \
        const uint i = (uint)at % T##_length;                                                                       \
        const vfloat numbers = numbers_##T(codes_##T(block, i));                                                    \
        if (T##_scale_bytes == 0) return numbers * halved_e4m3((vuint)T##_factors(read_run, block, i / T##_group)); \
        if (T##_scale_bytes == 1) return numbers * fp4_scale(block[T##_scale_at]);                                  \
        const float scale =                                                                                         \
            (T##_scale_at < 0 ? half_of_bits(SCATTERED_SCALE(T, block)) : HALF_AT(block + T##_scale_at)) *          \
            factor_##T(block, i);                                                                                   \
        if (T##_offset_at < 0) return numbers * scale;                                                              \
        const float offset = HALF_AT(block + T##_offset_at) * factor_##T(block, T##_length + i);                    \
        return numbers * scale + (T##_factor_bits == 0 ? offset : -offset);                                         \
    }

#ifdef FOR_EACH_BLOCK_TYPE
FOR_EACH_BLOCK_TYPE(DEFINE_BLOCKS)
#endif
