#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/families.hpp"

namespace keel {
namespace {

KernelPlan plan_gather(const KernelDesc& op, const DeviceFacts& device) {
    Launch launch{.kernel = "gather"};
    launch.jit.integer("VEC", 1)
        .type("INPUT_TYPE", op.inputs[0].type)
        .type("INDEX_TYPE", op.inputs[1].type)
        .type("OUTPUT_TYPE", op.output.type);
    add_spans(launch, op.output, device, 1);
    launch.add({input_buffer(0), view_argument(op.inputs[0]), input_buffer(1), view_argument(op.inputs[1]),
                op.indexed_axis().size, op.indexed_axis().stride, fault_buffer, output_buffer, view_argument(op.output),
                extent_argument(op.output)});
    return {{std::move(launch)}};
}

KernelPlan plan_embedding(const KernelDesc& op, const DeviceFacts& device) {
    constexpr std::int64_t weights_in_one_decode = 8;
    Launch launch{.kernel = "embedding"};
    launch.jit.integer("VEC", 1).type("INDEX_TYPE", op.inputs[0].type);
    add_spans(launch, op.output, device, weights_in_one_decode);
    launch.add({input_buffer(0), view_argument(op.inputs[0])});
    add_packed_weights(launch, op.weights, 0);
    launch.add({op.table_rows(), op.embedding().first_held, op.weights.columns, fault_buffer});
    add_output(launch, op);
    return {{std::move(launch)}};
}

}  // namespace

void add_gather_variants(std::vector<Variant>& variants) {
    variants.push_back({.name = "gather_portable", .op = OpKind::gather, .plan = plan_gather});
}

void add_embedding_variants(std::vector<Variant>& variants) {
    variants.push_back({.name = "embedding_portable", .op = OpKind::embedding, .plan = plan_embedding});
}

}  // namespace keel
