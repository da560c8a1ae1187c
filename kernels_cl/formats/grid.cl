// The codes of the IQ types that have a grid, as part of formats/packed.cl. docs/kernels.md draws their words.
// A point of the grid is already a word of 4-bit codes, so eight weights take one or two look-ups and their signs.
#include "formats/number_table.cl"

#define POINT_LENGTH PACKED(point_length)
#define HIGH_WIDTH PACKED(high_width)
#define SIGN_WIDTH PACKED(sign_width)

static __constant uint grid_points[] = {PACKED(points)};

INLINE uint grid_point(uint index, uint unused) {
#if defined(HAS_PTX)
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

INLINE vuint points_at(vuint indices) {
#if VEC <= 4
    return IN_EACH_LANE(grid_point, indices, 0);
#else
#define POINTS_4(x) (uint4)(grid_points[(x).s0], grid_points[(x).s1], grid_points[(x).s2], grid_points[(x).s3])
#define POINTS_8(x) (uint8)(POINTS_4((x).lo), POINTS_4((x).hi))
#define POINTS_16(x) (uint16)(POINTS_8((x).lo), POINTS_8((x).hi))
    return VECTOR(POINTS_)(indices);
#endif
}

// Point number `point` of the 32 depths from `k`.
INLINE vuint point_of_step(Columns columns, uint k, uint point, vuint extra) {
    const vuint low = code_word(columns, k, point / 4) >> point % 4 * 8 & 0xFFu;
    return points_at(low | (extra >> point * HIGH_WIDTH & ((1u << HIGH_WIDTH) - 1)) << 8);
}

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
