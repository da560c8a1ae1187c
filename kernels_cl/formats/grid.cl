// The codes of the IQ types that have a grid, as part of formats/packed.cl. docs/kernels.md draws their words.
// A point of the grid is already a word of 4-bit codes, so eight weights take one or two look-ups and their signs.
#include "formats/number_table.cl"

#define POINT_LENGTH PACKED(point_length)
#define HIGH_WIDTH PACKED(high_width)
#define SIGN_WIDTH PACKED(sign_width)

static __constant uint grid_points[] = {PACKED(points)};

// The bits after the first 8 of the index of point number `point` in a step.
#define HIGH_BITS_OF(extra, point) ((extra) >> (point) * HIGH_WIDTH & ((1u << HIGH_WIDTH) - 1))

// point_of_step gives point number `point` of the 32 depths from `k`.
#if VEC <= 4

INLINE uint grid_point(uint index, uint unused) {
#ifdef HAS_PTX
    // Constant memory serves only one address to a warp at a time. Its generic address goes through the data cache.
    uint point;
    __asm__("{ .reg .u64 at; cvta.const.u64 at, %1; ld.u32 %0, [at]; }"
            : "=r"(point)
            : "l"((ulong)(grid_points + index)));
    return point;
#else
    return grid_points[index];
#endif
}

INLINE vuint point_of_step(Columns columns, uint k, uint point, vuint extra) {
    const vuint low = code_word(columns, k, point / 4) >> point % 4 * 8 & 0xFFu;
    const vuint indices = low | HIGH_BITS_OF(extra, point) << 8;
    return IN_EACH_LANE(grid_point, indices, 0);
}

#else

#define POINTS_4(INDEX, i) \
    grid_points[INDEX(i)], grid_points[INDEX(i + 1)], grid_points[INDEX(i + 2)], grid_points[INDEX(i + 3)]
#define POINTS_8(INDEX) (uint8)(POINTS_4(INDEX, 0), POINTS_4(INDEX, 4))
#define POINTS_16(INDEX) (uint16)(POINTS_4(INDEX, 0), POINTS_4(INDEX, 4), POINTS_4(INDEX, 8), POINTS_4(INDEX, 12))

// A load for each lane is faster than a gather on Zen. What costs is to move an index out of its vector.
INLINE vuint point_of_step(Columns columns, uint k, uint point, vuint extra) {
#if HIGH_WIDTH == 0
    __global const uchar* bytes = CODES_AT(uchar, columns, k) + point / 4 * PACKED_COLUMNS * 4 + point % 4;
#define INDEX_IN_LANE(lane) bytes[4 * (lane)]
#else
    // So each move takes four: those of two points in two lanes. The compiler shares them.
    const uint first = point / 4 * 4 + point % 2;
    const vuint low = code_word(columns, k, point / 4) >> point % 2 * 8 & 0x00FF00FFu;
    const union {
        vuint lanes;
        ulong pairs[VEC / 2];
    } indices = {low | HIGH_BITS_OF(extra, first) << 8 | HIGH_BITS_OF(extra, first + 2) << 24};
#define INDEX_IN_LANE(lane) (ushort)(indices.pairs[(lane) / 2] >> ((lane) % 2 * 32 + point % 4 / 2 * 16))
#endif
    return VECTOR(POINTS_)(INDEX_IN_LANE);
}

#endif

// The word of 4-bit codes that has depth `k`.
INLINE vuint grid_word(Columns columns, uint k) {
    const uint step = k / 32 * 32, octet = k % 32 / 8;
    vuint signs = SIGN_WIDTH == 1 ? (vuint)0 : code_word(columns, step, CODE_BITS - 1);
    const vuint extra = SIGN_WIDTH == 7 ? signs >> 28 : extra_at(columns, k);
    if (SIGN_WIDTH == 7) {
        // The last nibble becomes the parity of the other seven.
        signs &= 0x0FFFFFFFu;
        vuint parity = signs ^ signs << 16;
        parity ^= parity << 8;
        signs |= (parity ^ parity << 4) & 0xF0000000u;
    }
    const vuint sign_bits =
        SIGN_WIDTH == 1 ? -(extra >> (4 * HIGH_WIDTH + octet * 8 / PACKED(sign_group)) & 1u) : signs << (3 - octet);
    const vuint ranks = POINT_LENGTH == 8 ? point_of_step(columns, step, octet, extra)
                                          : point_of_step(columns, step, 2 * octet, extra) |
                                                point_of_step(columns, step, 2 * octet + 1, extra) << 4;
    return ranks | (sign_bits & 0x88888888u);
}

INLINE vuint decode_quad(Columns columns, uint k, uint q) {
    return table_numbers(grid_word(columns, k + 4 * q), (k / 4 + q) % 2);
}

INLINE void decode_octet(Columns columns, uint k, vuint* first, vuint* second) {
    const vuint word = grid_word(columns, k);
    *first = table_numbers(word, 0);
    *second = table_numbers(word, 1);
}
