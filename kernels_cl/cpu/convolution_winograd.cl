// A convolution of stride 1 on a CPU by Winograd's F(2, 3): two outputs of three taps take four products, not six.
// Each product is a matmul over the channels, of sums of pixels by sums of filters. Both are made in private memory.
// No pixel reaches an output outside its window. Those sums can overflow, or take an infinity from another, where plain
// ones would not. So an output that is not finite is summed again, plainly.
//
// TWO_AXES        3 x 3 taps, for 2 x 2 outputs at a time. Otherwise one line of any taps, which go in threes
// TILE_M, TILE_V  blocks of outputs, and vectors of output channels, in the register tile
// ITEM_ROWS       the most that `item_rows`, the blocks for one work-item, can be
// ITEM_TILES      the most tiles that its `item_columns` can be
//
// `depth` is the input channels, which fill whole vectors. A block's outputs lie one dilation apart.
#define LEFT_SPACE __private
#include "cpu/image_axis.cl"
#include "cpu/pixel_tile.cl"

#define BLOCK_LINES (TWO_AXES ? 2 : 1)
#define PRODUCT_LINES (TWO_AXES ? 4 : 1)
// The packed tiles that a register tile's filters come from.
#define STREAMS (OUTPUT_N / PACKED_COLUMNS)

typedef struct {
    long image, y, x;
} Block;

INLINE long first_output(ImageAxis axis, long block) {
    return axis.dilation == 1 ? 2 * block : block + block / axis.dilation * axis.dilation;
}

// What the four products read of four pixels. Two taps take three products, and one takes two.
INLINE vfloat pixel_sum(vfloat d0, vfloat d1, vfloat d2, vfloat d3, int product, int taps) {
    if (product == 0) return taps == 3 ? d0 - d2 : taps == 2 ? d0 - d1 : d0;
    if (product == 1) return taps == 3 ? d1 + d2 : d1;
    if (product == 2) return d2 - d1;
    return taps == 3 ? d3 - d1 : taps == 2 ? d2 - d1 : d1;
}

// One of the two outputs of four products.
INLINE vfloat output_sum(vfloat p0, vfloat p1, vfloat p2, vfloat p3, int output) {
    return output == 0 ? p0 + p1 + p2 : p1 - p2 + p3;
}

#define FOR_FOUR(i) UNROLL for (int i = 0; i < 4; ++i)
#define FOR_PRODUCT_LINES(line) UNROLL for (int line = 0; line < PRODUCT_LINES; ++line)

// One product's sums of pixels. The gap keeps the matrices from meeting in the same sets of the cache.
typedef struct {
    float blocks[ITEM_ROWS + TILE_M][PANEL_DEPTH];
    float gap[16];
} PixelMatrix;

INLINE void sum_pixels(PixelMatrix pixels[PRODUCT_LINES][4], int row, __global const float* left, const View* view,
                       Block block, ImageAxis y, ImageAxis x, uint first_tap, int taps, uint length) {
    long lines[PRODUCT_LINES], places[4];
    uint inside = 0;  // a bit for each place along a line, and then one for each line
    FOR_PRODUCT_LINES(line) {
        const long from_y = place_of(y, block.y, line);
        lines[line] = from_y * view->stride[2];
        inside |= is_inside(y, from_y) << (4 + line);
    }
    FOR_FOUR(i) {
        const long from_x = place_of(x, block.x, first_tap + i);
        places[i] = from_x * view->stride[1];
        inside |= is_inside(x, from_x) << i;
    }
    NO_UNROLL for (size_t c = 0; c < length; c += VEC) {
        vfloat d[4][4];
        FOR_PRODUCT_LINES(line) FOR_FOUR(i) {
            const uint wanted = 16 << line | 1 << i;
            d[line][i] =
                RARELY((inside & wanted) != wanted) ? 0 : READ_LANES(float, left + lines[line] + places[i] + c);
        }
        FOR_PRODUCT_LINES(down) {
            vfloat e[4];
            FOR_FOUR(i) e[i] = TWO_AXES ? pixel_sum(d[0][i], d[1][i], d[2][i], d[3][i], down, 3) : d[0][i];
            FOR_FOUR(across) {
                *(vfloat*)&pixels[down][across].blocks[row][c] = pixel_sum(e[0], e[1], e[2], e[3], across, taps);
            }
        }
    }
}

