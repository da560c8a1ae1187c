// An op that is a short formula of simpler ones fuses like any other.
#pragma once

#include "ops/elementwise/elementwise.hpp"
#include "ops/steps.hpp"

namespace keel {

/// Input i is term i. Terms have the type of the first input unless they are tests.
class Formula {
public:
    explicit Formula(const std::vector<ElementType>& inputs) : type_(inputs[0]) {
        for (int i = 0; i < std::ssize(inputs); ++i) expression_.operand(i, inputs[i]);
    }

    int operator()(ScalarOp op, std::vector<int> arguments) {
        return expression_.apply(op, std::move(arguments), type_);
    }
    int test(ScalarOp op, std::vector<int> arguments) {
        return expression_.apply(op, std::move(arguments), ElementType::boolean);
    }
    int real(double value) { return add_literal(expression_, storage_type(type_), value); }

    const Expression& expression() const { return expression_; }
    OperationPtr finish() const { return std::make_shared<Elementwise>(expression_); }

private:
    Expression expression_;
    ElementType type_;
};

}  // namespace keel
