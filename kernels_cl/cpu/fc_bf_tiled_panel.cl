// A float matmul of many rows on a CPU. A panel of the right operand fills half of the first cache, and stays there
// while all of a work-item's tiles of rows run over it. Packed f32 weights are read in place, and all else is decoded
// into private memory.
//
// TILE_M, TILE_V  rows, and vectors of columns, in the register tile
// ITEM_ROWS       the most that `item_rows`, the rows for one work-item, can be
// ITEM_TILES      the most that `item_tiles`, its tiles of columns, can be. They share each slice of the rows while it
//                 is in the second cache
// IN_PLACE        whether the weights are packed f32
// DENSE_LEFT      whether the rows have a stride of 1
// HAS_EPILOGUE    whether there is a fused expression. Without one, a tile is written straight from its registers
// BF16_PAIRS      defined where both operands are the pairs of cpu/bf16_dot.cl. Depths then count pairs
#include "cpu/bf16_dot.cl"
#include "cpu/panel.cl"

#if IN_PLACE
#define WEIGHTS_AT(i, v) READ_LANES(float, CODES_AT(float, columns[v], k) + (i) * PACKED_COLUMNS)
#else
#define WEIGHTS_AT(i, v) panel[i][v]
#endif

#ifdef BF16_PAIRS
#define DEPTHS_IN_WORD 2
#define ADD_PRODUCTS(sum, x, weights) sum = add_pair_products(sum, x, as_vuint(weights))
#else
#define DEPTHS_IN_WORD 1
#define ADD_PRODUCTS MULTIPLY_ADD
#endif

#define UNROLLED_DEPTHS 4

// A panel lies in strips, each of which is a cache line wide.
#define STRIP_VECTORS SMALLER(16 / VEC, OUTPUT_V)
#define STRIPS (TILE_V / STRIP_VECTORS)
#ifdef PACKED_COLUMNS
#define STRIP_LINES (PANEL_DEPTH * DEPTHS_IN_WORD * BYTES_PER_DEPTH / 64)
#define STRIP_START(columns, k) CODES_AT(uchar, columns, (k) * DEPTHS_IN_WORD)
#define LINE_PITCH(columns) 64
#else
#define STRIP_LINES PANEL_DEPTH
#define STRIP_START(columns, k) (__global const uchar*)((columns).first + (k) * (columns).depth_stride)
#define LINE_PITCH(columns) ((columns).depth_stride * (long)sizeof *(columns).first)
#endif

// Lines of the next panel that one tile of rows asks for. It spreads them among its products, since a burst of misses
// would hold up its own loads.
typedef struct {
    __global const uchar* line;
    __global const uchar* end;
    long pitch;
    long next_rows;  // from a row to that of the next tile, whose runs are too short for the hardware to see
} Ahead;

#if CAN_PREFETCH
#define PREFETCH_TO_SECOND_CACHE(pointer) __builtin_prefetch(pointer, 0, 2)
#else
#define PREFETCH_TO_SECOND_CACHE(pointer) (void)0
#endif

INLINE void prefetch_line(Ahead* ahead) {
    PREFETCH_TO_SECOND_CACHE(ahead->line);
    ahead->line += ahead->pitch;
}

// What the inner loop goes through stays in registers, so it must be the shorter side.
#if TILE_M > TILE_V
#define ADD_DEPTH(i) FOR_TILE(r, v) ADD_PRODUCTS(sums[r][v], rows[r][(i) * stride], WEIGHTS_AT(i, v))
#else
#define ADD_DEPTH(i) \
    FOR_TILE_VECTORS(v) FOR_TILE_ROWS(r) ADD_PRODUCTS(sums[r][v], rows[r][(i) * stride], WEIGHTS_AT(i, v))
#endif

INLINE void add_panel(TALLY_PARAM vfloat sums[TILE_M][TILE_V], __global const LEFT_T* rows[TILE_M], long stride,
                      const Columns columns[TILE_V], Panel panel, uint k, uint length, Ahead ahead) {
    long i = 0;
    // With a stride that it does not know, the compiler would keep a pointer for each row and unrolled depth.
    NO_UNROLL for (; DENSE_LEFT && i < length / UNROLLED_DEPTHS * UNROLLED_DEPTHS; i += UNROLLED_DEPTHS) {
        if (ahead.line != ahead.end) prefetch_line(&ahead);
        FOR_TILE_ROWS(r) PREFETCH_TO_SECOND_CACHE(rows[r] + ahead.next_rows + i);
        UNROLL for (int j = 0; j < UNROLLED_DEPTHS; ++j) ADD_DEPTH(i + j);
    }
    NO_UNROLL for (; i < length; ++i) ADD_DEPTH(i);
    NO_UNROLL while (ahead.line != ahead.end) prefetch_line(&ahead);
}

