// The rule of each reduction.
//
// INPUT_TYPE, OUTPUT_TYPE  element types
// INTEGERS                 whether they are integers. VEC is then 1
// REDUCTION                sum, mean, product, minimum, maximum, l1 or l2
// NEUTRAL                  the value that changes nothing
#include "common/scalar_ops.cl"
#include "common/storage.cl"

#if INTEGERS
typedef long Scalar;
typedef long Values;
#define OP(name) integer_##name
#define ONLY_FIRST(x, lanes) x
#define FINISH(x) x
#else
typedef float Scalar;
typedef vfloat Values;
#define OP(name) op_##name
#define ONLY_FIRST(x, lanes) first_lanes(x, lanes, NEUTRAL)
#define FINISH(x) KEEL_STORE(0, (vfloat)(x))
#endif

// For each reduction: how two values join, what an element adds, and what is made of the total.
#define RULE_sum(PICK) PICK(OP(add), x, total)
#define RULE_mean(PICK) PICK(OP(add), x, total / (Scalar)(INTEGERS && count == 0 ? 1 : count))
#define RULE_product(PICK) PICK(OP(multiply), x, total)
#define RULE_minimum(PICK) PICK(OP(minimum), x, total)
#define RULE_maximum(PICK) PICK(OP(maximum), x, total)
#define RULE_l1(PICK) PICK(OP(add), OP(abs)(x), total)
#define RULE_l2(PICK) PICK(OP(add), x* x, sqrt(total))
#define PICK_JOIN(join, term, result) join(a, b)
#define PICK_TERM(join, term, result) term
#define PICK_RESULT(join, term, result) result
#define RULE PASTE(RULE_, REDUCTION)

INLINE Values join_values(Values a, Values b) {
    return RULE(PICK_JOIN);
}
INLINE Scalar join_scalars(Scalar a, Scalar b) {
    return RULE(PICK_JOIN);
}
