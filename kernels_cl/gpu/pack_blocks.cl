// Packs rows of one of ggml's types into the tiles of formats/packed.cl. A work-item moves 32 depths of one column.
// The launch is (columns and steps of a tile, tiles).
//
// BLOCK_TYPE  the type, whose description formats/block_bits.cl reads
#include "formats/block_bits.cl"

#define PACKED_COLUMNS 16
#define CODE_BITS FORMAT(code_bits)
#define FACTOR_BITS FORMAT(factor_bits)
#define EXTRA_BITS FORMAT(extra_bits)
#define LOW_BITS (CODE_BITS == 8 ? 8 : CODE_BITS >= 4 ? 4 : CODE_BITS >= 2 ? 2 : 1)
#define HIGH_BITS (CODE_BITS - LOW_BITS)
#define IN_EACH_BYTE(byte) ((byte) * 0x01010101u)

// Codes i to i + 3 of a block, unsigned and one in each byte.
INLINE uint read_quad(__global const uchar* block, uint i) {
    uint quad = 0;
    UNROLL for (uint j = 0; j < 4; ++j) quad |= FORMAT(codes)(read_run, block, i + j) << 8 * j;
    return FORMAT(has_signed_codes) ? quad ^ IN_EACH_BYTE(FORMAT(zero)) : quad;
}

// A plane is rows of one entry for each column.
#define ENTRY(type, plane, row) ((__global type*)(plane))[(long)(row) * PACKED_COLUMNS + lane]

// Adds `width` bits of each code of quad `q` to `word`, and stores that once it is full. Gives what is not stored yet.
INLINE uint put_bits(uint word, uint quad, uint q, uint width, __global uchar* words, uint first_word, uint lane) {
    word |= (quad & IN_EACH_BYTE((1u << width) - 1)) << q * width % 8;
    if ((q + 1) * width % 8 != 0) return word;
    ENTRY(uint, words, first_word + q * width / 8) = word;
    return 0;
}

#if FORMAT(has_trits)

// The number that formats/trits.cl reads, of the eight codes from `first`.
INLINE uint octet_number(__global const uchar* block, uint first) {
    uint number = 0;
    NO_UNROLL for (int i = 7; i >= 0; --i) number = 3 * number + FORMAT(codes)(read_trits, block, first + i);
    return number;
}

INLINE uint step_extra(__global const uchar* block, uint step) {
    uint extra = 0;
    NO_UNROLL for (uint octet = 0; octet < 4; ++octet) extra |=
        octet_number(block, 32 * step + 8 * octet) >> 8 << 5 * octet;
    return extra;
}

INLINE void put_codes(__global const uchar* block, bool exists, uint first, __global uchar* words, uint lane) {
    uint word = 0;
    NO_UNROLL for (uint octet = 0; octet < 4; ++octet) word |= (octet_number(block, first + 8 * octet) & 0xFFu)
                                                               << 8 * octet;
    ENTRY(uint, words, 0) = exists ? word : 0;
}

#elif FORMAT(point_length) > 0

#define STEP_POINTS (32 / FORMAT(point_length))
#define STEP_SIGNS (32 / FORMAT(sign_group))

// As formats/grid.cl reads them: the high bits of the indices, then signs of one bit, and then a factor.
INLINE uint step_extra(__global const uchar* block, uint step) {
    uint extra = 0;
    uint used = 0;
    NO_UNROLL for (uint i = 0; i < STEP_POINTS; ++i, used += FORMAT(high_width)) extra |=
        FORMAT(high_bits)(read_run, block, step * STEP_POINTS + i) << used;
    NO_UNROLL for (uint i = 0; FORMAT(sign_width) == 1 && i < STEP_SIGNS; ++i, ++used) extra |=
        FORMAT(signs)(read_run, block, step * STEP_SIGNS + i) << used;
    return FORMAT(has_factors_in_steps) ? extra | FORMAT(factors)(read_run, block, step) << used : extra;
}

// Each lies in the nibble of its weight. Seven are kept as their running parities.
INLINE uint step_signs(__global const uchar* block, uint step) {
    uint word = 0;
    NO_UNROLL for (uint octet = 0; octet < 4; ++octet) {
        const uint signs = FORMAT(signs)(read_run, block, 4 * step + octet);
        UNROLL for (uint i = 0; i < 8; ++i) word |= (signs >> i & 1u) << (i % 4 * 8 + i / 4 * 4 + octet);
    }
    if (FORMAT(sign_width) == 8) return word;
    UNROLL for (uint shift = 4; shift < 32; shift *= 2) word ^= word << shift;
    return word & 0x0FFFFFFFu;
}

#define INDEX_OF(point) (FORMAT(codes)(read_run, block, point) | FORMAT(high_bits)(read_run, block, point) << 8)

INLINE void put_codes(__global const uchar* block, bool exists, uint first, __global uchar* words, uint lane) {
    const uint step = first / 32;
    const uint signs = FORMAT(sign_width) == 1 ? 0 : step_signs(block, step);
    NO_UNROLL for (uint i = 0; i < CODE_BITS; ++i) {
        uint word = signs;
        if (FORMAT(sign_width) == 7 && FORMAT(high_width) > 0) {
            const uint point = step * STEP_POINTS + 2 * i;
            word = INDEX_OF(point) | (signs >> 14 * i & 0x3FFFu) << 9 | INDEX_OF(point + 1) << 23;
        } else if (i < STEP_POINTS / 4) {
            word = read_quad(block, step * STEP_POINTS + 4 * i);
        } else if (FORMAT(sign_width) == 7) {
            word |= step_extra(block, step) << 28;
        }
        ENTRY(uint, words, i) = exists ? word : 0;
    }
}

