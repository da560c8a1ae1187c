#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/families.hpp"

namespace keel {
namespace {

constexpr std::int64_t words_in_a_block = 4;

KernelPlan plan_random_bits(const KernelDesc& op, const DeviceFacts& device) {
    Launch launch{.kernel = "random_bits"};
    launch.jit.integer("VEC", 1);
    add_spans(launch, op.output, device, words_in_a_block);
    launch.add({input_buffer(0), view_argument(op.inputs[0]), static_cast<std::int64_t>(op.random_bits().stream),
                output_buffer, view_argument(op.output), op.output.inner_size()});
    return {{std::move(launch)}};
}

}  // namespace

void add_random_bits_variants(std::vector<Variant>& variants) {
    variants.push_back({.name = "random_bits_portable", .op = OpKind::random_bits, .plan = plan_random_bits});
}

}  // namespace keel
