#include "backends/ocl/probe_cases.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "backends/ocl/half_probe_cases.hpp"
#include "base/floats.hpp"
#include "kernel_selector/gpu/half_matrix.hpp"
#include "kernel_selector/variants/common.hpp"

namespace keel::ocl {
namespace {

using Words = std::vector<std::uint32_t>;

constexpr std::size_t words_in_sum = 8;
constexpr std::size_t team = 64;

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
                     .integer("CODE_BITS", is_short ? 4 : 8),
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
    constexpr std::size_t rows = 16;
    constexpr std::size_t warps = 2;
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

}  // namespace

std::vector<ProbeCase> probe_cases(Route route, bool as_twin) {
    const Route taken = as_twin ? Route::portable : route;
    if (route == Route::dot_khronos) return {dot_case(route, false), dot_case(route, true)};
    // AVX2 is used only for short codes, since its sums saturate.
    if (route < Route::sub_groups_ptx) return {dot_case(route, lanes_of(route) == lanes_of(Route::avx2))};
    if (route == Route::image_reads) return {image_case()};
    if (route < Route::block_reads_intel) return {sub_group_case(taken)};
    if (route == Route::block_reads_intel) return {block_read_case(taken)};
    if (route == Route::half_native) return {half_case()};
    if (route == Route::async_copy_ptx) return {async_copy_case(as_twin)};
    std::vector<ProbeCase> cases = {matrix_case(half_layout_of(route), taken)};
    std::ranges::move(half_matrix_cases(route, as_twin), std::back_inserter(cases));
    return cases;
}

}  // namespace keel::ocl
