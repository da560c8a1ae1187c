#pragma once

#include "frontends/openvino/layer.hpp"

namespace keel {

/// Shapes and their parts are never longer than this.
inline constexpr std::int64_t longest_shape = 16;

/// Reads no element of its input, so it is where shape arithmetic on the host starts.
class ShapeOf : public Operation {
public:
    explicit ShapeOf(const Layer& layer);

    ElementType output_type(const Values& /*inputs*/) const override { return type_; }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

private:
    ElementType type_;
};

}  // namespace keel
