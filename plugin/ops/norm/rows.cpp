#include "ops/norm/rows.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "ops/steps.hpp"

namespace keel {
namespace {

/// The order that puts `axes` last, and the sizes of the others.
struct AxesLast {
    AxesLast(const Shape& shape, const Shape& axes) {
        for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
            if (std::ranges::count(axes, axis) != 0) continue;
            order.push_back(axis);
            kept.push_back(shape[axis]);
        }
        order.insert(order.end(), axes.begin(), axes.end());
    }
    Shape order;
    Shape kept;
};

}  // namespace

Softmax::Softmax(const Layer& layer) : axis(layer.integer("axis", 1)) {
    layer.require_float(0);
}

std::vector<Shape> Softmax::output_shapes(const Values& inputs) const {
    const Shape shape = params.has_mask ? broadcast_shapes(inputs[0].shape(), inputs[1].shape()) : inputs[0].shape();
    normalise_axis(axis, shape.size());
    return {shape};
}

void Softmax::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const Shape& shape = outputs[0].shape();
    if (outputs[0].type == ElementType::f64) {
        outputs[0].tensor = softmax_in_steps(lowering, inputs[0].tensor, normalise_axis(axis, shape.size()));
        return;
    }
    const auto as_rows = [&](const TensorRef& tensor) {
        return tensor.viewed(tensor.view.broadcast_to(shape).with_axis_last(normalise_axis(axis, shape.size())));
    };
    std::vector<TensorRef> tensors;
    for (const Value& input : inputs) tensors.push_back(as_rows(input.tensor));
    outputs[0].tensor = lowering.allocate_for(outputs[0]);
    lowering.emit({.params = params}, tensors, as_rows(outputs[0].tensor));
}

void Norm::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const Shape& shape = outputs[0].shape();
    std::vector<TensorRef> tensors = {inputs[0].tensor.viewed(inputs[0].tensor.view.broadcast_to(shape))};
    append_operands(tensors, inputs, shape);
    outputs[0].tensor = lowering.allocate_for(outputs[0]);
    lowering.emit({.params = params_, .expression = expression}, tensors, outputs[0].tensor);
}

Mvn::Mvn(const Layer& layer)
    : params{.epsilon = static_cast<float>(layer.real("eps")),
             .epsilon_inside_root = layer.choice("eps_mode", {"inside_sqrt", "outside_sqrt"}) == "inside_sqrt"},
      normalise_variance(layer.flag("normalize_variance", true)),
      epsilon_(layer.real("eps")) {
    layer.require_float(0);
    layer.require_integer(1);
    if (layer.input_types.size() > 1) return;
    stated_axes_ = layer.integers("reduction_axes");
    first_axis_ = layer.flag("across_channels", true) ? 1 : 2;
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

std::vector<Shape> Reduce::output_shapes(const Values& inputs) const {
    Shape shape = inputs[0].shape();
    const Shape axes = normalise_axes(inputs[1].integers(), shape.size());
    if (!keep_dims) return {AxesLast(shape, axes).kept};
    for (const std::int64_t axis : axes) shape[axis] = 1;
    return {shape};
}

void Reduce::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const TensorRef& input = inputs[0].tensor;
    const AxesLast layout(input.view.sizes, normalise_axes(inputs[1].integers(), input.view.rank()));
    const TensorRef output = outputs[0].tensor = lowering.allocate_for(outputs[0]);
    lowering.emit({.params = ReduceParams{reduction}}, {input.viewed(input.view.permuted(layout.order))},
                  output.viewed(TensorView::dense(output.view.type, layout.kept)));
}

void add_row_rules(LayerRules& rules) {
    rules["Softmax"] = rule_for<Softmax>(1, 1);
    rules["MVN"] = rule_for<Mvn>(1, 2);
    const std::map<std::string, Reduction> reductions = {{"ReduceSum", Reduction::sum},
                                                         {"ReduceMean", Reduction::mean},
                                                         {"ReduceProd", Reduction::product},
                                                         {"ReduceMin", Reduction::minimum},
                                                         {"ReduceMax", Reduction::maximum},
                                                         {"ReduceL1", Reduction::l1},
                                                         {"ReduceL2", Reduction::l2},
                                                         {"ReduceLogicalAnd", Reduction::minimum},
                                                         {"ReduceLogicalOr", Reduction::maximum}};
    for (const auto& entry : reductions) {
        const bool is_logical = entry.first.starts_with("ReduceLogical");
        rules[entry.first] = {2, 2, [is_logical, reduction = entry.second](const Layer& layer) {
                                  if (is_logical != (layer.input_types[0] == ElementType::boolean))
                                      refuse("it does not take {}", to_string(layer.input_types[0]));
                                  layer.require_integer(1);
                                  return std::make_shared<Reduce>(reduction, layer.flag("keep_dims", false));
                              }};
    }
}

}  // namespace keel
