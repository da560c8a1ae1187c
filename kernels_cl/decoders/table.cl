// 4-bit codes that index a table: nf4.
//
// CODE_TABLE  the 16 values
#include "include/packed.cl"

#if VEC == 1
static __constant float code_table[16] = {CODE_TABLE};
#define LOOK_UP(code) code_table[code]
#elif VEC == 8 && defined(DOT_AVX2)
float8 permute_floats(float8, int8) __asm("llvm.x86.avx2.permps");
#define LOOK_UP(code)                                                                \
    (as_int8(code << 28) ? permute_floats(((float16)(CODE_TABLE)).hi, as_int8(code)) \
                         : permute_floats(((float16)(CODE_TABLE)).lo, as_int8(code)))
#else
#define LOOK_UP(code) shuffle((float16)(CODE_TABLE), code)
#endif

INLINE vfloat decode(Columns columns, uint k, uint i) {
    const vuint code = code_at(columns, k, i);
    return LOOK_UP(code) * scale_at(columns, IN_GROUP_OF(k, i));
}
