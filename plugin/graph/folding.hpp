// Computes constants on the host, within bounds: a few layers can describe more than any machine could compute.
#pragma once

#include "kernel_selector/op.hpp"

namespace keel {

/// What may still be computed for one model. Each method that spends refuses to go past it.
class FoldingBudget {
public:
    /// Enough for a causal mask of 16,384 tokens.
    static constexpr double usual_elements = 0x1p30;

    explicit FoldingBudget(double elements = usual_elements) : allowed_elements_(elements) {}

    /// A weight in no known form is computed through a few nodes, so the budget grows with the model.
    void allow_for_constant(std::int64_t elements);

    void spend_on_result(const Shape& shape);
    void spend_on_operand(const Shape& shape);
    void spend_on(const KernelDesc& op);

    bool is_exhausted() const;

private:
    void check() const;

    double allowed_elements_;
    double elements_ = 0;
    double operations_ = 0;
};

}  // namespace keel
