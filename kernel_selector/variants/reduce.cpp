#include <array>

#include "base/elements.hpp"
#include "kernel_selector/expression_source.hpp"
#include "kernel_selector/variants/common.hpp"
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

KernelPlan plan_reduce(const Team& team, const KernelDesc& op, const DeviceFacts& device) {
    const ElementType type = op.output.type;
    const float neutral = neutral_value(op.reduce().reduction, type);
    auto [kept, reduced] = split_reduced_axes(op);
    TensorView output = op.output;
    merge_axes({&output, &kept}, 0);

    Launch launch{.kernel = "reduce"};
    launch.jit.type("INPUT_TYPE", kept.type)
        .type("OUTPUT_TYPE", type)
        .flag("INTEGERS", is_integer(type))
        .symbol("REDUCTION", reduction_names[static_cast<std::size_t>(op.reduce().reduction)])
        .code("NEUTRAL", is_integer(type) ? integer_literal(float_to_integer(type, neutral)) : float_literal(neutral))
        .symbol("STORE_ROUNDING_0", rounding_function(final_store(op)));
    launch.add({input_buffer(0), view_argument(kept), view_argument(reduced), extent_argument(reduced),
                reduced.block_count(1)});
    add_teams(launch, team, output.count(), reduced.count(), device);
    launch.add({output_buffer, view_argument(output), extent_argument(output)});
    return {{std::move(launch)}};
}

}  // namespace

void add_reduce_variants(std::vector<Variant>& variants) {
    add_team_variants(variants, OpKind::reduce, plan_reduce, why_not_reduce);
}

}  // namespace keel
