// Builds an expression from parts of others.
#pragma once

#include <map>
#include <span>

#include "graph/graph.hpp"

namespace keel {

/// It reads each value once, however often the parts name it.
class Splice {
public:
    /// Appends an expression of `values`, with the terms in `known` in the place of those, and gives its last term.
    /// What the expression takes as its op's result becomes result number `result`.
    int append(const Expression& part, std::span<const ValueId> values, const std::map<ValueId, int>& known,
               int result = 0);

    /// The same for the expression of a Fusable node.
    int append(const Node& node, const std::map<ValueId, int>& known, int result = 0);

    int operand(ValueId value, ElementType type);
    bool fits_a_kernel() const;

    Expression expression;
    std::vector<ValueId> operands;

private:
    std::map<ValueId, int> terms_;
};

}  // namespace keel
