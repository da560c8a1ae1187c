#include "ops/pooling/pooling.hpp"

#include <algorithm>

#include "base/elements.hpp"
#include "base/errors.hpp"

namespace keel {
namespace {

constexpr int first_opset_with_indices = 8;

Rounding read_rounding(const Layer& layer) {
    const std::string text = layer.choice("rounding_type", {"floor", "ceil", "ceil_torch"});
    return text == "floor" ? Rounding::floor : text == "ceil" ? Rounding::ceil : Rounding::ceil_torch;
}

}  // namespace

Pool::Pool(const Layer& layer, Pooling pooling)
    : gives_indices(pooling == Pooling::maximum && layer.opset >= first_opset_with_indices && layer.output_count > 1),
      pooling_(pooling),
      window_(layer),
      taps_(per_axis(layer, "kernel", window_.rank(), 1, std::nullopt)),
      rounding_(read_rounding(layer)),
      index_type_(layer.element_type("index_element_type", ElementType::i64)),
      index_axis_(layer.integer("axis", 0)) {
    // Old converters write it on both poolings. Padding is never a maximum.
    if (pooling == Pooling::maximum) layer.ignore("exclude-pad");
    if (pooling != Pooling::maximum || !is_integer(layer.input_types[0])) layer.require_float(0);
    if (index_type_ != ElementType::i32 && index_type_ != ElementType::i64)
        refuse("attribute index_element_type is {}, and Keel takes i32 or i64", to_string(index_type_));
    normalise_axis(index_axis_, window_.rank() + 2);
    for (std::size_t i = 0; i < window_.rank(); ++i) {
        const WindowAxis axis = window_.stated(i, taps_[i]);
        if (axis.pad_begin < 0 || axis.pad_end < 0) refuse("axis {} has a negative pad", i + 2);
    }
}

std::vector<Shape> Pool::output_shapes(const Values& inputs) const {
    Shape shape = inputs[0].shape();
    window_.require_image(shape);
    for (std::size_t i = 0; i < window_.rank(); ++i)
        shape[i + 2] = window_.output_size(i, taps_[i], shape[i + 2], rounding_);
    return std::vector(gives_indices ? 2 : 1, shape);
}

Shape Pool::index_strides(const TensorView& input) const {
    TensorView indices = TensorView::dense(index_type_, input.sizes);
    std::fill_n(indices.strides.begin(), normalise_axis(index_axis_, input.rank()), 0);
    return as_image(indices).strides;
}

void Pool::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const TensorRef& input = inputs[0].tensor;
    PoolingParams params{.pooling = pooling_};
    WindowParams& window = params.window;
    for (std::size_t i = 0; i < window_.rank(); ++i)
        window.axes[image_axes - window_.rank() + i] = window_.over(i, taps_[i], input.view.sizes[i + 2]);
    // As in OpenVINO, what a rounded-up window reaches past the input counts as padding only where there are pads.
    const auto is_padded = [](const WindowAxis& axis) { return axis.pad_begin + axis.pad_end > 0; };
    if (pooling_ == Pooling::mean_with_pads && std::ranges::none_of(window.axes, is_padded))
        params.pooling = Pooling::mean;
    const auto pool_into = [&](Value& output) {
        output.tensor = allocate_channels_last(lowering, storage_type(output.type), output.shape());
        lowering.emit({.params = params}, {as_image(input)}, as_image(output.tensor));
    };
    pool_into(outputs[0]);
    if (!gives_indices) return;
    params.pooling = Pooling::index_of_maximum;
    std::ranges::copy(index_strides(input.view), params.index_strides.begin());
    pool_into(outputs[1]);
}

void add_pooling_rules(LayerRules& rules) {
    rules["MaxPool"] = {1, 1, [](const Layer& layer) { return std::make_shared<Pool>(layer, Pooling::maximum); }};
    rules["AvgPool"] = {1, 1, [](const Layer& layer) {
                            const bool excludes = layer.flag("exclude-pad", layer.flag("exclude_pad", false));
                            return std::make_shared<Pool>(layer, excludes ? Pooling::mean : Pooling::mean_with_pads);
                        }};
}

}  // namespace keel
