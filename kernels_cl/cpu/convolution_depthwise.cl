// A depthwise convolution on a CPU, over one or two axes. Its channels are neighbours, and fill whole vectors.
//
// TILE_M, TILE_V  pixels of one line, and vectors of channels, in the register tile
//
// A work-item takes `item_pixels` pixels of one line.
#include "common/tile_float.cl"
#include "cpu/image_axis.cl"

#define ADD_PIXEL(r) \
    FOR_TILE_VECTORS(v) MULTIPLY_ADD(sums[r][v], VLOAD(first + r * pixel_step + (v * VEC & repeats)), weights[v])

__kernel void convolution_depthwise(MATMUL_PARAMS, ImageAxis y, ImageAxis x, int item_pixels) {
    const long first_pixel = (long)get_global_id(0) * item_pixels;
    const long end_pixel = SMALLER(first_pixel + item_pixels, extent.size[1]);
    const long line = get_global_id(1);
    const long pixel_step = x.stride * left_view.stride[1];
    left += left_view.offset + line / extent.size[2] * left_view.stride[4];
    const long output_y = line % extent.size[2];
    SEEK_OUTPUT(line, 2)

    for (long pixel = first_pixel; pixel < end_pixel; pixel += TILE_M) {
        for (long column = 0; column < extent.size[0]; column += OUTPUT_N) {
            // With two vectors in a tile, one past the end repeats the first.
            const int repeats = column + VEC < extent.size[0] ? -1 : 0;
            Columns columns[TILE_V];
            FOR_TILE_VECTORS(v) columns[v] = OPEN_COLUMNS(0, column + v * VEC);
            vfloat sums[TILE_M][TILE_V];
            FOR_TILE(r, v) sums[r][v] = 0;

            NO_UNROLL for (uint tap_y = 0; tap_y < y.taps; ++tap_y) {
                const long from_y = place_of(y, output_y, tap_y);
                if (!is_inside(y, from_y)) continue;
                long from_x = place_of(x, pixel, 0);
                __global const float* first =
                    left + from_y * left_view.stride[2] + from_x * left_view.stride[1] + column;
                NO_UNROLL for (uint k = tap_y * x.taps, end = k + x.taps; k < end; ++k) {
                    vfloat weights[TILE_V];
                    FOR_TILE_VECTORS(v) weights[v] = decode(columns[v], k / STEP_DEPTH * STEP_DEPTH, k % STEP_DEPTH);
                    if (from_x >= 0 && from_x + (TILE_M - 1) * x.stride < x.size) {
                        FOR_TILE_ROWS(r) ADD_PIXEL(r);
                    } else {
                        FOR_TILE_ROWS(r) if (is_inside(x, from_x + r * x.stride)) ADD_PIXEL(r);
                    }
                    from_x += x.dilation;
                    first += x.dilation * left_view.stride[1];
                }
            }
            WRITE_TILE(sums, pixel, column)
        }
    }
}
