// A convolution of stride 1 on a CPU by Winograd's F(2, 3): two outputs of three taps take four products, not six.
// Each product is a matmul over the channels, of sums of pixels by sums of filters. Both are made in private memory.
// No pixel reaches an output outside its window. Those sums can overflow, or take an infinity from another, where plain
// ones would not. So an output that is not finite is summed again, plainly.
//
// TWO_AXES        3 x 3 taps, for 2 x 2 outputs at a time. Otherwise one line of any taps, which go in threes
// TILE_M, TILE_V  blocks of outputs, and vectors of output channels, in the register tile
// ITEM_ROWS       the most that `item_rows`, the blocks for one work-item, can be
// ITEM_TILES      the same for `item_tiles`, its tiles of columns
//
// `depth` is the input channels, which fill whole vectors. A block's outputs lie one dilation apart.
#define LEFT_SPACE __private
#include "cpu/image_axis.cl"
#include "cpu/panel.cl"

#define BLOCK_LINES (TWO_AXES ? 2 : 1)
#define PASSES (TWO_AXES ? 4 : 1)

// What each of the four products adds to the two outputs.
__constant float shares[4][2] = {{1, 0}, {1, 1}, {1, -1}, {0, 1}};

// Down the image, the products are passes. They come in the order that needs one new line of filters at a time.
__constant int product_of_pass[4] = {0, 3, 1, 2};
__constant int line_after_pass[4] = {2, 1, -1, 0};

typedef struct {
    long image, y, x;
} Block;

typedef float Pixels[4][ITEM_ROWS][PANEL_DEPTH];

INLINE long first_output(ImageAxis axis, long block) {
    return axis.dilation == 1 ? 2 * block : block + block / axis.dilation * axis.dilation;
}

