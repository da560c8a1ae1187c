#include "ops/concat/concat.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/limits.hpp"
#include "ops/windows.hpp"

namespace keel {

std::vector<Shape> Concat::output_shapes(const Values& inputs) const {
    Shape shape = inputs[0].shape();
    const std::size_t joined = normalise_axis(axis_, shape.size());
    for (std::size_t i = 1; i < inputs.size(); ++i) {
        const Shape& next = inputs[i].shape();
        const auto misfit = [&] {
            refuse("shapes {} and {} do not join on axis {}", shape_text(inputs[0].shape()), shape_text(next), axis_);
        };
        if (next.size() != shape.size()) misfit();
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
            const auto size = common_size(shape[axis], next[axis]);
            if (axis != joined && !size) misfit();
            if (axis != joined) shape[axis] = size.value_or(dynamic_dim);
        }
        shape[joined] =
            shape[joined] == dynamic_dim || next[joined] == dynamic_dim ? dynamic_dim : shape[joined] + next[joined];
        // Checked as it grows, since a sum over very many inputs could overflow.
        limits::check_shape(shape);
    }
    return {shape};
}

void Concat::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const bool is_image = keeps_channels_last(inputs, outputs[0].shape());
    const TensorRef output = outputs[0].tensor =
        is_image ? allocate_channels_last(lowering, storage_type(outputs[0].type), outputs[0].shape())
                 : lowering.allocate_for(outputs[0]);
    const auto in_order = [&](const TensorRef& tensor) {
        return is_image ? tensor.viewed(tensor.view.with_axis_last(1)) : tensor;
    };
    const std::size_t axis = normalise_axis(axis_, output.view.rank());
    std::int64_t start = 0;
    for (const Value& input : inputs) {
        lowering.copy(in_order(input.tensor),
                      in_order(output.viewed(output.view.sliced(axis, start, input.shape()[axis]))));
        start += input.shape()[axis];
    }
}

Shape Concat::known_sizes(const Values& inputs) const {
    Shape sizes;
    for (const Value& part : inputs) std::ranges::copy(part.sizes(), std::back_inserter(sizes));
    return sizes;
}

}  // namespace keel
