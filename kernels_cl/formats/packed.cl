// The packed layout that all decoders of constant weights share. docs/kernels.md draws it.
//
// CODE_BITS       1, 2, 3, 4, 5, 6, 8, 16 or 32. This is also how many words 32 depths of a column have
// EXTRA_BITS      what those depths have beside their words, in a plane of formats/fields.cl. 0 but for grids and trits
// NUMBER_BITS     of each byte that decode_quad gives. A table can make them more than CODE_BITS
// WEIGHT_GROUP    weights along K that share a scale and a zero point, or 0 for a whole column
// SCALE_BYTES     4 for f32, 2 for f16, 1 for E8M0, and 0 where there are no scales
// ZERO_POINTS     each group has a zero point. Otherwise all have SHARED_ZERO
// ZERO_BITS       4 or 8 where a zero point is a code, and 32 where it is a float
// WEIGHT_OFFSETS  each group has a number to add to its weights
// FACTOR_BITS     where a scale and an offset serve a block of several groups, each has factors for them. Else 0
// FP4_CODES       codes are E2M1, which formats/fp4.cl doubles to whole numbers
// GGML_BLOCKS     the weights are one of ggml's types, whose E8M0 has no NaN
// PACKED_TYPE     that type. formats/block_bits.cl lists its constants
// ALIGNED_VECTORS defined where each tile starts at a multiple of 16 bytes, so that a vector is one load
// HELD_VECTORS    defined where the kernel loads the codes itself, this many vectors at a time, into `Columns.held`
// LOCAL_TABLE     defined where the kernel has copied a table of values to local memory
// PREFETCH_BYTES  how far ahead to ask for codes, or 0
// STREAMS_TILES   defined where the kernel reads one tile after another, and says in `Columns` which is next
#include "common/vector.cl"
#include "common/view.cl"
#include "formats/fp4.cl"

#define PACKED_COLUMNS 16

#if GGML_BLOCKS
#define PACKED(field) PASTE(PACKED_TYPE, _##field)
#else
#define PACKED(field) 0
#endif

#ifdef ALIGNED_VECTORS
#define READ_LANES(type, pointer) (*(__global const VECTOR(type)*)(pointer))
#elif defined(__clang__) && VEC >= 8
// PoCL's vload becomes several narrow loads, which its compiler does not always join again.
#define READ_LANES(type, pointer) \
    (((__global const struct __attribute__((packed)) { VECTOR(type) lanes; }*)(pointer))->lanes)
#else
#define READ_LANES(type, pointer) VLOAD(pointer)
#endif

// What one load of codes gives.
#if VEC == 1
typedef uint Held;
#else
typedef uint4 Held;
#endif

typedef struct {
    long tile_bytes;
    long scales_offset;
    long zeros_offset;
    long factors_offset;
    struct {
        long first_tile;
        long offset;
    } parts[3];
} RightLayout;

#ifdef STREAMS_TILES
// What each step of 32 depths asks for. The offsets are those of step 0 in the next tile.
typedef struct {
    uint turn;  // the first step that asks for the next tile's codes
    uint code_step;
    uint group_step;
    long codes_offset;
    long groups_offset;
} Pace;
#endif

// VEC neighbouring columns of one tile.
typedef struct {
    __global const uchar* codes;
    __global const uchar* scales;
    __global const uchar* zeros;
    __global const uchar* factors;
    uint lane;
#if defined(FOR_GPU) || defined(HELD_VECTORS)
    // Mesa keeps a struct with gaps in scratch memory, and one that an initialiser leaves partly zero.
#ifdef LOCAL_TABLE
    uint padding[3 - sizeof(__local float*) / 4];
    __local const float* table;
#else
    uint padding[3];
#endif
#endif
#ifdef HELD_VECTORS
    Held held[HELD_VECTORS];  // the words of 32 depths, or the floats of one depth
#if EXTRA_BITS > 0
    Held extra;  // their extra bits, which HOLD_EXTRA loads
#endif
#endif
#ifdef STREAMS_TILES
    __global const uchar* next_codes;
    Pace pace;
#endif
} Columns;

