// Operations that change only the view of their first input.
#pragma once

#include "frontends/openvino/layer.hpp"

namespace keel {

/// Its other inputs are integers that say how.
class ViewOperation : public Operation {
public:
    explicit ViewOperation(const Layer& layer) {
        for (std::size_t input = 1; input < layer.input_types.size(); ++input) layer.require_integer(input);
    }
    bool reads_on_host(std::size_t input) const override { return input > 0; }
    bool only_moves_data() const override { return true; }

    /// Whether each output is a part of the input, so that lowering it reads no element.
    virtual bool takes_parts() const { return false; }
};

/// Keeps the order of the elements: Reshape, Squeeze, Unsqueeze and Identity.
class Reshaping : public ViewOperation {
public:
    using ViewOperation::ViewOperation;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        outputs[0].tensor = lowering.reshape(inputs[0].tensor, outputs[0].shape());
    }
};

class Transpose : public ViewOperation {
public:
    using ViewOperation::ViewOperation;
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

    static Shape order(const Values& inputs);
};

class Broadcast : public ViewOperation {
public:
    explicit Broadcast(const Layer& layer);
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

    /// Whether it lines the axes up from the last, as an element-wise op does.
    bool aligns_last_axes() const { return mode_ != "explicit"; }

private:
    std::string mode_;
};

/// A size for each element of a 1-D input: dynamic, unless it is known already.
Shape dynamic_shape_from(const Value& sizes);

}  // namespace keel
