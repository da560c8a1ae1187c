// An element-wise computation: a chain of fused nodes, or the epilogue of a matmul or a norm.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "keel/element_type.hpp"
#include "keel/precision.hpp"

namespace keel {

enum class ScalarOp {
    // Leaves. `result` is the value of the op whose epilogue this is.
    operand,
    literal,
    result,
    // One argument.
    same,
    convert,
    abs,
    negate,
    sign,
    floor,
    ceil,
    round_even,
    round_away,
    sqrt,
    exp,
    log,
    sin,
    cos,
    tan,
    asin,
    acos,
    atan,
    sinh,
    cosh,
    asinh,
    acosh,
    atanh,
    tanh,
    erf,
    relu,
    sigmoid,
    gelu_erf,
    gelu_tanh,
    softplus,
    mish,
    hswish,
    hsigmoid,
    logical_not,
    bitwise_not,
    // Two arguments.
    add,
    subtract,
    multiply,
    divide,
    floor_divide,
    mod,
    floor_mod,
    power,
    minimum,
    maximum,
    squared_difference,
    swish,
    elu,
    prelu,
    equal,
    not_equal,
    less,
    less_equal,
    greater,
    greater_equal,
    logical_and,
    logical_or,
    logical_xor,
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    shift_left,
    shift_right,
    // Three arguments.
    select,
};

/// The name that an op has here and, after `op_`, in the kernels.
std::string_view to_string(ScalarOp op);

/// Floats of every type but f64 are computed in f32, and integers in 64 bits and then wrapped to their type.
struct Term {
    ScalarOp op = ScalarOp::operand;
    ElementType type = ElementType::f32;
    std::vector<int> arguments;  ///< earlier terms
    std::int64_t integer = 0;    ///< the index of an operand or of a result, or a literal: an integer or an f64's bits
    float real = 0;              ///< a float or boolean literal
    Precision store = Precision::f32;  ///< from the contract of the node that this term stands for

    /// By its bits, since kernels with literals of 0 and of -0 give different results.
    bool operator==(const Term& other) const;
};

/// The last term is the value. An empty epilogue leaves the op's result as it is.
struct Expression {
    std::vector<Term> terms;

    static Expression identity(ElementType type);

    /// Each of these gives the index of the term that it adds.
    int add(Term term);
    int operand(int index, ElementType type = ElementType::f32);
    int literal(float value);
    int apply(ScalarOp op, std::vector<int> arguments, ElementType type = ElementType::f32);

    int operand_count() const;
    bool operator==(const Expression&) const = default;
};

}  // namespace keel
