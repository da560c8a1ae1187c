#include "ops/gather/gather.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/limits.hpp"
#include "ops/steps.hpp"

namespace keel {

std::size_t Gather::batch_axes(const Values& inputs) const {
    const std::int64_t rank = std::ssize(inputs[1].shape());
    const std::int64_t count = batch_dims_ < 0 ? batch_dims_ + rank : batch_dims_;
    if (count < 0 || count > rank ||
        static_cast<std::size_t>(count) > normalise_axis(inputs[2].integer(), inputs[0].rank())) {
        refuse("batch_dims is {}, which does not fit its axis and its indices", batch_dims_);
    }
    return static_cast<std::size_t>(count);
}

std::vector<Shape> Gather::output_shapes(const Values& inputs) const {
    Shape shape = inputs[0].shape();
    const Shape& indices = inputs[1].shape();
    const std::size_t batch = batch_axes(inputs);
    for (std::size_t axis = 0; axis < batch; ++axis) {
        if (!common_size(shape[axis], indices[axis]))
            refuse("the batches of {} and {} differ", shape_text(shape), shape_text(indices));
    }
    const auto place =
        shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(normalise_axis(inputs[2].integer(), shape.size())));
    shape.insert(place, indices.begin() + static_cast<std::ptrdiff_t>(batch), indices.end());
    return {shape};
}

void Gather::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const std::size_t axis = normalise_axis(inputs[2].integer(), inputs[0].rank());
    const std::size_t batch = batch_axes(inputs);
    const TensorView& source = inputs[0].tensor.view;
    const Shape& shape = outputs[0].shape();

    TensorView data = source.without_axis(axis);
    while (data.rank() < shape.size()) data = data.with_new_axis(axis);
    const auto spread = [&](TensorRef indices) {
        for (std::size_t between = batch; between < axis; ++between) indices.view = indices.view.with_new_axis(batch);
        while (indices.view.rank() < shape.size()) indices.view = indices.view.with_new_axis(indices.view.rank());
        return broadcast(indices, shape);
    };
    const auto gathered = [&](const TensorRef& indices) {
        TensorRef output = lowering.allocate_for(outputs[0]);
        lowering.emit({.params = GatherParams{.axis = {source.sizes[axis], source.strides[axis]}}},
                      {inputs[0].tensor.viewed(data.broadcast_to(shape)), spread(indices)}, output);
        return output;
    };

    // A request's own index is likelier a mistake than a wish for zeros, and so is one past a constant table.
    const bool may_give_zeros = zeros_outside_ && inputs[1].has_data() && !inputs[0].tensor.is_constant();
    if (may_give_zeros) limits::check_table_length(inputs[1].tensor.view.count());
    Shape places = may_give_zeros ? inputs[1].tensor.integers() : Shape{};
    Shape inside;
    for (std::int64_t& place : places) {
        inside.push_back(place >= -source.sizes[axis] && place < source.sizes[axis] ? 1 : 0);
        place *= inside.back();
    }
    if (std::ranges::count(inside, 0) == 0) {
        outputs[0].tensor = gathered(inputs[1].tensor);
        return;
    }
    const TensorRef zeros = outputs[0].tensor = filled(outputs[0].type, shape, 0);
    if (source.sizes[axis] == 0) return;
    const std::vector<TensorRef> operands = {
        spread(TensorRef::from_integers(ElementType::boolean, inputs[1].shape(), inside)),
        gathered(TensorRef::from_integers(ElementType::i64, inputs[1].shape(), places)), zeros};
    Expression choice = operands_for(operands);
    choice.apply(ScalarOp::select, {0, 1, 2}, zeros.view.type);
    outputs[0].tensor = compute(lowering, choice, operands);
}

Shape Gather::known_sizes(const Values& inputs) const {
    if (!inputs[1].has_data()) return {};
    const Shape sizes = inputs[0].sizes();
    Shape chosen;
    for (std::int64_t index : inputs[1].tensor.integers()) {
        if (index < 0) index += std::ssize(sizes);
        chosen.push_back(index >= 0 && index < std::ssize(sizes) ? sizes[index] : dynamic_dim);
    }
    return chosen;
}

}  // namespace keel
