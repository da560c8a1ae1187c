#include <fmt/core.h>

#include "kernel_selector/expression_source.hpp"
#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/families.hpp"

namespace keel {
namespace {

WhyNot why_not_rope(const KernelDesc& op, const DeviceFacts& /*device*/) {
    const auto parts = static_cast<std::size_t>(op.output.sizes[0]);
    if (op.inputs[0].type != op.inputs[parts - 1].type) return "its parts differ in type";
    if (is_block(op.inputs[0].type) && op.pairing() != Pairing::none) return "it does not rotate blocks";
    for (std::size_t input = parts; op.pairing() != Pairing::none && input < parts + 2; ++input) {
        if (op.inputs[input].type != ElementType::f32) return "cos and sin are not f32";
    }
    return std::nullopt;
}

KernelPlan plan_rope(int width, const KernelDesc& op, const DeviceFacts& device) {
    const auto parts = static_cast<std::size_t>(op.output.sizes[0]);
    const bool rotates = op.pairing() != Pairing::none;
    const bool quantises = op.output.type == ElementType::i8;
    std::vector<TensorView> views = op.inputs;
    TensorView part = op.output.without_axis(0);
    std::vector<TensorView*> merged = {&part};
    for (TensorView& view : views) merged.push_back(&view);
    merge_axes(merged, 1);

    Launch launch{.kernel = "rope"};
    launch.jit.integer("VEC", width)
        .type("INPUT_TYPE", op.inputs[0].type)
        .type("OUTPUT_TYPE", op.output.type)
        .flag("QUANTISES", quantises)
        .integer("LARGEST_CODE", Arithmetic{}.largest_code())
        .integer("PAIRING", static_cast<int>(op.pairing()))
        .symbol("STORE_ROUNDING_0", rounding_function(final_store(op)));
    if (is_block(op.output.type)) launch.jit.type("BLOCK_TYPE", op.output.type);
    add_spans(launch, op.output, device, quantises || is_block(op.output.type) ? cache_block : width);
    for (const std::size_t input : {std::size_t{0}, parts - 1, rotates ? parts : 0, rotates ? parts + 1 : 0})
        launch.add({input_buffer(input), view_argument(views[input])});
    launch.add({static_cast<std::int32_t>(rotates ? views[parts].inner_size() : 0), output_buffer, view_argument(part),
                extent_argument(part), part.block_count(1), op.output.strides[0]});
    if (op.row_index() != RowIndex::none) {
        launch.jit.type("INDEX_TYPE", op.inputs.back().type)
            .flag("INDEXES_OUTPUT", op.row_index() == RowIndex::of_output);
        launch.add({input_buffer(op.inputs.size() - 1), view_argument(views.back()), op.indexed_axis().size,
                    op.indexed_axis().stride, fault_buffer});
    }
    return {{std::move(launch)}};
}

}  // namespace

void add_rope_variants(std::vector<Variant>& variants) {
    for (const int width : {8, 1}) {
        variants.push_back({
            .name = width == 1 ? "rope_portable" : fmt::format("rope_vector{}", width),
            .op = OpKind::rope,
            .niche = width == 1 ? Niche{} : Niche{.device = DeviceClass::cpu},
            .why_not = why_not_rope,
            .plan = [width](const KernelDesc& op, const DeviceFacts& device) { return plan_rope(width, op, device); },
        });
    }
}

}  // namespace keel
