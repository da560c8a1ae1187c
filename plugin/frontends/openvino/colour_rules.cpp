// Layers that convert between RGB and YUV.
#include "frontends/openvino/layer.hpp"
#include "ops/colour/colour.hpp"

namespace keel {
namespace {

void require_levels(const Layer& layer) {
    if (layer.input_types[0] != ElementType::u8) layer.require_float(0);
}

template <Chroma chroma, bool is_bgr>
OperationPtr to_rgb(const Layer& layer) {
    require_levels(layer);
    return make_yuv_to_rgb(chroma, is_bgr);
}

template <bool is_bgr>
OperationPtr to_yuv(const Layer& layer) {
    require_levels(layer);
    return make_rgb_to_yuv(is_bgr, layer.flag("single_plane", true));
}

}  // namespace

void add_colour_rules(LayerRules& rules) {
    using enum Takes;
    const Signature planes = {any, optionally, alike, alike};
    rules["NV12toRGB"] = {planes, to_rgb<Chroma::paired, false>, 8};
    rules["NV12toBGR"] = {planes, to_rgb<Chroma::paired, true>, 8};
    rules["I420toRGB"] = {planes, to_rgb<Chroma::planar, false>, 8};
    rules["I420toBGR"] = {planes, to_rgb<Chroma::planar, true>, 8};
    rules["RGBtoNV12"] = {{any}, to_yuv<false>, 17};
    rules["BGRtoNV12"] = {{any}, to_yuv<true>, 17};
}

}  // namespace keel
