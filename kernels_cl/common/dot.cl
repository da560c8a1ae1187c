// Dot products of four unsigned weight codes in each lane with four signed activation codes.
// dot_add gathers up to DOT_DEPTH products into a partial sum, and dot_finish gives that sum as integers.
// Each instruction has one small function here, and the last one, in plain OpenCL C, is the twin of them all.
//
// At most one route is defined, after a probe has shown that it works. Those from DOT_PTX on are for VEC 1.
//
// DOT_AVX2           vpmaddubsw, or with WIDE_CODES vpmaddwd, since 8-bit weights would saturate the first
// DOT_AVX2_ASSEMBLY  the same, where the runtime also takes inline assembly
// DOT_AVX2_VNNI      vpdpbusd of AVX-VNNI, as inline assembly
// DOT_VNNI_ASSEMBLY  vpdpbusd as inline assembly, which does not depend on the runtime's compile target
// DOT_VNNI_WORDS     vpdpbusd as an intrinsic on 16 ints
// DOT_VNNI_BYTES     the same on 64 chars, as newer LLVMs declare it
// DOT_PTX            dp4a
// DOT_AMD            sudot4, or on older chips sdot4
// DOT_KHRONOS        cl_khr_integer_dot_product
// DOT_ARM            cl_arm_integer_dot_product_int8
// DOT_QUALCOMM       cl_qcom_dot_product8
//
// ONLY_SIGNED_DOTS   defined for Mali, where Khronos's product of unsigned with signed bytes is 15 instructions
#include "common/vector.cl"

// The products are first summed in 16 bits.
#if defined(DOT_AVX2) && !defined(DOT_AVX2_VNNI)
#define SHORT_SUMS
#endif

// Left alone, the compiler regroups a tile's sums row by row, and then runs out of registers.
#ifdef DOT_AVX2_ASSEMBLY
INLINE vint in_order(vint partial) {
    __asm__ volatile("" : "+x"(partial));
    return partial;
}
#else
#define in_order(partial) (partial)
#endif

// Four activation codes, as common/records.cl keeps them, and four weight codes in each lane, as dot_add takes them.
#if WIDE_CODES
typedef struct {
    uint8 even;
    uint8 odd;
} Activations;
#define LOAD_ACTIVATIONS(words) {(uint8)((words)[0]), (uint8)((words)[1])}
typedef Activations Quad;
INLINE Quad to_quad(vuint bytes) {
    const Quad quad = {bytes & 0x00FF00FFu, as_uint8(as_ushort16(bytes) >> (ushort)8)};
    return quad;
}
#else
typedef uint Activations;
#define LOAD_ACTIVATIONS(words) (words)[0]
typedef vuint Quad;
#define to_quad(bytes) (bytes)
#endif

#if defined(SHORT_SUMS) && WIDE_CODES

int8 multiply_add_words(short16, short16) __asm("llvm.x86.avx2.pmadd.wd");

INLINE vint dot_add(vint partial, Quad quad, Activations activations) {
    const int8 even = multiply_add_words(as_short16(quad.even), as_short16(activations.even));
    const int8 odd = multiply_add_words(as_short16(quad.odd), as_short16(activations.odd));
    return in_order(partial + (even + odd));
}
#define dot_finish(partial) (partial)

#elif defined(SHORT_SUMS)

typedef char char32 __attribute__((ext_vector_type(32)));
short16 multiply_add_bytes(char32, char32) __asm("llvm.x86.avx2.pmadd.ub.sw");
int8 multiply_add_words(short16, short16) __asm("llvm.x86.avx2.pmadd.wd");

// Each 16-bit half of a lane takes 16 products of at most 15 * 127, which stays below 32768. Each further bit halves
// that.
#define DOT_DEPTH(bits) (32 >> LARGER((bits) - 4, 0))
INLINE vint dot_lanes(vint partial, vuint unsigned_codes, vuint signed_codes) {
    const short16 pairs =
        multiply_add_bytes(__builtin_astype(unsigned_codes, char32), __builtin_astype(signed_codes, char32));
    return in_order(as_int8(as_short16(partial) + pairs));
}
#define dot_add(partial, quad, codes) dot_lanes(partial, quad, (vuint)(codes))
INLINE vint dot_finish(vint partial) {
    return multiply_add_words(as_short16(partial), (short16)1);
}

#else

#if defined(DOT_VNNI_ASSEMBLY) || defined(DOT_AVX2_VNNI)
INLINE vint dot_lanes(vint partial, vuint unsigned_codes, vuint signed_codes) {
#ifdef DOT_AVX2_VNNI
    __asm__ volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(partial) : "x"(unsigned_codes), "x"(signed_codes));
