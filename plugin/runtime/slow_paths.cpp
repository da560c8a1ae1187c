#include "runtime/slow_paths.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace keel {
namespace {

// About a millisecond in the fallback.
constexpr double heavy_operations = 1 << 20;

double operations_of(const KernelDesc& op) {
    const auto results = static_cast<double>(op.output.count());
    if (op.kind() == OpKind::gemm) return results * static_cast<double>(op.inputs[0].inner_size());
    if (op.kind() == OpKind::attention) return 2 * results * static_cast<double>(op.inputs[1].inner_size(1));
    if (op.sums_products()) return results * static_cast<double>(op.weights.depth);
    return op.inputs.empty() ? results : std::max(results, static_cast<double>(op.inputs[0].count()));
}

}  // namespace

void warn_of_slow_path(const KernelDesc& op, const Choice& choice, const Node& node, const Backend& backend) {
    if (choice.device != "cpu" || operations_of(op) < heavy_operations) return;
    const std::string device = backend.name();
    // oneDNN is meant to leave all but products to the fallback.
    if (device == "cpu" || (device == "onednn" && !op.sums_products())) return;
    // The last OpenCL variant asks the least of an op, so its reason holds for all.
    const std::string reason =
        choice.rejected.empty() || device == "onednn" ? "no kernel takes it" : choice.rejected.back().reason;
    warn_once(fmt::format("slow {} on {}", to_string(op.kind()), device),
              fmt::format("{} runs in the slow fallback, and not on {}: {}. `keel explain` lists every such step",
                          describe(node), device, reason.substr(0, reason.find('\n'))));
}

}  // namespace keel
