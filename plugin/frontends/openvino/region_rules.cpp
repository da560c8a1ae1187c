// Layers that sample an image where their other inputs say.
#include "base/errors.hpp"
#include "frontends/openvino/layer.hpp"
#include "ops/regions/deformable_convolution.hpp"
#include "ops/regions/region_pool.hpp"

namespace keel {
namespace {

using enum Takes;

constexpr std::int64_t most_channels = std::numeric_limits<std::int32_t>::max();

Bins read_bins(const Layer& layer, const std::string& rows, const std::string& columns, std::int64_t most = most_bins) {
    return {layer.integer_within(rows, 1, most, 1), layer.integer_within(columns, 1, most, 1)};
}

AlignAttributes read_align(const Layer& layer) {
    return {.bins = read_bins(layer, "pooled_h", "pooled_w"),
            .points = layer.integer_within("sampling_ratio", 0, densest_lattice),
            .scale = layer.single("spatial_scale"),
            .ends_at_minus_one = true};
}

OperationPtr read_roi_align(const Layer& layer) {
    AlignAttributes attributes = read_align(layer);
    attributes.is_rectified = layer.choice("mode", {"avg", "max"}) == "max";
    if (attributes.is_rectified) attributes.pooling = RegionPooling::maximum;
    const std::string mode = layer.choice("aligned_mode", {"asymmetric", "half_pixel_for_nn", "half_pixel"});
    attributes.has_least_size = mode == "asymmetric";
    attributes.shift_before = mode == "half_pixel" ? 0.5F : 0;
    attributes.shift_after = mode == "asymmetric" ? 0 : -0.5F;
    return make_region_align(attributes);
}

OperationPtr read_rotated_align(const Layer& layer) {
    AlignAttributes attributes = read_align(layer);
    attributes.shift_after = -0.5F;
    attributes.turn = layer.flag("clockwise_mode", false) ? 1 : -1;
    return make_region_align(attributes);
}

OperationPtr read_pyramid_align(const Layer& layer) {
    std::vector<float> scales;
    for (const std::int64_t stride : layer.integers("pyramid_scales")) {
        if (stride < 1) refuse("attribute pyramid_scales holds {}, which is not positive", stride);
        scales.push_back(1 / static_cast<float>(stride));
    }
    return make_pyramid_align({.bins = read_bins(layer, "output_size", "output_size"),
                               .points = layer.integer_within("sampling_ratio", 0, densest_lattice),
                               .shift_after = layer.flag("aligned", false) ? -0.5F : 0,
                               .has_least_size = true},
                              scales);
}

OperationPtr read_roi_pooling(const Layer& layer) {
    const Bins bins = read_bins(layer, "pooled_h", "pooled_w");
    for (const char* name : {"output_size", "output_roi"}) {
        if (layer.attributes.contains(name) && layer.integers(name) != Shape{bins.rows, bins.columns})
            refuse("attribute {} differs from pooled_h and pooled_w", name);
    }
    return make_region_pool({.method = layer.enumerator<BinMethod>("method", {"max", "bilinear"}),
                             .bins = bins,
                             .scale = layer.single("spatial_scale"),
                             .ends_at_minus_one = true});
}

RegionPoolAttributes read_sensitive_pool(const Layer& layer, BinMethod method) {
    RegionPoolAttributes attributes{.method = method,
                                    .bins = read_bins(layer, "group_size", "group_size"),
                                    .channels = layer.integer_within("output_dim", 1, most_channels),
                                    .scale = layer.single("spatial_scale"),
                                    .ends_at_minus_one = true};
    for (const char* name : {"spatial_bins_y", "spatial_bins_x"}) layer.ignore(name);
    if (method != BinMethod::mean_pixel)
        attributes.parts = read_bins(layer, "spatial_bins_y", "spatial_bins_x", densest_lattice);
    return attributes;
}

OperationPtr read_psroi_pooling(const Layer& layer) {
    const bool is_mean = layer.choice("mode", {"average", "bilinear"}) == "average";
    return make_region_pool(read_sensitive_pool(layer, is_mean ? BinMethod::mean_pixel : BinMethod::point_in_parts));
}

OperationPtr read_deformable_pooling(const Layer& layer) {
    layer.choice("mode", {"bilinear_deformable"});
    RegionPoolAttributes attributes = read_sensitive_pool(layer, BinMethod::deformable);
    attributes.shift_cells = layer.integer_within("part_size", 1, most_bins, 1);
    attributes.shift_scale = layer.single("trans_std", 1);
    return make_region_pool(attributes);
}

OperationPtr read_deformable_convolution(const Layer& layer) {
    return make_deformable_convolution(read_window(layer),
                                       {.groups = layer.integer_within("group", 1, most_channels, 1),
                                        .offset_groups = layer.integer_within("deformable_group", 1, most_channels, 1),
                                        .pads_with_zeros = layer.flag("bilinear_interpolation_pad", false)});
}

}  // namespace

void add_region_rules(LayerRules& rules) {
    rules["ROIAlign"] = {{floats, floats, integers}, read_roi_align, 3};
    rules["ROIAlignRotated"] = {{floats, floats, integers}, read_rotated_align, 15};
    rules["ExperimentalDetectronROIFeatureExtractor"] = {{floats, floats, optionally, more}, read_pyramid_align, 6};
    rules["ROIPooling"] = {{floats, floats}, read_roi_pooling};
    rules["PSROIPooling"] = {{floats, floats}, read_psroi_pooling};
    rules["DeformablePSROIPooling"] = {{floats, floats, optionally, floats}, read_deformable_pooling};
    rules["DeformableConvolution"] = {{floats, floats, floats, optionally, floats}, read_deformable_convolution};
}

}  // namespace keel
