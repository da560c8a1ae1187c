// Copies between any stored types, blocks included: into a new tensor, or in place.
#pragma once

#include "graph/operation.hpp"

namespace keel {

/// Its input's elements in order, in another type and shape. It gives blocks and 8-bit floats as their bytes.
class Copy : public Operation {
public:
    Copy(ElementType type, Shape shape) : type_(type), shape_(std::move(shape)) {}

    ElementType output_type(std::size_t /*output*/, const Values& /*inputs*/) const override { return stored().type; }
    std::vector<Shape> output_shapes(const Values& /*inputs*/) const override { return {stored().sizes}; }
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

private:
    TensorView stored() const;

    ElementType type_;
    Shape shape_;
};

/// Of a table [..., rows, L], the row that each of the indices [..., count] names. Every float type gives f32.
class TakeRows : public Operation {
public:
    ElementType output_type(std::size_t output, const Values& inputs) const override;
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;
};

/// Copies its second input to `place`, a view of its first as an Alias takes it, and gives the first.
/// Any further inputs are the nodes that read what it overwrites. They keep it after those nodes.
class Store : public Operation {
public:
    explicit Store(TensorView view) : place(std::move(view)) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override { return {inputs[0].shape()}; }
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;
    bool writes_state() const override { return true; }
    bool rounds_output() const override { return false; }

    TensorView place;

private:
    virtual void write(Lowering& lowering, const Values& inputs, const TensorRef& target) const;
};

/// Writes rows [A, B, count, L] to those of `place` [A, B, rows, L] that its third input [A, B, count] names.
/// The rows may be cut into heads, as [A, B, count, heads, L / heads].
class StoreRows : public Store {
public:
    using Store::Store;

    /// Where there is one, the last two inputs are cos and sin, in the rows' shape. They rotate each head.
    Pairing pairing = Pairing::none;

private:
    void write(Lowering& lowering, const Values& inputs, const TensorRef& target) const override;
};

/// One operand, converted to `to`.
Expression conversion(ElementType from, ElementType to);

/// Rows of blocks or of 8-bit floats, as rows of u8. A view of any other type stays as it is.
TensorView as_stored(TensorView view);

/// Dense rows, of blocks too.
TensorView dense_rows(ElementType type, const Shape& shape);

}  // namespace keel
