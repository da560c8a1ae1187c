// Ops that suppress boxes, or sample an image where their other inputs say.
#include "frontends/onnx/layers.hpp"
#include "frontends/onnx/rules.hpp"
#include "ops/regions/deformable_convolution.hpp"
#include "ops/regions/region_pool.hpp"
#include "ops/steps.hpp"
#include "ops/suppression/nms.hpp"

namespace keel::onnx {
namespace {

using enum ElementType;

std::int64_t within(std::string_view name, std::int64_t value, std::int64_t least, std::int64_t most) {
    if (value < least || value > most)
        refuse("attribute {} holds {}, which is not from {} to {}", name, value, least, most);
    return value;
}

std::int64_t count_of(Call& call, const std::string& name, std::int64_t least, std::int64_t most) {
    return within(name, call.integer(name, least), least, most);
}

ValueId suppression(Call& call) {
    ValueIds inputs = {call.typed_input(0, f32), call.typed_input(1, f32),
                       call.has_input(2) ? call.integer_input(2) : index(call, 0),
                       call.has_input(3) ? call.typed_input(3, f32) : number(call, f32, 0)};
    if (call.has_input(4)) inputs.push_back(call.typed_input(4, f32));
    if (call.is_constant(inputs[3]) && call.folded(inputs[3]).view.count() == 1) {
        const float threshold = call.folded(inputs[3]).floats()[0];
        if (!(threshold >= 0 && threshold <= 1)) refuse("its iou_threshold is {}, which is not from 0 to 1", threshold);
    }
    return call.add(make_nms({.form = static_cast<BoxForm>(count_of(call, "center_point_box", 0, 1))}), inputs);
}

ValueId roi_align(Call& call) {
    const std::string name = "coordinate_transformation_mode";
    const bool is_centred =
        (call.opset >= 16 || call.has(name)) && call.choice(name, {"half_pixel", "output_half_pixel"}) == "half_pixel";
    const AlignAttributes attributes{
        .bins = {count_of(call, "output_height", 1, most_bins), count_of(call, "output_width", 1, most_bins)},
        .points = count_of(call, "sampling_ratio", 0, densest_lattice),
        .pooling = call.choice("mode", {"avg", "max"}) == "avg" ? RegionPooling::mean : RegionPooling::maximum_of_taps,
        .scale = call.real("spatial_scale", 1),
        .shift_after = is_centred ? -0.5F : 0,
        .has_least_size = !is_centred};
    return call.add(make_region_align(attributes), {call.float_input(0), call.float_input(1), call.integer_input(2)});
}

ValueId max_roi_pool(Call& call) {
    const Shape bins = call.integers("pooled_shape");
    if (bins.size() != 2) refuse("attribute pooled_shape has {} values, and must have 2", bins.size());
    for (const std::int64_t count : bins) within("pooled_shape", count, 1, most_bins);
    return call.add(make_region_pool({.bins = {bins[0], bins[1]}, .scale = call.real("spatial_scale", 1)}),
                    {call.float_input(0), call.float_input(1)});
}

ValueId deformable_convolution(Call& call) {
    const ValueId image = call.float_input(0);
    ValueIds inputs = {image, call.input_like(2, image), call.input_like(1, image)};
    if (call.has_input(4)) inputs.push_back(call.input_like(4, image));
    constexpr std::int64_t most = std::numeric_limits<std::int32_t>::max();
    const DeformableAttributes attributes{.groups = count_of(call, "group", 1, most),
                                          .offset_groups = count_of(call, "offset_group", 1, most)};
    const ValueId result =
        call.add(make_deformable_convolution(window_of_filters(call, inputs[2]), attributes), inputs);
    if (!call.has_input(3)) return result;
    const ValueId bias = call.input_like(3, image);
    if (!shapes_agree(call.shape(bias), {call.shape(inputs[2])[0]}))
        refuse("its bias has shape {}, for {} channels", shape_text(call.shape(bias)), call.shape(inputs[2])[0]);
    return apply(call, ScalarOp::add, {result, along_channels(call, bias, 4)});
}

}  // namespace

void add_detection_rules(Rules& rules) {
    rules["NonMaxSuppression"] = giving(suppression, 10);
    rules["RoiAlign"] = giving(roi_align, 10);
    rules["MaxRoiPool"] = giving(max_roi_pool);
    rules["DeformConv"] = giving(deformable_convolution, 19);
}

}  // namespace keel::onnx
