// A depthwise convolution on a CPU, over one or two axes. Its channels are neighbours, and fill whole vectors.
//
// TILE_M                  pixels of one line in the register tile. TILE_V is 1
// TAPS, STRIDE_X, DILATION  along a line. As constants, they let the tile read each pixel once for all its taps
//
// A work-item takes a box of the output. It goes through all its pixels for PASS_CHANNELS channels, whose filters
// and lines of the image then stay in the first cache.
#include "common/tile_float.cl"
#include "cpu/image_axis.cl"

#define REACH ((TILE_M - 1) * STRIDE_X + (TAPS - 1) * DILATION + 1)
// The places at each end of that which may be padding.
#define EDGE (((TAPS - 1) * DILATION + 1) / 2)
#define PASS_CHANNELS 64

// Otherwise the compiler finds every place of a tile ahead, and keeps them on the stack.
#ifdef __x86_64__
#define KEEP_WALKING(pointer) __asm__("" : "+r"(pointer))
#else
#define KEEP_WALKING(pointer)
#endif

#if CAN_PREFETCH
#define PREFETCH_PIXELS(type, first, view, count)                         \
    {                                                                     \
        __global const type* place = first;                               \
        UNROLL for (int i = 0; i < count; ++i, place += view.stride[1]) { \
            KEEP_WALKING(place);                                          \
            __builtin_prefetch(place);                                    \
        }                                                                 \
    }
#else
#define PREFETCH_PIXELS(type, first, view, count)
#endif

typedef struct {
    long channels, pixels, lines;
} Box;

// The lines of the image that one line of the output reads, without those of the padding.
typedef struct {
    long first_tap;
    long end_tap;
    __global const float* first;
    long step;
    long pixel_step;
} Lines;

INLINE Lines open_lines(__global const float* image, const View* view, ImageAxis y, long line) {
    Lines lines = {0, y.taps, image, y.dilation * view->stride[2], view->stride[1]};
    NO_UNROLL while (lines.first_tap < lines.end_tap &&
                     !is_inside(y, place_of(y, line, lines.first_tap)))++ lines.first_tap;
    NO_UNROLL while (lines.first_tap < lines.end_tap &&
                     !is_inside(y, place_of(y, line, lines.end_tap - 1)))-- lines.end_tap;
    lines.first += place_of(y, line, lines.first_tap) * view->stride[2];
    return lines;
}

INLINE vfloat filter_of(Columns columns, long tap_y, uint tap_x) {
    const uint k = tap_y * TAPS + tap_x;
    return CODE_BITS == 32 ? READ_LANES(float, CODES_AT(float, columns, tap_y* TAPS + tap_x))
                           : decode(columns, k / STEP_DEPTH * STEP_DEPTH, k % STEP_DEPTH);
}

INLINE void sum_tile(TALLY_PARAM vfloat sums[TILE_M], const Lines* lines, ImageAxis x, long from_x, long channel,
                     Columns columns) {
    FOR_TILE_ROWS(r) sums[r] = 0;
    __global const float* first = lines->first + from_x * lines->pixel_step + channel;
    NO_UNROLL for (long tap_y = lines->first_tap; tap_y < lines->end_tap; ++tap_y, first += lines->step) {
        vfloat filters[TAPS];
        UNROLL for (uint t = 0; t < TAPS; ++t) filters[t] = filter_of(columns, tap_y, t);
        // Both ends come first. A branch after the middle would make the compiler put off its products, and spill.
        __global const float* place = first + (REACH - EDGE) * lines->pixel_step;
        UNROLL for (int step = 0; step < REACH; ++step, place += lines->pixel_step) {
            const int i = (step + REACH - EDGE) % REACH;
            if (i == 0) place = first;
            KEEP_WALKING(place);
            if ((i < EDGE && from_x < -i) || (i >= REACH - EDGE && x.size - from_x <= i)) continue;
            const vfloat value = READ_LANES(float, place);
            FOR_TILE_ROWS(r) {
                const int past = i - r * STRIDE_X;
                if (past >= 0 && past % DILATION == 0 && past / DILATION < TAPS)
                    MULTIPLY_ADD(sums[r], value, filters[past / DILATION]);
            }
        }
    }
}

