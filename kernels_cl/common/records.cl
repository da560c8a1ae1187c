// Quantised activations in memory: [batch][row tile][plane][block][row of the tile] records.
// A record is the codes of one block, then their scale, then their sum as a float.
//
// A refined block has codes of 15 bits, and says so by a negative scale. Unless the codes are wide, their high part is
// in the first plane and their low 7 bits, the remainder, in the second. There the other blocks hold zeros.
//
// BLOCK        activations in one integer sum
// RECORD_ROWS  rows in a tile. The last tile is filled by repeating the last row
// WIDE_CODES   codes are 16-bit, each four in the order 0, 2, 1, 3
// REFINES      whether a block can be refined
// RECORD_SPACE the address space that holds them
// FOR_PANEL    defined where only the remainders of refined blocks are read, so that no zeros are written
// CENTRED      defined where the weights are signed. Bytes are then unsigned, by CODE_BIAS. Wide codes have the sum
//              of the products of their pairs in the place of their own, for Winograd's inner product
#include "common/vector.cl"

#define WORDS_PER_QUAD (WIDE_CODES ? 2 : 1)
#define CODE_WORDS (BLOCK / 4 * WORDS_PER_QUAD)
#define RECORD_WORDS (CODE_WORDS + 2)

// The words from one block's record to the next one's.
#define BLOCK_WORDS (RECORD_ROWS * RECORD_WORDS)

#if defined(CENTRED) && !WIDE_CODES
#define CODE_BIAS 128
#else
#define CODE_BIAS 0
#endif

#define REMAINDER_BITS 7
#define HAS_REMAINDERS (REFINES && !WIDE_CODES)
#define PLANES (HAS_REMAINDERS ? 2 : 1)

// The words from a record to its remainder.
INLINE long plane_words(int padded_depth) {
    return (long)((padded_depth + BLOCK - 1) / BLOCK) * BLOCK_WORDS;
}

// Where the records of a tile of rows start, in words.
INLINE long tile_records(long batch, long tile, long rows, int padded_depth) {
    const long tiles = (rows + RECORD_ROWS - 1) / RECORD_ROWS;
    return (batch * tiles + tile) * PLANES * plane_words(padded_depth);
}

#define RECORD_SCALE(record) as_float((record)[CODE_WORDS])
#define RECORD_SUM(record) as_float((record)[CODE_WORDS + 1])
#define RECORD_PAIRS(record) (record)[CODE_WORDS + 1]

// How far a sum over a record's codes moves left, before the sum over its remainders joins it.
#define IS_REFINED(scale) (as_int(scale) < 0)
#define HIGH_SHIFT(scale) (IS_REFINED(scale) ? REMAINDER_BITS : 0)
