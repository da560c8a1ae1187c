#include "kernel_selector/expression.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace keel {

std::string_view to_string(ScalarOp op) {
    static constexpr std::array names = {"operand",
                                         "literal",
                                         "result",
                                         "same",
                                         "convert",
                                         "abs",
                                         "negate",
                                         "sign",
                                         "floor",
                                         "ceil",
                                         "round_even",
                                         "round_away",
                                         "sqrt",
                                         "exp",
                                         "log",
                                         "sin",
                                         "cos",
                                         "tan",
                                         "asin",
                                         "acos",
                                         "atan",
                                         "sinh",
                                         "cosh",
                                         "asinh",
                                         "acosh",
                                         "atanh",
                                         "tanh",
                                         "erf",
                                         "relu",
                                         "sigmoid",
                                         "gelu_erf",
                                         "gelu_tanh",
                                         "softplus",
                                         "mish",
                                         "hswish",
                                         "hsigmoid",
                                         "logical_not",
                                         "bitwise_not",
                                         "add",
                                         "subtract",
                                         "multiply",
                                         "divide",
                                         "floor_divide",
                                         "mod",
                                         "floor_mod",
                                         "power",
                                         "minimum",
                                         "maximum",
                                         "squared_difference",
                                         "swish",
                                         "elu",
                                         "prelu",
                                         "equal",
                                         "not_equal",
                                         "less",
                                         "less_equal",
                                         "greater",
                                         "greater_equal",
                                         "logical_and",
                                         "logical_or",
                                         "logical_xor",
                                         "bitwise_and",
                                         "bitwise_or",
                                         "bitwise_xor",
                                         "shift_left",
                                         "shift_right",
                                         "select"};
    static_assert(names.size() == static_cast<std::size_t>(ScalarOp::select) + 1);
    return names[static_cast<std::size_t>(op)];
}

bool Term::operator==(const Term& other) const {
    return op == other.op && type == other.type && arguments == other.arguments && integer == other.integer &&
           std::bit_cast<std::uint32_t>(real) == std::bit_cast<std::uint32_t>(other.real) && store == other.store;
}

Expression Expression::identity(ElementType type) {
    Expression expression;
    expression.operand(0, type);
    return expression;
}

int Expression::add(Term term) {
    terms.push_back(std::move(term));
    return static_cast<int>(terms.size()) - 1;
}

int Expression::operand(int index, ElementType type) {
    return add({.op = ScalarOp::operand, .type = type, .integer = index});
}

int Expression::literal(float value) {
    return add({.op = ScalarOp::literal, .real = value});
}

int Expression::apply(ScalarOp op, std::vector<int> arguments, ElementType type) {
    return add({.op = op, .type = type, .arguments = std::move(arguments)});
}

int Expression::operand_count() const {
    std::int64_t count = 0;
    for (const Term& term : terms) {
        if (term.op == ScalarOp::operand) count = std::max(count, term.integer + 1);
    }
    return static_cast<int>(count);
}

}  // namespace keel