INLINE Columns open_columns(__global const uchar* weights, const RightLayout* layout, const Extent* extent, long batch,
                            long column) {
    const long index = column / PACKED_COLUMNS;
#define TILE_IN_PART(part) (layout->parts[part].offset + (index - layout->parts[part].first_tile) * layout->tile_bytes)
    __global const uchar* tile = weights + (index >= layout->parts[2].first_tile   ? TILE_IN_PART(2)
                                            : index >= layout->parts[1].first_tile ? TILE_IN_PART(1)
                                                                                   : TILE_IN_PART(0));
    const uint lane = column % PACKED_COLUMNS;
#if defined(FOR_GPU) || defined(HELD_VECTORS)
    Columns columns;
    columns.codes = tile + lane * (CODE_BITS == 16 ? 2 : 4);
    columns.scales = tile + layout->scales_offset + lane * SCALE_BYTES;
    columns.zeros = tile + layout->zeros_offset;
    columns.factors = tile + layout->factors_offset;
    columns.lane = lane;
#else
    const Columns columns = {tile + lane * (CODE_BITS == 16 ? 2 : 4), tile + layout->scales_offset + lane * SCALE_BYTES,
                             tile + layout->zeros_offset, tile + layout->factors_offset, lane};
#endif
    return columns;
}

#define BYTES_PER_DEPTH (PACKED_COLUMNS * CODE_BITS / 8)
#define CODES_AT(type, columns, k) ((__global const type*)((columns).codes + (size_t)(k) * BYTES_PER_DEPTH))

// Codes of 5 and 6 bits are nibbles, with the high bits of each 32 in the words after them.
#define HIGH_BITS (CODE_BITS == 5 || CODE_BITS == 6 ? CODE_BITS - 4 : 0)

// Word number `word` of each column, counted from depth `k`, which is a multiple of 8.
INLINE vuint code_word(Columns columns, uint k, uint word) {
#if defined(HELD_VECTORS) && CODE_BITS <= 8
    // A variable index would put the words in scratch memory, and compilers make one of a chain of conditions.
    const uint place = k % 32 / (CODE_BITS == 8 ? 4 : 8) + word;
    Held found = 0;
    UNROLL for (uint i = 0; i < HELD_VECTORS; ++i) found |= columns.held[i] & -(uint)(place == i);
    return found;
#else
    __global const uint* words = HIGH_BITS > 0
                                     ? CODES_AT(uint, columns, k / 32 * 32) + (k % 32 / 8 + word) * PACKED_COLUMNS
                                     : CODES_AT(uint, columns, k) + word * PACKED_COLUMNS;
    return READ_LANES(uint, words);
#endif
}

#ifdef STREAMS_TILES
#include "formats/tile_stream.cl"
#else
INLINE void prefetch_columns(Columns columns, uint k, uint length) {
#if PREFETCH_BYTES > 0 && CAN_PREFETCH
    UNROLL for (uint line = 0; line < length * BYTES_PER_DEPTH; line += 64) {
        __builtin_prefetch(CODES_AT(uchar, columns, k) + line + PREFETCH_BYTES);
    }
#endif
}
#endif

INLINE size_t group_at(uint k) {
    return WEIGHT_GROUP == 0 ? 0 : k / LARGER(WEIGHT_GROUP, 1);
}

// A depth that is in the same group as k + i, in a form that shows the compiler when all eight share one.
#define IN_GROUP_OF(k, i) (WEIGHT_GROUP % 8 == 0 ? (k) : (k) + (i))

#ifdef ALIGNED_VECTORS
// Mesa would put a vector whose halves vload_half reads in scratch memory.
INLINE float2 two_halves(uint pair) {
    const ushort low = pair, high = pair >> 16;
    return (float2)(vload_half(0, (const half*)&low), vload_half(0, (const half*)&high));
}
#endif

INLINE vfloat halves_at(__global const uchar* plane, uint k) {
    __global const half* halves =
        (__global const half*)plane + (FACTOR_BITS > 0 ? k / 256 : group_at(k)) * PACKED_COLUMNS;
#if defined(ALIGNED_VECTORS) && VEC == 4
    const uint2 pairs = *(__global const uint2*)halves;
    return (float4)(two_halves(pairs.s0), two_halves(pairs.s1));
#else
    return VECTOR(vload_half)(0, halves);
#endif
}

#include "formats/fields.cl"

INLINE vfloat factor_at(Columns columns, uint k, uint of_offset) {
    return factor_of(load_factor(columns, k, of_offset), k, of_offset);
}

INLINE vfloat scale_at(Columns columns, uint k) {
    if (SCALE_BYTES == 0) return factor_at(columns, k, 0);
    if (SCALE_BYTES == 1) {
        const vuint exponent = to_vuint(READ_LANES(uchar, columns.scales + group_at(k) * PACKED_COLUMNS));
        const vfloat scale = FP4_CODES ? fp4_scale(exponent) : as_vfloat(LARGER(exponent << 23, (vuint)0x00400000u));
        return GGML_BLOCKS ? scale : exponent == 0xFFu ? (vfloat)NAN : scale;
    }
    const vfloat scale = SCALE_BYTES == 2
                             ? halves_at(columns.scales, k) * factor_at(columns, k, 0)
                             : READ_LANES(float, (__global const float*)columns.scales + group_at(k) * PACKED_COLUMNS);
    return FP4_CODES ? scale * 0.5f : scale;
}

