// 8-bit floats with four exponent bits. They have no infinity, and all ones is NaN.
#include "formats/byte_tables.cl"
#include "formats/packed.cl"

#ifdef HAS_BYTE_TABLES
// Makes the two bytes of a bf16 for 32 codes at once. The compiler shares that work among their four depths.
INLINE vfloat value_at(Columns columns, uint k, uint i) {
    const uchar16 in_pairs = (uchar16)(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
    const uint8 codes =
        __builtin_astype(shuffle_bytes(as_bytes(decode_quad(columns, k, i / 4)), in_both_halves(in_pairs)), uint8);
    const uchar16 sign_and_exponent = (uchar16)(60, 61, 62, 63, 64, 65, 66, 67, 188, 189, 190, 191, 192, 193, 194, 195);

    // NaN and the eight sizes with no leading one index these bits to flip. An index of 128 or more gives 0.
    const uchar16 high_flips = (uchar16)(0x3C, 0x3C, 7, 7, 7, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
    const uchar16 low_flips = (uchar16)(0, 0, 0x10, 0xA0, 0xF0, 0x40, 0x70, 0x20, 0x10, 0, 0, 0, 0, 0, 0, 0);
    const uint8 special = (__builtin_astype(as_bytes(codes) + (char)1, uint8) & 0x7F7F7F7Fu) + 0x70707070u;

    const Bytes32 high =
        look_up_bytes(sign_and_exponent, codes >> 4 & 0x0F0F0F0Fu) ^ look_up_bytes(high_flips, special);
    const Bytes32 low = as_bytes(codes << 4 & 0xF0F0F0F0u) ^ look_up_bytes(low_flips, special);
    const uint8 pair = __builtin_astype(i & 2 ? ZIP_BYTES(low, high, 8) : ZIP_BYTES(low, high, 0), uint8);
    return as_float8(i & 1 ? pair & 0xFFFF0000u : pair << 16);
}
#else
#define SIZE_BITS (0x7Fu << 20)

INLINE vfloat value_at(Columns columns, uint k, uint i) {
    const vuint at_top = decode_quad(columns, k, i / 4) << (24 - i % 4 * 8);
    const vuint size = at_top >> 4 & SIZE_BITS;
    // Where the exponent is 0 there is no leading one, and only there is the second value the smaller.
    const vfloat normal = as_vfloat(size + (120u << 23)), small = 2 * normal - 0x1p-6f;
    const vfloat value = with_sign_of(SMALLER(normal, small), as_vfloat(at_top));
    return as_vfloat(size == SIZE_BITS ? (vuint)~0u : as_vuint(value));
}
#endif

INLINE vfloat decode(Columns columns, uint k, uint i) {
    return value_at(columns, k, i) * scale_at(columns, IN_GROUP_OF(k, i));
}
