// The register tile of a CPU's convolutions. Its rows are pixels.
//
// TILE_M, TILE_V  the most rows, and the most vectors of columns, that it has
// IN_PLACE        whether the filters are packed f32, which are read where they lie. Otherwise they are in a panel
// PREFETCH        whether to ask for later filters while it multiplies
//
// A tile is whole, short or one vector wide, so that images of 7 x 7 pixels or 24 channels leave few sums idle.
#include "cpu/panel.cl"

#if IN_PLACE
#define FILTER_SPACE __global
#define FILTER_STEP PACKED_COLUMNS
#define READ_FILTERS(pointer) READ_LANES(float, pointer)
#else
#define FILTER_SPACE __private
#define FILTER_STEP OUTPUT_N
#define READ_FILTERS(pointer) (*(const vfloat*)(pointer))
#endif

#define UNROLLED 4
#define SHORT_M ((2 * TILE_M + 2) / 3)

typedef vfloat TileRow[TILE_V];

// Depths that lie together in both operands.
typedef struct {
    long in_pixels;
    long in_filters;
    long length;
} Run;

// Filters that a later tile needs. They are asked for among the products, since a burst of requests would stall those.
typedef struct {
    __global const uchar* next;
    long step;
} Lookahead;

typedef struct {
    LEFT_SPACE const float* pixels[TILE_M];
    FILTER_SPACE const float* filters[TILE_V];
    const Run* runs;
    int run_count;
} TileOperands;

// The rows of the next tile, where `rows` are left.
INLINE int tile_height(int rows, int width) {
    return width == TILE_V && rows <= (rows > TILE_M ? 2 * SHORT_M : SHORT_M) ? SHORT_M : TILE_M;
}

// The vectors of the next tile, where `columns` are left.
INLINE int tile_width(long columns) {
    return columns > OUTPUT_N - VEC ? TILE_V : 1;
}

#define FOR_SHAPE(r, v) FOR_TILE(r, v) if (r < height && v < width)

INLINE void look_ahead(Lookahead* ahead, int depths) {
#if PREFETCH && CAN_PREFETCH
    __builtin_prefetch(ahead->next, 0, 2);
    ahead->next += depths * ahead->step;
#endif
}

INLINE void multiply_depth(TALLY_PARAM TileRow sums[TILE_M], const TileOperands* tile, long at, long in_filters,
                           int height, int width) {
    // What the inner loop goes through stays in registers, so it must be the shorter side.
#if TILE_M > TILE_V
    FOR_SHAPE(r, v)
#else
    FOR_TILE_VECTORS(v)
    FOR_TILE_ROWS(r)
    if (r < height && v < width)
#endif
    MULTIPLY_ADD(sums[r][v], tile->pixels[r][at], READ_FILTERS(tile->filters[v] + in_filters));
}

// Gives the products, plus `totals` unless `is_first`. The shape must be a constant.
INLINE void multiply_shape(TALLY_PARAM TileRow sums[TILE_M], const TileRow* totals, bool is_first,
                           const TileOperands* tile, Lookahead* ahead, int height, int width) {
    FREE_REGISTERS;
    FOR_TILE(r, v) sums[r][v] = 0;
    NO_UNROLL for (int i = 0; i < tile->run_count; ++i) {
        const Run* run = tile->runs + i;
        const long end = run->in_pixels + run->length;
        long at = run->in_pixels;
        long in_filters = run->in_filters;
        // Only whole tiles are worth the time to compile this.
        if (height == TILE_M && width == TILE_V) {
            NO_UNROLL for (; at + UNROLLED <= end; at += UNROLLED, in_filters += UNROLLED * FILTER_STEP) {
                UNROLL for (int i = 0; i < UNROLLED; ++i) {
                    if (i % 2 == 0) look_ahead(ahead, 2);
                    multiply_depth(TALLY sums, tile, at + i, in_filters + i * FILTER_STEP, height, width);
                }
            }
        }
        NO_UNROLL for (; at < end; ++at, in_filters += FILTER_STEP) {
            look_ahead(ahead, 1);
            multiply_depth(TALLY sums, tile, at, in_filters, height, width);
        }
    }
    if (!is_first) FOR_SHAPE(r, v) sums[r][v] = KEEL_ACCUMULATE(0, totals[r][v], sums[r][v]);
}

INLINE void add_shape(TALLY_PARAM TileRow* totals, bool is_first, const TileOperands* tile, Lookahead* ahead,
                      int height, int width) {
    TileRow sums[TILE_M];
    multiply_shape(TALLY sums, totals, is_first, tile, ahead, height, width);
    FOR_SHAPE(r, v) totals[r][v] = sums[r][v];
}

// Adds the products to `totals`, or with `is_first` sets them.
INLINE void multiply_tile(TALLY_PARAM TileRow* totals, bool is_first, const TileOperands* tile, Lookahead* ahead,
                          int height, int width) {
    if (width < TILE_V) {
        add_shape(TALLY totals, is_first, tile, ahead, TILE_M, 1);
    } else if (height < TILE_M) {
        add_shape(TALLY totals, is_first, tile, ahead, SHORT_M, TILE_V);
    } else {
        add_shape(TALLY totals, is_first, tile, ahead, TILE_M, TILE_V);
    }
}