#else

#define step_extra(block, step) 0u

// Each word has two quads, and two bits of the last two.
INLINE void put_codes_of_3(__global const uchar* block, bool exists, uint first, __global uchar* words, uint lane) {
    const uint seventh = read_quad(block, first + 24), eighth = read_quad(block, first + 28);
    NO_UNROLL for (uint i = 0; i < 3; ++i) {
        const uint top = i == 0   ? seventh
                         : i == 1 ? eighth
                                  : (seventh >> 2 & IN_EACH_BYTE(1)) | (eighth >> 1 & IN_EACH_BYTE(2));
        const uint word =
            read_quad(block, first + 8 * i) | read_quad(block, first + 8 * i + 4) << 3 | (top & IN_EACH_BYTE(3)) << 6;
        ENTRY(uint, words, i) = exists ? word : 0;
    }
}

INLINE void put_codes(__global const uchar* block, bool exists, uint first, __global uchar* words, uint lane) {
    if (CODE_BITS == 3) {
        put_codes_of_3(block, exists, first, words, lane);
        return;
    }
    uint low = 0;
    uint high = 0;
    NO_UNROLL for (uint q = 0; q < 8; ++q) {
        const uint quad = exists ? read_quad(block, first + 4 * q) : 0;
        low = put_bits(low, quad, q, LOW_BITS, words, 0, lane);
        if (HIGH_BITS > 0) high = put_bits(high, quad >> LOW_BITS, q, HIGH_BITS, words, LOW_BITS, lane);
    }
}

#endif

// A block's extra bits or its factors, in a plane of formats/fields.cl. Factors of 8 bits are a plain plane.
INLINE void put_fields(__global const uchar* block, bool exists, bool are_extra, __global uchar* plane, uint index,
                       uint lane) {
    const uint count = are_extra ? 8 : FORMAT(factor_count), bits = are_extra ? EXTRA_BITS : FACTOR_BITS;
    const uint low_width = 1u << (31 - clz(bits)), high_width = bits - low_width;
    plane += (long)index * (PACKED_COLUMNS * count * bits / 8);
    uint low = 0;
    uint high = 0;
    NO_UNROLL for (uint i = 0; i < count; ++i) {
        const uint field = !exists ? 0 : are_extra ? step_extra(block, i) : FORMAT(factors)(read_run, block, i);
        low |= (field & ((1u << low_width) - 1)) << i * low_width % 32;
        high |= field >> low_width << i * high_width;
        if (!are_extra && bits == 8) {
            ENTRY(uchar, plane, i) = field;
        } else if ((i + 1) * low_width % 32 == 0) {
            ENTRY(uint, plane, i * low_width / 32) = low;
            low = 0;
        }
    }
    plane += PACKED_COLUMNS * count * low_width / 8;
    if (count * high_width == 32) ENTRY(uint, plane, 0) = high;
    if (count * high_width == 16) ENTRY(ushort, plane, 0) = high;
}

#define SCALE_BITS(T) SCATTERED_SCALE(T, block)
#define BITS_AT(at, bytes) (!exists ? 0 : block[at] | ((bytes) == 2 ? block[(at) + 1] << 8 : 0))

__kernel void pack_blocks(__global const uchar* restrict source, long start, long row_bytes, long columns, int depth,
                          __global uchar* restrict packed, long packed_offset, long tile_bytes, long scales_offset,
                          long offsets_offset, long factors_offset) {
    const uint lane = get_global_id(0) % PACKED_COLUMNS;
    const long k = get_global_id(0) / PACKED_COLUMNS * 32;
    if (k >= depth) return;
    const long column = (long)get_global_id(1) * PACKED_COLUMNS + lane;
    const bool exists = column < columns;
    const uint index = k / FORMAT(length);
    __global const uchar* block = source + start + (exists ? column : 0) * row_bytes + (long)index * FORMAT(bytes);
    __global uchar* tile = packed + packed_offset + get_global_id(1) * tile_bytes;

    put_codes(block, exists, k % FORMAT(length), tile + k * (PACKED_COLUMNS * CODE_BITS / 8), lane);
    if (k % FORMAT(length) != 0) return;
    if (FORMAT(scale_bytes) == 1) ENTRY(uchar, tile + scales_offset, index) = BITS_AT(FORMAT(scale_at), 1);
    if (FORMAT(scale_bytes) == 2)
        ENTRY(ushort, tile + scales_offset, index) = FORMAT(scale_at) >= 0 ? BITS_AT(FORMAT(scale_at), 2)
                                                     : exists              ? SCALE_BITS(BLOCK_TYPE)
                                                                           : 0;
    if (FORMAT(offset_at) >= 0) ENTRY(ushort, tile + offsets_offset, index) = BITS_AT(FORMAT(offset_at), 2);
    if (EXTRA_BITS > 0) put_fields(block, exists, true, tile + offsets_offset, index, lane);
    if (FACTOR_BITS > 0 && !FORMAT(has_factors_in_steps))
        put_fields(block, exists, false, tile + factors_offset, index, lane);
}
