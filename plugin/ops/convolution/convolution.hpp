#pragma once

#include "ops/elementwise/elementwise.hpp"
#include "ops/windows.hpp"

namespace keel {

struct ConvolutionForm {
    bool is_grouped = false;  ///< the filters start with an axis of groups
    bool is_transposed = false;
    bool has_output_sizes = false;  ///< as the input after the filters
    Shape output_padding;           ///< for each axis of a transposed window
};

/// Plain, grouped and transposed. With `weights`, the filters are no input of the node.
class Convolution : public Fusable {
public:
    Convolution(WindowAttributes window, ConvolutionForm form) : window_(std::move(window)), form_(std::move(form)) {}

    std::shared_ptr<Fusable> clone() const override { return std::make_shared<Convolution>(*this); }
    bool takes_epilogue(const Values& /*inputs*/) const override { return true; }
    const Weights* packed_weights() const override { return weights.get(); }
    bool sums_products() const override { return true; }
    bool reads_on_host(std::size_t input) const override { return form_.has_output_sizes && input == sizes_input(); }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

    bool fits_filters(const Shape& shape) const { return shape.size() == filter_rank(); }

    /// The model's filters as [groups, output channels of one, taps..., input channels of one].
    TensorView by_column(const TensorView& filters) const;

    struct Geometry {
        WindowParams window;
        Shape shape;  ///< of the output, before the epilogue's operands broadcast it
    };
    Geometry geometry(const Values& inputs) const;
    bool is_transposed() const { return form_.is_transposed; }

    std::shared_ptr<const Weights> weights;
    Shape weights_shape;
    MatmulParams params;

private:
    std::size_t filter_rank() const { return window_.rank() + (form_.is_grouped ? 3 : 2); }
    std::size_t sizes_input() const { return weights ? 1 : 2; }
    void add_transposed_axis(Geometry& geometry, std::size_t axis, std::int64_t taps, const Values& inputs) const;

    WindowAttributes window_;
    ConvolutionForm form_;
};

/// The epilogue of a node with these inputs as a step of its own, for operands that broadcast the result.
void lower_epilogue(Lowering& lowering, Expression epilogue, const TensorRef& result, Values inputs, Values& outputs);

}  // namespace keel
