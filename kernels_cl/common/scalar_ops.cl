// The ops of a fused expression: op_NAME on floats and booleans, and integer_NAME on integers.
#include "common/math.cl"

#define TRUTH(condition) ((condition) ? (vfloat)1 : (vfloat)0)

#define op_same(a) (a)
#define op_abs(a) magnitude(a)
#define op_negate(a) (-(a))
#define op_sign(a) (a > 0.0f ? (vfloat)1 : a < 0.0f ? (vfloat)(-1) : a)
#define op_floor(a) floor(a)
#define op_ceil(a) ceil(a)
// PoCL's rint is 20 instructions, and a quantised model rounds every activation.
#if defined(__SSE4_1__) && defined(__clang__) && __clang_major__ >= 15
#define op_round_even(a) __builtin_elementwise_roundeven(a)
#else
#define op_round_even(a) rint(a)
#endif
#define op_round_away(a) round(a)
#define op_sqrt(a) sqrt(a)
#define op_exp(a) exp(a)
#define op_log(a) log(a)
#define op_sin(a) vector_sin(a)
#define op_cos(a) vector_cos(a)
#define op_tan(a) tan_by_lane(a)
#define op_asin(a) asin(a)
#define op_acos(a) acos(a)
#define op_atan(a) atan(a)
#define op_sinh(a) sinh(a)
#define op_cosh(a) cosh(a)
#define op_asinh(a) asinh(a)
#define op_acosh(a) acosh(a)
#define op_atanh(a) atanh(a)
#define op_tanh(a) safe_tanh(a)
#define op_erf(a) error_function(a)
#define op_relu(a) (a < 0.0f ? (vfloat)0 : a)
#define op_sigmoid(a) sigmoid(a)
#define op_gelu_erf(a) gelu(a)
#define op_gelu_tanh(a) (a * sigmoid(a * (1.5957691216f + 0.0713548163f * a * a)))
#define op_softplus(a) softplus(a)
#define op_mish(a) (a * safe_tanh(softplus(a)))
#define op_hsigmoid(a) hard_sigmoid(a)
#define op_hswish(a) (a * op_hsigmoid(a))
#define op_logical_not(a) TRUTH(a == 0.0f)

#define op_add(a, b) (a + b)
#define op_subtract(a, b) (a - b)
#define op_multiply(a, b) (a * b)
#define op_divide(a, b) (a / b)
#define op_mod(a, b) fmod(a, b)
#define op_floor_mod(a, b) floor_mod(a, b)
#define op_power(a, b) pow(a, b)
#define op_minimum(a, b) (a < b || a != a ? a : b)
#define op_maximum(a, b) (a > b || a != a ? a : b)
#define op_squared_difference(a, b) ((a - b) * (a - b))
#define op_swish(a, beta) (a * sigmoid(a * beta))
#define op_elu(a, alpha) (a > 0.0f ? a : alpha * expm1(a))
#define op_prelu(a, slope) (a < 0.0f ? a * slope : a)
#define op_equal(a, b) TRUTH(a == b)
#define op_not_equal(a, b) TRUTH(a != b)
#define op_less(a, b) TRUTH(a < b)
#define op_less_equal(a, b) TRUTH(a <= b)
#define op_greater(a, b) TRUTH(a > b)
#define op_greater_equal(a, b) TRUTH(a >= b)
#define op_logical_and(a, b) TRUTH(a != 0.0f && b != 0.0f)
#define op_logical_or(a, b) TRUTH(a != 0.0f || b != 0.0f)
#define op_logical_xor(a, b) TRUTH((a != 0.0f) != (b != 0.0f))
#define op_select(condition, a, b) (condition != 0.0f ? a : b)

INLINE vfloat hard_sigmoid(vfloat a) {
    const vfloat line = (a + 3.0f) * (1.0f / 6);
    const vfloat low = line < 0.0f ? (vfloat)0 : line;
    return low > 1.0f ? (vfloat)1 : low;
}

INLINE vfloat floor_mod(vfloat a, vfloat b) {
    const vfloat rest = fmod(a, b);
    return rest != 0.0f && (rest < 0.0f) != (b < 0.0f) ? rest + b : rest;
}

