// TopK, which is also how a model spells an argmax or a sort.
#pragma once

#include <algorithm>
#include <limits>

#include "base/errors.hpp"
#include "ops/steps.hpp"

namespace keel {

struct TopKAttributes {
    std::int64_t axis = -1;
    bool smallest_first = false;
    bool by_index = false;  ///< whether the k results are in the order of their indices
    ElementType index_type = ElementType::i32;
    bool gives_values = true;  ///< otherwise the indices are its only output
};

/// The inputs are the data and k. The outputs are the values and their indices, in a stable order.
class TopK : public Operation {
public:
    explicit TopK(const TopKAttributes& params) : params_(params) {}

    const TopKAttributes& params() const { return params_; }

    ElementType output_type(std::size_t output, const Values& inputs) const override {
        return output == 0 && params_.gives_values ? inputs[0].type : params_.index_type;
    }
    bool reads_on_host(std::size_t input) const override { return input == 1; }
    bool only_moves_data() const override { return true; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        Shape shape = inputs[0].shape();
        std::int64_t& size = shape[normalise_axis(params_.axis, shape.size())];
        if (params_.index_type == ElementType::i32 && size > std::numeric_limits<std::int32_t>::max())
            refuse("i32 cannot index an axis of size {}", size);
        const std::int64_t wanted = inputs[1].has_data() ? inputs[1].integer() : dynamic_dim;
        if (inputs[1].has_data() && wanted < 0) refuse("k is {}, and cannot be negative", wanted);
        size = size == dynamic_dim || wanted == dynamic_dim ? dynamic_dim : std::min(size, wanted);
        return std::vector(params_.gives_values ? 2 : 1, shape);
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const std::size_t axis = normalise_axis(params_.axis, inputs[0].rank());
        const Shape& shape = outputs[0].shape();
        const auto rank = [&](const TensorRef& values, bool smallest_first) {
            TensorRef indices = lowering.allocate(params_.index_type, shape);
            lowering.emit({.params = ranking_params(shape[axis], {.smallest_first = smallest_first})},
                          {values.viewed(values.view.with_axis_last(axis))},
                          indices.viewed(indices.view.with_axis_last(axis)));
            return indices;
        };
        TensorRef indices = rank(inputs[0].tensor, params_.smallest_first);
        if (params_.by_index && shape[axis] > 1)
            indices = gather_elements(lowering, indices, axis, rank(indices, true));
        if (params_.gives_values) outputs[0].tensor = gather_elements(lowering, inputs[0].tensor, axis, indices);
        outputs.back().tensor = indices;
    }

private:
    TopKAttributes params_;
};

}  // namespace keel
