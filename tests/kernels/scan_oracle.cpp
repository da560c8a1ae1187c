#include <cmath>
#include <numeric>

#include "base/elements.hpp"
#include "tests/kernels/oracle.hpp"

namespace keel::test {

std::vector<double> scan_oracle(const check::Case& tested) {
    std::vector<double> sums = read_input(tested, 0);
    const std::int64_t length = tested.op.output.inner_size();
    for (auto row = sums.begin(); row != sums.end(); row += length) {
        tested.op.scan().exclusive ? std::exclusive_scan(row, row + length, row, 0.0)
                                   : std::partial_sum(row, row + length, row);
    }
    const ElementType type = tested.op.output.type;
    if (!is_integer(type)) return sums;

    const double range = std::ldexp(1, bit_width(type));
    const double lowest = is_signed_integer(type) ? -range / 2 : 0;
    for (double& sum : sums) sum -= range * std::floor((sum - lowest) / range);
    return sums;
}

}  // namespace keel::test