__kernel void fc_bf_tiled_panel(MATMUL_PARAMS, int item_rows, int item_tiles) {
    const long first_column = (long)get_global_id(0) * item_tiles * OUTPUT_N;
    const long first_row = (long)get_global_id(1) * item_rows;
    const long batch = get_global_id(2);
    CHOOSE_EXPERT(batch, right, depth)
    depth = (depth + DEPTHS_IN_WORD - 1) / DEPTHS_IN_WORD;
    const int row_count = SMALLER(item_rows, extent.size[1] - first_row);
    const int tile_count = SMALLER(item_tiles, (extent.size[0] - first_column + OUTPUT_N - 1) / OUTPUT_N);
    const int row_tiles = (row_count + TILE_M - 1) / TILE_M;
    const int share = (STRIP_LINES - 1) / LARGER(row_tiles / STRIPS, 1) + 1;
    const long stride = STRIDE(left_view, DENSE_LEFT);
    left += offset_of(&extent, &left_view, batch, 2) + first_row * left_view.stride[1];

    // The last are those of the work-item that this core is likely to take next.
    Columns columns[ITEM_TILES + 1][TILE_V];
    NO_UNROLL for (int i = 0; i < (tile_count + 1) * TILE_V; ++i) {
        columns[i / TILE_V][i % TILE_V] = OPEN_VECTOR(batch, first_column + i / TILE_V * OUTPUT_N, i % TILE_V);
    }

    Panel panel;
    vfloat totals[ITEM_TILES][ITEM_ROWS / TILE_M][TILE_M][TILE_V];
    SEEK_OUTPUT(batch, 2)
    uint k = 0;
    do {
        const uint length = SMALLER(PANEL_DEPTH, depth - k);
        const bool is_last = k + length == depth;
        NO_UNROLL for (int tile = 0; tile < tile_count; ++tile) {
            const long column = first_column + tile * OUTPUT_N;
            const bool ends_slice = tile + 1 == tile_count;
            const Columns* next = columns[ends_slice && !is_last ? 0 : tile + 1];
            const uint next_k = !ends_slice ? k : is_last ? 0 : k + length;
            if (!IN_PLACE) fill_panel(panel, columns[tile], k, length);

            NO_UNROLL for (uint row_tile = 0; row_tile < row_tiles; ++row_tile) {
                const int row = row_tile * TILE_M;
                if (is_last) PREFETCH_TILE(first_row + row, column)
                const Columns strip = next[row_tile % STRIPS * STRIP_VECTORS];
                const int first_line = SMALLER(row_tile / STRIPS * share, length * STRIP_LINES / PANEL_DEPTH);
                const int end_line = SMALLER(first_line + share, length * STRIP_LINES / PANEL_DEPTH);
                const Ahead ahead = {STRIP_START(strip, next_k) + first_line * LINE_PITCH(strip),
                                     STRIP_START(strip, next_k) + end_line * LINE_PITCH(strip), LINE_PITCH(strip),
                                     TILE_M * left_view.stride[1]};

                // Rows past the end repeat the last one.
                __global const LEFT_T* rows[TILE_M];
                FOR_TILE_ROWS(r)
                rows[r] = left + SMALLER(row + r, row_count - 1) * left_view.stride[1] + k * stride;
                FREE_REGISTERS;
                vfloat sums[TILE_M][TILE_V];
                FOR_TILE(r, v) sums[r][v] = 0;
                add_panel(TALLY sums, rows, stride, columns[tile], panel, k, length, ahead);

                vfloat(*total)[TILE_V] = totals[tile][row_tile];
                if (k > 0) FOR_TILE(r, v) sums[r][v] = KEEL_ACCUMULATE(0, total[r][v], sums[r][v]);
                if (is_last && !HAS_EPILOGUE && OUTPUT_IS_DENSE && row + TILE_M <= row_count &&
                    column + OUTPUT_N <= extent.size[0]) {
                    FOR_TILE_ROWS(r) UNROLL for (int v = 0; v < OUTPUT_V; ++v) {
                        WRITE_RESULTS(WRITE_DENSE, sums[r], v, first_row + row + r, column + v * VEC)
                    }
                } else if (is_last) {
                    WRITE_TILE(sums, first_row + row, column)
                } else {
                    FOR_TILE(r, v) total[r][v] = sums[r][v];
                }
            }
        }
        k += PANEL_DEPTH;
    } while (k < depth);
}
