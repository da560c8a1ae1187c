// Cases for running sums.
#include <fmt/core.h>

#include "ops/case.hpp"

namespace keel::check::scan_cases {
namespace {

using enum ElementType;

// The most additions behind a sum within its tile, and the fewest elements in a tile.
constexpr std::int64_t tile = 256;

Case& add_scan(std::vector<Case>& cases, const std::string& name, ElementType type, const Shape& shape,
               const Fill& fill, bool exclusive, Layout layout = Layout::padded) {
    Case& made = cases.emplace_back(fmt::format("{}{} at {}", name, exclusive ? ", exclusive" : "", shape_text(shape)),
                                    OpKind::scan);
    made.op.scan().exclusive = exclusive;
    made.add_input(type, shape, fill, layout);
    made.set_output(type, shape, layout);
    return made;
}

/// With terms of one sign, each addition costs at most one roundoff of the result.
double tolerance_of_positive_sums(std::int64_t length) {
    return static_cast<double>(std::min(length, tile) + ceil_div(length, tile) + 1) * f32_roundoff;
}

void add_random(std::vector<Case>& cases, const Shape& shape) {
    const std::int64_t length = shape[1];
    add_scan(cases, "positive reals", f32, shape, uniform(0, 1, 1), false).relative_tolerance =
        tolerance_of_positive_sums(length);

    // Small whole numbers sum exactly in any order.
    add_scan(cases, "columns", f32, {2, shape[0], length}, whole_numbers(-9, 9, 2), true, Layout::transposed);
    KernelDesc& reversed = add_scan(cases, "from the end", f32, shape, whole_numbers(-9, 9, 3), false).op;
    for (TensorView* view : {&reversed.inputs[0], &reversed.output}) *view = view->sliced(1, length - 1, length, -1);

    for (const bool exclusive : {false, true})
        add_scan(cases, "i32 that wraps", i32, shape, whole_numbers(-(1 << 30), 1 << 30, 4), exclusive);
}

void add_hard(std::vector<Case>& cases) {
    // A sum that is made by taking the element back out would be NaN.
    add_scan(cases, "an infinity", f32, {2, 3}, repeating({1, infinity, 2}), true).expected = {0, 1, infinity};
    add_scan(cases, "a large last element", f32, {2, 2}, repeating({1, 1e20}), true).expected = {0, 1};

    // One f32 accumulator would be 0.2% out by the end.
    constexpr std::int64_t long_row = 200000;
    add_scan(cases, "tenths", f32, {1, long_row}, constant(0.1), false).relative_tolerance =
        tolerance_of_positive_sums(long_row);

    Case& half = add_scan(cases, "a half store of an f32 sum", f32, {2, 4}, repeating({2048, 1, 1, 65000}), false);
    half.op.promise = promise_for(std::nullopt, half_gpu);
    half.expected = {2048, 2048, 2050, infinity};
}

const Registered<CaseSet> registered(OpKind::scan, {.random = add_random,
                                                    .hard = add_hard,
                                                    .shapes = {{5, 1}, {70, 7}, {3, 256}, {3, 1031}, {2, 9001}}});

}  // namespace
}  // namespace keel::check::scan_cases
