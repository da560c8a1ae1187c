// How kernels that treat each element alike divide a tensor: a work-item takes up to `span` elements of one row.
// `pieces` is the number of spans in the whole tensor.
#include "common/view.cl"

#define SPAN_PARAMS long span, long pieces

#define OPEN_SPAN(length)                                               \
    const long piece = get_global_id(0);                                \
    if (piece >= pieces) return;                                        \
    const long spans_per_row = divide_index((length) + span - 1, span); \
    const long row = divide_index(piece, spans_per_row);                \
    const long first = (piece - row * spans_per_row) * span;            \
    const long end = SMALLER(first + span, length)

// Runs the block after it for each `row` of the work-item. With JOINS_ROWS, that is as many short rows as fit a span.
#ifdef JOINS_ROWS
#define FOR_EACH_SPAN(length)                                                    \
    const long spans_per_row = ((length) + span - 1) / span;                     \
    const long item_rows = LARGER(span / (length), 1);                           \
    const long first_row = get_global_id(0) / spans_per_row * item_rows;         \
    const long end_row = SMALLER(first_row + item_rows, pieces / spans_per_row); \
    const long first = get_global_id(0) % spans_per_row * span;                  \
    const long end = SMALLER(first + span, length);                              \
    for (long row = first_row; row < end_row; ++row)
#else
#define FOR_EACH_SPAN(length) OPEN_SPAN(length);
#endif
