// Operations that go from indices to elements, or from elements to indices.
#pragma once

#include <algorithm>

#include "base/doubles.hpp"
#include "base/errors.hpp"
#include "base/limits.hpp"
#include "ops/steps.hpp"

namespace keel {

class GatherElements : public Operation {
public:
    explicit GatherElements(std::int64_t axis) : axis_(axis) {}

    bool only_moves_data() const override { return true; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const Shape& data = inputs[0].shape();
        const Shape& indices = inputs[1].shape();
        bool fits = data.size() == indices.size();
        for (std::size_t axis = 0; fits && axis < data.size(); ++axis) {
            fits =
                axis == normalise_axis(axis_, data.size()) || data[axis] == dynamic_dim || indices[axis] <= data[axis];
        }
        if (!fits) refuse("indices of shape {} do not fit data of shape {}", shape_text(indices), shape_text(data));
        return {indices};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        outputs[0].tensor =
            gather_elements(lowering, inputs[0].tensor, normalise_axis(axis_, inputs[0].rank()), inputs[1].tensor);
    }

private:
    std::int64_t axis_;
};

/// Each tuple of indices names a slice of the axes after the batch.
class GatherNd : public Operation {
public:
    /// With `joins_batch`, the axes of the batch become one in the output.
    GatherNd(std::int64_t batch_dims, bool joins_batch)
        : batch_(static_cast<std::size_t>(batch_dims)), joins_batch_(joins_batch) {
        if (batch_dims < 0) refuse("batch_dims is {}", batch_dims);
    }

    bool only_moves_data() const override { return true; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const Shape& data = inputs[0].shape();
        const Shape& indices = inputs[1].shape();
        if (batch_ >= std::min(data.size(), indices.size()) ||
            indices.back() > static_cast<std::int64_t>(data.size() - batch_) ||
            !shapes_agree(sizes_between(data, 0, batch_), sizes_between(indices, 0, batch_))) {
            refuse("indices of shape {} do not fit data of shape {} with batch_dims {}", shape_text(indices),
                   shape_text(data), batch_);
        }
        if (indices.back() == dynamic_dim) throw Undecided{};
        Shape batch = sizes_between(indices, 0, batch_);
        if (joins_batch_ && batch_ > 1) batch = {product_of(batch)};
        return {joined({batch, sizes_between(indices, batch_, indices.size() - 1),
                        sizes_between(data, batch_ + static_cast<std::size_t>(indices.back()), data.size())})};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const Shape& data = inputs[0].shape();
        const Shape& tuples = inputs[1].shape();
        const std::size_t end = batch_ + static_cast<std::size_t>(tuples.back());
        const Shape batch = sizes_between(data, 0, batch_);
        const Shape indexed = sizes_between(data, batch_, end);
        const Shape slice = sizes_between(data, end, data.size());
        const Shape count = {element_count(sizes_between(tuples, batch_, tuples.size() - 1))};

        const TensorRef slices = lowering.reshape(inputs[0].tensor, joined({batch, {element_count(indexed)}, slice}));
        const TensorRef places = lowering.reshape(join_indices(lowering, inputs[1].tensor, indexed),
                                                  joined({batch, count, Shape(slice.size(), 1)}));
        outputs[0].tensor = lowering.reshape(
            gather_elements(lowering, slices, batch_, broadcast(places, joined({batch, count, slice}))),
            outputs[0].shape());
    }

private:
    std::size_t batch_;
    bool joins_batch_;
};

/// The inputs are the indices, the depth, and the values for on and off. An index past the depth turns nothing on.
class OneHot : public Operation {
public:
    OneHot(std::int64_t axis, bool counts_from_end) : axis_(axis), counts_from_end_(counts_from_end) {}

    ElementType output_type(std::size_t /*output*/, const Values& inputs) const override { return inputs[2].type; }
    bool reads_on_host(std::size_t input) const override { return input == 1; }
    bool only_moves_data() const override { return true; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        Shape shape = inputs[0].shape();
        const std::int64_t depth = inputs[1].has_data() ? inputs[1].integer() : dynamic_dim;
        if (inputs[1].has_data() && depth < 0) refuse("its depth is {}, and cannot be negative", depth);
        shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(normalise_axis(axis_, shape.size() + 1)), depth);
        return {shape};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        enum { index, place, on, off, depth };
        constexpr ElementType whole = ElementType::i64;
        constexpr ElementType truth = ElementType::boolean;
        const std::size_t rank = outputs[0].rank();
        const std::size_t axis = normalise_axis(axis_, rank);
        const std::int64_t size = outputs[0].shape()[axis];
        std::vector<TensorRef> tensors = {inputs[0].tensor.viewed(inputs[0].tensor.view.with_new_axis(axis)),
                                          along_axis(counting(size), axis, rank)};
        for (const Value& value : {inputs[on], inputs[off]}) {
            if (element_count(value.shape()) != 1)
                refuse("its values must be single numbers, and one has shape {}", shape_text(value.shape()));
            tensors.push_back(lowering.reshape(value.tensor, {}));
        }
        if (counts_from_end_) tensors.push_back(TensorRef::from_integers(whole, {}, {size}));

        Expression hot = operands_for(tensors);
        int is_on = hot.apply(ScalarOp::equal, {index, place}, truth);
        if (counts_from_end_) {
            const int from_end = hot.apply(ScalarOp::subtract, {place, depth}, whole);
            is_on =
                hot.apply(ScalarOp::logical_or, {is_on, hot.apply(ScalarOp::equal, {index, from_end}, truth)}, truth);
        }
        hot.apply(ScalarOp::select, {is_on, on, off}, hot.terms[on].type);
        outputs[0].tensor = compute(lowering, hot, tensors);
    }

private:
    std::int64_t axis_;
    bool counts_from_end_;
};

/// The elements decide the shape, so the host finds them.
class NonZero : public Operation {
public:
    explicit NonZero(ElementType index_type) : type_(index_type) {}

    ElementType output_type(std::size_t /*output*/, const Values& /*inputs*/) const override { return type_; }
    bool reads_on_host(std::size_t /*input*/) const override { return true; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        if (!inputs[0].has_data())
            return {{inputs[0].rank() == 0 ? dynamic_dim : std::ssize(inputs[0].shape()), dynamic_dim}};
        const std::int64_t count = std::ssize(places(inputs[0]));
        return {{inputs[0].rank() == 0 ? count : std::ssize(inputs[0].shape()), count}};
    }

    void lower(Lowering& /*lowering*/, const Values& inputs, Values& outputs) const override {
        const Shape found = places(inputs[0]);
        const TensorView dense = TensorView::dense(type_, inputs[0].shape());
        Shape indices;
        for (std::size_t axis = 0; axis < dense.rank(); ++axis) {
            for (const std::int64_t place : found) indices.push_back(place / dense.strides[axis] % dense.sizes[axis]);
        }
        outputs[0].tensor = TensorRef::from_integers(type_, outputs[0].shape(), indices);
    }

private:
    static Shape places(const Value& input) {
        limits::check_table_length(input.tensor.view.count());
        const TensorView& view = input.tensor.view;
        Shape found;
        for (std::int64_t place = 0, count = view.count(); place < count; ++place) {
            if (load_double(view.type, input.tensor.storage->host, view.block_offset(place, 0)) != 0)
                found.push_back(place);
        }
        return found;
    }

    ElementType type_;
};

}  // namespace keel
