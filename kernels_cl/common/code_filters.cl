// The filters of an integer convolution as signed quads, and the way from a sum of products to the output.
//
// IS_PACKED     whether the filters are packed weights. Otherwise they are a view [K, N], and VEC is 1
// FILTER_FLIP   what makes a byte of that view signed
// FILTER_ZEROS  whether a signed code has a zero point other than 0. `patch_sums` then follows the filters
// STORED_ZEROS  whether each packed column has its own
// GIVES_SUMS    whether the output is the sums themselves
#include "common/codes.cl"
#include "common/dot.cl"
#include "common/output.cl"

#if IS_PACKED

#define PACKED_COLUMNS 16

typedef struct {
    long tile_bytes, scales_offset, zeros_offset, shared_zero;
} FilterLayout;
#define FILTER_PARAMS __global const uchar* restrict filters, FilterLayout layout

#define TILE_OF(column) (filters + (column) / PACKED_COLUMNS * layout.tile_bytes)
#define QUADS_OF(column) ((__global const uint*)TILE_OF(column) + (column) % PACKED_COLUMNS)
#define FILTER_QUAD(column, quad) (QUADS_OF(column)[(quad) * PACKED_COLUMNS] ^ TOP_BITS)
#define SCALES_OF(column) \
    VLOAD((__global const float*)(TILE_OF(column) + layout.scales_offset) + (column) % PACKED_COLUMNS)
#if STORED_ZEROS
#define ZEROS_OF(column) (to_vuint(VLOAD(TILE_OF(column) + layout.zeros_offset + (column) % PACKED_COLUMNS)) - 128u)
#else
#define ZEROS_OF(column) ((uint)layout.shared_zero - 128u)
#endif

#else

typedef struct {
    long offset, depth_stride, column_stride, channels, zeros_offset, zeros_stride;
} FilterLayout;
#define FILTER_PARAMS __global const uchar *filters, __global const uchar *filter_zeros, FilterLayout layout

INLINE uint gather_quad(__global const uchar* filters, const FilterLayout* layout, uint tap_quads, long column,
                        uint quad) {
    const uint tap = quad / tap_quads;
    const long first = (quad - tap * tap_quads) * 4;
    uint codes = 0;
    UNROLL for (int i = 0; i < 4; ++i) {
        const long k = tap * layout->channels + SMALLER(first + i, layout->channels - 1);
        codes |=
            (uint)(filters[layout->offset + k * layout->depth_stride + column * layout->column_stride] ^ FILTER_FLIP)
            << 8 * i;
    }
    return codes;
}
#define FILTER_QUAD(column, quad) gather_quad(filters, &layout, patch.group_quads, column, quad)
#define ZEROS_OF(column) \
    ((uint)as_char((uchar)(filter_zeros[layout.zeros_offset + (column) * layout.zeros_stride] ^ FILTER_FLIP)))
#define SCALES_OF(column) 1.0f

#endif

// The output is [batches..., rows, N], and a pixel is a row of a batch.
#if FILTER_ZEROS
#define CODE_PARAMS IMAGE_PARAMS, FILTER_PARAMS, __global const uint *patch_sums, long pixel_count, OUTPUT_PARAMS
#define ZEROS_SHARE(group, pixel, column) (ZEROS_OF(column) * patch_sums[(group) * pixel_count + (pixel)])
#else
#define CODE_PARAMS IMAGE_PARAMS, FILTER_PARAMS, OUTPUT_PARAMS
#define ZEROS_SHARE(group, pixel, column) 0u
#endif

#if GIVES_SUMS
#define WRITE_EXACT(exact, scales, row, column, dense)                                                  \
    store_i32(signed_to_vlong(exact),                                                                   \
              output + output_start + (row) * output_view.stride[1] + (column) * output_view.stride[0], \
              output_view.stride[0], lanes_before(extent.size[0], column))
#else
#define WRITE_EXACT(exact, scales, row, column, dense) WRITE_VECTOR(to_vfloat(exact) * (scales), row, column, dense)
#endif

// `excess` is the image's zero point times the sum of the column's codes. Unsigned numbers wrap, as the parts may.
#define WRITE_SUM(products, excess, scales, group, row, column, dense)                                               \
    WRITE_EXACT(as_vint(as_vuint(products) - (excess) - ZEROS_SHARE(group, batch * extent.size[1] + (row), column)), \
                scales, row, column, dense)
