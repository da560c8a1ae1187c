// The codes of the IQ types that have a grid, as part of formats/packed.cl. docs/kernels.md draws their words.
//
// GRID_NUMBERS  the grid's points as words of four numbers plus the zero point, for a clear sign
#include "formats/number_table.cl"

#define POINT_LENGTH PACKED(point_length)
#define HIGH_WIDTH PACKED(high_width)
#define SIGN_WIDTH PACKED(sign_width)

// IQ2_XS has an index at each end of both its words, and 14 signs between them.
#define WHOLE_INDICES (SIGN_WIDTH == 7 && HIGH_WIDTH > 0)

// The bits after the first 8 of the index of point number `point` in a step.
#define HIGH_BITS_OF(extra, point) ((extra) >> (point) * HIGH_WIDTH & ((1u << HIGH_WIDTH) - 1))

// The signs of the octet that has depth `k`, each as the top bit of a nibble. The other bits are not defined.
INLINE vuint octet_signs(Columns columns, uint k) {
    if (SIGN_WIDTH == 1) return -(extra_at(columns, k) >> (4 * HIGH_WIDTH + k % 32 / PACKED(sign_group)) & 1u);
    vuint signs = code_word(columns, k / 32 * 32, CODE_BITS - 1);
    if (WHOLE_INDICES) signs = (code_word(columns, k / 32 * 32, 0) >> 9 & 0x3FFFu) | (signs << 5 & 0xFFFFC000u);
    // Seven signs are kept as their running parities, so their differences give all eight.
    if (SIGN_WIDTH == 7) signs = (signs & 0x0FFFFFFFu) ^ signs << 4;
    return signs << (3 - k % 32 / 8);
}

#if VEC <= 4

// Without a shuffle of 32 bytes, it is less work to look up the numbers themselves, and then to turn some over.
static __constant uint grid_numbers[] __attribute__((aligned(8))) = {GRID_NUMBERS};

#ifdef HAS_PTX
// Constant memory serves only one address to a warp at a time. Its generic address goes through the data cache.
#define AT_POINT(bytes) "{ .reg .u64 at; cvta.const.u64 at, %2; mad.wide.u32 at, %3, " #bytes ", at; "
INLINE uint2 point_numbers(uint index) {
    uint first, second;
#if POINT_LENGTH == 8
    __asm__(AT_POINT(8) "ld.v2.u32 {%0, %1}, [at]; }"
            : "=r"(first), "=r"(second)
            : "l"((ulong)grid_numbers), "r"(index));
#else
    __asm__(AT_POINT(4) "ld.u32 %0, [at]; mov.u32 %1, 0; }"
            : "=r"(first), "=r"(second)
            : "l"((ulong)grid_numbers), "r"(index));
#endif
    return (uint2)(first, second);
}
// A choice of 8 or more fills a byte with the top bit of the chosen one.
#define bytes_of_top_bits(word, unused) permute(word, 0, 0xBA98u)
#else
INLINE uint2 point_numbers(uint index) {
    return POINT_LENGTH == 8 ? ((__constant uint2*)grid_numbers)[index] : (uint2)grid_numbers[index];
}
#define bytes_of_top_bits(word, unused) (((word) >> 7 & 0x01010101u) * 0xFFu)
#endif

#define quad_of_point(index, is_second) ((is_second) ? point_numbers(index).s1 : point_numbers(index).s0)

// Of point number `point` in the 32 depths from `k`.
INLINE vuint index_of_point(Columns columns, uint k, uint point) {
    if (WHOLE_INDICES) return code_word(columns, k, point / 2) >> point % 2 * 23 & 0x1FFu;
    return (code_word(columns, k, point / 4) >> point % 4 * 8 & 0xFFu) | HIGH_BITS_OF(extra_at(columns, k), point) << 8;
}

INLINE vuint decode_quad(Columns columns, uint k, uint q) {
    k += 4 * q;
    const vuint indices = index_of_point(columns, k / 32 * 32, k % 32 / POINT_LENGTH);
    const vuint numbers = IN_EACH_LANE(quad_of_point, indices, k % POINT_LENGTH != 0);
    // IQ1's sign takes two eighths from each number. The others' mirrors it at the zero point.
    if (SIGN_WIDTH == 1) return numbers - (octet_signs(columns, k) & 0x02020202u);
    const vuint top_bits = octet_signs(columns, k) << (4 - k % 8);
    const vuint is_negative = IN_EACH_LANE(bytes_of_top_bits, top_bits, 0);
    return numbers ^ ((numbers ^ (2 * SHARED_ZERO * 0x01010101u - numbers)) & is_negative);
}

#else

// Here a point is a word of 4-bit codes, so eight weights take one or two look-ups, and their signs one OR.
static __constant uint grid_points[] = {PACKED(points)};

#define POINTS_4(INDEX, i) \
    grid_points[INDEX(i)], grid_points[INDEX(i + 1)], grid_points[INDEX(i + 2)], grid_points[INDEX(i + 3)]
#define POINTS_8(INDEX) (uint8)(POINTS_4(INDEX, 0), POINTS_4(INDEX, 4))
#define POINTS_16(INDEX) (uint16)(POINTS_4(INDEX, 0), POINTS_4(INDEX, 4), POINTS_4(INDEX, 8), POINTS_4(INDEX, 12))

// Point number `point` of the 32 depths from `k`. A load for each lane is faster than a gather on Zen.
// What costs is to move an index out of its vector.
INLINE vuint point_of_step(Columns columns, uint k, uint point) {
#if WHOLE_INDICES
    // The address is even. A compiler that knew it would take each index from the vector that it loads for the signs.
    __global const ushort* halves =
        CODES_AT(ushort, columns, k) + ((size_t)columns.codes & 1) + point / 2 * PACKED_COLUMNS * 2 + point % 2;
#define INDEX_IN_LANE(lane) (point % 2 == 0 ? halves[2 * (lane)] & 0x1FFu : (uint)halves[2 * (lane)] >> 7)
#elif HIGH_WIDTH == 0
    __global const uchar* bytes = CODES_AT(uchar, columns, k) + point / 4 * PACKED_COLUMNS * 4 + point % 4;
#define INDEX_IN_LANE(lane) bytes[4 * (lane)]
#else
    // So each move takes four: those of two points in two lanes. The compiler shares them.
    const uint first = point / 4 * 4 + point % 2;
    const vuint low = code_word(columns, k, point / 4) >> point % 2 * 8 & 0x00FF00FFu;
    const vuint extra = extra_at(columns, k);
    const union {
        vuint lanes;
        ulong pairs[VEC / 2];
    } indices = {low | HIGH_BITS_OF(extra, first) << 8 | HIGH_BITS_OF(extra, first + 2) << 24};
#define INDEX_IN_LANE(lane) (ushort)(indices.pairs[(lane) / 2] >> ((lane) % 2 * 32 + point % 4 / 2 * 16))
#endif
    return VECTOR(POINTS_)(INDEX_IN_LANE);
}

// The word of 4-bit codes that has depth `k`.
INLINE vuint grid_word(Columns columns, uint k) {
    const uint step = k / 32 * 32, octet = k % 32 / 8;
    const vuint ranks =
        POINT_LENGTH == 8 ? point_of_step(columns, step, octet)
                          : point_of_step(columns, step, 2 * octet) | point_of_step(columns, step, 2 * octet + 1) << 4;
    return ranks | (octet_signs(columns, k) & 0x88888888u);
}

INLINE vuint decode_quad(Columns columns, uint k, uint q) {
    return table_numbers(grid_word(columns, k + 4 * q), (k / 4 + q) % 2);
}

#endif
