// Layers that cut a tensor into blocks or patches, or put parts into one.
#include "base/errors.hpp"
#include "frontends/openvino/layer.hpp"
#include "ops/rearrange/patches.hpp"

namespace keel {
namespace {

using enum Takes;

/// One number for the height, and one for the width. A list that is missing repeats `least`.
Shape pair_of(const Layer& layer, const std::string& name, std::int64_t least) {
    constexpr std::int64_t most = WindowAttributes::largest_attribute;
    Shape pair = layer.attributes.contains(name) ? layer.integers(name) : Shape(2, least);
    if (pair.size() != 2 || std::ranges::min(pair) < least || std::ranges::max(pair) > most)
        refuse("attribute {} is '{}', which is not two numbers from {} to {}", name, layer.text(name), least, most);
    return pair;
}

OperationPtr read_image_patches(const Layer& layer) {
    const std::string mode = layer.choice("auto_pad", {"valid", "same_upper", "same_lower"});
    const AutoPad pad = mode == "valid"        ? AutoPad::valid
                        : mode == "same_upper" ? AutoPad::same_upper
                                               : AutoPad::same_lower;
    const Shape strides = pair_of(layer, "strides", 1);
    const Shape rates = pair_of(layer, "rates", 1);
    return make_image_patches({pad, {{1, strides[0], rates[0]}, {1, strides[1], rates[1]}}},
                              pair_of(layer, "sizes", 1));
}

OperationPtr read_col2im(const Layer& layer) {
    const Shape strides = pair_of(layer, "strides", 1);
    const Shape dilations = pair_of(layer, "dilations", 1);
    const Shape begins = pair_of(layer, "pads_begin", 0);
    const Shape ends = pair_of(layer, "pads_end", 0);
    return make_patches_to_image(
        {AutoPad::none,
         {{1, strides[0], dilations[0], begins[0], ends[0]}, {1, strides[1], dilations[1], begins[1], ends[1]}}});
}

}  // namespace

void add_patch_rules(LayerRules& rules) {
    rules["BatchToSpace"] = {{any, integers, integers, integers}, [](const Layer&) { return make_batch_blocks(true); }};
    rules["SpaceToBatch"] = {{any, integers, integers, integers},
                             [](const Layer&) { return make_batch_blocks(false); }};
    rules["ExtractImagePatches"] = {{any}, read_image_patches};
    rules["Col2Im"] = {{numbers, integers, integers}, read_col2im};
    rules["SliceScatter"] = {{any, alike, integers, integers, integers, optionally, integers},
                             [](const Layer&) { return make_slice_scatter(); }};
}

}  // namespace keel