// For lines that are shorter than a tile, and for wider padding.
INLINE vfloat sum_pixel(TALLY_PARAM Columns columns, const Lines* lines, ImageAxis x, long pixel, long channel) {
    vfloat sum = 0;
    __global const float* first = lines->first + channel;
    NO_UNROLL for (long tap_y = lines->first_tap; tap_y < lines->end_tap; ++tap_y, first += lines->step) {
        NO_UNROLL for (uint t = 0; t < TAPS; ++t) {
            const long from_x = place_of(x, pixel, t);
            if (is_inside(x, from_x))
                MULTIPLY_ADD(sum, READ_LANES(float, first + from_x * lines->pixel_step), filter_of(columns, tap_y, t));
        }
    }
    return sum;
}

__kernel void convolution_depthwise(MATMUL_PARAMS, ImageAxis y, ImageAxis x, Box box) {
    const Box boxes = {(extent.size[0] + box.channels - 1) / box.channels,
                       (extent.size[1] + box.pixels - 1) / box.pixels, (extent.size[2] + box.lines - 1) / box.lines};
    const long item = get_global_id(0);
    const long first_channel = item % boxes.channels * box.channels;
    const long first_pixel = item / boxes.channels % boxes.pixels * box.pixels;
    const long first_line = item / boxes.channels / boxes.pixels % boxes.lines * box.lines;
    const long image = item / boxes.channels / boxes.pixels / boxes.lines;
    const long end_channel = SMALLER(first_channel + box.channels, extent.size[0]);
    const long end_pixel = SMALLER(first_pixel + box.pixels, extent.size[1]);
    const long end_line = SMALLER(first_line + box.lines, extent.size[2]);
    left += left_view.offset + image * left_view.stride[4];

    for (long channel = first_channel; channel < end_channel; channel += PASS_CHANNELS) {
        const int vectors = SMALLER(PASS_CHANNELS, end_channel - channel) / VEC;
        Columns columns[PASS_CHANNELS / VEC];
        NO_UNROLL for (int v = 0; v < vectors; ++v) columns[v] = OPEN_COLUMNS(0, channel + v * VEC);
        for (long line = first_line; line < end_line; ++line) {
            SEEK_OUTPUT(image * extent.size[2] + line, 2)
            const Lines lines = open_lines(left, &left_view, y, line);
            for (long pixel = first_pixel; pixel < end_pixel; pixel += TILE_M) {
                // The last tile of a line moves back to end with it, and writes only its new pixels.
                const long repeated = LARGER(pixel + TILE_M - end_pixel, 0);
                const long from_x = place_of(x, pixel - repeated, 0);
                const bool is_tile = OUTPUT_IS_DENSE && from_x + EDGE >= 0 && from_x + REACH - EDGE <= x.size;
                NO_UNROLL for (int v = 0; v < vectors; ++v) {
                    const long column = channel + v * VEC;
                    if (RARELY(!is_tile)) {
                        NO_UNROLL for (long at = pixel; at < pixel + TILE_M - repeated; ++at) {
                            const vfloat sum = sum_pixel(TALLY columns[v], &lines, x, at, column);
                            WRITE_OUTPUT(sum, at, column);
                        }
                        continue;
                    }
                    if (v % (PACKED_COLUMNS / VEC) == 0) {
                        // The tile below this one, whose lines are too short a stream for the processor to notice.
                        const long below =
                            (lines.end_tap - lines.first_tap - 1) * lines.step + y.stride * left_view.stride[2];
                        PREFETCH_PIXELS(float, lines.first + below + (from_x + EDGE) * lines.pixel_step + column,
                                        left_view, TILE_M * STRIDE_X)
                        PREFETCH_PIXELS(
                            STORED(OUTPUT_TYPE),
                            output + output_start + output_view.stride[2] + pixel * output_view.stride[1] + column,
                            output_view, TILE_M)
                    }
                    vfloat sums[TILE_M];
                    sum_tile(TALLY sums, &lines, x, from_x, column, columns[v]);
                    FOR_TILE_ROWS(r) if (r >= repeated) WRITE_DENSE(sums[r], pixel - repeated + r, column);
                }
            }
        }
    }
}
