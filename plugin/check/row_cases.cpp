// Cases for the ops that sum along rows: softmax, the norms and the reductions.
#include <fmt/core.h>

#include <cmath>
#include <limits>

#include "check/cases.hpp"

namespace keel::check {
namespace {

using enum ElementType;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
const double f32_roundoff = unit_roundoff(Precision::f32);

/// The relative error of a sum of `length` positive terms, and of the few operations around it.
double sum_error(std::int64_t length) {
    return f32_roundoff * (16 + std::sqrt(static_cast<double>(length)));
}

Case known_softmax(const std::string& name, const std::vector<double>& row, const std::vector<double>& answer) {
    Case made(name, OpKind::softmax);
    made.add_input(f32, {2, std::ssize(row)}, repeating(row), Layout::dense);
    made.set_output(f32, {2, std::ssize(row)}, Layout::dense);
    made.expected = answer;
    made.relative_tolerance = sum_error(std::ssize(row));
    return made;
}

/// A row of `length` values with one odd one at `place`.
std::vector<double> row_with(std::size_t length, double usual, std::size_t place, double odd) {
    std::vector<double> row(length, usual);
    row[place] = odd;
    return row;
}

Case alibi_case() {
    constexpr std::int64_t heads = 12;
    Case made("ALiBi slopes that half cannot hold", OpKind::softmax);
    made.op.softmax() = {.has_mask = true, .max_bias = 8};
    made.add_input(f32, {heads, 1, 2}, repeating({724.077, 0}));
    made.add_input(f32, {2}, repeating({-1024, 0}), Layout::padded, {heads, 1, 2});
    made.set_output(f32, {heads, 1, 2});
    // Only head 8, whose slope is 2^-0.5, balances the two logits. All others have smaller slopes.
    made.expected.resize(2 * heads);
    for (std::size_t head = 0; head < heads; ++head) made.expected[2 * head] = 1;
    made.expected[16] = made.expected[17] = 0.5;
    made.absolute_tolerance = 5e-4;
    return made;
}

}  // namespace

Case random_softmax(const Shape& shape, Layout layout, ElementType type) {
    constexpr double largest_logit = 8;
    Case made(fmt::format("softmax of {}{}", to_string(type), layout == Layout::transposed ? " transposed" : ""),
              OpKind::softmax);
    made.add_input(type, shape, uniform(-largest_logit, largest_logit, 1), layout);
    made.set_output(f32, shape, layout);
    // A rounding of the logit is a relative error of its exponential.
    made.relative_tolerance = sum_error(shape.back()) + 8 * largest_logit * f32_roundoff;
    return made;
}

void add_softmax_cases(std::vector<Case>& cases, const Shape& shape) {
    cases.push_back(random_softmax(shape, Layout::dense));
    cases.push_back(random_softmax(shape, Layout::transposed));

    constexpr std::int64_t heads = 3;
    const Shape full = {2, heads, shape[0], shape[1]};
    Case& all = cases.emplace_back(random_softmax(full, Layout::padded));
    all.name += " with scale, f16 mask, ALiBi and sinks";
    all.op.softmax() = {.scale = 0.37F, .has_mask = true, .has_sinks = true, .max_bias = 8};
    const auto mask = [bias = uniform(-8, 0, 2)](std::int64_t i) { return bias(i) < -6 ? -infinity : bias(i); };
    all.add_input(f16, shape, mask, Layout::padded, full);
    all.add_input(f32, {heads, 1, 1}, repeating({-infinity, 1.5, 9}), Layout::padded, {2, heads, shape[0], 1});

    Case& narrow = cases.emplace_back(random_softmax(shape, Layout::padded, bf16));
    narrow.name += " narrowest";
    narrow.op.promise = promise_for(std::nullopt, half_gpu);
    narrow.relative_tolerance += 2 * unit_roundoff(Precision::f16);
    narrow.absolute_tolerance = 0x1p-24;
}

void add_hard_softmax_cases(std::vector<Case>& cases) {
    cases.push_back(alibi_case());
    cases.push_back(known_softmax("large logits", {4096, 4097, 4098},
                                  {0.09003057317038046, 0.24472847105479764, 0.6652409557748218}));
    cases.push_back(known_softmax("an output full of NaN", {0, 0}, {0.5}));
    cases.push_back(known_softmax("logits at the end of f32's range", {-3.4e38, -3.4e38}, {0.5}));
    for (const std::size_t length : {1, 17, 4097, 200000}) {
        const auto named = [&](std::string_view name) { return fmt::format("{}, in a row of {}", name, length); };
        cases.push_back(
            known_softmax(named("equal logits"), std::vector(length, 0.7), {1 / static_cast<double>(length)}));
        cases.push_back(known_softmax(named("all -inf"), std::vector(length, -infinity), {0}));
        cases.push_back(known_softmax(named("all -inf but the last"), row_with(length, -infinity, length - 1, -500),
                                      row_with(length, 0, length - 1, 1)));
        cases.push_back(known_softmax(named("+inf"), row_with(length, 1, length / 2, infinity), {not_a_number}));
        cases.push_back(known_softmax(named("NaN"), row_with(length, 1, length / 2, not_a_number), {not_a_number}));
        cases.push_back(
            known_softmax(named("NaN among -inf"), row_with(length, -infinity, 0, not_a_number), {not_a_number}));
    }
}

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
    Case& large = add("squares above half's range", 576, {24000, -24000});
    large.op.norm().subtract_mean = false;
    large.op.promise = promise_for(std::nullopt, half_gpu);
}

void add_reduce_cases(std::vector<Case>& cases, const Shape& shape) {
    const auto add = [&](const std::string& name, Reduction reduction, ElementType type, const Fill& fill,
                         Layout layout = Layout::padded) -> Case& {
        Case& made = cases.emplace_back(name, OpKind::reduce);
        made.op.reduce().reduction = reduction;
        made.add_input(type, {shape[0], 2, shape[1]}, fill, layout);
        made.set_output(type, {shape[0]});
        if (is_float(type)) made.relative_tolerance = sum_error(2 * shape[1]);
        return made;
    };
    const auto with_nan = [&, values = uniform(-9, -1, 2)](std::int64_t i) {
        return i == shape[1] ? not_a_number : values(i);
    };
    add("sum", Reduction::sum, f32, uniform(0, 1, 1));
    add("mean, transposed", Reduction::mean, f32, uniform(0, 1, 1), Layout::transposed);
    add("product", Reduction::product, f32, uniform(0.99, 1.01, 1)).relative_tolerance *= 4;
    add("maximum with a NaN", Reduction::maximum, f32, with_nan);
    add("L1", Reduction::l1, f32, uniform(-1, 1, 1));
    add("L2", Reduction::l2, f32, uniform(-1, 1, 1));
    add("all", Reduction::minimum, boolean, [&](std::int64_t i) { return i == 1 ? 0 : 1; });
    add("integer mean", Reduction::mean, i64, whole_numbers(-(std::int64_t{1} << 36), std::int64_t{1} << 36, 1));
    add("integer minimum", Reduction::minimum, i32, whole_numbers(5, 1 << 30, 1));
}

}  // namespace keel::check
