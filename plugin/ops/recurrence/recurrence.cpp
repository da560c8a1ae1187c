#include "ops/recurrence/recurrence.hpp"

#include <algorithm>

#include "ops/steps.hpp"

namespace keel {
namespace {

using Form = RecurrenceForm;
using In = RecurrenceInput;

std::int64_t output_length(const Values& inputs, std::int64_t snapshots) {
    const Shape& sizes = inputs[In::value].shape();
    const std::int64_t columns = inputs[In::key].shape().back();
    return element_count({sizes[0], sizes[2], sizes[3], sizes[4], sizes[1] + element_count({snapshots, columns})});
}

/// The node before it may have left halves.
TensorRef in_f32(Lowering& lowering, const TensorRef& tensor) {
    if (tensor.view.type == ElementType::f32) return tensor;
    TensorRef widened = lowering.allocate(ElementType::f32, tensor.view.sizes);
    lowering.copy(tensor, widened);
    return widened;
}

}  // namespace

std::vector<Shape> Recurrence::output_shapes(const Values& inputs) const {
    return {{output_length(inputs, params.snapshots)}};
}

void Recurrence::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const Shape& by_row = inputs[In::value].shape();
    const std::int64_t columns = inputs[In::key].shape().back();
    const auto shape_of = [&](std::size_t input) {
        const Shape state = joined({sizes_between(by_row, 2, 5), {columns}});
        if (input == In::states) return joined({{params.has_slots ? inputs[input].shape()[0] : by_row[0]}, state});
        if (input == In::decay && params.form == Form::state_space) return joined({{1}, state});
        const bool is_rate = input == In::rate && (params.form == Form::state_space || params.form == Form::delta);
        return input == In::value || is_rate ? by_row : joined({sizes_between(by_row, 0, 4), {columns}});
    };
    std::vector<TensorRef> tensors;
    for (std::size_t input = 0; input < inputs.size() - (params.has_slots ? 1 : 0); ++input)
        tensors.push_back(broadcast(in_f32(lowering, inputs[input].tensor), shape_of(input)));
    if (params.has_slots) tensors.push_back(inputs.back().tensor);

    RecurrenceParams written = params;
    written.snapshots = std::min(params.snapshots, by_row[1]);
    const TensorRef output = outputs[0].tensor = lowering.allocate_for(outputs[0]);
    lowering.emit({.params = written}, tensors,
                  output.viewed(output.view.sliced(0, 0, output_length(inputs, written.snapshots))));
}

}  // namespace keel
