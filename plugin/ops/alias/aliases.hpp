// For a host whose tensors are views of one another.
#pragma once

#include "graph/operation.hpp"

namespace keel {

/// Any strided view of its input's elements, taken in their order. An input of u8 is bytes, and can be seen as any
/// type. Other integers can be seen as those of the same width.
class Alias : public Operation {
public:
    explicit Alias(TensorView seen) : view(std::move(seen)) {}

    ElementType output_type(std::size_t /*output*/, const Values& /*inputs*/) const override { return view.type; }
    std::vector<Shape> output_shapes(const Values& /*inputs*/) const override { return {view.sizes}; }
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;
    bool only_moves_data() const override { return true; }

    TensorView view;
};

TensorRef dense_copy(Lowering& lowering, const TensorRef& tensor);

/// What an Alias gives. It copies `whole` only where that is not dense, and strides cannot express the view.
TensorRef part_of(Lowering& lowering, TensorRef whole, const TensorView& view);

}  // namespace keel
