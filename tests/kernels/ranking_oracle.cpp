#include <cmath>
#include <map>

#include "tests/kernels/oracle.hpp"

namespace keel::test {
namespace {

/// Beyond every finite float, and short of what stands for NaN.
constexpr double beyond_floats = 1e300;

/// A number that is lower for a value that ranks earlier.
double standing(double value, bool smallest_first) {
    const double size = std::isnan(value) ? HUGE_VAL : std::isinf(value) ? std::copysign(beyond_floats, value) : value;
    return smallest_first ? size : -size;
}

}  // namespace

std::vector<double> argmax_oracle(const check::Case& tested) {
    const std::vector<double> values = read_input(tested, 0);
    const std::int64_t length = tested.op.inputs[0].inner_size();
    const bool smallest_first = tested.op.ranking().smallest_first;
    std::vector<double> indices;
    for (auto row = values.begin(); row != values.end(); row += length) {
        std::int64_t best = 0;
        for (std::int64_t i = 1; i < length; ++i) {
            if (standing(row[i], smallest_first) < standing(row[best], smallest_first)) best = i;
        }
        indices.push_back(static_cast<double>(best));
    }
    return indices;
}

std::vector<double> top_k_oracle(const check::Case& tested) {
    const std::vector<double> values = read_input(tested, 0);
    const std::int64_t length = tested.op.inputs[0].inner_size();
    std::vector<double> indices;
    for (auto row = values.begin(); row != values.end(); row += length) {
        // A multimap keeps equal keys in the order in which they came.
        std::multimap<double, std::int64_t> ranked;
        for (std::int64_t i = 0; i < length; ++i)
            ranked.emplace(standing(row[i], tested.op.ranking().smallest_first), i);
        auto next = ranked.begin();
        for (std::int64_t i = 0; i < tested.op.output.inner_size(); ++i, ++next)
            indices.push_back(static_cast<double>(next->second));
    }
    return indices;
}

}  // namespace keel::test
