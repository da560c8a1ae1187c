#include <algorithm>
#include <array>
#include <tuple>

#include "base/elements.hpp"
#include "kernel_selector/cpu/columns.hpp"
#include "kernel_selector/expression_source.hpp"
#include "kernel_selector/variants/families.hpp"

namespace keel {
namespace {

// In the order of Reduction.
constexpr std::array<std::string_view, 7> reduction_names = {"sum",     "mean", "product", "minimum",
                                                             "maximum", "l1",   "l2"};

WhyNot why_not_reduce(const Team& team, const KernelDesc& op) {
    if (!is_integer(op.output.type)) return std::nullopt;
    if (op.reduce().reduction == Reduction::l2) return "the L2 norm of integers has no kernel";
    if (team.vector_width > 1) return "its vectors hold floats, not integers";
    return std::nullopt;
}

struct Views {
    explicit Views(const KernelDesc& op) : output(op.output) {
        std::tie(kept, reduced) = split_reduced_axes(op);
        merge_axes({&output, &kept}, 0);
    }
    TensorView kept;
    TensorView reduced;
    TensorView output;
};

Launch begin(std::string kernel, const KernelDesc& op, const Views& views) {
    const ElementType type = op.output.type;
    const float neutral = neutral_value(op.reduce().reduction, type);
    const TensorView& kept = views.kept;
    const TensorView& reduced = views.reduced;
    Launch launch{.kernel = std::move(kernel)};
    launch.jit.type("INPUT_TYPE", kept.type)
        .type("OUTPUT_TYPE", type)
        .flag("INTEGERS", is_integer(type))
        .symbol("REDUCTION", reduction_names[static_cast<std::size_t>(op.reduce().reduction)])
        .code("NEUTRAL", is_integer(type) ? integer_literal(float_to_integer(type, neutral)) : float_literal(neutral))
        .symbol("STORE_ROUNDING_0", rounding_function(final_store(op)));
    launch.add({input_buffer(0), view_argument(kept), view_argument(reduced), extent_argument(reduced),
                reduced.block_count(1)});
    return launch;
}

KernelPlan finish(Launch launch, const Views& views) {
    launch.add({output_buffer, view_argument(views.output), extent_argument(views.output)});
    return {{std::move(launch)}};
}

KernelPlan plan_reduce(const Team& team, const KernelDesc& op, const DeviceFacts& device) {
    const Views views(op);
    Launch launch = begin("reduce", op, views);
    add_teams(launch, team, views.output.count(), views.reduced.count(), device);
    return finish(std::move(launch), views);
}

WhyNot why_not_columns(const KernelDesc& op) {
    if (is_integer(op.output.type)) return "its vectors hold floats, not integers";
    const Views views(op);
    if (views.kept.inner_stride() != 1 || views.kept.inner_size() < least_columns)
        return "its lanes are outputs, and their elements are not neighbours";
    return std::nullopt;
}

KernelPlan plan_columns(int vector_width, const KernelDesc& op, const DeviceFacts& device) {
    const Views views(op);
    Launch launch = begin("reduce_columns", op, views);
    add_columns(launch, vector_width, views.output.block_count(1), views.output.inner_size(), views.reduced.count());

    constexpr std::int64_t least_share_rows = 64;
    const bool can_share =
        views.output.block_count(1) == 1 && device.kind == DeviceClass::cpu && !why_not_tickets(device);
    const std::int64_t shares = std::clamp<std::int64_t>(views.reduced.inner_size() / least_share_rows, 1,
                                                         can_share ? device.compute_units : 1);
    const std::int64_t share_totals = shares > 1 ? shares * launch.groups[0] * columns_per_item : 1;
    if (shares > 1) launch.groups[0] = shares;
    KernelPlan plan;
    launch.add({static_cast<std::int32_t>(shares),
                plan.add_scratch(static_cast<std::size_t>(share_totals) * sizeof(float)), counter_buffer});
    plan.launches = finish(std::move(launch), views).launches;
    return plan;
}

}  // namespace

void add_reduce_variants(std::vector<Variant>& variants) {
    add_column_variants(variants, OpKind::reduce, why_not_columns, plan_columns);
    add_team_variants(variants, OpKind::reduce, plan_reduce, why_not_reduce);
}

}  // namespace keel