// Signed overflow is undefined, so these wrap as unsigned numbers.
#define WRAPPING(a, op, b) VECTOR(as_long)(VECTOR(as_ulong)(a) op VECTOR(as_ulong)(b))
#define INTEGER_TRUTH(condition) TRUTH(to_vint(condition) != 0)
#define SIGNS_DIFFER_WITH_REST(a, b) (a % b != 0L && (a < 0L) != (b < 0L))

#define integer_same(a) (a)
#define integer_abs(a) (a < 0L ? integer_negate(a) : a)
#define integer_negate(a) WRAPPING((vlong)0, -, a)
#define integer_sign(a) (a > 0L ? (vlong)1 : a < 0L ? (vlong)(-1) : a)
#define integer_relu(a) (a < 0L ? (vlong)0 : a)
#define integer_bitwise_not(a) (~a)
#define integer_add(a, b) WRAPPING(a, +, b)
#define integer_subtract(a, b) WRAPPING(a, -, b)
#define integer_multiply(a, b) WRAPPING(a, *, b)
#define integer_divide(a, b) (a / b)
#define integer_floor_divide(a, b) (SIGNS_DIFFER_WITH_REST(a, b) ? a / b - 1L : a / b)
#define integer_mod(a, b) (a % b)
#define integer_floor_mod(a, b) (SIGNS_DIFFER_WITH_REST(a, b) ? a % b + b : a % b)
#define integer_minimum(a, b) SMALLER(a, b)
#define integer_maximum(a, b) LARGER(a, b)
#define integer_squared_difference(a, b) integer_multiply(integer_subtract(a, b), integer_subtract(a, b))
#define integer_equal(a, b) INTEGER_TRUTH(a == b)
#define integer_not_equal(a, b) INTEGER_TRUTH(a != b)
#define integer_less(a, b) INTEGER_TRUTH(a < b)
#define integer_less_equal(a, b) INTEGER_TRUTH(a <= b)
#define integer_greater(a, b) INTEGER_TRUTH(a > b)
#define integer_greater_equal(a, b) INTEGER_TRUTH(a >= b)
#define integer_bitwise_and(a, b) (a & b)
#define integer_bitwise_or(a, b) (a | b)
#define integer_bitwise_xor(a, b) (a ^ b)
// OpenCL takes a count modulo 64. Here one that is negative or too large shifts every bit out.
#define integer_shift_left(a, b) (b >= 0L && b < 64L ? WRAPPING(a, <<, b) : (vlong)0)
#define integer_shift_right(a, b) (a >> (b >= 0L && b < 64L ? b : (vlong)63))
#define integer_select(condition, a, b) (to_vlong(condition) != 0L ? a : b)

// Keeps the low bits that the element type has.
#define WRAP(type, a) ((type) - 1 < 0 ? signed_to_vlong(NARROW(type, a)) : to_vlong(NARROW(type, a)))
#define NARROW(type, a) PASTE(convert_, VECTOR(type))(a)

// Toward zero, saturating at [lowest, highest]. NaN gives 0.
INLINE vlong float_to_integer(vfloat x, long lowest, long highest) {
    const vlong beyond = to_vlong(x >= 0x1p63f ? (vfloat)1 : x <= -0x1p63f ? (vfloat)(-1) : (vfloat)0);
    const vlong whole = to_vlong(magnitude(x) < 0x1p63f ? x : (vfloat)0);
    return beyond > 0L || whole > highest ? (vlong)highest : beyond < 0L || whole < lowest ? (vlong)lowest : whole;
}

// The same for types of up to 16 bits. It compares no longs, which AVX2 and GPUs do slowly.
INLINE vlong float_to_short(vfloat x, long lowest, long highest) {
    const vfloat number = lowest == 0 ? x : x == x ? x : (vfloat)0;
    const vfloat raised = number > (float)lowest ? number : (vfloat)((float)lowest);
    return signed_to_vlong(to_vint(raised < (float)highest ? raised : (vfloat)((float)highest)));
}
