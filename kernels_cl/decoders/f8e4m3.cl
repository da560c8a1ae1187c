// 8-bit floats with four exponent bits. They have no infinity, and all ones is NaN.
#include "include/packed.cl"
#include "include/storage.cl"

INLINE vfloat decode(Columns columns, uint k, uint i) {
    const vuint code = code_at(columns, k, i);
    const vfloat value = f16_from_bits((code & 0x80u) << 8 | (code & 0x7Fu) << 7) * 256.0f;
    return ((code & 0x7Fu) == 0x7Fu ? (vfloat)NAN : value) * scale_at(columns, IN_GROUP_OF(k, i));
}
