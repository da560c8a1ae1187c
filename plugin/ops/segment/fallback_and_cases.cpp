// The reduction of segments on the host: its fallback, and the cases for its kernel.
#include <fmt/core.h>

#include "backends/cpu/fallback.hpp"
#include "backends/cpu/order.hpp"
#include "ops/case.hpp"

namespace keel::cpu::segment_fallback {
namespace {

void segment(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    const SegmentParams& params = op.segment();
    const TensorView& data = op.inputs[0];
    for_each_index(op.output.count(), 1 + params.longest, [&](std::int64_t place) {
        const auto bound = [&](std::size_t input) {
            const TensorView& view = op.inputs[input];
            return std::clamp<std::int64_t>(
                load_integer(view.type, pointers.inputs[input], view.block_offset(place, 0)), 0, params.axis.size);
        };
        const auto element = [&, origin = data.block_offset(place, 0)](std::int64_t index) {
            return Element{data.type, pointers.inputs[0], origin + index * params.axis.stride};
        };
        const std::int64_t start = bound(1);
        const std::int64_t end = bound(2);
        const std::int64_t to = op.output.block_offset(place, 0);
        if (params.reduction == SegmentReduction::index_of_maximum) {
            std::int64_t best = start < end ? start : 0;
            for (std::int64_t i = start + 1; i < end; ++i) best = comes_before(element(best), element(i)) ? i : best;
            store_integer(op.output.type, pointers.output, to, best);
        } else if (is_integer(data.type)) {
            std::uint64_t sum = 0;
            for (std::int64_t i = start; i < end; ++i)
                sum += static_cast<std::uint64_t>(load_integer(data.type, pointers.inputs[0], element(i).index));
            store_integer(op.output.type, pointers.output, to, static_cast<std::int64_t>(sum));
        } else {
            double sum = 0;
            for (std::int64_t i = start; i < end; ++i)
                sum += load_double(data.type, pointers.inputs[0], element(i).index);
            store_result(op, pointers, to, sum);
        }
    });
}

const Registered<Fallback> registered(OpKind::segment, {.run = segment, .run_in_f64 = segment});

}  // namespace
}  // namespace keel::cpu::segment_fallback

namespace keel::check::segment_cases {
namespace {

using enum ElementType;
using enum SegmentReduction;

struct Segments {
    std::int64_t axis_size;
    Fill starts;
    Fill ends;
};

/// Each row of the output reduces some rows of the data.
Case& add(std::vector<Case>& cases, const std::string& name, ElementType type, SegmentReduction reduction,
          const Fill& elements, const Shape& shape, const Segments& segments) {
    Case& made = cases.emplace_back(fmt::format("{} at {}", name, shape_text(shape)), OpKind::segment);
    made.add_input(type, {segments.axis_size, shape[1]}, elements);
    TensorView& data = made.op.inputs[0];
    made.op.params = SegmentParams{{segments.axis_size, data.strides[0]}, reduction, segments.axis_size};
    data = data.sliced(0, 0, 1).broadcast_to(shape);
    made.add_input(i64, {shape[0], 1}, segments.starts, Layout::padded, shape);
    made.add_input(i64, {shape[0], 1}, segments.ends, Layout::padded, shape);
    made.set_output(reduction == sum ? type : i64, shape);
    return made;
}

void add_random(std::vector<Case>& cases, const Shape& shape) {
    // Some are empty, and some reach past an end of the axis.
    const Segments segments = {19, whole_numbers(-2, 12, 1), whole_numbers(6, 22, 2)};
    add(cases, "sums", f32, sum, uniform(0, 1, 3), shape, segments).relative_tolerance = sum_error(segments.axis_size);
    add(cases, "sums of i64", i64, sum, whole_numbers(-1000000000000, 1000000000000, 4), shape, segments);
    add(cases, "maxima with ties", f32, index_of_maximum, whole_numbers(-9, -2, 5), shape, segments);
}

void add_hard(std::vector<Case>& cases) {
    const Fill elements = repeating({-infinity, -infinity, infinity, not_a_number, not_a_number});
    const Segments segments = {5, repeating({0, 1, 0, 3}), repeating({2, 3, 5, 3})};
    add(cases, "NaN is the largest", f32, index_of_maximum, elements, {4, 1}, segments).expected = {0, 2, 3, 0};
    add(cases, "several runs", f32, sum, constant(3), {1, 2}, {700, constant(1), constant(700)}).expected = {2097};
}

const Registered<CaseSet> registered(OpKind::segment,
                                     {.random = add_random, .hard = add_hard, .shapes = {{5, 1}, {70, 7}, {2, 9001}}});

}  // namespace
}  // namespace keel::check::segment_cases
