#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/families.hpp"

namespace keel {
namespace {

Variant solve_variant(std::string name, int vector_width, Niche niche) {
    const auto plan = [vector_width](const KernelDesc& op, const DeviceFacts& device) {
        Launch launch{.kernel = "triangular_solve"};
        launch.jit.integer("VEC", vector_width)
            .type("MATRIX_TYPE", op.inputs[0].type)
            .type("INPUT_TYPE", op.inputs[1].type);
        add_spans(launch, op.output.without_axis(op.output.rank() - 2), device, vector_width);
        launch.add({input_buffer(0), view_argument(op.inputs[0]), input_buffer(1), view_argument(op.inputs[1])});
        add_output(launch, op);
        launch.operations = static_cast<double>(op.output.count()) * static_cast<double>(op.output.inner_size(1));
        return KernelPlan{{std::move(launch)}};
    };
    return {.name = std::move(name), .op = OpKind::triangular_solve, .niche = niche, .plan = plan};
}

}  // namespace

void add_triangular_solve_variants(std::vector<Variant>& variants) {
    variants.push_back(solve_variant("triangular_solve_vector8", 8, {.device = DeviceClass::cpu}));
    variants.push_back(solve_variant("triangular_solve_portable", 1, {}));
}

}  // namespace keel
