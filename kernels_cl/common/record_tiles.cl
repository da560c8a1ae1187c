// The records of a register tile's rows.
#include "common/matmul.cl"
#include "common/records.cl"

typedef RECORD_SPACE const uint* Rows;

INLINE Rows open_rows(Rows left, const View* view, const Extent* extent, long batch, long first_row, int depth) {
    return left + tile_records(batch, first_row / TILE_M, extent->size[1], depth);
}

// Only the top byte of each scale, or the compiler would move the scales from these registers to vectors.
INLINE bool has_refined_row(Rows records) {
    int top_bytes = 0;
    FOR_TILE_ROWS(r) top_bytes |= ((RECORD_SPACE const char*)(records + r * RECORD_WORDS + CODE_WORDS))[3];
    return top_bytes < 0;
}
