// FP4 in integers. Twice an FP4 value is a whole number from -12 to 12, so the scale is halved.
#include "formats/byte_tables.cl"

#define FP4_ZERO 12

// Each byte holds a code, and becomes its number plus FP4_ZERO.
#ifdef HAS_BYTE_TABLES
INLINE vuint fp4_numbers(vuint codes) {
    const uchar16 numbers = (uchar16)(12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0);
    return __builtin_astype(look_up_bytes(numbers, codes), uint8);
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

// A scale of NVFP4, as ggml reads it: with no sign, and with zero for the usual NaN.
INLINE vfloat halved_e4m3(vuint bits) {
    // Where the exponent is 0 there is no leading one, and only there is the second value the smaller.
    const vfloat normal = as_vfloat(((bits & 0x7Fu) << 20) + (119u << 23)), small = 2 * normal - 0x1p-7f;
    return bits == 0x7Fu ? (vfloat)0 : SMALLER(normal, small);
}
