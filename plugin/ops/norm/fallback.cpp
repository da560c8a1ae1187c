#include <cmath>
#include <numeric>

#include "backends/cpu/fallback.hpp"

namespace keel::cpu::norm_fallback {
namespace {

void norm(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    const NormParams& params = op.norm();
    const std::vector<float> results = map_rows(op, pointers, [&](std::int64_t, std::span<float> values) {
        const auto length = static_cast<double>(values.size());
        const double mean = params.subtract_mean ? std::accumulate(values.begin(), values.end(), 0.0) / length : 0;
        double variance = 0;
        for (const float x : values) variance += (x - mean) * (x - mean) / length;
        const double deviation =
            params.epsilon_inside_root ? std::sqrt(variance + params.epsilon) : std::sqrt(variance) + params.epsilon;
        for (float& x : values) x = static_cast<float>((x - mean) / deviation);
    });
    write_output(op, pointers, results.data());
}

const Registered<Fallback> registered(OpKind::norm, {.run = norm});

}  // namespace
}  // namespace keel::cpu::norm_fallback
