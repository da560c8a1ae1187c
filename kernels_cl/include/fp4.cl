// FP4 in integers. Twice an FP4 value is a whole number from -12 to 12, so the scale is halved.
#include "include/vector.cl"

#define FP4_ZERO 12

// Each byte holds a code, and becomes its number plus FP4_ZERO.
#if defined(DOT_AVX2) && VEC == 8
typedef char Bytes32 __attribute__((ext_vector_type(32)));
Bytes32 look_up_bytes(Bytes32, Bytes32) __asm("llvm.x86.avx2.pshuf.b");

INLINE vuint fp4_numbers(vuint codes) {
    const uint4 table = as_uint4((uchar16)(12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0));
    return __builtin_astype(
        look_up_bytes(__builtin_astype((uint8)(table, table), Bytes32), __builtin_astype(codes, Bytes32)), uint8);
}
#else
INLINE vuint fp4_numbers(vuint codes) {
    const uint ones = 0x01010101u;
    const vuint is_large = codes >> 2 & ones;
    const vuint size = (codes & 7 * ones) + (codes & is_large * 3) + (is_large & codes & codes >> 1) * 2;
    return FP4_ZERO * ones + size - 2 * (size & (codes >> 3 & ones) * 0xFF);
}
#endif

INLINE vfloat fp4_scale(vuint exponent) {
    return as_vfloat(exponent < 2 ? (vuint)0x00200000u << exponent : (exponent - 1) << 23);
}
