#include "tests/kernels/oracle.hpp"

namespace keel::test {

std::vector<double> resample_oracle(const check::Case& tested) {
    const std::vector<double> indices = read_input(tested, 1);
    const std::vector<double> weights = read_input(tested, 2);
    const std::size_t taps = tested.op.inputs[1].inner_size();
    std::vector<double> results(tested.op.output.count());
    const auto* data = reinterpret_cast<const float*>(tested.inputs[0].data());
    for (std::size_t i = 0; i < indices.size(); ++i) {
        const auto index = static_cast<std::int64_t>(indices[i]);
        if (index < 0 || index >= tested.op.indexed_axis().size) continue;
        const std::int64_t start = tested.op.inputs[0].block_offset(static_cast<std::int64_t>(i / taps), 0);
        results[i / taps] += weights[i] * data[start + index * tested.op.indexed_axis().stride];
    }
    return results;
}

}  // namespace keel::test
