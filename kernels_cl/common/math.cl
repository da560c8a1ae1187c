// Elementary functions that are faster than a runtime's own, or that some drivers get wrong at the extremes.
// The polynomials are minimax fits.
#include "common/vector.cl"

// exp(x) for x <= 0, to a relative 2e-7. It gives 0 below the normal floats, and NaN for NaN.
INLINE vfloat exp_of_negative(vfloat x) {
    // Adding this rounds to a whole number, and leaves the biased exponent in the low bits.
    const float shifter = 0x1.8p23f + 127;
    const vfloat shifted = x * M_LOG2E_F + shifter;
    const vfloat power = shifted - shifter;
    const vfloat r = (x - power * 0.693359375f) + power * 2.12194440e-4f;
    const vfloat tail = 0.166676372f + r * (0.0418979898f + r * 0.00829030573f);
    const vfloat series = 1.0f + r * (0.999999702f + r * (0.499991477f + r * tail));
    return x < -87.3f ? (vfloat)0 : series * as_vfloat(as_vuint(shifted) << 23);
}

// erfc(x) / (t * exp(-x * x)) for x >= 0, where t is 1 / (1 + ERFC_SLOPE * x). The fit is good to a relative 4e-7.
#define ERFC_SLOPE 0.4f
INLINE vfloat erfc_series(vfloat t) {
    const vfloat s = t * t;
    const vfloat even = 0.225436851f + s * (0.174917191f + s * (-0.195962682f - s * 0.299173832f));
    const vfloat odd = 0.230010524f + s * (0.304842502f + s * (0.507040501f + s * 0.0528885573f));
    return even + t * odd;
}

INLINE vfloat error_function(vfloat x) {
    const vfloat s = x * x;
    const vfloat tail = 1.0f / 10 + s * (-1.0f / 42 + s * (1.0f / 216 - s * (1.0f / 1320)));
    const vfloat taylor = M_2_SQRTPI_F * x * (1.0f + s * (-1.0f / 3 + s * tail));
    const vfloat t = 1.0f / (1.0f + ERFC_SLOPE * magnitude(x));
    return s < 0.25f ? taylor : with_sign_of(1.0f - t * erfc_series(t) * exp_of_negative(-s), x);
}

// x times the normal distribution's mass below it. A CPU overlaps only two or three of these, so each chain of
// operations is kept short, and the exponential is written out as a power of two.
INLINE vfloat gelu(vfloat x) {
    // From here on, the exponent below is that of 0.
    const vfloat size = SMALLER(magnitude(x), (vfloat)13.22f);
    const vfloat t = 1.0f / (1.0f + ERFC_SLOPE * M_SQRT1_2_F * size);
    const vfloat square = size * size;
    const float shifter = 0x1.8p23f + 126;  // one less than the bias, for half of erfc
    const vfloat shifted = square * (-0.5f * M_LOG2E_F) + shifter;
    const vfloat r = square * (-0.5f * M_LOG2E_F) - (shifted - shifter);
    const vfloat s = r * r;
    const vfloat even = 1.0f + s * (0.240222412f + s * 0.00967152661f);
    const vfloat odd = 0.693146974f + s * (0.0555073408f + s * 0.00132647128f);
    const vfloat factor = size * t * as_vfloat(as_vuint(shifted) << 23) * (even + r * odd);
    return -factor * erfc_series(t) + x * (x > 0.0f ? (vfloat)1 : (vfloat)0);
}

INLINE vfloat sigmoid(vfloat x) {
    const vfloat small = exp_of_negative(-magnitude(x));
    return (x < 0.0f ? small : (vfloat)1) / (1.0f + small);
}

// Some drivers' tanh divides infinity by infinity for large arguments.
INLINE vfloat safe_tanh(vfloat x) {
    const vfloat s = x * x;
    const vfloat taylor = x * (1.0f + s * (-1.0f / 3 + s * (2.0f / 15 + s * (-17.0f / 315 + s * (62.0f / 2835)))));
    const vfloat small = exp_of_negative(-2.0f * magnitude(x));
    return s < 0.09f ? taylor : with_sign_of((1.0f - small) / (1.0f + small), x);
}

// A variable index would put the lanes in a GPU's scratch memory.
#ifdef FOR_GPU
#define LANE_BY_LANE UNROLL
#else
#define LANE_BY_LANE NO_UNROLL
#endif

// PoCL's vector sin and cos are wrong in a lane with a small argument where another lane has a huge one.
#define DEFINE_BY_LANE(function)                                                  \
    INLINE vfloat function##_by_lane(vfloat x) {                                  \
        float lanes[VEC];                                                         \
        VSTORE(x, lanes);                                                         \
        LANE_BY_LANE for (int i = 0; i < VEC; ++i) lanes[i] = function(lanes[i]); \
        return VLOAD(lanes);                                                      \
    }
DEFINE_BY_LANE(sin)
DEFINE_BY_LANE(cos)
DEFINE_BY_LANE(tan)

#if VEC == 1
#define vector_sin sin_by_lane
#define vector_cos cos_by_lane
#else
// sin(x + turn * pi), where `turn` is 0 or a half, for x below MOST_REDUCED. Pi comes in parts that are short enough
// for their multiples to be exact. The series is Taylor's, for at most a quarter of a circle.
#define MOST_REDUCED 2048.0f
INLINE vfloat reduced_sine(vfloat x, float turn) {
    const float shifter = 0x1.8p23f;
    const vfloat shifted = (x * M_1_PI_F + turn) + shifter;
    const vfloat turns = (shifted - shifter) - turn;
    const vfloat r = x - turns * 0x1.922p+1f + turns * 0x1.2aep-17f + turns * 0x1.deap-30f - turns * 0x1.184698p-43f;
    const vfloat s = r * r;
    const vfloat tail = 1.0f / 362880 + s * (-1.0f / 39916800 + s * (1.0f / 6227020800.0f));
    const vfloat sine = r * (1.0f + s * (-1.0f / 6 + s * (1.0f / 120 + s * (-1.0f / 5040 + s * tail))));
    // Rounding can pass 1, of which an arc cosine would make NaN.
    const vfloat bounded = magnitude(sine) > 1.0f ? with_sign_of((vfloat)1, sine) : sine;
    const vfloat result = as_vfloat(as_vuint(bounded) ^ as_vuint(shifted) << 31);
    // The sums above lose the sign of a zero.
    return turn != 0 ? result : x == 0.0f ? x : result;
}

// Each lane's result depends on that lane alone.
#define DEFINE_REDUCED(function, turn)                                                    \
    INLINE vfloat vector_##function(vfloat x) {                                           \
        const vint is_reduced = magnitude(x) < MOST_REDUCED;                              \
        const vfloat result = reduced_sine(x, turn);                                      \
        if (RARELY(!all(is_reduced))) return is_reduced ? result : function##_by_lane(x); \
        return result;                                                                    \
    }
DEFINE_REDUCED(sin, 0.0f)
DEFINE_REDUCED(cos, 0.5f)
#endif

INLINE vfloat softplus(vfloat x) {
    return (x > 0.0f ? x : (vfloat)0) + log1p(exp_of_negative(-magnitude(x)));
}
