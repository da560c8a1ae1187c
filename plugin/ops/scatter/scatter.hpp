// Operations that give their data with some elements updated. Updates are made in the order of their indices' places.
#pragma once

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "ops/steps.hpp"

namespace keel {

enum class ScatterReduction { none, sum, sub, prod, min, max, mean };

/// Inputs 0 to 2 are the data, the indices and the updates. A fourth is the axis.
class Scatter : public Operation {
public:
    /// `type` is that of the data and of the updates.
    Scatter(ScatterReduction reduction, ElementType type) : reduction_(reduction), join_(join_for(reduction, type)) {}

    bool reads_on_host(std::size_t input) const override { return input == 3; }
    bool only_moves_data() const override { return !join_; }
    bool rounds_output() const override { return false; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const bool is_known =
            inputs[1].known_shape && inputs[2].known_shape && (inputs.size() < 4 || inputs[3].has_data());
        if (is_known && !fits(inputs)) {
            refuse("indices of shape {} and updates of shape {} do not fit data of shape {}",
                   shape_text(inputs[1].shape()), shape_text(inputs[2].shape()), shape_text(inputs[0].shape()));
        }
        return {inputs[0].shape()};
    }

protected:
    using Join = std::optional<ScalarOp>;

    /// A mean is a sum until it is divided.
    static Join join_for(ScatterReduction reduction, ElementType type) {
        const bool is_truth = type == ElementType::boolean;
        if (reduction == ScatterReduction::none) return std::nullopt;
        if (reduction == ScatterReduction::min) return ScalarOp::minimum;
        if (reduction == ScatterReduction::max) return ScalarOp::maximum;
        if (reduction == ScatterReduction::prod) return ScalarOp::multiply;
        if (reduction == ScatterReduction::sub) return is_truth ? ScalarOp::logical_xor : ScalarOp::subtract;
        if (reduction == ScatterReduction::mean && is_truth) refuse("booleans have no mean");
        return is_truth ? ScalarOp::logical_or : ScalarOp::add;
    }

    /// The updates of a scatter along one axis. The indices broadcast to them.
    struct Updates {
        std::size_t axis = 0;
        TensorRef indices;
        TensorRef values;
        Join join;
    };

    static TensorRef scattered(Lowering& lowering, const TensorRef& data, const Updates& updates) {
        const KernelDesc op{.params = ScatterParams{.join = updates.join}};
        if (data.view.sizes[updates.axis] == 0 && updates.values.view.count() != 0) refuse("{}", index_error(0));
        const auto as_rows = [&](const TensorRef& tensor) {
            return tensor.viewed(tensor.view.with_axis_last(updates.axis));
        };
        TensorRef output = lowering.allocate(storage_type(data.view.type), data.view.sizes);
        lowering.emit(
            op,
            {as_rows(data), as_rows(broadcast(updates.indices, updates.values.view.sizes)), as_rows(updates.values)},
            as_rows(output));
        return output;
    }

    virtual bool fits(const Values& inputs) const = 0;
    static std::size_t axis_of(const Values& inputs) { return normalise_axis(inputs[3].integer(), inputs[0].rank()); }

    ScatterReduction reduction_;
    Join join_;
};

/// Each index names a slice along one axis.
class ScatterUpdate : public Scatter {
public:
    explicit ScatterUpdate(ElementType type) : Scatter(ScatterReduction::none, type) {}

    bool fits(const Values& inputs) const override {
        const Shape& data = inputs[0].shape();
        const std::size_t axis = axis_of(inputs);
        return shapes_agree(inputs[2].shape(), joined({sizes_between(data, 0, axis), inputs[1].shape(),
                                                       sizes_between(data, axis + 1, data.size())}));
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const std::size_t axis = axis_of(inputs);
        Shape shape = inputs[0].shape();
        shape[axis] = element_count(inputs[1].shape());
        const TensorRef indices = along_axis(lowering.reshape(inputs[1].tensor, {shape[axis]}), axis, shape.size());
        outputs[0].tensor =
            scattered(lowering, inputs[0].tensor, {axis, indices, lowering.reshape(inputs[2].tensor, shape)});
    }
};

/// Each tuple of indices names a slice of the leading axes.
class ScatterNdUpdate : public Scatter {
public:
    /// It takes no mean.
    using Scatter::Scatter;