// Factors negate it.
INLINE vfloat block_offset_at(Columns columns, uint k) {
    if (!WEIGHT_OFFSETS) return 0;
    const vfloat offset = halves_at(columns.zeros + columns.lane * 2, k);
    return FACTOR_BITS > 0 ? -offset : offset;
}

INLINE vfloat offset_at(Columns columns, uint k) {
    return WEIGHT_OFFSETS ? block_offset_at(columns, k) * factor_at(columns, k, 1) : (vfloat)0;
}

INLINE vfloat zero_at(Columns columns, uint k) {
    __global const uchar* zeros = columns.zeros + group_at(k) * (PACKED_COLUMNS * ZERO_BITS / 8);
#if !ZERO_POINTS
    return (vfloat)SHARED_ZERO;
#elif ZERO_BITS == 32
    return READ_LANES(float, (__global const float*)zeros + columns.lane);
#elif ZERO_BITS == 8
    return to_vfloat(to_vint(READ_LANES(uchar, zeros + columns.lane)));
#elif VEC == 16
    const int8 pairs = convert_int8(vload8(0, zeros));
    return to_vfloat((int16)(pairs & 0xF, pairs >> 4));
#else
    return to_vfloat((to_vint(READ_LANES(uchar, zeros + columns.lane % 8)) >> (int)(columns.lane / 8 * 4)) & 0xF);
#endif
}

// decode_quad gives the numbers at depths k + 4q to k + 4q + 3 plus their zero point, one in each byte.
#if PACKED(point_length) > 0
#include "formats/grid.cl"
#elif PACKED(has_trits)
#include "formats/trits.cl"
#elif CODE_BITS == 1

// The codes stand for -1 and 1.
INLINE vuint decode_quad(Columns columns, uint k, uint q) {
    return (code_word(columns, (k + 4 * q) / 32 * 32, 0) >> (k / 4 + q) % 8 & 0x01010101u) << 1;
}

// Where no instruction looks bytes up, FP4's numbers are less work to compute.
#elif PACKED(has_table) && (!FP4_CODES || defined(DOT_PTX) || defined(MATRIX_PTX) || defined(DOT_AMD))
#include "formats/number_table.cl"

INLINE vuint decode_quad(Columns columns, uint k, uint q) {
    return table_numbers(code_word(columns, k, q / 2), q % 2);
}

#else

// A word has four quads of 2 bits. Of 3 bits it has two, and the top bits of all three words are the last two quads.
INLINE vuint narrow_quad(Columns columns, uint k) {
    const uint step = k / 32 * 32, quad = k % 32 / 4;
    if (CODE_BITS == 2) return code_word(columns, step, quad / 4) >> (quad % 4 * 2) & 0x03030303u;
    if (quad < 6) return code_word(columns, step, quad / 2) >> (quad % 2 * 3) & 0x07070707u;
    return (code_word(columns, step, quad % 2) >> 6 & 0x03030303u) |
           (code_word(columns, step, 2) >> (4 + quad % 2) & 0x04040404u);
}

INLINE vuint decode_quad(Columns columns, uint k, uint q) {
    if (CODE_BITS == 8) return code_word(columns, k, q);
    if (CODE_BITS < 4) return narrow_quad(columns, k + 4 * q);
    const vuint low = (code_word(columns, k, q / 2) >> (q % 2 * 4)) & 0x0F0F0F0Fu;
    if (HIGH_BITS == 0) return FP4_CODES ? fp4_numbers(low) : low;
    const uint bit = (k % 32 / 4 + q) * HIGH_BITS;
    const vuint high = code_word(columns, k / 32 * 32, 4 + bit / 8);
    return low | ((bit % 8 < 4 ? high << (4 - bit % 8) : high >> (bit % 8 - 4)) &
                  (HIGH_BITS == 1 ? 0x10101010u : 0x30303030u));
}

#endif

// The code at depth k + i, for i below 8.
INLINE vuint code_at(Columns columns, uint k, uint i) {
    if (CODE_BITS == 4 && NUMBER_BITS == 4) return (code_word(columns, k, 0) >> (i % 4 * 8 + i / 4 * 4)) & 0xFu;
    return (decode_quad(columns, k, i / 4) >> (i % 4 * 8)) & 0xFFu;
}
