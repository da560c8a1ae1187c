// Operations for a host whose tensors are views of one another, and which writes in place.
#pragma once

#include <functional>

#include "graph/operation.hpp"

namespace keel {

/// Any strided view of its input's elements, taken in their order. An input of u8 is bytes, and can be seen as any
/// type.
class Alias : public Operation {
public:
    explicit Alias(TensorView view) : view_(std::move(view)) {}

    ElementType output_type(std::size_t /*output*/, const Values& /*inputs*/) const override { return view_.type; }
    std::vector<Shape> output_shapes(const Values& /*inputs*/) const override { return {view_.sizes}; }
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;
    bool only_moves_data() const override { return true; }

private:
    TensorView view_;
};

/// Writes a part of its first input in place, and gives the whole. `write` is given the inputs after the first.
/// The last of those only order it after the nodes that read what it overwrites, and keep them from fusing past it.
class Store : public Operation {
public:
    using Write = std::function<void(Lowering&, const std::vector<TensorRef>& inputs, const TensorRef& place)>;

    Store(TensorView place, Write write) : place_(std::move(place)), write_(std::move(write)) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override { return {inputs[0].shape()}; }
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;
    bool writes_state() const override { return true; }
    bool rounds_output() const override { return false; }

private:
    TensorView place_;
    Write write_;
};

/// An operation of a fixed shape that no pass looks into.
class Recipe : public Operation {
public:
    using Make = std::function<TensorRef(Lowering&, const std::vector<TensorRef>& inputs)>;

    Recipe(ElementType type, Shape shape, Make make) : type_(type), shape_(std::move(shape)), make_(std::move(make)) {}

    ElementType output_type(std::size_t /*output*/, const Values& /*inputs*/) const override { return type_; }
    std::vector<Shape> output_shapes(const Values& /*inputs*/) const override { return {shape_}; }
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

private:
    ElementType type_;
    Shape shape_;
    Make make_;
};

}  // namespace keel
