#include <algorithm>
#include <stdexcept>

#include "tests/kernels/oracle.hpp"

namespace keel::test {
namespace {

double updated(const std::optional<ScalarOp>& join, double old, double update) {
    if (!join) return update;
    if (join == ScalarOp::add) return old + update;
    if (join == ScalarOp::maximum) return std::max(old, update);
    throw std::logic_error("the oracle lacks a way to join");
}

}  // namespace

std::vector<double> scatter_oracle(const check::Case& tested) {
    std::vector<double> results = read_input(tested, 0);
    const std::vector<double> indices = read_input(tested, 1);
    const std::vector<double> updates = read_input(tested, 2);
    const std::int64_t length = tested.op.output.inner_size();
    for (std::int64_t i = 0; i < std::ssize(updates); ++i) {
        const std::int64_t row = i / tested.op.inputs[2].inner_size();
        double& element = results[row * length + (static_cast<std::int64_t>(indices[i]) + length) % length];
        element = updated(tested.op.scatter().join, element, updates[i]);
    }
    return results;
}

}  // namespace keel::test
