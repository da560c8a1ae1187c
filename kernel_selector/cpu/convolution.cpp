#include "kernel_selector/cpu/convolution.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/convolution_plan.hpp"

namespace keel {
namespace {

enum Axis : std::size_t { z, y, x };

// REACH in convolution_depthwise.cl, which unrolls it.
constexpr std::int64_t longest_reach = 64;
constexpr int panel_depth = 64;
// Of the pixels that a depthwise work-item reads, so that they stay in its second cache.
constexpr std::int64_t most_box_elements = 1 << 15;
constexpr std::int64_t least_box_lines = 4;
constexpr std::int64_t least_box_pixels = 28;
// With fewer, the sums of pixels and of filters cost more than the products that they save.
constexpr std::int64_t least_winograd_channels = 32;
constexpr std::int64_t least_winograd_blocks = 12;

/// Output blocks along an axis. Each is two outputs, one dilation apart.
std::int64_t blocks_along(const KernelDesc& op, Axis axis) {
    const std::int64_t outputs = op.output.sizes[axis + 1];
    const WindowAxis& window = op.window().axes[axis];
    if (window.taps == 1) return outputs;
    return outputs / (2 * window.dilation) * window.dilation +
           std::min(outputs % (2 * window.dilation), window.dilation);
}

std::int64_t block_count(const KernelDesc& op) {
    return op.output.sizes[0] * blocks_along(op, y) * blocks_along(op, x);
}

WhyNot why_not_in_place(const ConvolutionTile& tile, const KernelDesc& op) {
    const Contract types = float_arithmetic(op).types;
    if (types.src != Precision::f32 || types.acc != Precision::f32) return "it rounds neither pixels nor sums";
    if (!op.has_weights()) return "it needs packed filters";
    const WindowParams& window = op.window();
    if (window.is_transposed || window.axes[z] != WindowAxis{} || op.inputs[0].sizes[1] != 1)
        return "it takes plain convolutions of one or two axes";
    if (op.inputs[0].count() == 0 || op.inputs[0].inner_size() % tile.vector_width != 0)
        return "the image's channels fill no whole vectors";
    return why_not_convolution({}, op);
}

WhyNot why_not_depthwise(const ConvolutionTile& tile, const KernelDesc& op) {
    if (op.window().groups != op.inputs[0].inner_size() || op.window().groups != op.output.inner_size())
        return "it takes one group for each channel";
    const WindowAxis& along = op.window().axes[x];
    if ((tile.rows - 1) * along.stride + along.span() > longest_reach) return "a tile would reach too far along a line";
    return why_not_in_place(tile, op);
}

WhyNot why_not_winograd(const ConvolutionTile& tile, const KernelDesc& op) {
    const auto& axes = op.window().axes;
    const bool has_taps = axes[y].taps == 1 ? axes[x].taps >= 3 : axes[y].taps == 3 && axes[x].taps == 3;
    if (!has_taps || axes[y].stride != 1 || axes[x].stride != 1 || op.window().groups != 1)
        return "it takes one group, a stride of 1, and 3 x 3 taps or a line of 3 or more";
    if (std::min(op.inputs[0].inner_size(), op.output.inner_size()) < least_winograd_channels ||
        block_count(op) < least_winograd_blocks)
        return "so few channels or pixels leave it nothing to gain";
    const std::int64_t block_outputs = axes[y].taps == 1 ? 2 : 4;
    if (4 * op.output.block_count(1) < 3 * block_outputs * block_count(op))
        return "too many outputs of its blocks would lie past the image";
    return why_not_in_place(tile, op);
}

Launch begin(KernelPlan& plan, std::string kernel, const ConvolutionTile& tile, const KernelDesc& op,
             const DeviceFacts& device) {
    const ImageSource image = unpadded_image(plan, op, device, tile.vector_width);
    Launch launch{.kernel = std::move(kernel), .items = Items::by_id};
    launch.add({image.buffer, view_argument(image.view)});
    add_packed_filters(launch, op.weights);
    launch.add({static_cast<std::int32_t>(image.view.inner_size())});
    add_output(launch, op);
    for (const Axis axis : {y, x}) {
        const WindowAxis& window = op.window().axes[axis];
        launch.add({StructArgument{
            "ImageAxis", {image.view.sizes[axis + 1], window.taps, window.stride, window.dilation, window.pad_begin}}});
    }
    launch.jit.symbol("ACCUMULATOR_ROUNDING_0", "keep")
        .symbol("LEFT_T", "float")
        .integer("VEC", tile.vector_width)
        .integer("TILE_M", tile.rows)
        .integer("TILE_V", tile.vectors);
    launch.operations = 2.0 * static_cast<double>(op.output.count()) * static_cast<double>(op.weights.depth);
    return launch;
}

KernelPlan plan_depthwise(const ConvolutionTile& tile, const KernelDesc& op, const DeviceFacts& device) {
    KernelPlan plan;
    Launch launch = begin(plan, "convolution_depthwise", tile, op, device);
    const auto& axes = op.window().axes;
    launch.jit.integer("TAPS", axes[x].taps).integer("STRIDE_X", axes[x].stride).integer("DILATION", axes[x].dilation);

    // The cores share out the lines, as they do the pixels of a 1 x 1 convolution. With few pixels both take channels.
    const std::int64_t images = op.output.sizes[0];
    const std::int64_t lines = op.output.inner_size(2);
    const std::int64_t pixels = op.output.inner_size(1);
    const std::int64_t channels = op.output.inner_size();
    const std::int64_t cores = device.compute_units / std::gcd(device.compute_units, images);
    const std::int64_t least_lines = std::clamp<std::int64_t>(lines, 1, least_box_lines);
    const std::int64_t area =
        std::max(most_box_elements / (channels * axes[x].stride * axes[y].stride), least_lines * least_box_pixels);
    const std::int64_t box_pixels = even_share(pixels, area / least_lines, 1, tile.rows);
    const std::int64_t across = ceil_div(pixels, box_pixels);
    const bool splits_lines = lines * across >= least_box_lines * cores;
    const std::int64_t box_lines =
        even_share(lines, std::max<std::int64_t>(1, area / box_pixels), splits_lines ? cores : 1, 1);
    const std::int64_t box_channels = even_share(channels, channels, splits_lines ? 1 : cores, packed_columns);
    launch.add({StructArgument{"Box", {box_channels, box_pixels, box_lines}}});
    launch.groups[0] = images * ceil_div(lines, box_lines) * across * ceil_div(channels, box_channels);
    plan.launches.push_back(std::move(launch));
    return plan;
}

KernelPlan plan_winograd(const ConvolutionTile& tile, const KernelDesc& op, const DeviceFacts& device) {
    KernelPlan plan;
    Launch launch = begin(plan, "convolution_winograd", tile, op, device);
    define_float_instructions(launch.jit, tile.vector_width, device);
    launch.jit.flag("TWO_AXES", op.window().axes[y].taps != 1)
        .integer("ITEM_ROWS", tile.item_rows)
        .integer("ITEM_TILES", tile.item_tiles)
        .integer("PANEL_DEPTH", panel_depth)
        .flag("PREFETCH", device.kind == DeviceClass::cpu);

    // Fewer columns for each work-item sum the same pixels more often, and fewer blocks the same filters.
    const std::int64_t blocks = block_count(op);
    const std::int64_t columns = op.output.inner_size();
    const std::int64_t tile_columns = std::int64_t{tile.vector_width} * tile.vectors;
    const std::int64_t cores = device.compute_units;
    const std::int64_t least_across = cores / std::gcd(cores, ceil_div(blocks, tile.item_rows));
    const std::int64_t item_columns =
        even_share(columns, tile.item_tiles * tile_columns, blocks < columns ? least_across : 1, tile_columns);
    const std::int64_t across = ceil_div(columns, item_columns);
    const std::int64_t item_rows = even_share(blocks, tile.item_rows, cores / std::gcd(cores, across), tile_row_step);
    launch.add({blocks_along(op, y), blocks_along(op, x), static_cast<std::int32_t>(item_rows),
                static_cast<std::int32_t>(item_columns)});
    launch.groups[0] = across * ceil_div(blocks, item_rows);
    plan.launches.push_back(std::move(launch));
    return plan;
}

}  // namespace

void add_cpu_convolutions(std::vector<Variant>& variants) {
    const auto add = [&](std::string_view method, const ConvolutionTile& tile, auto why_not, auto plan) {
        variants.push_back({
            .name = fmt::format("convolution_{}x{}_{}{}", tile.rows, tile.vector_width * tile.vectors, method,
                                tile.vector_width),
            .op = OpKind::convolution,
            .niche = {.device = DeviceClass::cpu, .vector_width = tile.vector_width == 8 ? 0 : tile.vector_width},
            .why_not = [=](const KernelDesc& op, const DeviceFacts&) { return why_not(tile, op); },
            .plan = [=](const KernelDesc& op, const DeviceFacts& device) { return plan(tile, op, device); },
        });
    };
    add("depthwise", {.vector_width = 16, .rows = 7}, why_not_depthwise, plan_depthwise);
    add("depthwise", {.vector_width = 8, .rows = 7}, why_not_depthwise, plan_depthwise);
    add("winograd", {.vector_width = 16, .rows = 12, .vectors = 2, .item_rows = 50, .item_tiles = 8}, why_not_winograd,
        plan_winograd);
    add("winograd", {.vector_width = 8, .rows = 6, .vectors = 2, .item_rows = 50, .item_tiles = 16}, why_not_winograd,
        plan_winograd);
}

}  // namespace keel
