// load_T and store_T move `count` lanes of element type T at any stride. Lanes past `count` repeat the last one.
// Floats and booleans are held as vfloat, and integers as vlong.
#include "common/rounding.cl"

INLINE vfloat f16_from_bits(vuint bits) {
    const vuint size = bits & 0x7FFFu;
    const vuint normal = (size << 13) + (size >= 0x7C00u ? (vuint)(224u << 23) : (vuint)(112u << 23));
    const vuint small = as_vuint(to_vfloat(as_vint(size)) * 0x1p-24f);
    return as_vfloat((size < 0x0400u ? small : normal) | (bits & 0x8000u) << 16);
}

INLINE vuint f16_to_bits(vfloat x) {
    const vfloat size = magnitude(round_f16(x));
    const vuint small = as_vuint(size + 0.5f) & 0x3FFu;
    const vuint finite = size < 0x1p-14f ? small : (as_vuint(size) >> 13) - (112u << 10);
    const vuint special = size == INFINITY ? (vuint)0x7C00u : (vuint)0x7E00u;
    return (size < INFINITY ? finite : special) | (as_vuint(x) & SIGN_BIT) >> 16;
}

INLINE vuint bf16_to_bits(vfloat x) {
    return x == x ? as_vuint(round_bf16(x)) >> 16 : (vuint)0x7FC0u;
}

// In a half's fields the code is the same number, but for the bias of the exponent.
INLINE vfloat f8e4m3_from_bits(vuint bits) {
    const vuint size = bits & 0x7Fu;
    return f16_from_bits((size == 0x7Fu ? (vuint)0x7E00u : size << 7) | (bits & 0x80u) << 8) * 256;
}

// It saturates, since the type has no infinity. Adding 2^14 rounds to the step of the subnormals.
INLINE vuint f8e4m3_to_bits(vfloat x) {
    const vfloat size = magnitude(x) < 448 ? magnitude(x) : (vfloat)448;
    const vuint small = as_vuint(size + 0x1p14f) & 0xFu;
    const vuint normal = ((as_vuint(size) + 0x7FFFFu + (as_vuint(size) >> 20 & 1u)) >> 20) - (120u << 3);
    return x == x ? (size < 0x1p-6f ? small : normal) | (as_vuint(x) & SIGN_BIT) >> 24 : (vuint)0x7Fu;
}

// PoCL's vstore writes a vector of bytes one byte at a time. Its vload reads floats in halves, and a copy of those in
// private memory then stalls the next whole load.
#if defined(__clang__) && !defined(FOR_GPU) && VEC > 1
#define STORE_UNALIGNED(stored, value, pointer)                       \
    do {                                                              \
        typedef VECTOR(stored) __attribute__((aligned(1))) Unaligned; \
        *(__global Unaligned*)(pointer) = (value);                    \
    } while (0)
#define LOAD_UNALIGNED(stored, pointer) \
    (((__global const struct __attribute__((packed)) { VECTOR(stored) lanes; }*)(pointer))->lanes)
#else
#define LOAD_UNALIGNED(stored, pointer) VLOAD(pointer)
#define STORE_UNALIGNED(stored, value, pointer) VSTORE(value, pointer)
#endif

// DECODE and ENCODE are expressions of `x`.
#define DEFINE_STORAGE(name, stored, held, DECODE, ENCODE)                                    \
    typedef stored stored_##name;                                                             \
    INLINE held load_##name(__global const stored* pointer, long stride, int count) {         \
        VECTOR(stored) x;                                                                     \
        if (VEC == 1 || (stride == 1 && count == VEC)) {                                      \
            x = LOAD_UNALIGNED(stored, pointer);                                              \
        } else if (stride == 0) {                                                             \
            x = (VECTOR(stored))(*pointer);                                                   \
        } else {                                                                              \
            stored lanes[VEC];                                                                \
            for (int i = 0; i < VEC; ++i) lanes[i] = pointer[SMALLER(i, count - 1) * stride]; \
            x = VLOAD(lanes);                                                                 \
        }                                                                                     \
        return DECODE;                                                                        \
    }                                                                                         \
    INLINE void store_##name(held x, __global stored* pointer, long stride, int count) {      \
        const VECTOR(stored) encoded = VECTOR(convert_##stored)(ENCODE);                      \
        if (VEC == 1 || (stride == 1 && count == VEC)) {                                      \
            STORE_UNALIGNED(stored, encoded, pointer);                                        \
        } else {                                                                              \
            stored lanes[VEC];                                                                \
            VSTORE(encoded, lanes);                                                           \
            NO_UNROLL for (int i = 0; i < count; ++i) pointer[i * stride] = lanes[i];         \
        }                                                                                     \
    }

DEFINE_STORAGE(f32, float, vfloat, x, x)
DEFINE_STORAGE(f16, ushort, vfloat, f16_from_bits(to_vuint(x)), f16_to_bits(x))
DEFINE_STORAGE(bf16, ushort, vfloat, as_vfloat(to_vuint(x) << 16), bf16_to_bits(x))
DEFINE_STORAGE(f8e4m3, uchar, vfloat, f8e4m3_from_bits(to_vuint(x)), f8e4m3_to_bits(x))
DEFINE_STORAGE(boolean, uchar, vfloat, to_vint(x) != 0 ? (vfloat)1 : (vfloat)0, to_vint(x))
DEFINE_STORAGE(i8, char, vlong, signed_to_vlong(x), x)
DEFINE_STORAGE(i16, short, vlong, signed_to_vlong(x), x)
DEFINE_STORAGE(i32, int, vlong, signed_to_vlong(x), x)
DEFINE_STORAGE(i64, long, vlong, x, x)
DEFINE_STORAGE(u8, uchar, vlong, to_vlong(x), x)
DEFINE_STORAGE(u16, ushort, vlong, to_vlong(x), x)
DEFINE_STORAGE(u32, uint, vlong, to_vlong(x), x)
DEFINE_STORAGE(u64, long, vlong, x, x)

#define STORED(type) PASTE(stored_, type)
#define LOAD(type) PASTE(load_, type)
#define STORE(type) PASTE(store_, type)
