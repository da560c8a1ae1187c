#include "formats/packed.cl"

INLINE vfloat decode(Columns columns, uint k, uint i) {
#ifdef HELD_VECTORS
    return as_float4(columns.held[0]);
#else
    return READ_LANES(float, CODES_AT(float, columns, k) + i * PACKED_COLUMNS);
#endif
}
