// The vector types of a program. Everything else is written once, in these, for all widths.
//
// VEC  lanes in a vector: 8 or 16 on CPUs. On GPUs it is 1, or as many columns as one load of 16 bytes holds
// FOR_GPU  defined where the compiler is a GPU's

#define PASTE_(a, b) a##b
#define PASTE(a, b) PASTE_(a, b)

#ifdef __clang__
// Templates test their constants in plain conditions, and Oclgrind prints warnings even under -w.
#pragma clang diagnostic ignored "-Wconstant-logical-operand"
#endif

// Mesa, whose clang does not optimise, inlines functions later by itself. Where clang does it first, a pointer to a
// struct's first field becomes a cast, and the struct then lies in scratch memory: every View that a kernel is given.
#if !defined(__clang__) || (defined(FOR_GPU) && !defined(__OPTIMIZE__) && !defined(__SPIR__))
#define INLINE static inline
#else
#define INLINE static inline __attribute__((always_inline))
#endif

// A compiler that goes through SPIR-V may end the process where it meets a prefetch.
#if defined(__clang__) && !defined(FOR_GPU)
#define CAN_PREFETCH 1
#else
#define CAN_PREFETCH 0
#endif

#ifdef __clang__
#define RARELY(condition) __builtin_expect(condition, 0)
#else
#define RARELY(condition) (condition)
#endif

#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

#ifdef DOT_AVX2_VNNI
#define DOT_AVX2_ASSEMBLY
#endif
#ifdef DOT_AVX2_ASSEMBLY
#define DOT_AVX2
#endif

// Before a tile that needs all 16 registers. Otherwise the compiler keeps an epilogue's values in some, and spills
// sums.
#ifdef DOT_AVX2_ASSEMBLY
#define FREE_REGISTERS                                                                                              \
    __asm__ volatile("" ::                                                                                          \
                         : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", \
                           "xmm11", "xmm12", "xmm13", "xmm14", "xmm15")
#else
#define FREE_REGISTERS
#endif

#if VEC == 1
#define VECTOR(name) name
#define VLOAD(pointer) (*(pointer))
#define VSTORE(value, pointer) (*(pointer) = (value))
#else
#define VECTOR(name) PASTE(name, VEC)
#define VLOAD(pointer) VECTOR(vload)(0, pointer)
#define VSTORE(value, pointer) VECTOR(vstore)(value, 0, pointer)
#endif

typedef VECTOR(float) vfloat;
typedef VECTOR(int) vint;
typedef VECTOR(uint) vuint;
typedef VECTOR(long) vlong;

#define to_vfloat VECTOR(convert_float)
#define to_vint VECTOR(convert_int)
#define to_vuint VECTOR(convert_uint)
#define to_vlong VECTOR(convert_long)
#define as_vfloat VECTOR(as_float)
#define as_vint VECTOR(as_int)
#define as_vuint VECTOR(as_uint)

// Before the kernel of a template whose lanes work together.
#ifdef REQUIRED_SUB_GROUP
#define WITH_SUB_GROUPS __attribute__((intel_reqd_sub_group_size(REQUIRED_SUB_GROUP)))
#else
#define WITH_SUB_GROUPS
#endif

#ifdef HALF_NATIVE
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define to_vhalf VECTOR(convert_half)
#endif

// Mesa 22 compares a sign-extended long with a constant wrongly. It does not see through this.
#if defined(FOR_GPU) && VEC == 1
#define signed_to_vlong(x) ((long)((uint)(x) ^ 0x80000000u) - 0x80000000L)
#else
#define signed_to_vlong to_vlong
#endif

#define SIGN_BIT 0x80000000u

INLINE vfloat magnitude(vfloat x) {
    return as_vfloat(as_vuint(x) & ~SIGN_BIT);
}

// `x` must not be negative.
INLINE vfloat with_sign_of(vfloat x, vfloat sign) {
    return as_vfloat(as_vuint(x) | (as_vuint(sign) & SIGN_BIT));
}

// The lanes that lie before `end`, for a vector that starts at `start`.
INLINE int lanes_before(long end, long start) {
    return end - start < VEC ? (int)(end - start) : VEC;
}

#define PLUS(a, b) ((a) + (b))
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))

// Joins the lanes of `x` by halves, so the order is the same on every run.
#define FOLD_2(JOIN, x) JOIN((x).lo, (x).hi)
#define FOLD_4(JOIN, x) FOLD_2(JOIN, FOLD_2(JOIN, x))
#define FOLD_8(JOIN, x) FOLD_2(JOIN, FOLD_4(JOIN, x))
#define FOLD_16(JOIN, x) FOLD_2(JOIN, FOLD_8(JOIN, x))
#define FOLD_1(JOIN, x) (x)
#define FOLD_LANES(JOIN, x) PASTE(FOLD_, VEC)(JOIN, x)

#define FORMER(a, b) (a)
#define FIRST_LANE(x) FOLD_LANES(FORMER, x)

#if VEC == 1
#define LANE_INDICES 0
#define SWAP_NEIGHBOURS(x) (x)
#elif VEC == 4
#define LANE_INDICES (int4)(0, 1, 2, 3)
#define SWAP_NEIGHBOURS(x) (x).s1032
#elif VEC == 8
#define LANE_INDICES (int8)(0, 1, 2, 3, 4, 5, 6, 7)
#define SWAP_NEIGHBOURS(x) (x).s10325476
#else
#define LANE_INDICES (int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)
#define SWAP_NEIGHBOURS(x) (x).s1032547698badcfe
#endif

INLINE vfloat first_lanes(vfloat x, int count, float filler) {
    return LANE_INDICES < count ? x : (vfloat)filler;
}
