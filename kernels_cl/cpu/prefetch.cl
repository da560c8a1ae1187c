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
