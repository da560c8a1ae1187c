// The sum of two products of bf16 numbers in each lane. A word holds a pair, with the first in its low half.
//
// DOT_BF16_ASSEMBLY  vdpbf16ps as inline assembly, with VEC 16. Otherwise it is the twin
#include "common/vector.cl"

#ifdef DOT_BF16_ASSEMBLY
INLINE vfloat add_pair_products(vfloat sum, vuint a, vuint b) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}
#else
// The instruction takes subnormal operands and results as zero, as OpenCL lets a device do with any f32.
INLINE vfloat flushed(vfloat x) {
    return magnitude(x) < FLT_MIN ? (vfloat)0 : x;
}
INLINE vfloat add_pair_products(vfloat sum, vuint a, vuint b) {
    sum = flushed(flushed(as_vfloat(a & 0xFFFF0000u)) * flushed(as_vfloat(b & 0xFFFF0000u)) + sum);
    return flushed(flushed(as_vfloat(a << 16)) * flushed(as_vfloat(b << 16)) + sum);
}
#endif
