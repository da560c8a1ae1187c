#include <algorithm>

#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/families.hpp"

namespace keel {
namespace {

constexpr double operations_per_term = 8;
constexpr std::int64_t dft_items_per_core = 8;
constexpr std::int64_t samples_per_cpu_item = 4096;

// Up to here, the two buffers of a vector of rows stay in a core's cache.
constexpr std::int64_t longest_whole_row = 4096;

/// What one launch does: it may load the rows, then make passes, and then store the results.
struct Stages {
    bool loads = false;
    std::int64_t done = 1;  ///< the product of the earlier radices
    std::int64_t first_pass = 0;
    std::int64_t end_pass = 0;
    bool stores = false;
    std::int64_t terms = 1;  ///< for each element
};

std::vector<Stages> stages_of(std::int64_t length, bool is_one_launch) {
    std::vector<Stages> all = {{.loads = true}};
    std::int64_t passes = 0;
    std::int64_t terms = 2;
    for (std::int64_t done = 1; done < length; done *= all.back().terms, ++passes) {
        all.push_back({.done = done, .first_pass = passes, .end_pass = passes + 1, .terms = next_radix(length / done)});
        terms += all.back().terms;
    }
    all.push_back({.first_pass = passes, .end_pass = passes, .stores = true});
    if (is_one_launch) return {{.loads = true, .end_pass = passes, .stores = true, .terms = terms}};
    return all;
}

KernelPlan plan_dft(int widest, const KernelDesc& op, const DeviceFacts& device) {
    const TensorView& signal = op.inputs[DftInput::signal];
    const std::int64_t length = op.inputs[DftInput::roots].sizes[0];
    const std::int64_t lanes = 2 * op.output.inner_size(2) >= widest ? widest : 1;
    const std::int64_t blocks = op.output.block_count(3) * ceil_div(op.output.inner_size(2), lanes);

    // A work-item that has whole rows waits for no other, and takes its next rows through the same buffers.
    const bool is_whole = widest > 1 && length <= longest_whole_row;
    const std::int64_t blocks_per_slot = is_whole ? ceil_div(blocks, dft_items_per_core * device.compute_units) : 1;
    const std::int64_t slots = ceil_div(blocks, blocks_per_slot);
    const std::int64_t span = is_whole ? length : device.kind == DeviceClass::cpu ? samples_per_cpu_item : 1;
    const std::int64_t pieces = slots * ceil_div(length, span);

    KernelPlan plan;
    Launch launch{.kernel = "dft"};
    launch.jit.integer("VEC", lanes).type("INPUT_TYPE", signal.type);
    launch.add({span, pieces,
                StructArgument{"Sizes",
                               {length, signal.inner_size(1), signal.inner_size(), op.inputs[DftInput::before].sizes[0],
                                op.inputs[DftInput::before].sizes[1], op.inputs[DftInput::after].sizes[1], blocks,
                                blocks_per_slot, op.dft().is_inverse ? 1 : 0, op.dft().mirrors ? 1 : 0}}});
    for (std::size_t input = 0; input < op.inputs.size(); ++input)
        launch.add({input_buffer(input), view_argument(op.inputs[input])});
    launch.add({plan.add_scratch(static_cast<std::size_t>(slots * lanes * length) * 4 * sizeof(float)), output_buffer,
                view_argument(op.output), extent_argument(op.output)});
    launch.group_size[0] = plain_group_size(device);
    launch.groups[0] = ceil_div(pieces, launch.group_size[0]);
    for (const Stages& stages : stages_of(length, is_whole)) {
        Launch& part = plan.launches.emplace_back(launch);
        part.add({StructArgument{
            "Stages", {stages.loads ? 1 : 0, stages.done, stages.first_pass, stages.end_pass, stages.stores ? 1 : 0}}});
        part.operations =
            static_cast<double>(blocks * lanes * length) * static_cast<double>(stages.terms) * operations_per_term;
    }
    return plan;
}

WhyNot why_not_dft(const KernelDesc& op, const DeviceFacts& /*device*/) {
    const auto is_f32 = [&](std::size_t input) { return op.inputs[input].type == ElementType::f32; };
    if (is_f32(DftInput::roots) && is_f32(DftInput::before) && is_f32(DftInput::after) &&
        op.output.type == ElementType::f32)
        return std::nullopt;
    return "it keeps its factors and results in f32";
}

Variant dft_variant(std::string name, int widest, Niche niche) {
    return {.name = std::move(name),
            .op = OpKind::dft,
            .niche = niche,
            .why_not = why_not_dft,
            .plan = [widest](const KernelDesc& op, const DeviceFacts& device) { return plan_dft(widest, op, device); }};
}

}  // namespace

void add_dft_variants(std::vector<Variant>& variants) {
    variants.push_back(dft_variant("dft_vector8", 8, {.device = DeviceClass::cpu}));
    variants.push_back(dft_variant("dft_portable", 1, {}));
}

}  // namespace keel
