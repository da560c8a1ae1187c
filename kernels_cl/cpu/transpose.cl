// Transposing a square of VEC vectors in registers.
#include "common/vector.cl"

// The vectors lie `pitch` apart. Each round parts the even lanes from the odd, which rotates the bits of a place by
// one.
INLINE void transpose_square(vfloat* square, int pitch) {
    vfloat rows[VEC];
    UNROLL for (int i = 0; i < VEC; ++i) rows[i] = square[i * pitch];
    UNROLL for (int round = 1; round < VEC; round *= 2) {
        vfloat parted[VEC];
        UNROLL for (int i = 0; i < VEC / 2; ++i) {
            parted[i] = (vfloat)(rows[2 * i].even, rows[2 * i + 1].even);
            parted[i + VEC / 2] = (vfloat)(rows[2 * i].odd, rows[2 * i + 1].odd);
        }
        UNROLL for (int i = 0; i < VEC; ++i) rows[i] = parted[i];
    }
    UNROLL for (int i = 0; i < VEC; ++i) square[i * pitch] = rows[i];
}
