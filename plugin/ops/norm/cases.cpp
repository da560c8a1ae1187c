#include "ops/case.hpp"

namespace keel::check::norm_cases {
namespace {

using enum ElementType;

void add_norm_cases(std::vector<Case>& cases, const Shape& shape) {
    const auto add = [&](const std::string& name, const NormParams& params, double offset, Layout layout) -> Case& {
        Case& made = cases.emplace_back(name, OpKind::norm);
        made.op.norm() = params;
        made.add_input(f32, shape, uniform(offset - 2, offset + 2, 1), layout);
        made.set_output(f32, shape, layout);
        made.absolute_tolerance = sum_error(shape[1]) * (2 + offset);
        return made;
    };
    add("layer norm far from zero", {.epsilon = 1e-3F}, 100, Layout::transposed);

    Case& affine =
        add("layer norm with gain and bias", {.epsilon = 1e-3F, .epsilon_inside_root = false}, 0, Layout::padded);
    affine.add_input(f32, {shape[1]}, uniform(-1, 1, 2), Layout::padded, shape);
    affine.add_input(f16, {shape[1]}, uniform(-1, 1, 3), Layout::padded, shape);
    Expression& expression = affine.op.expression;
    const int scaled =
        expression.apply(ScalarOp::multiply, {expression.add({.op = ScalarOp::result}), expression.operand(0)});
    expression.apply(ScalarOp::add, {scaled, expression.operand(1, f16)});

    Case& narrow = add("RMS norm narrowest", {.epsilon = 1e-5F, .subtract_mean = false}, 0, Layout::padded);
    narrow.op.promise = promise_for(std::nullopt, half_gpu);
    narrow.relative_tolerance = 2 * unit_roundoff(Precision::f16);
}

void add_hard_norm_cases(std::vector<Case>& cases) {
    const auto add = [&](const std::string& name, std::int64_t length, const std::vector<double>& values) -> Case& {
        Case& made = cases.emplace_back(name, OpKind::norm);
        made.add_input(f32, {2, length}, repeating(values));
        made.set_output(f32, {2, length});
        made.expected = {1, -1};
        made.relative_tolerance = sum_error(length);
        return made;
    };
    Case& flat = add("equal values under a tiny epsilon", 7, {0.3});
    flat.op.norm().epsilon = 1e-12F;
    flat.expected = {0};
    add("more values than a half sum can count", 65792, {1, -1});
    Case& image = cases.emplace_back("over the pixels of 43 channels", OpKind::norm);
    image.add_input(f32, {2, 43, 300}, uniform(8, 12, 1), Layout::transposed);
    image.set_output(f32, {2, 43, 300}, Layout::transposed);
    image.absolute_tolerance = sum_error(300) * 12;
    Case& large = add("squares above half's range", 576, {24000, -24000});
    large.op.norm().subtract_mean = false;
    large.op.promise = promise_for(std::nullopt, half_gpu);
}

const Registered<CaseSet> registered(OpKind::norm, {.random = add_norm_cases, .hard = add_hard_norm_cases});

}  // namespace
}  // namespace keel::check::norm_cases
