#include <fmt/core.h>

#include <cmath>

#include "ops/case.hpp"

namespace keel::check::resample_cases {
namespace {

using enum ElementType;

struct Tables {
    std::int64_t outputs = 1;
    std::int64_t taps = 1;
    Fill indices;
    Fill weights;
};

Case resample_case(const Shape& from, std::size_t axis, const Fill& data, const Tables& tables, Layout layout) {
    Case made(fmt::format("axis {} of {} to {} by {} taps", axis, shape_text(from), tables.outputs, tables.taps),
              OpKind::resample);
    made.add_input(f32, from, data, layout);
    TensorView& view = made.op.inputs[0];
    made.op.resample().axis = {view.sizes[axis], view.strides[axis]};
    view.sizes[axis] = tables.outputs;
    view.strides[axis] = 0;
    made.set_output(f32, view.sizes);

    Shape seen = view.sizes;
    seen.push_back(tables.taps);
    Shape stored(seen.size(), 1);
    stored[axis] = tables.outputs;
    stored.back() = tables.taps;
    made.add_input(i32, stored, tables.indices, Layout::padded, seen);
    made.add_input(f32, stored, tables.weights, Layout::padded, seen);
    return made;
}

/// Some of the indices lie outside the axis, at either end.
void add_each_axis(std::vector<Case>& cases, const Shape& from, std::int64_t taps, Layout layout) {
    for (std::size_t axis = 0; axis < from.size(); ++axis) {
        const Tables tables = {from[axis] * 3 / 2, taps, whole_numbers(-1, from[axis], 2), uniform(-1, 1, 3)};
        // Each of the taps rounds a product, and a sum that is at most their number.
        cases.emplace_back(resample_case(from, axis, uniform(-1, 1, 1), tables, layout)).absolute_tolerance =
            f32_roundoff * static_cast<double>(taps * (taps + 1));
    }
}

void add_random(std::vector<Case>& cases, const Shape& shape) {
    add_each_axis(cases, shape, 4, Layout::padded);
}

void add_hard(std::vector<Case>& cases) {
    add_each_axis(cases, {2, 5, 7, 19}, 4, Layout::padded);
    add_each_axis(cases, {3, 6, 32}, 1, Layout::dense);
    add_each_axis(cases, {9, 21}, 11, Layout::transposed);
    add_each_axis(cases, {2, 4101}, 2, Layout::padded);

    const Tables padded = {4, 2, repeating({1, -1, 0, 1, 2, 3, -1, 3}), constant(0.5)};
    Case& special = cases.emplace_back(resample_case({3, 1}, 0, repeating({NAN, 4, infinity}), padded, Layout::padded));
    special.name = "padding adds nothing, beside values that are not finite";
    special.expected = {2, NAN, infinity, 0};
}

const Registered<CaseSet> registered(OpKind::resample, {.random = add_random, .hard = add_hard, .shapes = {}});

}  // namespace
}  // namespace keel::check::resample_cases
