// A right operand that is not constant, read where it lies through a view of [..., K, N].
//
// RIGHT_TYPE  its element type
// RIGHT_BLOCKS  whether that is one of ggml's, whose blocks lie along K
#include "common/cache_rows.cl"
#include "common/view.cl"

typedef View RightLayout;

typedef struct {
    __global const STORED(RIGHT_TYPE) * first;
    long column_stride;
    long depth_stride;
#ifdef FOR_GPU
    long lanes;  // Mesa keeps a struct with a gap in scratch memory
#else
    int lanes;
#endif
} Columns;

INLINE Columns open_columns(__global const uchar* right, const View* view, const Extent* extent, long batch,
                            long column) {
    const long start = offset_of(extent, view, batch, 2) + column * view->stride[0];
    const Columns columns = {(__global const STORED(RIGHT_TYPE)*)right + start, view->stride[0], view->stride[1],
                             lanes_before(extent->size[0], column)};
    return columns;
}

#define prefetch_columns(columns, k, length)

#if !RIGHT_BLOCKS
INLINE bool is_dense(Columns columns) {
    return columns.column_stride == 1 && columns.lanes == VEC;
}
INLINE vfloat decode_dense(Columns columns, uint k) {
    return LOAD(RIGHT_TYPE)(columns.first + k * columns.depth_stride, 1, VEC);
}
#endif

INLINE vfloat decode(Columns columns, uint k, uint i) {
#if RIGHT_BLOCKS
    float lanes[VEC];
    NO_UNROLL for (int lane = 0; lane < VEC; ++lane) {
        __global const uchar* row = columns.first + SMALLER(lane, columns.lanes - 1) * columns.column_stride;
        float along[VEC];
        VSTORE(READ_ROW(RIGHT_TYPE)(row, 1, (k + i) / VEC * VEC, VEC), along);
        lanes[lane] = along[(k + i) % VEC];
    }
    return VLOAD(lanes);
#else
    return LOAD(RIGHT_TYPE)(columns.first + (k + i) * columns.depth_stride, columns.column_stride, columns.lanes);
#endif
}
