#include "backends/ocl/probe_cases.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/floats.hpp"
#include "kernel_selector/gpu/half_matrix.hpp"
#include "kernel_selector/variants/common.hpp"

namespace keel::ocl {
namespace {

using Words = std::vector<std::uint32_t>;
using Numbers = std::vector<std::int32_t>;

constexpr std::size_t words_in_sum = 8;
constexpr std::size_t team = 64;
constexpr std::size_t side = 16;
constexpr std::size_t warps = 2;
constexpr int subnormal_exponent = -15;

Words scattered(std::size_t count, std::uint32_t seed, std::uint32_t mask) {
    Words words(count);
    for (std::uint32_t& word : words) word = std::rotl(seed = seed * 1664525U + 1013904223U, 13) & mask;
    return words;
}

std::int32_t dot_of_bytes(std::uint32_t weights, std::uint32_t activations) {
    std::int32_t sum = 0;
    for (int shift = 0; shift < 32; shift += 8)
        sum += static_cast<std::int32_t>(weights >> shift & 0xFFU) * static_cast<std::int8_t>(activations >> shift);
    return sum;
}

ProbeCase dot_case(Route route, bool is_short) {
    const auto lanes = static_cast<std::size_t>(lanes_of(route));
    ProbeCase made{{.kernel = "probe_dot"},
                   scattered(words_in_sum * lanes, 1, is_short ? 0x0F0F0F0FU : ~0U),
                   scattered(words_in_sum, 2, ~0U),
                   std::vector<std::int32_t>(lanes)};
    define_route(made.launch.jit.integer("VEC", lanes_of(route))
                     .flag("WIDE_CODES", false)
                     .integer("NUMBER_BITS", is_short ? 4 : 8),
                 route);
    for (std::size_t i = 0; i < made.first.size(); ++i)
        made.expected[i % lanes] += dot_of_bytes(made.first[i], made.second[i / lanes]);
    return made;
}

ProbeCase lanes_case(const std::string& kind, const Range& group) {
    ProbeCase made{
        {.kernel = "probe_lanes", .group_size = group}, scattered(2 * team, 3, 0xFFF), scattered(2 * team, 4, 0xFFF)};
    made.launch.jit.integer("VEC", 1).integer("TEAM", team).flag(kind, true);
    return made;
}

ProbeCase sub_group_case(Route route) {
    ProbeCase made = lanes_case("PROBES_SUB_GROUPS", {team, 1, 1});
    define_sub_groups(made.launch.jit, {.sub_groups = route});
    const auto sum = static_cast<std::int32_t>(std::reduce(made.first.begin(), made.first.begin() + team));
    const auto largest = static_cast<std::int32_t>(*std::max_element(made.second.begin(), made.second.begin() + team));
    for (std::size_t item = 0; item < team; ++item) made.expected.insert(made.expected.end(), {sum, largest});
    return made;
}

ProbeCase block_read_case(Route route) {
    ProbeCase made = lanes_case("PROBES_BLOCK_READS", {16, 4, 1});
    define_route(made.launch.jit, route);
    for (std::size_t item = 0; item < team; ++item)
        made.expected.push_back(static_cast<std::int32_t>(made.first[8 + item / 16 * 24 + item % 16]));
    return made;
}

/// From the first to the last of the 2^16 pixels that every device with images allows.
ProbeCase image_case() {
    constexpr std::size_t pixels = 65536;
    ProbeCase made{{.kernel = "probe_image", .group_size = {team, 1, 1}}, scattered(4 * pixels, 7, ~0U)};
    made.first_is_image = true;
    for (std::size_t item = 0; item < team; ++item) {
        const std::size_t pixel = item * (pixels - 1) / (team - 1);
        made.second.push_back(static_cast<std::uint32_t>(pixel));
        for (std::size_t i = 0; i < 4; ++i)
            made.expected.push_back(static_cast<std::int32_t>(made.first[4 * pixel + i]));
    }
    return made;
}

/// From below the subnormals to above the largest half, with products that one rounding leaves exact in f32.
ProbeCase half_case() {
    ProbeCase made = lanes_case("PROBES_HALF", {team, 1, 1});
    define_route(made.launch.jit, Route::half_native);
    for (std::size_t item = 0; item < team; ++item) {
        const float x =
            std::ldexp(1 + static_cast<float>(made.first[item]) / 4096, static_cast<int>(item * 3 / 4) - 28);
        const float y = item % 2 == 0 ? 2 : -0.5F;
        made.first[item] = std::bit_cast<std::uint32_t>(x);
        made.second[item] = std::bit_cast<std::uint32_t>(y);
        for (const float result : {x, round_to_f16(x) * y + y})
            made.expected.push_back(std::bit_cast<std::int32_t>(round_to_f16(result)));
    }
    return made;
}

ProbeCase matrix_case(const HalfLayout& layout, Route route) {
    constexpr std::size_t rows = side;
    const std::size_t columns = warps * static_cast<std::size_t>(layout.rows);
    ProbeCase made{{.kernel = "probe_codes", .group_size = {std::int64_t{warps} * layout.lanes(), 1, 1}},
                   scattered(rows * words_in_sum, 5, ~0U),
                   scattered(columns * words_in_sum, 6, ~0U)};
    made.launch.jit.integer("VEC", 1)
        .integer("GROUP_ROWS", rows)
        .integer("GROUP_COLUMNS", static_cast<std::int64_t>(columns))
        .integer("RUN_WORDS", layout.is_intel() ? 8 : 4);
    define_half_matrix(made.launch.jit, layout, ElementType::f16, warps, {.matrix = route});
    const auto code = [](const Words& words, std::size_t line, std::size_t depth) {
        return static_cast<std::int8_t>(words[line * words_in_sum + depth / 4] >> depth % 4 * 8);
    };
    for (std::size_t output = 0; output < rows * columns; ++output) {
        std::array<std::int32_t, 2> sums{};
        for (std::size_t k = 0; k < 4 * words_in_sum; ++k)
            sums.at(k / 16) += code(made.first, output / columns, k) * code(made.second, output % columns, k);
        made.expected.insert(made.expected.end(), {sums[0], sums[1], sums[0] + sums[1]});
    }
    return made;
}

/// From -most to most.
Numbers whole_numbers(std::size_t count, std::uint32_t seed, std::int32_t most) {
    Numbers numbers(count);
    for (std::int32_t& number : numbers) {
        seed = seed * 1664525U + 1013904223U;
        number = static_cast<std::int32_t>(seed >> 16) % (2 * most + 1) - most;
    }
    return numbers;
}

void append_halves(Words& words, const Numbers& numbers, ElementType type, int exponent = 0) {
    const auto bits = [&](std::size_t i) -> std::uint32_t {
        const float value = std::ldexp(static_cast<float>(numbers[i]), exponent);
        return type == ElementType::bf16 ? float_to_bf16(value) : float_to_f16(value);
    };
    for (std::size_t i = 0; i < numbers.size(); i += 2) words.push_back(bits(i) | bits(i + 1) << 16);
}

ProbeCase pairs_case(Route route) {
    constexpr std::size_t lanes = 16;
    ProbeCase made{{.kernel = "probe_pairs"}, {}, {}, Numbers(lanes)};
    define_route(made.launch.jit.integer("VEC", lanes), route);
    const Numbers weights = whole_numbers(2 * words_in_sum * lanes, 1, 127);
    const Numbers activations = whole_numbers(2 * words_in_sum, 2, 127);
    append_halves(made.first, weights, ElementType::bf16);
    append_halves(made.second, activations, ElementType::bf16);
    for (std::size_t i = 0; i < weights.size(); ++i)
        made.expected[i / 2 % lanes] += weights[i] * activations[i / 2 / lanes * 2 + i % 2];
    return made;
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

ProbeCase async_copy_case(Route route) {
    constexpr std::ptrdiff_t items = 64;
    constexpr std::ptrdiff_t words_in_copy = 4;
    constexpr std::ptrdiff_t neighbour = 33;
    ProbeCase made{{.kernel = "probe_halves", .group_size = {items, 1, 1}}, Words(items * words_in_copy), {0}};
    define_route(made.launch.jit.integer("VEC", 1), route);
    std::iota(made.first.begin(), made.first.end(), 1U);
    made.expected.assign(made.first.begin(), made.first.end());
    std::ranges::rotate(made.expected, made.expected.begin() + neighbour * words_in_copy);
    return made;
}

}  // namespace

std::vector<ProbeCase> probe_cases(Route route, bool as_twin) {
    const Route taken = as_twin ? Route::portable : route;
    if (route == Route::bf16_assembly) return {pairs_case(taken)};
    if (route == Route::dot_khronos) return {dot_case(route, false), dot_case(route, true)};
    // AVX2 is used only for short codes, since its sums saturate.
    if (route < Route::sub_groups_ptx) return {dot_case(route, route == Route::avx2 || route == Route::avx2_assembly)};
    if (route == Route::image_reads) return {image_case()};
    if (route < Route::block_reads_intel) return {sub_group_case(taken)};
    if (route == Route::block_reads_intel) return {block_read_case(taken)};
    if (route == Route::half_native) return {half_case()};
    if (route == Route::async_copy_ptx) return {async_copy_case(taken)};
    std::vector<ProbeCase> cases = {matrix_case(half_layout_of(route), taken)};
    // Weights in f16 go in with no scale, so a unit that flushes subnormals in either operand would lose small ones.
    for (const int exponent : {0, subnormal_exponent, -subnormal_exponent})
        cases.push_back(half_matrix_case(route, ElementType::f16, as_twin, exponent));
    if (route != Route::matrix_turing) cases.push_back(half_matrix_case(route, ElementType::bf16, as_twin));
    return cases;
}

}  // namespace keel::ocl
