#include "backends/ocl/half_probe_cases.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/floats.hpp"
#include "kernel_selector/gpu/half_matrix.hpp"
#include "kernel_selector/variants/common.hpp"

namespace keel::ocl {
namespace {

constexpr std::size_t side = 16;
constexpr std::size_t warps = 2;
constexpr int subnormal_exponent = -15;

using Numbers = std::vector<std::int32_t>;

/// From -most to most.
Numbers whole_numbers(std::size_t count, std::uint32_t seed, std::int32_t most) {
    Numbers numbers(count);
    for (std::int32_t& number : numbers) {
        seed = seed * 1664525U + 1013904223U;
        number = static_cast<std::int32_t>(seed >> 16) % (2 * most + 1) - most;
    }
    return numbers;
}

void append_halves(std::vector<std::uint32_t>& words, const Numbers& numbers, ElementType type, int exponent = 0) {
    const auto bits = [&](std::size_t i) -> std::uint32_t {
        const float value = std::ldexp(static_cast<float>(numbers[i]), exponent);
        return type == ElementType::bf16 ? float_to_bf16(value) : float_to_f16(value);
    };
    for (std::size_t i = 0; i < numbers.size(); i += 2) words.push_back(bits(i) | bits(i + 1) << 16);
}

Numbers product(const Numbers& rows, const Numbers& square, bool is_transposed) {
    Numbers sums(rows.size());
    for (std::size_t i = 0; i < sums.size() * side; ++i) {
        const std::size_t depth = i % side;
        const std::size_t column = i / side % side;
        sums[i / side] += rows[i / side / side * side + depth] *
                          square[is_transposed ? depth * side + column : column * side + depth];
    }
    return sums;
}

/// The first product is exact in either kind of half, and the second passes the largest f16.
/// With an `exponent`, the rows are that power of two or 0 in size, and the first square is its inverse or 0.
ProbeCase half_matrix_case(Route route, ElementType type, bool as_twin, int exponent = 0) {
    const std::int32_t most = exponent == 0 ? 4 : 1;
    const HalfLayout& layout = half_layout_of(route);
    ProbeCase made{{.kernel = "probe_halves", .group_size = {std::int64_t{warps} * layout.lanes(), 1, 1}}};
    define_half_matrix(made.launch.jit.integer("VEC", 1).integer("WARPS", warps), layout, type, warps,
                       {.matrix = as_twin ? Route::portable : route});
    const Numbers rows = whole_numbers(warps * static_cast<std::size_t>(layout.rows) * side, 1, most);
    const Numbers first_square = whole_numbers(side * side, 2, most);
    Numbers second_square = whole_numbers(side * side, 3, 127);
    for (std::int32_t& number : second_square) number *= 32;
    append_halves(made.first, rows, type, exponent);
    append_halves(made.second, first_square, type, -exponent);
    append_halves(made.second, second_square, type);

    const Numbers once = product(rows, first_square, false);
    const Numbers twice = product(once, second_square, false);
    const Numbers across =
        layout.route == Route::matrix_ptx ? product(rows, second_square, true) : Numbers(rows.size());
    for (std::size_t i = 0; i < once.size(); ++i) {
        const std::int32_t* row = once.data() + i / side * side;
        made.expected.insert(made.expected.end(), {once[i], twice[i], *std::max_element(row, row + side),
                                                   static_cast<std::int32_t>(std::ldexp(across[i], exponent))});
    }
    return made;
}

}  // namespace

std::vector<ProbeCase> half_matrix_cases(Route route, bool as_twin) {
    std::vector<ProbeCase> cases = {half_matrix_case(route, ElementType::f16, as_twin)};
    // Weights in f16 go in with no scale, so a unit that flushes subnormals in either operand would lose small ones.
    for (const int exponent : {subnormal_exponent, -subnormal_exponent})
        cases.push_back(half_matrix_case(route, ElementType::f16, as_twin, exponent));
    if (route != Route::matrix_turing) cases.push_back(half_matrix_case(route, ElementType::bf16, as_twin));
    return cases;
}

ProbeCase async_copy_case(bool as_twin) {
    constexpr std::ptrdiff_t items = 64;
    constexpr std::ptrdiff_t words_in_copy = 4;
    constexpr std::ptrdiff_t neighbour = 33;
    ProbeCase made{{.kernel = "probe_halves", .group_size = {items, 1, 1}},
                   std::vector<std::uint32_t>(items * words_in_copy),
                   {0}};
    define_route(made.launch.jit.integer("VEC", 1), as_twin ? Route::portable : Route::async_copy_ptx);
    std::iota(made.first.begin(), made.first.end(), 1U);
    made.expected.assign(made.first.begin(), made.first.end());
    std::ranges::rotate(made.expected, made.expected.begin() + neighbour * words_in_copy);
    return made;
}

}  // namespace keel::ocl
