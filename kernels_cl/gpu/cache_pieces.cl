// Rows of K and V in pieces of 8 elements, read in 16-byte loads where their type and alignment allow.
//
// KEY_FORM, VALUE_FORM  how each is read: form_f32, form_f16, form_bf16, form_i8 or form_q8_0, or else form_any, which
//                       takes one element at a time
// DOT_PTX, HALF_NATIVE  their probes have shown that the compiler takes inline PTX, or has the type half
#include "gpu/async_copy.cl"
#include "gpu/attention_heads.cl"

#define form_any 0
#define form_f32 1
#define form_f16 2
#define form_bf16 3
#define form_i8 4
#define form_q8_0 5
#define HAS_CODES(form) ((form) >= form_i8)

// 8 halves in `low`, or 8 floats, or in `low` 8 codes and then their scale.
typedef struct {
    uint4 low;
    uint4 high;
} Piece;

#define EACH_OF_8(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)

// vload_half of a private value costs NVIDIA an instruction for each half, and with vload_half2 Mesa stores the word in
// memory.
INLINE float2 floats_of_word(uint word) {
#if defined(DOT_PTX)
    float low, high;
    __asm__("{ .reg .b16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h; }"
            : "=f"(low), "=f"(high)
            : "r"(word));
    return (float2)(low, high);
#elif defined(HALF_NATIVE)
    return convert_float2(as_half2(word));
#else
    const ushort low = word, high = word >> 16;
    return (float2)(vload_half(0, (const half*)&low), vload_half(0, (const half*)&high));
#endif
}

INLINE float8 floats_of(int form, Piece piece) {
    const uint4 words = piece.low;
    if (form == form_f16)
        return (float8)(floats_of_word(words.x), floats_of_word(words.y), floats_of_word(words.z),
                        floats_of_word(words.w));
    if (form == form_bf16) return as_float8(convert_uint8(as_ushort8(words)) << 16);
    if (HAS_CODES(form)) return convert_float8(as_char8(words.xy)) * as_float(words.z);
    return as_float8((uint8)(piece.low, piece.high));
}

// Element `e` of the piece of a lane, where `lanes` share a row. Each load of neighbouring lanes reads neighbouring
// bytes.
INLINE int element_of(int form, int lane, int lanes, int e) {
    const int run = form == form_any ? 1 : form == form_f32 ? 4 : 8;
    return (e / run * lanes + lane) * run + e % run;
}

#define SCALE_BYTES_OF(form) ((form) == form_i8 ? 4 : 2)
#define BLOCK_BYTES_OF(form) (32 + SCALE_BYTES_OF(form))

// Sets `piece`, which must be zero, to the elements AT(0) to AT(7) of a row of floats. READ(row, at) gives one.
#define READ_PIECE(piece, form, row, length, AT, READ)                                               \
    if (form == form_any) {                                                                          \
        float elements[8];                                                                           \
        UNROLL for (int e = 0; e < 8; ++e) elements[e] = AT(e) < (length) ? READ(row, AT(e)) : 0.0f; \
        piece.low = as_uint4((float4)(elements[0], elements[1], elements[2], elements[3]));          \
        piece.high = as_uint4((float4)(elements[4], elements[5], elements[6], elements[7]));         \
    } else {                                                                                         \
        if (AT(0) < (length)) piece.low = read_16_bytes(row + AT(0));                                \
        if (form == form_f32 && AT(4) < (length)) piece.high = read_16_bytes(row + AT(4));           \
    }

// Blocks of codes are 34 or 36 bytes long, so a row of them is aligned only to 2 or 4. Where lanes share a row, they
// read the aligned 16 bytes that cover it, and hand them round in local memory.
//
// A buffer may end within its last 16 bytes. This copies those that exist, of a buffer of `end` bytes, to `tail`.
INLINE void copy_tail(__local uint4* tail, __global const void* buffer, long end, int item) {
    if (item >= 4) return;
    __global const ushort* pairs = (__global const ushort*)buffer + (end & -16L) / 2 + 2 * item;
    const int bytes = (int)(end & 15) - 4 * item;
    ((__local uint*)tail)[item] = (bytes >= 2 ? pairs[0] : 0) | (bytes >= 4 ? (uint)pairs[1] << 16 : 0);
}

// For the row that starts at byte `start`.
INLINE uint4 read_covering_bytes(int form, __global const void* buffer, long start, long end, __local const uint4* tail,
                                 int length, int lane) {
    const int from_start = lane * 16 - (int)(start & 15);
    if (from_start >= (length + 31) / 32 * BLOCK_BYTES_OF(form)) return 0;
    const long at = start + from_start;
    return at < (end & -16L) ? read_16_bytes((__global const uchar*)buffer + at) : *tail;
}

// The piece of a lane, from what read_covering_bytes gave for a row that starts `skew` bytes into `words`.
INLINE uint4 piece_of_codes(int form, __local const uint* words, uint skew, int length, uint lane) {
    if (lane * 8 >= length) return 0;
    const uint block = skew + lane / 4 * BLOCK_BYTES_OF(form);
    const uint codes = block + SCALE_BYTES_OF(form) + lane % 4 * 8;
    const uint2 first = (uint2)(words[codes / 4], words[codes / 4 + 1]);
    if (form == form_i8) return (uint4)(first, words[block / 4], 0);
    const uint2 shifted = as_uint2((ushort4)(as_ushort4(first).s123, (ushort)words[(codes + 7) / 4]));
    const float scale = floats_of_word(words[block / 4] >> block % 4 * 8).x;
    return (uint4)(codes % 4 == 0 ? first : shifted, as_uint(scale), 0);
}