// Product p reads line p, plus or less a second line. Padding reads pixel 0 of its axis, and is masked out.
INLINE void sum_pixels(Pixels pixels, int row, __global const float* left, const View* view, Block block, ImageAxis y,
                       ImageAxis x, int product, uint first_tap, int taps, uint length) {
    __global const float* starts[BLOCK_LINES][4];
    int masks[BLOCK_LINES][4];
    UNROLL for (int line = 0; line < BLOCK_LINES; ++line) {
        const long from_y = place_of(y, block.y, line == 0 ? product : product < 2 ? 2 : 1);
        UNROLL for (int i = 0; i < 4; ++i) {
            const long from_x = place_of(x, block.x, first_tap + i);
            masks[line][i] = -(int)(is_inside(y, from_y) && is_inside(x, from_x));
            starts[line][i] = left + ((from_y * view->stride[2] + from_x * view->stride[1]) & masks[line][i]);
        }
    }
    const float sign = product == 1 ? 1 : -1;
#define PIXEL(line, i) as_vfloat(as_vint(VLOAD(starts[line][i] + c)) & masks[line][i])
    NO_UNROLL for (size_t c = 0; c < length; c += VEC) {
        vfloat d[4];
        UNROLL for (int i = 0; i < 4; ++i) d[i] =
            TWO_AXES ? PIXEL(0, i) + sign * PIXEL(BLOCK_LINES - 1, i) : PIXEL(0, i);
        // Two taps take three products, and one takes two.
        VSTORE(taps == 3 ? d[0] - d[2] : taps == 2 ? d[0] - d[1] : d[0], &pixels[0][row][c]);
        VSTORE(taps == 3 ? d[1] + d[2] : d[1], &pixels[1][row][c]);
        VSTORE(d[2] - d[1], &pixels[2][row][c]);
        VSTORE(taps == 3 ? d[3] - d[1] : taps == 2 ? d[2] - d[1] : d[1], &pixels[3][row][c]);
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
                                   int item_tiles) {
    const long first_column = (long)get_global_id(0) * item_tiles * OUTPUT_N;
    const long first_block = (long)get_global_id(1) * item_rows;
    const int row_count = SMALLER(item_rows, extent.size[4] * blocks_y * blocks_x - first_block);
    const int row_tiles = (row_count + TILE_M - 1) / TILE_M;
    const int tile_count = SMALLER(item_tiles, (extent.size[0] - first_column + OUTPUT_N - 1) / OUTPUT_N);

    Block blocks[ITEM_ROWS];
    NO_UNROLL for (int row = 0; row < row_tiles * TILE_M; ++row) {
        const long block = first_block + SMALLER(row, row_count - 1);
        const long line = block / blocks_x;
        blocks[row].image = line / blocks_y;
        blocks[row].y = TWO_AXES ? first_output(y, line % blocks_y) : line % blocks_y;
        blocks[row].x = first_output(x, block % blocks_x);
    }
    Columns columns[ITEM_TILES][TILE_V];
    vfloat totals[ITEM_TILES][ITEM_ROWS / TILE_M][2 * BLOCK_LINES][TILE_M][TILE_V];
    NO_UNROLL for (int tile = 0; tile < tile_count; ++tile) {
        FOR_TILE_VECTORS(v) columns[tile][v] = OPEN_VECTOR(0, first_column + tile * OUTPUT_N, v);
        NO_UNROLL for (int row = 0; row < row_tiles; ++row) {
            NO_UNROLL for (int o = 0; o < 2 * BLOCK_LINES; ++o) FOR_TILE(r, v) totals[tile][row][o][r][v] = 0;
        }
    }

    Pixels pixels __attribute__((aligned(64)));
    Panel panels[4];
    const uint asked = (PANEL_DEPTH + row_tiles - 1) / row_tiles;
    for (uint k = 0; k < depth; k += PANEL_DEPTH) {
        const uint length = SMALLER(PANEL_DEPTH, depth - k);
        NO_UNROLL for (int pass = 0; TWO_AXES ? pass < PASSES : 3 * pass < x.taps; ++pass) {
            const int down = TWO_AXES ? product_of_pass[pass] : 0;
            const uint first_tap = TWO_AXES ? 0 : 3 * pass;
            const int taps = TWO_AXES ? 3 : SMALLER(3, x.taps - first_tap);
            NO_UNROLL for (int row = 0; row < row_tiles * TILE_M; ++row) {
                __global const float* image = left + left_view.offset + blocks[row].image * left_view.stride[4] + k;
                sum_pixels(pixels, row, image, &left_view, blocks[row], y, x, down, first_tap, taps, length);
            }
            const int next_line = TWO_AXES ? line_after_pass[pass] : 3 * pass + 3 < x.taps ? pass + 1 : 0;
            const uint next_k = next_line == 0 ? k + PANEL_DEPTH : k;

            NO_UNROLL for (int tile = 0; tile < tile_count; ++tile) {
                sum_filters(panels, columns[tile], first_tap * depth + k, depth, down, taps, length);
                NO_UNROLL for (int across = 0; across < 4;
                               across = across + 1 < taps ? across + 1 : LARGER(across + 1, 3)) {
                    NO_UNROLL for (int row = 0; row < row_tiles; ++row) {
                        if (across < 3 && next_line >= 0 && next_k < depth) {
                            const uint wanted = (3 * next_line + across) * depth + next_k + row * asked;
                            FOR_EACH_LINE(v) prefetch_weights(columns[tile][v], wanted, asked);
                        }
                        Rows rows = {.stride = 1};
                        FOR_TILE_ROWS(r) rows.row[r] = pixels[across][row * TILE_M + r];
                        OPEN_SUMS(sums);
                        multiply_panel(TALLY sums, &rows, panels[across], 0, length);
                        UNROLL for (int o = 0; o < 2 * BLOCK_LINES; ++o) {
                            const float share = shares[down][o / 2] * shares[across][o % 2];
                            if (share != 0) FOR_TILE(r, v) MULTIPLY_ADD(totals[tile][row][o][r][v], share, sums[r][v]);
                        }
                    }
                }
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
                vfloat* sums = totals[tile][row / TILE_M][o][row % TILE_M];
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
