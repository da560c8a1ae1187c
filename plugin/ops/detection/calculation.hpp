// One element-wise step, written as arithmetic.
#pragma once

#include "ops/steps.hpp"

namespace keel {

class Calculation;

/// A term of a calculation, or a literal, which takes the type of the terms beside it.
struct Quantity {
    Quantity(double literal) : value(literal) {}
    Quantity(Calculation* calculation, int index) : owner(calculation), term(index) {}

    Calculation* owner = nullptr;
    int term = 0;
    double value = 0;
};

/// Its tensors broadcast against each other. A kernel has room for ten, of which `side_by_side` takes one.
/// Literals are compiled in, so whatever changes with a request's shapes must come as a tensor.
class Calculation {
public:
    explicit Calculation(Lowering& lowering) : lowering_(lowering) {}
    Calculation(const Calculation&) = delete;
    Calculation& operator=(const Calculation&) = delete;

    /// A tensor's elements as f32, or as the integers that they are.
    Quantity operator()(const TensorRef& tensor);
    Quantity exact(const TensorRef& tensor);

    Quantity apply(ScalarOp op, const std::vector<Quantity>& arguments);

    /// Each of these three ends the calculation.
    TensorRef result(Quantity quantity, ElementType type = ElementType::f32);
    void write(Quantity quantity, const TensorRef& target);

    /// Joins the parts along the last axis, which is short: a column, or x and y. The work runs along the other axes.
    TensorRef side_by_side(const std::vector<Quantity>& parts, ElementType type = ElementType::f32);

private:
    int term_of(Quantity quantity, ElementType type);
    Shape shape() const;

    Lowering& lowering_;
    Expression expression_;
    std::vector<TensorRef> operands_;
};

/// At least one argument must be no literal.
Quantity apply(ScalarOp op, const std::vector<Quantity>& arguments);

#define KEEL_BINARY(name, op)                      \
    inline Quantity name(Quantity a, Quantity b) { \
        return apply(ScalarOp::op, {a, b});        \
    }
KEEL_BINARY(operator+, add)
KEEL_BINARY(operator-, subtract)
KEEL_BINARY(operator*, multiply)
KEEL_BINARY(operator/, divide)
KEEL_BINARY(operator<, less)
KEEL_BINARY(operator<=, less_equal)
KEEL_BINARY(operator>, greater)
KEEL_BINARY(operator>=, greater_equal)
KEEL_BINARY(operator&, logical_and)
KEEL_BINARY(operator|, logical_or)
KEEL_BINARY(equals, equal)
KEEL_BINARY(differs, not_equal)
KEEL_BINARY(smaller, minimum)
KEEL_BINARY(larger, maximum)
#undef KEEL_BINARY

inline Quantity where(Quantity condition, Quantity yes, Quantity no) {
    return apply(ScalarOp::select, {condition, yes, no});
}
inline Quantity clamped(Quantity x, Quantity low, Quantity high) {
    return larger(smaller(x, high), low);
}

/// Numbers as f32 on the host: a list, and 0, 1, 2 and so on.
TensorRef float_list(const std::vector<float>& values);
TensorRef float_counting(std::int64_t count);

}  // namespace keel