// `k` is the depth of the first tap's first channel, and `channels` the step to the next tap's.
INLINE void sum_filters(Panel panels[4], const Columns columns[TILE_V], uint k, uint channels, int product, int taps,
                        uint length) {
    const float sign = product == 1 ? 1 : -1;
#define FILTER(line, tap) decode(columns[v], k + c + (3 * (line) + SMALLER(tap, taps - 1)) * channels, i)
    NO_UNROLL for (uint c = 0; c < length; c += STEP_DEPTH) {
        NO_UNROLL for (uint i = 0; i < STEP_DEPTH; ++i) {
            FOR_TILE_VECTORS(v) {
                vfloat g[3];
                if (TWO_AXES && (product == 1 || product == 2)) {
                    UNROLL for (int t = 0; t < 3; ++t) g[t] =
                        0.5f * (FILTER(0, t) + FILTER(2, t) + sign * FILTER(1, t));
                } else {
                    UNROLL for (int t = 0; t < 3; ++t) g[t] = FILTER(product == 0 ? 0 : 2, t);
                }
                const vfloat outer = 0.5f * (g[0] + g[2]);
                panels[0][c + i][v] = g[0];
                panels[1][c + i][v] = taps == 3 ? outer + 0.5f * g[1] : g[0] + g[1];
                panels[2][c + i][v] = outer - 0.5f * g[1];
                panels[3][c + i][v] = g[2];
            }
        }
    }
}

typedef TileRow Products[ITEM_ROWS + TILE_M];

INLINE void multiply_blocks(TALLY_PARAM Products products, const PixelMatrix* pixels, Panel panel, const Run* run,
                            Lookahead ahead[STREAMS], int blocks) {
    TileOperands tile = {.runs = run, .run_count = 1};
    FOR_TILE_VECTORS(v) tile.filters[v] = (const float*)&panel[0][v];
    for (int row = 0, turn = 0, height; row < blocks; row += height, ++turn) {
        height = tile_height(blocks - row, TILE_V);
        FOR_TILE_ROWS(r) tile.pixels[r] = pixels->blocks[row] + r * PANEL_DEPTH;
        multiply_tile(TALLY products + row, true, &tile, ahead + turn % STREAMS, height, TILE_V);
    }
}

// Adds what one block's products give to its outputs, or with `is_first` sets those.
INLINE void sum_products(TileRow totals[BLOCK_LINES][2], bool is_first, Products products[PRODUCT_LINES][4], int row) {
    NO_UNROLL for (int v = 0; v < TILE_V; ++v) {
        UNROLL for (int o = 0; o < 2; ++o) {
            vfloat sums[4];
            FOR_PRODUCT_LINES(down) {
                sums[down] = output_sum(products[down][0][row][v], products[down][1][row][v], products[down][2][row][v],
                                        products[down][3][row][v], o);
            }
            UNROLL for (int line = 0; line < BLOCK_LINES; ++line) {
                const vfloat sum = TWO_AXES ? output_sum(sums[0], sums[1], sums[2], sums[3], line) : sums[0];
                totals[line][o][v] = is_first ? sum : totals[line][o][v] + sum;
            }
        }
    }
}

// One tile of columns for one output pixel.
INLINE void sum_plainly(vfloat sums[TILE_V], const Columns columns[TILE_V], __global const float* image,
                        const View* view, ImageAxis y, ImageAxis x, long output_y, long output_x, uint channels) {
    FOR_TILE_VECTORS(v) sums[v] = 0;
    NO_UNROLL for (uint tap = 0, k = 0; tap < y.taps * x.taps; ++tap) {
        const long from_y = place_of(y, output_y, tap / x.taps);
        const long from_x = place_of(x, output_x, tap % x.taps);
        const bool is_padding = !is_inside(y, from_y) || !is_inside(x, from_x);
        NO_UNROLL for (uint c = 0; c < channels; ++c, ++k) {
            const float pixel = is_padding ? 0 : image[from_y * view->stride[2] + from_x * view->stride[1] + c];
            FOR_TILE_VECTORS(v) sums[v] += pixel * decode(columns[v], k / STEP_DEPTH * STEP_DEPTH, k % STEP_DEPTH);
        }
    }
}

