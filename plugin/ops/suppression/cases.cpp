#include <fmt/core.h>

#include "ops/case.hpp"

namespace keel::check::suppression_cases {
namespace {

using enum SuppressionMethod;

Case& add(std::vector<Case>& cases, const std::string& name, const SuppressionParams& params, const Shape& shape,
          std::int64_t numbers, const Fill& boxes, const Fill& scores) {
    Case& made = cases.emplace_back(fmt::format("{}, {}", name, shape_text(shape)), OpKind::suppression);
    made.op.params = params;
    made.add_input(ElementType::f32, {shape[0], shape[1], numbers}, boxes);
    made.add_input(ElementType::f32, shape, scores);
    made.set_output(ElementType::f32, shape);
    // Each factor of a score has the rounding of an overlap, of a difference and of exp.
    if (params.method != greedy) made.absolute_tolerance = 256 * f32_roundoff;
    return made;
}

/// Whole numbers, so that areas are exact and some overlaps equal a threshold. Some boxes are empty or inside out.
Fill upright_boxes(std::int64_t side) {
    return [corner = whole_numbers(0, side, 1), size = whole_numbers(-1, 9, 2)](std::int64_t i) {
        return i % 4 < 2 ? corner(i) : corner(i - 2) + size(i);
    };
}

void add_random(std::vector<Case>& cases, const Shape& shape) {
    const Fill boxes = upright_boxes(6 + shape[1] / 20);
    const Fill scores = [score = uniform(0, 1, 3)](std::int64_t i) { return i % 7 == 3 ? not_a_number : score(i); };
    const Fill rotated = [number = uniform(0, 1, 4), side = 3 + shape[1] / 30](std::int64_t i) {
        return number(i) * (i % 5 < 2 ? static_cast<double>(side) : 7);
    };
    add(cases, "greedy", {.threshold = 0.25F}, shape, 4, boxes, scores);
    add(cases, "inclusive, a few", {.most_kept = 9, .threshold = 0.25F, .is_inclusive = true}, shape, 4, boxes, scores);
    add(cases, "falling threshold, pixels", {.threshold = 0.9F, .eta = 0.93F, .margin = 1}, shape, 4, boxes, scores);
    add(
        cases, "in contact", {.threshold = 0, .margin = 1, .needs_contact = true}, shape, 4,
        [boxes](std::int64_t i) { return boxes(i) / 2; }, scores);
    if (shape[1] <= 100) add(cases, "rotated", {.threshold = 0.3F}, shape, 5, rotated, scores);
    add(cases, "linear matrix", {.method = linear_matrix}, shape, 4, boxes, scores);
    add(cases, "gaussian matrix", {.method = gaussian_matrix, .spread = 2}, shape, 4, boxes, scores);
    add(cases, "soft", {.method = soft, .most_kept = 40, .spread = 1.5F, .least_score = 0.2F}, shape, 4, boxes, scores);
}

void add_hard(std::vector<Case>& cases) {
    constexpr double gone = not_a_number;
    add(cases, "none wanted", {.most_kept = 0}, {1, 3}, 4, upright_boxes(9), constant(1)).expected = {gone};
    add(cases, "none wanted, soft", {.method = soft, .most_kept = 0}, {1, 3}, 4, upright_boxes(9), constant(1))
        .expected = {gone};
    add(cases, "not finite", {}, {1, 4}, 4, repeating({0, 0, 1, 1, gone, 0, 1, 1, 0, 0, infinity, 1, 0, 0, 1, 1}),
        repeating({infinity, 2, -infinity, 1}))
        .expected = {infinity, 2, -infinity, gone};
    add(cases, "the same box, turned by quarters", {.threshold = 0.999F}, {1, 3}, 5,
        repeating({5, 5, 4, 2, 0.5, 5, 5, 4, 2, 0.5, 5, 5, 2, 4, 2.0707963}), constant(1))
        .expected = {1, gone, gone};

    // The same 50 boxes, none of which meet, again and again. What the first launch kept must reach the last.
    constexpr std::int64_t length = 9001;
    const Fill in_a_line = [](std::int64_t i) {
        const auto coordinate = (i % 2 == 0 ? i / 4 % 50 : 0) + i % 4 / 2;
        return static_cast<double>(coordinate);
    };
    Case& several = add(cases, "several launches", {}, {1, length}, 4, in_a_line, constant(1));
    several.expected.assign(length, gone);
    std::fill_n(several.expected.begin(), 50, 1);
}

const Registered<CaseSet> registered(OpKind::suppression,
                                     {.random = add_random, .hard = add_hard, .shapes = {{2, 1}, {3, 70}, {2, 300}}});

}  // namespace
}  // namespace keel::check::suppression_cases
