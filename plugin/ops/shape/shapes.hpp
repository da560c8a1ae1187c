#pragma once

#include "graph/operation.hpp"

namespace keel {

/// Shapes and their parts are never longer than this.
inline constexpr std::int64_t longest_shape = 16;

class ShapeOf : public Operation {
public:
    explicit ShapeOf(ElementType type) : type_(type) {}

    ElementType output_type(std::size_t /*output*/, const Values& /*inputs*/) const override { return type_; }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;
    bool reads_only_shapes() const override { return true; }
    Shape known_sizes(const Values& inputs) const override { return positive_or_dynamic(inputs[0].shape()); }

private:
    ElementType type_;
};

}  // namespace keel