__kernel void convolution_winograd(MATMUL_PARAMS, ImageAxis y, ImageAxis x, long blocks_y, long blocks_x, int item_rows,
                                   int item_columns) {
    const long items_across = (extent.size[0] + item_columns - 1) / item_columns;
    const long first_column = get_global_id(0) % items_across * item_columns;
    const long first_block = get_global_id(0) / items_across * item_rows;
    const int row_count = SMALLER(item_rows, extent.size[4] * blocks_y * blocks_x - first_block);
    const int tile_count = (SMALLER(item_columns, extent.size[0] - first_column) + OUTPUT_N - 1) / OUTPUT_N;

    // The rows of the last tile that lie past the end repeat the last block.
    int tile_rows = 0;
    while (tile_rows < row_count) tile_rows += tile_height(row_count - tile_rows, TILE_V);
    Block blocks[ITEM_ROWS + TILE_M];
    NO_UNROLL for (int row = 0; row < tile_rows; ++row) {
        const long block = first_block + SMALLER(row, row_count - 1);
        const long line = block / blocks_x;
        blocks[row].image = line / blocks_y;
        blocks[row].y = TWO_AXES ? first_output(y, line % blocks_y) : line % blocks_y;
        blocks[row].x = first_output(x, block % blocks_x);
    }
    Columns columns[ITEM_TILES][TILE_V];
    NO_UNROLL for (int tile = 0; tile < tile_count; ++tile) {
        FOR_TILE_VECTORS(v) columns[tile][v] = OPEN_VECTOR(0, first_column + tile * OUTPUT_N, v);
    }

    PixelMatrix pixels[PRODUCT_LINES][4] __attribute__((aligned(64)));
    TileRow totals[ITEM_TILES][ITEM_ROWS][BLOCK_LINES][2];
    for (uint k = 0; k < depth; k += PANEL_DEPTH) {
        const uint length = SMALLER(PANEL_DEPTH, depth - k);
        NO_UNROLL for (uint first_tap = 0; first_tap < (TWO_AXES ? 3 : x.taps); first_tap += 3) {
            const int taps = TWO_AXES ? 3 : SMALLER(3, x.taps - first_tap);
            NO_UNROLL for (int row = 0; row < tile_rows; ++row) {
                __global const float* image = left + left_view.offset + blocks[row].image * left_view.stride[4] + k;
                sum_pixels(pixels, row, image, &left_view, blocks[row], y, x, first_tap, taps, length);
            }
            NO_UNROLL for (int tile = 0; tile < tile_count; ++tile) {
                // The filters that come after this tile's.
                const bool is_last = tile + 1 == tile_count;
                const Columns* next_columns = columns[is_last ? 0 : tile + 1];
                const uint next_k = !is_last                 ? first_tap * depth + k
                                    : first_tap + 3 < x.taps ? (first_tap + 3) * depth + k
                                                             : k + PANEL_DEPTH;
                Products products[PRODUCT_LINES][4];
                NO_UNROLL for (int down = 0; down < PRODUCT_LINES; ++down) {
                    Panel panels[4];
                    sum_filters(panels, columns[tile], first_tap * depth + k, depth, down, taps, length);
                    NO_UNROLL for (int across = 0; across < 4; ++across) {
                        // Each product of the first three lines and columns asks for one tap of those.
                        const bool asks = down < 3 && across < 3;
                        Lookahead ahead[STREAMS];
                        UNROLL for (int i = 0; i < STREAMS; ++i) {
                            ahead[i].next = CODES_AT(uchar, next_columns[i * PACKED_COLUMNS / VEC],
                                                     next_k + asks * (3 * down + across) * depth);
                            ahead[i].step = asks * SMALLER(STREAMS * BYTES_PER_DEPTH * TILE_M / row_count + 1, 64);
                        }
                        const Run run = {0, 0, across < taps || across == 3 ? length : 0};
                        multiply_blocks(TALLY products[down][across], &pixels[down][across], panels[across], &run,
                                        ahead, row_count);
                    }
                }
                NO_UNROLL for (int row = 0; row < row_count; ++row)
                    sum_products(totals[tile][row], k + first_tap == 0, products, row);
            }
        }
    }

    NO_UNROLL for (int row = 0; row < row_count; ++row) {
        NO_UNROLL for (int o = 0; o < 2 * BLOCK_LINES; ++o) {
            const long output_y = blocks[row].y + o / 2 * y.dilation;
            const long output_x = blocks[row].x + o % 2 * x.dilation;
            if (output_y >= extent.size[2] || output_x >= extent.size[1]) continue;
            SEEK_OUTPUT(blocks[row].image * extent.size[2] + output_y, 2)
            NO_UNROLL for (int tile = 0; tile < tile_count; ++tile) {
                vfloat* sums = totals[tile][row][o / 2][o % 2];
                vint is_finite = -1;
                FOR_TILE_VECTORS(v) is_finite &= magnitude(sums[v]) < INFINITY;
                if (RARELY(!all(is_finite))) {
                    __global const float* image = left + left_view.offset + blocks[row].image * left_view.stride[4];
                    sum_plainly(sums, columns[tile], image, &left_view, y, x, output_y, output_x, depth);
                }
                const long column = first_column + tile * OUTPUT_N;
                if (OUTPUT_IS_DENSE && column + OUTPUT_N <= extent.size[0]) {
                    FOR_TILE_VECTORS(v) WRITE_DENSE(sums[v], output_x, column + v * VEC);
                } else {
                    NO_UNROLL for (int v = 0; v < TILE_V && column + v * VEC < extent.size[0]; ++v)
                        WRITE_OUTPUT(sums[v], output_x, column + v * VEC);
                }
            }
        }
    }
}
