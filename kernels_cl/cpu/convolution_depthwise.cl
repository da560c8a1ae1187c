// A depthwise convolution on a CPU, over one or two axes. Its channels are neighbours, and fill whole vectors.
//
// TILE_M                  pixels of one line in the register tile. TILE_V is 1
// TAPS, STRIDE_X, DILATION  along a line. As constants, they let the tile read each pixel once for all its taps
//
// A work-item takes `item_pixels` pixels of one line.
#include "common/tile_float.cl"
#include "cpu/image_axis.cl"

#define REACH ((TILE_M - 1) * STRIDE_X + (TAPS - 1) * DILATION + 1)

__kernel void convolution_depthwise(MATMUL_PARAMS, ImageAxis y, ImageAxis x, int item_pixels) {
    const long items_per_line = (extent.size[1] + item_pixels - 1) / item_pixels;
    const long line = get_global_id(0) / items_per_line;
    const long first_pixel = get_global_id(0) % items_per_line * item_pixels;
    const long end_pixel = SMALLER(first_pixel + item_pixels, extent.size[1]);
    const long output_y = line % extent.size[2];
    left += left_view.offset + line / extent.size[2] * left_view.stride[4];
    SEEK_OUTPUT(line, 2)

    for (long pixel = first_pixel; pixel < end_pixel; pixel += TILE_M) {
        // Padding reads the line's first pixel, and is masked out.
        long offsets[REACH];
        int masks[REACH];
        NO_UNROLL for (int i = 0; i < REACH; ++i) {
            const long from_x = place_of(x, pixel, 0) + i;
            masks[i] = -(int)is_inside(x, from_x);
            offsets[i] = from_x * left_view.stride[1] & masks[i];
        }
        for (long column = 0; column < extent.size[0]; column += VEC) {
            const Columns columns = OPEN_COLUMNS(0, column);
            vfloat sums[TILE_M][1];
            FOR_TILE_ROWS(r) sums[r][0] = 0;
            NO_UNROLL for (uint tap_y = 0; tap_y < y.taps; ++tap_y) {
                const long from_y = place_of(y, output_y, tap_y);
                if (!is_inside(y, from_y)) continue;
                __global const float* first = left + from_y * left_view.stride[2] + column;
                vfloat weights[TAPS];
                UNROLL for (uint t = 0; t < TAPS; ++t) {
                    const uint k = tap_y * TAPS + t;
                    weights[t] = CODE_BITS == 32 ? decode(columns, tap_y * TAPS, t)
                                                 : decode(columns, k / STEP_DEPTH * STEP_DEPTH, k % STEP_DEPTH);
                }
                UNROLL for (int i = 0; i < REACH; ++i) {
                    const vfloat value = as_vfloat(as_vint(READ_LANES(float, first + offsets[i])) & masks[i]);
                    FOR_TILE_ROWS(r) {
                        const int past = i - r * STRIDE_X;
                        if (past >= 0 && past % DILATION == 0 && past / DILATION < TAPS)
                            MULTIPLY_ADD(sums[r][0], value, weights[past / DILATION]);
                    }
                }
            }
            WRITE_TILE(sums, pixel, column)
        }
    }
}
