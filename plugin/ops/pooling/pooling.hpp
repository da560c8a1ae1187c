#pragma once

#include "ops/windows.hpp"

namespace keel {

/// MaxPool and AvgPool.
class Pool : public Operation {
public:
    Pool(const Layer& layer, Pooling pooling);

    ElementType type_of_output(std::size_t output, const Values& inputs) const override {
        return output == 0 ? inputs[0].type : index_type_;
    }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

    bool gives_indices;

private:
    Shape index_strides(const TensorView& input) const;

    Pooling pooling_;
    WindowAttributes window_;
    Shape taps_;
    Rounding rounding_;
    ElementType index_type_;
    std::int64_t index_axis_;  ///< indices count the elements of the axes from this one on
};

}  // namespace keel
