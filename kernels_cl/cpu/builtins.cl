// The built-in functions that the templates use. On PoCL this takes the place of opencl-c.h, whose 15,000 declarations
// take longer to read than a small kernel takes to compile. A program that needs another is built with that header.
//
// A name has all its scalar forms here, or a call would convert its argument and go to the wrong one.
#define KEEL_ANY __attribute__((overloadable))
#define KEEL_PURE __attribute__((overloadable, pure))
#define KEEL_CONST __attribute__((overloadable, const))

// clang-format off
#define KEEL_VECTORS(X, a) X(a, 2) X(a, 4) X(a, 8) X(a, 16)
#define KEEL_WIDTHS(X, a) X(a, ) KEEL_VECTORS(X, a)
#define KEEL_INTEGERS(EACH, X) \
    EACH(X, char) EACH(X, uchar) EACH(X, short) EACH(X, ushort) EACH(X, int) EACH(X, uint) EACH(X, long) EACH(X, ulong)
#define KEEL_NUMBERS(EACH, X) KEEL_INTEGERS(EACH, X) EACH(X, float)

#define KEEL_CONVERSION(to, from, n) to##n KEEL_CONST convert_##to##n(from##n);
#define KEEL_CONVERSIONS(from, n) \
    KEEL_CONVERSION(char, from, n) KEEL_CONVERSION(uchar, from, n) KEEL_CONVERSION(short, from, n) \
    KEEL_CONVERSION(ushort, from, n) KEEL_CONVERSION(int, from, n) KEEL_CONVERSION(uint, from, n) \
    KEEL_CONVERSION(long, from, n) KEEL_CONVERSION(ulong, from, n) KEEL_CONVERSION(float, from, n)
KEEL_NUMBERS(KEEL_WIDTHS, KEEL_CONVERSIONS)

#define KEEL_ACCESS(space, type, n) \
    type##n KEEL_PURE vload##n(size_t, const space type*); void KEEL_ANY vstore##n(type##n, size_t, space type*);
#define KEEL_ACCESSES(type, n) \
    KEEL_ACCESS(__global, type, n) KEEL_ACCESS(__local, type, n) KEEL_ACCESS(__private, type, n) \
    type##n KEEL_PURE vload##n(size_t, const __constant type*);
KEEL_NUMBERS(KEEL_VECTORS, KEEL_ACCESSES)

#define KEEL_HALVES(space, n) \
    float##n KEEL_PURE vload_half##n(size_t, const space half*); \
    void KEEL_ANY vstore_half##n(float##n, size_t, space half*); \
    void KEEL_ANY vstorea_half##n(float##n, size_t, space half*);
KEEL_WIDTHS(KEEL_HALVES, __global) KEEL_WIDTHS(KEEL_HALVES, __local) KEEL_WIDTHS(KEEL_HALVES, __private)

#define KEEL_MATHS(T) \
    T KEEL_CONST acos(T); T KEEL_CONST acosh(T); T KEEL_CONST asin(T); T KEEL_CONST asinh(T); T KEEL_CONST atan(T); \
    T KEEL_CONST atanh(T); T KEEL_CONST ceil(T); T KEEL_CONST cos(T); T KEEL_CONST cosh(T); T KEEL_CONST cospi(T); \
    T KEEL_CONST exp(T); T KEEL_CONST exp2(T); T KEEL_CONST expm1(T); T KEEL_CONST fabs(T); T KEEL_CONST floor(T); \
    T KEEL_CONST log(T); T KEEL_CONST log1p(T); T KEEL_CONST rint(T); T KEEL_CONST round(T); T KEEL_CONST sin(T); \
    T KEEL_CONST sinh(T); T KEEL_CONST sinpi(T); T KEEL_CONST sqrt(T); T KEEL_CONST tan(T); T KEEL_CONST tanh(T); \
    T KEEL_CONST fmax(T, T); T KEEL_CONST fmin(T, T); T KEEL_CONST fmod(T, T); T KEEL_CONST pow(T, T); \
    T KEEL_CONST fma(T, T, T); T KEEL_CONST mad(T, T, T);
#define KEEL_FLOATS(type, n) KEEL_MATHS(type##n) int##n KEEL_CONST isnan(type##n);
KEEL_WIDTHS(KEEL_FLOATS, float)

#define KEEL_CHOICES(type, n) \
    type##n KEEL_CONST min(type##n, type##n); type##n KEEL_CONST max(type##n, type##n); \
    type##n KEEL_CONST clamp(type##n, type##n, type##n); type##n KEEL_CONST bitselect(type##n, type##n, type##n);
KEEL_NUMBERS(KEEL_WIDTHS, KEEL_CHOICES)

#define KEEL_BITS(type, n) type##n KEEL_CONST clz(type##n); type##n KEEL_CONST popcount(type##n);
KEEL_INTEGERS(KEEL_WIDTHS, KEEL_BITS)

#define KEEL_SIGNS(type, n) \
    int KEEL_CONST any(type##n); int KEEL_CONST all(type##n); \
    u##type##n KEEL_CONST abs(type##n); u##type##n KEEL_CONST abs(u##type##n);
KEEL_WIDTHS(KEEL_SIGNS, char) KEEL_WIDTHS(KEEL_SIGNS, short) KEEL_WIDTHS(KEEL_SIGNS, int) KEEL_WIDTHS(KEEL_SIGNS, long)

#define KEEL_SHUFFLES(from, n) float##n KEEL_CONST shuffle(from, uint##n);
KEEL_VECTORS(KEEL_SHUFFLES, float8) KEEL_VECTORS(KEEL_SHUFFLES, float16)

#ifdef cl_khr_fp64
KEEL_CONVERSIONS(double, ) KEEL_FLOATS(double, ) KEEL_CHOICES(double, )
#endif

#define KEEL_ATOMICS(space, T) \
    T KEEL_ANY atomic_inc(volatile space T*); T KEEL_ANY atomic_add(volatile space T*, T); \
    T KEEL_ANY atomic_min(volatile space T*, T); T KEEL_ANY atomic_max(volatile space T*, T); \
    T KEEL_ANY atomic_or(volatile space T*, T); T KEEL_ANY atomic_xchg(volatile space T*, T);
KEEL_ATOMICS(__global, int) KEEL_ATOMICS(__global, uint) KEEL_ATOMICS(__local, int) KEEL_ATOMICS(__local, uint)

float KEEL_CONST native_exp2(float);
uint KEEL_CONST get_work_dim(void);
size_t KEEL_CONST get_global_id(uint);
size_t KEEL_CONST get_global_size(uint);
size_t KEEL_CONST get_global_offset(uint);
size_t KEEL_CONST get_group_id(uint);
size_t KEEL_CONST get_local_id(uint);
size_t KEEL_CONST get_local_size(uint);
void KEEL_ANY __attribute__((convergent)) barrier(cl_mem_fence_flags);
void KEEL_ANY mem_fence(cl_mem_fence_flags);
// clang-format on
