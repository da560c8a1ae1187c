// The packed layout that all decoders of constant weights share. docs/kernels.md draws it.
//
// CODE_BITS       4, 8, 16 or 32
// WEIGHT_GROUP    weights along K that share a scale and a zero point, or 0 for a whole column
// HALF_SCALES     scales are f16, not f32
// ZERO_POINTS     each group has a zero point as wide as a code. Otherwise all have SHARED_ZERO
// PREFETCH_BYTES  how far ahead to ask for codes, or 0
#include "include/vector.cl"
#include "include/view.cl"

#define PACKED_COLUMNS 16

typedef struct {
    long tile_bytes;
    long scales_offset;
    long zeros_offset;
} RightLayout;

// VEC neighbouring columns of one tile.
typedef struct {
    __global const uchar* codes;
    __global const uchar* scales;
    __global const uchar* zeros;
    uint lane;
} Columns;

INLINE Columns open_columns(__global const uchar* weights, const RightLayout* layout, const Extent* extent, long batch,
                            long column) {
    __global const uchar* tile = weights + column / PACKED_COLUMNS * layout->tile_bytes;
    const uint lane = column % PACKED_COLUMNS;
    const Columns columns = {tile + lane * (CODE_BITS == 16 ? 2 : 4),
                             tile + layout->scales_offset + lane * (HALF_SCALES ? 2 : 4), tile + layout->zeros_offset,
                             lane};
    return columns;
}

#define BYTES_PER_DEPTH (PACKED_COLUMNS * CODE_BITS / 8)
#define CODES_AT(type, columns, k) ((__global const type*)((columns).codes + (size_t)(k) * BYTES_PER_DEPTH))

// Word number `word` of each column, counted from depth `k`, which is a multiple of 8.
INLINE vuint code_word(Columns columns, uint k, uint word) {
    return VLOAD(CODES_AT(uint, columns, k) + word * PACKED_COLUMNS);
}

INLINE void prefetch_columns(Columns columns, uint k, uint length) {
#if PREFETCH_BYTES > 0 && defined(__clang__)
    UNROLL for (uint line = 0; line < length * BYTES_PER_DEPTH; line += 64) {
        __builtin_prefetch(CODES_AT(uchar, columns, k) + line + PREFETCH_BYTES);
    }
#endif
}

// Asks for a tile's scales and zero points, which are too short a stream for the hardware to notice.
INLINE void prefetch_tile(Columns columns, const RightLayout* layout) {
#if PREFETCH_BYTES > 0 && defined(__clang__)
    NO_UNROLL for (long at = layout->scales_offset; at < layout->tile_bytes; at += 64)
        __builtin_prefetch(columns.codes + at, 0, 2);
#endif
}

INLINE size_t group_at(uint k) {
    return WEIGHT_GROUP == 0 ? 0 : k / LARGER(WEIGHT_GROUP, 1);
}

// A depth that is in the same group as k + i, in a form that shows the compiler when all eight share one.
#define IN_GROUP_OF(k, i) (WEIGHT_GROUP % 8 == 0 ? (k) : (k) + (i))

INLINE vfloat scale_at(Columns columns, uint k) {
#if HALF_SCALES
    return VECTOR(vload_half)(0, (__global const half*)columns.scales + group_at(k) * PACKED_COLUMNS);
#else
    return VLOAD((__global const float*)columns.scales + group_at(k) * PACKED_COLUMNS);
#endif
}

INLINE vfloat zero_at(Columns columns, uint k) {
    __global const uchar* zeros = columns.zeros + group_at(k) * BYTES_PER_DEPTH;
#if !ZERO_POINTS
    return (vfloat)SHARED_ZERO;
#elif CODE_BITS == 8
    return to_vfloat(to_vint(VLOAD(zeros + columns.lane)));
#elif VEC == 16
    const int8 pairs = convert_int8(vload8(0, zeros));
    return to_vfloat((int16)(pairs & 0xF, pairs >> 4));
#else
    return to_vfloat((to_vint(VLOAD(zeros + columns.lane % 8)) >> (int)(columns.lane / 8 * 4)) & 0xF);
#endif
}

// The codes at depths k + 4q to k + 4q + 3, one in each byte.
INLINE vuint decode_quad(Columns columns, uint k, uint q) {
    return CODE_BITS == 4 ? (code_word(columns, k, q / 2) >> (q % 2 * 4)) & 0x0F0F0F0Fu : code_word(columns, k, q);
}

// The code at depth k + i, for i below 8.
INLINE vuint code_at(Columns columns, uint k, uint i) {
    return CODE_BITS == 4 ? (code_word(columns, k, 0) >> (i % 4 * 8 + i / 4 * 4)) & 0xFu
                          : (code_word(columns, k, i / 4) >> (i % 4 * 8)) & 0xFFu;
}
