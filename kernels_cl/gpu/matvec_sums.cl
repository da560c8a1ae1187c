// The sums of one work-item of a one-row kernel: VEC columns by TILE_M rows, over its share of K.
// VEC columns are one load of 16 bytes. Without HELD_VECTORS, codes are loaded where they are used.
//
// TILE_M        rows in the tile
// PLAIN_FLOATS  whether the right operand has no codes. The rows are then plain f32, and else gpu/row_planes.cl's
// STEP_LOADS    loads of the right operand in one step: for codes, those of 32 depths
// IMAGE_READS   defined where the codes come through an image of the weights' buffer. The twin loads the same bytes
// BLOCK_READS   defined where VEC is 1, and the 16 columns of a tile are the lanes of a sub-group
#include "common/block_reads.cl"
#include "common/matmul.cl"
#include "gpu/row_planes.cl"
#include "gpu/written_out.cl"
#if INTEGER_SUMS
#ifndef HELD_VECTORS
#define ONLY_SIGNED_DOTS
#endif
#include "common/dot.cl"
#include "common/scaling.cl"
#endif

#ifdef IMAGE_READS
#define IMAGE_PARAMS , __read_only image1d_buffer_t image
#define OPEN_IMAGE __global const uchar* const image_start = right;
#define IMAGE_PARAM __read_only image1d_buffer_t image, __global const uchar *image_start,
#define IMAGE image, image_start,
#define READ_CODES(columns, bytes) read_imageui(image, (int)(((bytes) - image_start) >> 4))
#else
#define IMAGE_PARAMS
#define OPEN_IMAGE
#define IMAGE_PARAM
#define IMAGE
#ifdef BLOCK_READS
#define READ_CODES(columns, bytes) read_across_lanes((__global const uint*)(bytes) - (columns).lane)
#else
#define READ_CODES(columns, bytes) (*(__global const Held*)(bytes))
#endif
#endif

// It has no gap, for the same reason as `Columns`.
typedef struct {
    LEFT_SPACE const LEFT_T* first;
    long row_stride;
    long stride;  // from one depth to the next, or from one plane to the next
    long count;   // of the tile's rows, those that exist
} Rows;

INLINE LEFT_SPACE const LEFT_T* row_of(const Rows* rows, int r) {
    return rows->first + (r == 0 ? 0 : SMALLER(r, (int)rows->count - 1) * rows->row_stride);
}

// A work-item may have only two steps, so it skips the search for its batch where it can.
#define LEFT_START(batch) ((batch) == 0 ? left_view.offset : offset_of(&extent, &left_view, batch, 2))
#define OPEN_ROWS(batch, row)                                                                          \
    {left + LEFT_START(batch) + (row) * left_view.stride[1], left_view.stride[1], left_view.stride[0], \
     SMALLER(TILE_M, extent.size[1] - (row))}

#if PLAIN_FLOATS
#include "gpu/matvec_floats.cl"
#else

#ifdef HELD_VECTORS
#define HOLD_CODES(columns, k)                                                     \
    UNROLL for (int i = 0; i < STEP_LOADS; ++i)(columns).held[i] =                 \
        READ_CODES(columns, CODES_AT(uchar, columns, k) + i * PACKED_COLUMNS * 4); \
    HOLD_EXTRA(columns, k)
#else
#define HOLD_CODES(columns, k)
#endif

#if INTEGER_SUMS

INLINE vint dot_columns(vint sums, vuint quads, uint codes) {
#if VEC == 1 || defined(DOT_TWIN)
    return dot_add(sums, quads, codes);
#else
    return (int4)(dot_add(sums.s0, quads.s0, codes), dot_add(sums.s1, quads.s1, codes),
                  dot_add(sums.s2, quads.s2, codes), dot_add(sums.s3, quads.s3, codes));
#endif
}

#ifdef HELD_VECTORS
#include "gpu/matvec_integers.cl"
#else
#include "gpu/matvec_lean_integers.cl"
#endif

#else

#define STEP_DEPTH STEP

// Depths k + first to k + first + 3, for k a multiple of 8.
INLINE void add_quad(TALLY_PARAM vfloat sums[TILE_M], const Rows* rows, Columns columns, uint k, uint first) {
    vfloat weights[4];
#define DECODE(i) weights[i] = decode(columns, k, first + i)
    WRITTEN_OUT(4, DECODE)
    FOR_TILE_ROWS(r) {
        const float4 x = IN_ROW(const float4, row_of(rows, r), FLOATS_PLACE(k + first, (uint)rows->stride));
        MULTIPLY_ADD(sums[r], x.s0, weights[0]);
        MULTIPLY_ADD(sums[r], x.s1, weights[1]);
        MULTIPLY_ADD(sums[r], x.s2, weights[2]);
        MULTIPLY_ADD(sums[r], x.s3, weights[3]);
    }
}

// The rows hold zeros past their end, up to a whole step.
INLINE void add_step(TALLY_PARAM IMAGE_PARAM vfloat sums[TILE_M], const Rows* rows, Columns columns, uint k,
                     uint depth) {
    HOLD_CODES(columns, k);
    // Unrolled, this takes more registers than Adreno has.
    NO_UNROLL for (uint done = 0; done < STEP; done += 8) {
        add_quad(TALLY sums, rows, columns, k + done, 0);
        add_quad(TALLY sums, rows, columns, k + done, 4);
    }
}

#endif

// Of `parts` work-items that share these columns, each takes every `parts`th step.
INLINE void add_part(TALLY_PARAM IMAGE_PARAM vfloat sums[TILE_M], const Rows* rows, Columns columns, uint part,
                     uint parts, uint depth) {
    NO_UNROLL for (uint k = part * STEP_DEPTH; k < depth; k += parts * STEP_DEPTH)
        add_step(TALLY IMAGE sums, rows, columns, k, depth);
}

#endif
