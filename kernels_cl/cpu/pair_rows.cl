// The prologue of a matmul in bf16 on a CPU. It writes the activations as dense rows of the pairs of cpu/bf16_dot.cl,
// filled with zeros to whole vectors. A work-item takes one row.
//
// The parameters are those of common/source.cl. `extent` is that of the input, and VEC is 16.
#include "common/source.cl"
#include "common/view.cl"

__kernel void pair_rows(__global const STORED(INPUT_TYPE) * restrict input, View view, Extent extent,
                        __global uint* restrict pairs NORM_PARAMS) {
    const long row = get_global_id(0);
    const long depth = extent.size[0];
    OPEN_SOURCE(source, input + offset_of(&extent, &view, row, 1), view.stride[0], depth)
    pairs += row * ((depth + VEC - 1) / VEC * (VEC / 2));
    NO_UNROLL for (long k = 0; k < depth; k += VEC) {
        // A value that would round to infinity is cut short instead.
        const vfloat x = KEEL_SOURCE(0, read_source(&source, k, lanes_before(depth, k), false));
        const vuint bits = x == x ? as_vuint(x) >> 16 : (vuint)0x7FC0u;
        vstore8(bits.even | bits.odd << 16, 0, pairs + k / 2);
    }
}
