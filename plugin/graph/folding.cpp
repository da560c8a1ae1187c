#include "graph/folding.hpp"

#include <algorithm>

#include "base/errors.hpp"

namespace keel {
namespace {

constexpr double results_for_each_constant = 16;
constexpr double operations_for_each_result = 64;

/// An empty axis counts as 1, since a loop may still walk the others.
double extent_of(const Shape& shape) {
    double extent = 1;
    for (const std::int64_t size : shape) extent *= static_cast<double>(std::max<std::int64_t>(size, 1));
    return extent;
}

/// The terms that are summed or compared for each element of the output.
double terms_of(const KernelDesc& op) {
    const TensorView& first = op.inputs[0];
    switch (op.kind()) {
        case OpKind::gemm: return extent_of({first.inner_size()});
        case OpKind::attention: return extent_of({op.inputs[1].inner_size(1), first.inner_size()});
        case OpKind::integer_convolution:
        case OpKind::convolution: return extent_of({op.window().taps(), first.inner_size() / op.window().groups});
        case OpKind::pooling: return std::min(extent_of({op.window().taps()}), extent_of(first.sizes));
        case OpKind::region_sampling: return extent_of({op.region_sampling().expected_points});
        case OpKind::suppression: return extent_of({op.output.inner_size()});
        case OpKind::segment: return extent_of({op.segment().longest});
        case OpKind::rnn: return extent_of({first.inner_size(1), first.inner_size()});
        case OpKind::dft: return operations_for_each_result;
        case OpKind::ctc_loss: return extent_of({first.inner_size(1), op.inputs[1].inner_size()});
        default: return 1;
    }
}

}  // namespace

void FoldingBudget::allow_for_constant(std::int64_t elements) {
    allowed_elements_ += results_for_each_constant * static_cast<double>(elements);
}

void FoldingBudget::spend_on_result(const Shape& shape) {
    elements_ += extent_of(shape);
    check();
}

void FoldingBudget::spend_on_operand(const Shape& shape) {
    operations_ += extent_of(shape);
    check();
}

void FoldingBudget::spend_on(const KernelDesc& op) {
    for (const TensorView& input : op.inputs) operations_ += extent_of(input.sizes);
    if (!op.inputs.empty()) operations_ += extent_of(op.output.sizes) * terms_of(op);
    check();
}

bool FoldingBudget::is_exhausted() const {
    return elements_ > allowed_elements_ || operations_ > allowed_elements_ * operations_for_each_result;
}

void FoldingBudget::check() const {
    if (!is_exhausted()) return;
    refuse(
        "the constants up to here are too large to compute: they take {:.3g} elements and {:.3g} operations, and this "
        "model may have {:.3g} and {:.3g}",
        elements_, operations_, allowed_elements_, allowed_elements_ * operations_for_each_result);
}

}  // namespace keel
