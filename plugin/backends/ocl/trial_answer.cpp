#include "backends/ocl/trial_answer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/cpu/fallback.hpp"
#include "backends/ocl/trial_ops.hpp"

namespace keel::ocl {
namespace {

// A lane in the wrong place, or a block that is lost, moves an output by a tenth of its typical size or more. One code
// of 8 bits that rounds the other way moves it by a thousandth.
constexpr double least_tolerance = 0x1p-8;
constexpr double tolerance_of_coarse_codes = 0x1p-4;
// The largest of some 100,000 errors, in units of their deviation, with both sides erring.
constexpr double deviations = 8;

double roundoff(Precision precision) {
    return precision == Precision::f16 || precision == Precision::bf16 ? check::unit_roundoff(precision) : 0;
}

double tolerance_of(const KernelDesc& op, const Arithmetic& arithmetic) {
    const Contract& types = arithmetic.types;
    const std::int64_t terms = op.kind() == OpKind::attention ? op.inputs[1].inner_size(1) + op.inputs[1].inner_size()
                               : op.has_weights()             ? op.weights.depth
                               : op.sums_products()           ? op.inputs[1].inner_size(1)
                                                              : 0;
    const double sums = static_cast<double>(terms) / (arithmetic.integer_sums ? arithmetic.block : 1);
    const Precision stored = op.output.type == ElementType::f16    ? Precision::f16
                             : op.output.type == ElementType::bf16 ? Precision::bf16
                                                                   : Precision::f32;
    double roundings = roundoff(types.src) + roundoff(types.acc) * std::sqrt(sums) / 2 +
                       std::max({roundoff(types.store), roundoff(stored), roundoff(final_store(op))}) / 2;
    // An error in a score is one in an exponent.
    if (op.kind() == OpKind::attention) roundings *= 2;
    const bool is_coarse = types.src == Precision::q4 || (op.kind() == OpKind::attention && is_quantised(types.src));
    return (is_coarse ? tolerance_of_coarse_codes : least_tolerance) + deviations * roundings;
}

double root_mean_square(const std::vector<double>& values) {
    double sum = 0;
    for (const double value : values) sum += std::isfinite(value) ? value * value : 0;
    return std::sqrt(sum / static_cast<double>(std::max<std::size_t>(values.size(), 1)));
}

/// `step` is added to each of the op's own results whose bit is set in `upward`, and taken from the others.
Expression nudged(const Expression& epilogue, float step, int upward) {
    Expression moved;
    std::vector<int> places;
    for (Term term : epilogue.terms) {
        for (int& argument : term.arguments) argument = places[argument];
        places.push_back(moved.add(term));
        if (term.op != ScalarOp::result) continue;
        const int literal = moved.literal((upward >> term.integer & 1) != 0 ? step : -step);
        places.back() = moved.apply(ScalarOp::add, {places.back(), literal});
    }
    return moved;
}

}  // namespace

TrialAnswer::TrialAnswer(const KernelDesc& op, const Arithmetic& arithmetic, const TrialData& data)
    : op_(op),
      arithmetic_(arithmetic),
      data_(data),
      tolerance_(tolerance_of(op, arithmetic)),
      right_(compute(op)),
      typical_size_(root_mean_square(right_)) {}

std::vector<double> TrialAnswer::compute(const KernelDesc& op) const {
    Bytes output(bytes_around(op.output));
    cpu::Pointers pointers{.weights = data_.weights.data(), .output = output.data()};
    for (std::size_t input = 0; input < op.inputs.size(); ++input)
        pointers.inputs.push_back(data_.inputs[input].data());
    cpu::run(op, arithmetic_, pointers);
    return check::take_elements(op.output, output);
}

bool TrialAnswer::is_within_bounds(std::size_t index, double value) const {
    double low = right_[index];
    double high = low;
    bool is_finite = std::isfinite(low);
    if (!is_finite && !std::isfinite(value)) return true;
    for (const std::vector<double>& other : also_right_) {
        // Beside a pole or the edge of a function's domain, any value can come of a rounding error.
        if (std::isfinite(other[index]) != is_finite) return true;
        low = std::min(low, other[index]);
        high = std::max(high, other[index]);
    }
    const double allowed = tolerance_ * (std::fabs(right_[index]) + typical_size_);
    return is_finite && value >= low - allowed && value <= high + allowed;
}

/// An epilogue can make much of a small error, as a comparison or a floor does. So it is run again on results that
/// err as far as they may.
void TrialAnswer::widen_bounds() {
    if (op_.kind() == OpKind::attention || op_.expression.terms.empty() || !also_right_.empty()) return;
    KernelDesc changed = op_;
    changed.inputs.resize(op_.first_operand());
    changed.expression = {};
    changed.output = TensorView::dense(ElementType::f32, op_.output.sizes);
    const auto step = static_cast<float>(tolerance_ * root_mean_square(compute(changed)));
    changed = op_;
    for (int upward = 0; upward < 1 << op_.results(); ++upward) {
        changed.expression = nudged(op_.expression, step, upward);
        also_right_.push_back(compute(changed));
    }
}

WhyNot TrialAnswer::why_wrong(Bytes output) {
    const std::vector<double> got = check::take_elements(op_.output, output);
    if (std::ranges::count(output, check::canary) != std::ssize(output)) return "it wrote outside its output";
    for (std::size_t i = 0; i < got.size(); ++i) {
        if (is_within_bounds(i, got[i])) continue;
        widen_bounds();
        if (!is_within_bounds(i, got[i])) {
            return fmt::format("element {} of {} is {:.6g}, and the portable code gives {:.6g}", i,
                               shape_text(op_.output.sizes), got[i], right_[i]);
        }
    }
    return std::nullopt;
}

}  // namespace keel::ocl
