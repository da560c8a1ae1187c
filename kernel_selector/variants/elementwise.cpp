#include <fmt/core.h>

#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/families.hpp"

namespace keel {
namespace {

Variant elementwise_variant(OpKind kind, int width, Niche niche) {
    const auto plan = [width](const KernelDesc& op, const DeviceFacts& device) {
        Launch launch{.kernel = "elementwise"};
        launch.jit.integer("VEC", width);
        add_joined_spans(launch, op.output, device, width);
        add_output(launch, op);
        return KernelPlan{{std::move(launch)}};
    };
    const std::string suffix = width == 1 ? "portable" : fmt::format("vector{}", width);
    return {.name = fmt::format("{}_{}", to_string(kind), suffix), .op = kind, .niche = niche, .plan = plan};
}

void add_elementwise_family(std::vector<Variant>& variants, OpKind kind) {
    variants.push_back(elementwise_variant(kind, 16, {.device = DeviceClass::cpu, .vector_width = 16}));
    variants.push_back(elementwise_variant(kind, 8, {.device = DeviceClass::cpu}));
    variants.push_back(elementwise_variant(kind, 1, {}));
}

}  // namespace

void add_elementwise_variants(std::vector<Variant>& variants) {
    add_elementwise_family(variants, OpKind::elementwise);
}

void add_copy_variants(std::vector<Variant>& variants) {
    add_elementwise_family(variants, OpKind::copy);
}

}  // namespace keel
