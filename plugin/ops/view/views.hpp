// Operations that change only the view of their first input.
#pragma once

#include "graph/operation.hpp"

namespace keel {

/// Its other inputs are integers that say how.
class ViewOperation : public Operation {
public:
    bool reads_on_host(std::size_t input) const override { return input > 0; }
    bool only_moves_data() const override { return true; }

    /// Whether each output is a part of the input, so that lowering it reads no element.
    virtual bool takes_parts() const { return false; }
};

/// Keeps the order of the elements: Reshape, Squeeze, Unsqueeze and Identity.
class Reshaping : public ViewOperation {
public:
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        outputs[0].tensor = lowering.reshape(inputs[0].tensor, outputs[0].shape());
    }
    Shape known_sizes(const Values& inputs) const override { return inputs[0].sizes(); }
};

class Transpose : public ViewOperation {
public:
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

    static Shape order(const Values& inputs);
};

/// With `mapped`, a third input has the axis of the output for each axis of the input.
enum class BroadcastMode { numpy, bidirectional, mapped };

class Broadcast : public ViewOperation {
public:
    explicit Broadcast(BroadcastMode mode) : mode_(mode) {}
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

    /// Whether it lines the axes up from the last, as an element-wise op does.
    bool aligns_last_axes() const { return mode_ != BroadcastMode::mapped; }

private:
    BroadcastMode mode_;
};

/// A size for each element of a 1-D input: dynamic, unless it is known already.
Shape dynamic_shape_from(const Value& sizes);

}  // namespace keel
