// One step of a register tile in integers: an exact sum over one block, which is then scaled into the float total.
//
// TILE_M, TILE_V  rows, and vectors of columns, in the tile. `depth` is the padded depth
#include "include/dot.cl"
#include "include/matmul.cl"
#include "include/records.cl"
#include "include/scaling.cl"

#define STEP_DEPTH BLOCK
#define PART_DEPTH SMALLER(BLOCK, 32)

typedef __global const uint* Rows;

INLINE Rows open_rows(__global const uint* left, const View* view, const Extent* extent, long batch, long first_row, int depth) {
    return left + tile_records(batch, first_row / TILE_M, extent->size[1], depth);
}

INLINE void add_part(vint raw[TILE_M][TILE_V], Rows codes, const Columns columns[TILE_V], uint k) {
    vint partial[TILE_M][TILE_V];
    FOR_TILE(r, v) partial[r][v] = 0;
    FOR_TILE_VECTORS(v) prefetch_columns(columns[v], k, PART_DEPTH);
    UNROLL for (uint q = 0; q < PART_DEPTH / 4; ++q) {
        vuint quad[TILE_V];
        FOR_TILE_VECTORS(v) quad[v] = decode_quad(columns[v], k, q);
        FOR_TILE(r, v) partial[r][v] = dot_add(partial[r][v], quad[v], codes + r * RECORD_WORDS + q * WORDS_PER_QUAD);
    }
    FOR_TILE(r, v) raw[r][v] += dot_finish(partial[r][v]);
}

INLINE void add_step(vfloat sums[TILE_M][TILE_V], const Rows* rows, const Columns columns[TILE_V], uint k, uint depth) {
    const Rows records = *rows + (long)(k / BLOCK) * BLOCK_WORDS;
    vint raw[TILE_M][TILE_V];
    FOR_TILE(r, v) raw[r][v] = 0;
    uint done = 0;
    do {
        add_part(raw, records + done / 4 * WORDS_PER_QUAD, columns, k + done);
        done += PART_DEPTH;
    } while (done < BLOCK && k + done < depth);

    FOR_TILE_VECTORS(v) {
        const vfloat zero = zero_at(columns[v], k);
        const vfloat scale = scale_at(columns[v], k);
        FOR_TILE_ROWS(r) {
            const Rows record = records + r * RECORD_WORDS;
            sums[r][v] = add_block(sums[r][v], raw[r][v], zero, scale, RECORD_SUM(record), RECORD_SCALE(record));
        }
    }
}
