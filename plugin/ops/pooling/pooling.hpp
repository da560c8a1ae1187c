#pragma once

#include "ops/windows.hpp"

namespace keel {

/// Whether a mean with pads counts what a rounded-up window reaches past them. OpenVINO does where there are pads.
enum class Overhang { counts_with_pads, counts, left_out };

struct PoolAttributes {
    Pooling pooling = Pooling::maximum;
    Shape taps;  ///< for each axis of the window
    Rounding rounding = Rounding::floor;
    ElementType index_type = ElementType::i64;
    std::int64_t index_axis = 0;  ///< indices count the elements of the axes from this one on
    Overhang overhang = Overhang::counts_with_pads;
};

/// A second output has the index of each maximum.
class Pool : public Operation {
public:
    Pool(WindowAttributes window, PoolAttributes params, bool with_indices);

    ElementType output_type(std::size_t output, const Values& inputs) const override {
        return output == 0 ? inputs[0].type : params_.index_type;
    }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

    /// Whether each output is the largest element of a window that holds more than padding.
    bool picks_elements() const;

    bool gives_indices;

private:
    Shape index_strides(const TensorView& input) const;

    WindowAttributes window_;
    PoolAttributes params_;
};

}  // namespace keel
