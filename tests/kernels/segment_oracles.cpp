// The ops that walk along an axis of their first input.
#include <cmath>

#include "tests/kernels/oracle.hpp"

namespace keel::test {
namespace {

/// The whole axis that lies behind one output. The cases have f32 and i64.
std::vector<double> axis_at(const check::Case& tested, std::int64_t place) {
    const TensorView& view = tested.op.inputs[0];
    const std::byte* data = tested.inputs[0].data();
    const auto [size, stride] = tested.op.indexed_axis();
    std::vector<double> elements;
    for (std::int64_t i = 0, at = view.block_offset(place, 0); i < size; ++i, at += stride) {
        elements.push_back(view.type == ElementType::f32
                               ? reinterpret_cast<const float*>(data)[at]
                               : static_cast<double>(reinterpret_cast<const std::int64_t*>(data)[at]));
    }
    return elements;
}

}  // namespace

/// By counting, with no search.
std::vector<double> search_oracle(const check::Case& tested) {
    const std::vector<double> values = read_input(tested, 1);
    std::vector<double> counts(values.size());
    for (std::int64_t place = 0; place < std::ssize(values); ++place) {
        for (const double element : axis_at(tested, place))
            counts[place] += element < values[place] || (tested.op.search().after_equals && element == values[place]);
    }
    return counts;
}

std::vector<double> segment_oracle(const check::Case& tested) {
    const std::vector<double> starts = read_input(tested, 1);
    const std::vector<double> ends = read_input(tested, 2);
    std::vector<double> results(starts.size());
    for (std::int64_t place = 0; place < std::ssize(results); ++place) {
        double index = -1;
        double largest = -HUGE_VAL;
        for (const double element : axis_at(tested, place)) {
            ++index;
            if (index < starts[place] || index >= ends[place]) continue;
            if (tested.op.segment().reduction == SegmentReduction::sum) {
                results[place] += element;
            } else if (element > largest) {
                largest = element;
                results[place] = index;
            }
        }
    }
    return results;
}

}  // namespace keel::test
