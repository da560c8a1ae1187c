// Packs rows of one of ggml's types into the tiles of formats/packed.cl. A work-item moves 32 depths of one column.
// The launch is (columns and steps of a tile, tiles).
//
// BLOCK_TYPE  the type, whose description formats/block_bits.cl reads
#include "formats/block_bits.cl"

#define PACKED_COLUMNS 16
#define CODE_BITS FORMAT(code_bits)
#define FACTOR_BITS FORMAT(factor_bits)
#define LOW_BITS (CODE_BITS == 8 ? 8 : CODE_BITS >= 4 ? 4 : 2)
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

INLINE void put_codes(__global const uchar* block, bool exists, uint first, __global uchar* words, uint lane) {
    uint low = 0;
    uint high = 0;
    NO_UNROLL for (uint q = 0; q < 8; ++q) {
        const uint quad = exists ? read_quad(block, first + 4 * q) : 0;
        low = put_bits(low, quad, q, LOW_BITS, words, 0, lane);
        if (HIGH_BITS > 0) high = put_bits(high, quad >> LOW_BITS, q, HIGH_BITS, words, LOW_BITS, lane);
    }
}

// Sixteen factors of 6 bits are two words of low nibbles, and one of high bits.
INLINE void put_factors(__global const uchar* block, bool exists, __global uchar* plane, uint index, uint lane) {
    ulong low = 0;
    uint high = 0;
    NO_UNROLL for (uint i = 0; i < 16; ++i) {
        const uint factor = exists ? FORMAT(factors)(read_run, block, i) : 0;
        if (FACTOR_BITS == 8) ENTRY(uchar, plane, index * 16 + i) = factor;
        low |= (ulong)(factor & 0xFu) << 4 * i;
        high |= factor >> 4 << 2 * i;
    }
    if (FACTOR_BITS != 6) return;
    ENTRY(uint, plane, index * 3) = (uint)low;
    ENTRY(uint, plane, index * 3 + 1) = (uint)(low >> 32);
    ENTRY(uint, plane, index * 3 + 2) = high;
}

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
    if (FORMAT(scale_bytes) == 2) ENTRY(ushort, tile + scales_offset, index) = BITS_AT(FORMAT(scale_at), 2);
    if (FORMAT(offset_at) >= 0) ENTRY(ushort, tile + offsets_offset, index) = BITS_AT(FORMAT(offset_at), 2);
    if (FACTOR_BITS > 0) put_factors(block, exists, tile + factors_offset, index, lane);
}
