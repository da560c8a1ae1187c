#include "base/elements.hpp"
#include "kernel_selector/expression_source.hpp"
#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/families.hpp"

namespace keel {
namespace {

// Short stretches keep a work-group's reads together. A tile has at least 256 elements either way.
constexpr std::int64_t member_stretch = 4;
constexpr std::int64_t lone_stretch = 256;

Variant scan_variant(std::string name, int members, Niche niche) {
    const auto plan = [members](const KernelDesc& op, const DeviceFacts& device) {
        Launch launch{.kernel = "scan"};
        launch.jit.type("INPUT_TYPE", op.inputs[0].type)
            .type("OUTPUT_TYPE", op.output.type)
            .flag("INTEGERS", is_integer(op.output.type))
            .integer("STRETCH", members > 1 ? member_stretch : lone_stretch)
            .symbol("STORE_ROUNDING_0", rounding_function(final_store(op)));
        launch.add({input_buffer(0), view_argument(op.inputs[0]), std::int32_t{op.scan().exclusive}});
        add_teams(launch, {.members = members}, op.output.block_count(1), op.output.inner_size(), device);
        launch.add({output_buffer, view_argument(op.output), extent_argument(op.output)});
        return KernelPlan{{std::move(launch)}};
    };
    return {.name = std::move(name), .op = OpKind::scan, .niche = niche, .plan = plan};
}

}  // namespace

void add_scan_variants(std::vector<Variant>& variants) {
    variants.push_back(scan_variant("scan_team256", 256, {.device = DeviceClass::gpu, .least_size = 1025}));
    variants.push_back(scan_variant("scan_team64", 64, {.device = DeviceClass::gpu, .least_size = 33}));
    variants.push_back(scan_variant("scan_portable", 1, {}));
}

}  // namespace keel
