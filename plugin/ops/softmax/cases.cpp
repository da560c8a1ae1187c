#include "ops/softmax/cases.hpp"

#include <fmt/core.h>

namespace keel::check {
namespace {

using enum ElementType;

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

const Registered<CaseSet> registered(OpKind::softmax, {.random = add_softmax_cases, .hard = add_hard_softmax_cases});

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

}  // namespace keel::check
