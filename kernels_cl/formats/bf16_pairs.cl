// Packed bf16 weights as the pairs of cpu/bf16_dot.cl, in the bits of floats. `k` and `i` count pairs.
#include "formats/packed.cl"

INLINE vfloat decode(Columns columns, uint k, uint i) {
    __global const ushort* first = CODES_AT(ushort, columns, 2 * (k + i));
    return as_vfloat(to_vuint(READ_LANES(ushort, first)) | to_vuint(READ_LANES(ushort, first + PACKED_COLUMNS)) << 16);
}
