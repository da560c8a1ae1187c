#include <bit>

#include "base/elements.hpp"
#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/families.hpp"

namespace keel {
namespace {

KernelPlan plan_search(const KernelDesc& op, const DeviceFacts& device) {
    const SearchParams& params = op.search();
    Launch launch{.kernel = "search"};
    launch.jit.integer("VEC", 1)
        .type("INPUT_TYPE", op.inputs[0].type)
        .type("VALUE_TYPE", op.inputs[1].type)
        .type("OUTPUT_TYPE", op.output.type)
        .flag("INTEGERS", is_integer(op.inputs[0].type));
    add_spans(launch, op.output, device, 1);
    launch.add({input_buffer(0), view_argument(op.inputs[0]), input_buffer(1), view_argument(op.inputs[1]),
                params.axis.size, params.axis.stride, std::int32_t{params.after_equals}, output_buffer,
                view_argument(op.output), extent_argument(op.output)});
    launch.operations *= static_cast<double>(1 + std::bit_width(static_cast<std::uint64_t>(params.axis.size)));
    return {{std::move(launch)}};
}

}  // namespace

void add_search_variants(std::vector<Variant>& variants) {
    variants.push_back({.name = "search_portable", .op = OpKind::search, .plan = plan_search});
}

}  // namespace keel
