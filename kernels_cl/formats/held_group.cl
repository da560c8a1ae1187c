// scale_at, offset_at and zero_at of formats/packed.cl in two steps, for a kernel that works while it waits for memory.
// `load_group` only loads, since the first instruction that used a loaded value would wait for it. VEC is 1.
#include "formats/packed.cl"

typedef struct {
    uint scale;
    uint shift;  // the offset or the zero point. No format has both
    Field factors[2];
} HeldGroup;

INLINE uint plane_element(__global const uchar* plane, size_t row, int bytes) {
    __global const uchar* at = plane + row * (PACKED_COLUMNS * bytes);
    return bytes == 1 ? *at : bytes == 2 ? *(__global const ushort*)at : *(__global const uint*)at;
}

INLINE HeldGroup load_group(Columns columns, uint k) {
    const size_t block = FACTOR_BITS > 0 ? k / 256 : group_at(k);
    HeldGroup held = {SCALE_BYTES == 0 ? 0 : plane_element(columns.scales, block, SCALE_BYTES)};
    if (WEIGHT_OFFSETS) held.shift = plane_element(columns.zeros + columns.lane * 2, block, 2);
    if (ZERO_POINTS)
        held.shift = columns.zeros[group_at(k) * (PACKED_COLUMNS * ZERO_BITS / 8) + columns.lane % (2 * ZERO_BITS)];
    if (FACTOR_BITS > 0) held.factors[0] = load_factor(columns, k, 0);
    if (FACTOR_BITS > 0 && WEIGHT_OFFSETS) held.factors[1] = load_factor(columns, k, 1);
    return held;
}

INLINE float half_in(uint bits) {
    const ushort narrow = bits;
    return vload_half(0, (const half*)&narrow);
}

// Of the scale, or with `which` 1 of the offset.
INLINE float held_factor(const HeldGroup* held, uint k, uint which) {
    // Both factors have their high bits in one word, which is held once.
    const Field field = {held->factors[which].low, held->factors[0].high};
    return factor_of(field, k, which);
}

INLINE float held_scale(const HeldGroup* held, uint k) {
    if (SCALE_BYTES == 0) return held_factor(held, k, 0);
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
