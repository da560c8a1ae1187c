#include "ops/norm/norm.hpp"

#include "ops/steps.hpp"
#include "ops/windows.hpp"

namespace keel {

void Norm::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const Shape& shape = outputs[0].shape();
    std::vector<TensorRef> tensors = {inputs[0].tensor.viewed(inputs[0].tensor.view.broadcast_to(shape))};
    append_operands(tensors, inputs, shape);
    outputs[0].tensor = shape.size() == 3 && keeps_channels_last({inputs[0]}, shape)
                            ? allocate_channels_last(lowering, storage_type(outputs[0].type), shape)
                            : lowering.allocate_for(outputs[0]);
    lowering.emit({.params = params_, .expression = expression}, tensors, outputs[0].tensor);
}

Shape Mvn::axes_of(const Values& inputs) const {
    Shape axes = inputs.size() > 1 ? inputs[1].integers() : stated_axes_;
    if (inputs.size() == 1 && axes.empty()) {
        for (std::int64_t axis = first_axis_; axis < std::ssize(inputs[0].shape()); ++axis) axes.push_back(axis);
    }
    return normalise_axes(axes, inputs[0].rank());
}

void Mvn::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const AxesLast layout(inputs[0].shape(), axes_of(inputs));
    const TensorView permuted = inputs[0].tensor.view.permuted(layout.order);
    Shape row_shape = layout.kept;
    row_shape.push_back(element_count({permuted.sizes.begin() + std::ssize(layout.kept), permuted.sizes.end()}));

    const TensorRef rows = lowering.reshape(inputs[0].tensor.viewed(permuted), row_shape);
    const TensorRef output = normalise_variance ? normalised_rows(lowering, rows, epsilon_, params.epsilon_inside_root)
                                                : centred_rows(lowering, rows);
    outputs[0].tensor =
        output.viewed(TensorView::dense(output.view.type, permuted.sizes).permuted(inverse_order(layout.order)));
}

}  // namespace keel