    bool fits(const Values& inputs) const override {
        const Shape& data = inputs[0].shape();
        const Shape& indices = inputs[1].shape();
        if (indices.empty() || indices.back() > std::ssize(data)) return false;
        if (indices.back() == dynamic_dim) return true;
        const Shape wanted = joined({sizes_between(indices, 0, indices.size() - 1),
                                     sizes_between(data, static_cast<std::size_t>(indices.back()), data.size())});
        return shapes_agree(inputs[2].shape(), wanted) || (wanted.empty() && shapes_agree(inputs[2].shape(), {1}));
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const Shape& shape = inputs[0].shape();
        const auto depth = static_cast<std::size_t>(inputs[1].shape().back());
        const Shape indexed = sizes_between(shape, 0, depth);
        const Shape slice = sizes_between(shape, depth, shape.size());
        const TensorRef places = join_indices(lowering, inputs[1].tensor, indexed);
        const std::int64_t count = places.view.count();
        const Updates updates{.indices = along_axis(lowering.reshape(places, {count}), 0, slice.size() + 1),
                              .values = lowering.reshape(inputs[2].tensor, joined({{count}, slice})),
                              .join = join_};
        const TensorRef slices = lowering.reshape(inputs[0].tensor, joined({{element_count(indexed)}, slice}));
        outputs[0].tensor = lowering.reshape(scattered(lowering, slices, updates), shape);
    }
};

/// Each index names one element along an axis.
class ScatterElementsUpdate : public Scatter {
public:
    ScatterElementsUpdate(ScatterReduction reduction, ElementType type, bool joins_data)
        : Scatter(reduction, type), joins_data_(joins_data) {}

    bool fits(const Values& inputs) const override {
        const Shape& data = inputs[0].shape();
        const Shape& indices = inputs[1].shape();
        if (indices.size() != data.size() || !shapes_agree(indices, inputs[2].shape())) return false;
        for (std::size_t axis = 0; axis < data.size(); ++axis) {
            if (axis != axis_of(inputs) && data[axis] != dynamic_dim && indices[axis] > data[axis]) return false;
        }
        return true;
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const Updates updates{axis_of(inputs), inputs[1].tensor, inputs[2].tensor, join_};
        Shape reached = inputs[1].shape();
        reached[updates.axis] = inputs[0].shape()[updates.axis];
        const auto corner = [&](TensorRef tensor) {
            tensor.view.sizes = reached;
            return tensor;
        };
        outputs[0].tensor = updated(lowering, corner(inputs[0].tensor), updates);
        if (reached == inputs[0].shape()) return;

        const TensorRef whole = lowering.allocate_for(outputs[0]);
        lowering.copy(inputs[0].tensor, whole);
        lowering.copy(outputs[0].tensor, corner(whole));
        outputs[0].tensor = whole;
    }

private:
    TensorRef updated(Lowering& lowering, TensorRef data, const Updates& updates) const {
        const ElementType type = storage_type(data.view.type);
        const auto all_of = [&](ElementType held, float value, Join join) {
            return Updates{updates.axis, updates.indices, filled(held, updates.values.view.sizes, value), join};
        };
        if (join_ && !joins_data_) data = scattered(lowering, data, all_of(type, neutral(type), std::nullopt));
        TensorRef totals = scattered(lowering, data, updates);
        if (reduction_ != ScatterReduction::mean) return totals;

        // A narrow type could not count the updates.
        const ElementType counter = is_float(type) ? type : ElementType::i64;
        const TensorRef counts = scattered(lowering, filled(counter, data.view.sizes, joins_data_ ? 1 : 0),
                                           all_of(counter, 1, ScalarOp::add));
        Expression mean = operands_for({totals, counts});
        const int one = add_literal(mean, counter, 1);
        mean.apply(is_float(type) ? ScalarOp::divide : ScalarOp::floor_divide,
                   {0, mean.apply(ScalarOp::maximum, {1, one}, counter)}, type);
        return compute(lowering, mean, {totals, counts});
    }

    float neutral(ElementType type) const {
        return neutral_value(reduction_ == ScatterReduction::prod  ? Reduction::product
                             : reduction_ == ScatterReduction::min ? Reduction::minimum
                             : reduction_ == ScatterReduction::max ? Reduction::maximum
                                                                   : Reduction::sum,
                             type);
    }

    bool joins_data_;  ///< whether an element that is updated counts its old value
};

}  // namespace keel
