// Moves `lanes` rows of COLUMNS floats between memory and an array of vectors, in which each lane is a row.
#include "common/storage.cl"

// Each run of four lanes is transposed by itself, which a CPU does without crossing the halves of a register.
#if VEC == 8
#define FOR_EACH_QUAD(DO) DO(0, s0123) DO(1, s4567)
#elif VEC == 16
#define FOR_EACH_QUAD(DO) DO(0, s0123) DO(1, s4567) DO(2, s89ab) DO(3, scdef)
#endif

#if defined(FOR_EACH_QUAD) && COLUMNS % 4 == 0
#define MOVES_QUADS

#define ZIP_LOW(quad, part) zipped.part = (float4)(a.part.x, b.part.x, a.part.y, b.part.y);
#define ZIP_HIGH(quad, part) zipped.part = (float4)(a.part.z, b.part.z, a.part.w, b.part.w);
#define DEFINE_ZIP(name, ZIP)                \
    INLINE vfloat name(vfloat a, vfloat b) { \
        vfloat zipped = a;                   \
        FOR_EACH_QUAD(ZIP)                   \
        return zipped;                       \
    }
DEFINE_ZIP(zip_low, ZIP_LOW)
DEFINE_ZIP(zip_high, ZIP_HIGH)

INLINE void transpose_quads(const vfloat* from, vfloat* to) {
    const vfloat even_low = zip_low(from[0], from[2]), even_high = zip_high(from[0], from[2]);
    const vfloat odd_low = zip_low(from[1], from[3]), odd_high = zip_high(from[1], from[3]);
    to[0] = zip_low(even_low, odd_low);
    to[1] = zip_high(even_low, odd_low);
    to[2] = zip_low(even_high, odd_high);
    to[3] = zip_high(even_high, odd_high);
}

#define READ_QUAD(quad, part) quads[r].part = vload4(0, rows + (4 * quad + r) * row_stride + i);
#define WRITE_QUAD(quad, part) vstore4(quads[r].part, 0, rows + (4 * quad + r) * row_stride + i);

// These loops go across the rows, which a CPU does not see as a stream. So each asks for the next tile as it goes.
#if CAN_PREFETCH
#define PREFETCH_NEXT_TILE(is_written)                \
    UNROLL for (int line = 0; line < VEC / 4; ++line) \
        __builtin_prefetch(rows + TILE_VECTORS * VEC * row_stride + i * VEC + 16 * line, is_written, 2)
#else
#define PREFETCH_NEXT_TILE(is_written)
#endif
#endif

INLINE void read_rows(vfloat* columns, __global const float* rows, long row_stride, long column_stride, int lanes) {
#ifdef MOVES_QUADS
    if (column_stride == 1 && lanes == VEC) {
        NO_UNROLL for (int i = 0; i < COLUMNS; i += 4) {
            PREFETCH_NEXT_TILE(0);
            vfloat quads[4] = {0, 0, 0, 0};
            UNROLL for (int r = 0; r < 4; ++r){FOR_EACH_QUAD(READ_QUAD)} transpose_quads(quads, columns + i);
        }
        return;
    }
#endif
    NO_UNROLL for (int i = 0; i < COLUMNS; ++i) columns[i] = load_f32(rows + i * column_stride, row_stride, lanes);
}

INLINE void write_rows(const vfloat* columns, __global float* rows, long row_stride, long column_stride, int lanes) {
#ifdef MOVES_QUADS
    if (column_stride == 1 && lanes == VEC) {
        NO_UNROLL for (int i = 0; i < COLUMNS; i += 4) {
            PREFETCH_NEXT_TILE(1);
            vfloat quads[4];
            transpose_quads(columns + i, quads);
            UNROLL for (int r = 0; r < 4; ++r) {
                FOR_EACH_QUAD(WRITE_QUAD)
            }
        }
        return;
    }
#endif
    NO_UNROLL for (int i = 0; i < COLUMNS; ++i) store_f32(columns[i], rows + i * column_stride, row_stride, lanes);
}
