// scale_at, offset_at and zero_at of formats/packed.cl in two steps, for a kernel that works while it waits for memory.
// `load_group` only loads, since the first instruction that used a loaded value would wait for it. VEC is 1.
#include "formats/packed.cl"

typedef struct {
    uint scale;
    uint shift;  // the offset or the zero point. No format has both
    uint factors[3];
} HeldGroup;

INLINE uint plane_element(__global const uchar* plane, size_t row, int bytes) {
    __global const uchar* at = plane + row * (PACKED_COLUMNS * bytes);
    return bytes == 1 ? *at : bytes == 2 ? *(__global const ushort*)at : *(__global const uint*)at;
}

INLINE HeldGroup load_group(Columns columns, uint k) {
    const size_t block = FACTOR_BITS > 0 ? k / 256 : group_at(k);
    HeldGroup held = {plane_element(columns.scales, block, SCALE_BYTES)};
    if (WEIGHT_OFFSETS) held.shift = plane_element(columns.zeros + columns.lane * 2, block, 2);
    if (ZERO_POINTS)
        held.shift = columns.zeros[group_at(k) * (PACKED_COLUMNS * ZERO_BITS / 8) + columns.lane % (2 * ZERO_BITS)];
    if (FACTOR_BITS == 8) held.factors[0] = plane_element(columns.factors + columns.lane, group_at(k), 1);
    if (FACTOR_BITS == 6) {
        __global const uchar* words = columns.factors + columns.lane * 4;
        held.factors[0] = plane_element(words, 3 * block + FACTOR_INDEX(k) / 8, 4);
        if (WEIGHT_OFFSETS) held.factors[1] = plane_element(words, 3 * block + 1, 4);
        held.factors[2] = plane_element(words, 3 * block + 2, 4);
    }
    return held;
}

INLINE float half_in(uint bits) {
    const ushort narrow = bits;
    return vload_half(0, (const half*)&narrow);
}

// Of the scale, or with `which` 1 of the offset.
INLINE float held_factor(const HeldGroup* held, uint k, uint which) {
    if (FACTOR_BITS != 6) return FACTOR_BITS == 8 ? (char)held->factors[0] : 1;
    const uint group = FACTOR_INDEX(k);
    const uint low = held->factors[which] >> group % 8 * 4 & 0xFu;
    return (int)(low | (held->factors[2] >> (8 * which + group) * 2 & 3u) << 4) - FACTOR_ZERO;
}

INLINE float held_scale(const HeldGroup* held, uint k) {
    if (SCALE_BYTES == 1) {
        const float scale = FP4_CODES ? fp4_scale(held->scale) : as_float(LARGER(held->scale << 23, 0x00400000u));
        return !GGML_BLOCKS && held->scale == 0xFFu ? NAN : scale;
    }
    const float scale = SCALE_BYTES == 2 ? half_in(held->scale) * held_factor(held, k, 0) : as_float(held->scale);
    return FP4_CODES ? scale * 0.5f : scale;
}

INLINE float held_offset(const HeldGroup* held, uint k) {
    return FACTOR_BITS > 0 ? -half_in(held->shift) * held_factor(held, k, 1) : half_in(held->shift);
}

// Only for zero points that are codes.
INLINE int held_zero(const HeldGroup* held, Columns columns) {
    return !ZERO_POINTS ? SHARED_ZERO : ZERO_BITS == 8 ? held->shift : held->shift >> columns.lane / 8 * 4 & 0xFu;
}
