// The ops that treat each small matrix as a whole.
#include <cmath>

#include "tests/kernels/oracle.hpp"

namespace keel::test {

/// By elimination: once a row is solved, it is taken out of all the rows below it.
std::vector<double> triangular_solve_oracle(const check::Case& tested) {
    const std::vector<double> factors = read_input(tested, 0);
    std::vector<double> x = read_input(tested, 1);
    const std::int64_t side = tested.op.output.inner_size(1);
    const std::int64_t columns = tested.op.output.inner_size();
    for (std::int64_t place = 0; place < std::ssize(x); ++place) {
        const std::int64_t row = place / columns;
        const std::int64_t pivot = row * side + row % side;
        x[place] /= factors[pivot];
        for (std::int64_t down = 1; row % side + down < side; ++down)
            x[place + down * columns] -= factors[pivot + down * side] * x[place];
    }
    return x;
}

std::vector<double> sinkhorn_oracle(const check::Case& tested) {
    const std::vector<double> logits = read_input(tested, 0);
    const auto [epsilon, iterations] = tested.op.sinkhorn();
    const auto side = static_cast<std::size_t>(tested.op.output.inner_size());
    std::vector<double> shares(logits.size());
    for (std::size_t i = 0; i < shares.size(); ++i) {
        double inverse = 0;
        for (std::size_t j = 0; j < side; ++j) inverse += std::exp(logits[i - i % side + j] - logits[i]);
        shares[i] = (logits[i] == -check::infinity ? 0 : 1 / inverse) + epsilon;
    }
    for (int pass = 1; pass < 2 * iterations; ++pass) {
        const auto line_of = [&](std::size_t i) {
            return pass % 2 == 0 ? i / side : i / (side * side) * side + i % side;
        };
        std::vector<double> sums(shares.size() / side, epsilon);
        for (std::size_t i = 0; i < shares.size(); ++i) sums[line_of(i)] += shares[i];
        for (std::size_t i = 0; i < shares.size(); ++i) shares[i] /= sums[line_of(i)];
    }
    return shares;
}

}  // namespace keel::test
