#include <algorithm>

#include "tests/kernels/oracle.hpp"

namespace keel::test {

std::vector<double> read_rotated(const check::Case& tested, std::size_t input, std::size_t cos) {
    std::vector<double> x = read_input(tested, input);
    if (tested.op.pairing() == Pairing::none) return x;
    const std::vector<double> cosines = read_input(tested, cos);
    const std::vector<double> sines = read_input(tested, cos + 1);
    const std::int64_t length = tested.op.inputs[input].inner_size();
    const std::int64_t rotated = tested.op.inputs[cos].inner_size();
    std::vector<double> results = x;
    for (std::int64_t at = 0; at < std::ssize(cosines); ++at) {
        const std::int64_t i = at % rotated;
        const std::int64_t place = at / rotated * length + i;
        const bool is_first = tested.op.pairing() == Pairing::halves ? i < rotated / 2 : i % 2 == 0;
        const std::int64_t distance = tested.op.pairing() == Pairing::halves ? rotated / 2 : 1;
        results[place] = x[place] * cosines[at] + (is_first ? -x[place + distance] : x[place - distance]) * sines[at];
    }
    return results;
}

std::vector<double> rope_oracle(const check::Case& tested) {
    const auto parts = static_cast<std::size_t>(tested.op.output.sizes[0]);
    std::vector<double> results = read_rotated(tested, 0, parts);
    if (parts == 2) std::ranges::copy(read_input(tested, 1), std::back_inserter(results));
    if (tested.op.row_index() == RowIndex::none) return results;

    const std::vector<double> indices = read_input(tested, tested.inputs.size() - 1);
    const std::int64_t length = tested.op.output.inner_size();
    std::vector<double> moved(results.size());
    for (std::int64_t row = 0; row < std::ssize(indices); ++row) {
        const auto named = static_cast<std::int64_t>(indices[row]);
        const auto [from, to] =
            tested.op.row_index() == RowIndex::of_input ? std::pair(named, row) : std::pair(row, named);
        std::copy_n(results.begin() + from * length, length, moved.begin() + to * length);
    }
    return moved;
}

}  // namespace keel::test
