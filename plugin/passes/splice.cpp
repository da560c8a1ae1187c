#include "passes/splice.hpp"

#include "kernel_selector/expression_source.hpp"
#include "ops/elementwise/elementwise.hpp"

namespace keel {
namespace {

// Each operand takes 80 of the 1024 bytes that OpenCL promises for a kernel's arguments.
constexpr std::size_t most_operands = 6;
constexpr std::size_t most_terms = 96;

}  // namespace

int Splice::append(const Expression& part, std::span<const ValueId> values, const std::map<ValueId, int>& known,
                   int result) {
    std::vector<int> moved;
    for (Term term : part.terms) {
        if (term.op == ScalarOp::operand) {
            const ValueId value = values[static_cast<std::size_t>(term.integer)];
            moved.push_back(known.contains(value) ? known.at(value) : operand(value, term.type));
            continue;
        }
        if (term.op == ScalarOp::result) term.integer += result;
        for (int& argument : term.arguments) argument = moved[argument];
        moved.push_back(expression.add(std::move(term)));
    }
    return moved.empty() ? expression.add({.op = ScalarOp::result, .integer = result}) : moved.back();
}

int Splice::append(const Node& node, const std::map<ValueId, int>& known, int result) {
    const Fusable& operation = *node.as<Fusable>();
    return append(operation.expression, std::span(node.inputs).subspan(operation.own_inputs(node.inputs.size())), known,
                  result);
}

int Splice::operand(ValueId value, ElementType type) {
    if (!terms_.contains(value)) {
        terms_[value] = expression.operand(static_cast<int>(operands.size()), type);
        operands.push_back(value);
    }
    return terms_[value];
}

bool Splice::fits_a_kernel() const {
    return operands.size() <= most_operands && expression.terms.size() <= most_terms && !why_not_in_kernel(expression);
}

}  // namespace keel
