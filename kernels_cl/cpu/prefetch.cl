// Hints for a CPU, which asks for what a tile needs later while it multiplies. A hint may name any address.
//
// PREFETCH  whether to give them
#include "common/matmul.cl"

#if PREFETCH && CAN_PREFETCH
#define PREFETCH_AT(pointer, view) __builtin_prefetch(pointer + at_row * view.stride[1] + at_column * view.stride[0]);
#else
#define PREFETCH_AT(pointer, view)
#endif
#define PREFETCH_OPERAND(index, type) PREFETCH_AT(operand##index + start##index, view##index)

// A place, or those of a register tile, in the output and in the operands of the epilogue.
#define PREFETCH_PLACE(row, column)                     \
    {                                                   \
        const long at_row = row;                        \
        const long at_column = column;                  \
        PREFETCH_AT(output + output_start, output_view) \
        FOR_EACH_OPERAND(PREFETCH_OPERAND)              \
    }
#define PREFETCH_TILE(row, column) FOR_TILE_ROWS(r) FOR_EACH_LINE(v) PREFETCH_PLACE((row) + r, (column) + v * VEC)

// Packed weights, into the second cache.
INLINE void prefetch_weights(Columns columns, uint k, uint length) {
#if PREFETCH && CAN_PREFETCH && defined(PACKED_COLUMNS)
    NO_UNROLL for (uint line = 0; line < length * BYTES_PER_DEPTH; line += 64)
        __builtin_prefetch(CODES_AT(uchar, columns, k) + line, 0, 2);
#endif
}

// Each tile of rows asks for its share of the next panel's weights, and in the last panel for its own output.
#define PREFETCH_AFTER_PANEL(columns, row, column)                                                   \
    if (k + length == depth) {                                                                       \
        PREFETCH_TILE(first_row + (row), column)                                                     \
    } else {                                                                                         \
        const uint share = (PANEL_DEPTH * TILE_M + row_count - 1) / row_count;                       \
        FOR_EACH_LINE(v) prefetch_weights((columns)[v], k + length + (row) / TILE_M * share, share); \
    }
