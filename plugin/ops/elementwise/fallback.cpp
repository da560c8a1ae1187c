#include "backends/cpu/fallback.hpp"

namespace keel::cpu::elementwise_fallback {
namespace {

void evaluate(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    write_output(op, pointers, nullptr);
}

const Registered<Fallback> registered_copy(OpKind::copy, {.run = evaluate, .run_in_f64 = evaluate});
const Registered<Fallback> registered_elementwise(OpKind::elementwise, {.run = evaluate, .run_in_f64 = evaluate});

}  // namespace
}  // namespace keel::cpu::elementwise_fallback