#else
    __asm__ volatile("vpdpbusd %2, %1, %0" : "+v"(partial) : "v"(unsigned_codes), "v"(signed_codes));
#endif
    return partial;
}
#define dot_add(partial, quad, codes) dot_lanes(partial, quad, (vuint)(codes))
#elif defined(DOT_VNNI_WORDS) || defined(DOT_VNNI_BYTES)
#ifdef DOT_VNNI_WORDS
typedef int16 VnniOperand;
#else
typedef char VnniOperand __attribute__((ext_vector_type(64)));
#endif
int16 vnni_dot(int16, VnniOperand, VnniOperand) __asm("llvm.x86.avx512.vpdpbusd.512");
INLINE vint dot_lanes(vint partial, vuint unsigned_codes, vuint signed_codes) {
    return vnni_dot(partial, __builtin_astype(unsigned_codes, VnniOperand),
                    __builtin_astype(signed_codes, VnniOperand));
}
#define dot_add(partial, quad, codes) dot_lanes(partial, quad, (uint16)(codes))
#elif defined(DOT_PTX)
INLINE int dot_add(int partial, uint quad, Activations codes) {
    __asm__("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(partial) : "r"(quad), "r"(codes));
    return partial;
}
#elif defined(DOT_KHRONOS) && NUMBER_BITS == 8 && !defined(ONLY_SIGNED_DOTS)
// Drivers declare it only for OpenCL C 3.0.
int __attribute__((overloadable)) dot_4x8packed_us_int(uint, uint);
INLINE int dot_add(int partial, uint quad, Activations codes) {
    return partial + dot_4x8packed_us_int(quad, codes);
}
#elif defined(DOT_QUALCOMM)
#pragma OPENCL EXTENSION cl_qcom_dot_product8 : enable
INLINE int dot_add(int partial, uint quad, Activations codes) {
    return qcom_dot8_acc(codes, quad, partial);
}
#elif defined(DOT_KHRONOS) || defined(DOT_AMD) || defined(DOT_ARM) || defined(DOT_SIGNED_TWIN)
#if defined(DOT_KHRONOS)
int __attribute__((overloadable)) dot_4x8packed_ss_int(uint, uint);
#define signed_dot(a, b, sum) (dot_4x8packed_ss_int(a, b) + (sum))
#elif defined(DOT_ARM)
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
#define signed_dot(a, b, sum) (arm_dot(as_char4(a), as_char4(b)) + (sum))
#elif defined(DOT_SIGNED_TWIN)
INLINE int signed_dot(uint a, uint b, int sum) {
    const int4 products = convert_int4(as_char4(a)) * convert_int4(as_char4(b));
    return sum + FOLD_4(PLUS, products);
}
#elif __has_builtin(__builtin_amdgcn_sudot4) && defined(__GFX11__) + defined(__GFX12__)
#define mixed_dot(a, b, sum) __builtin_amdgcn_sudot4(false, a, true, b, sum, false)
#else
#define signed_dot(a, b, sum) __builtin_amdgcn_sdot4(a, b, sum, false)
#endif
// A code of 128 or more is no signed byte. So 128 is taken from each, and its products come back in a second sum.
INLINE int dot_add(int partial, uint quad, Activations codes) {
#ifdef mixed_dot
    return mixed_dot(quad, codes, partial);
#else
    if (NUMBER_BITS < 8) return signed_dot(quad, codes, partial);
    return signed_dot(quad ^ 0x80808080u, codes, partial) - signed_dot(0x80808080u, codes, 0);
#endif
}
#else
#define DOT_TWIN
INLINE vint dot_add(vint partial, vuint quad, Activations codes) {
    const int4 x = convert_int4(as_char4(codes));
    return partial + as_vint(quad & 0xFFu) * x.s0 + as_vint((quad >> 8) & 0xFFu) * x.s1 +
           as_vint((quad >> 16) & 0xFFu) * x.s2 + as_vint(quad >> 24) * x.s3;
}
#endif

#define dot_finish(partial) (partial)

#endif

// On a CPU, the same with signed weights and unsigned activations.
#ifdef DOT_TWIN
INLINE vint dot_add_signed(vint partial, vuint quad, uint codes) {
    UNROLL for (int i = 0; i < 4; ++i) partial += (as_vint(quad << (24 - 8 * i)) >> 24) * (int)(codes >> 8 * i & 0xFFu);
    return partial;
}
#else
#define dot_add_signed(partial, quad, codes) dot_lanes(partial, (vuint)(codes), quad)
#endif

#ifndef DOT_DEPTH
#define DOT_DEPTH(bits) 32
#endif
