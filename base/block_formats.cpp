// The description of each of ggml's block types.
#include "base/blocks.hpp"
#include "base/grids.hpp"

namespace keel {
namespace {

using enum ElementType;

constexpr int bit(int byte, int shift = 0) {
    return byte * 8 + shift;
}

/// The first half of each `2 * bytes` codes lies in the low nibbles of as many bytes, and the second in the high ones.
constexpr BitRun nibbles(int byte, int bytes = 16, int repeats = 1) {
    return {bit(byte), 4, {{{bytes, 8}, {2, 4}, {repeats, bit(bytes)}}}};
}

constexpr BitRun fifth_bits(int byte) {
    return {bit(byte), 1, {{{8, 1}, {4, 8}}}, 4};
}

/// Of Q4_K and Q5_K, for eight scales and eight offsets. The last four of each keep their high bits beside the first.
std::vector<BitRun> scale_and_offset_factors() {
    constexpr std::array<BitAxis, 3> four = {{{4, 8}}};
    return {{bit(4), 6, four, 0, 0}, {bit(12), 4, four, 0, 4},     {bit(4, 6), 2, four, 4, 4},
            {bit(8), 6, four, 0, 8}, {bit(12, 4), 4, four, 0, 12}, {bit(8, 6), 2, four, 4, 12}};
}

/// Each 128 codes lie in 32 bytes: the first 32 in the lowest two bits of each, and so on.
constexpr BitRun bit_pairs(int byte) {
    return {bit(byte), 2, {{{32, 8}, {4, 2}, {2, bit(32)}}}};
}

/// Values that follow one another with no gap.
constexpr BitRun dense(int byte, int width, int count, int place = 0) {
    if (width == 8) return {bit(byte), 8, {{{count, 8}}}};
    return {bit(byte), width, {{{8 / width, width}, {count * width / 8, 8}}}, place};
}

/// For each 32 weights of a block, `count` neighbouring values.
constexpr BitRun in_steps(int start, int width, int count, int step_bytes) {
    return {start, width, {{{count, width}, {8, bit(step_bytes)}}}};
}

/// The 16 numbers of a grid: by rank, and then the same where the sign is set. Ranks that never occur repeat the
/// others.
std::vector<int> mirrored(const std::vector<int>& sizes) {
    std::vector<int> table(16);
    for (std::size_t code = 0; code < table.size(); ++code)
        table[code] = sizes[code % sizes.size()] * (code < 8 ? 1 : -1);
    return table;
}

/// In the order of ElementType.
const std::vector<BlockFormat>& formats() {
    static const std::vector<int> fp4_table = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
    static const std::vector<int> iq4_table = {-127, -104, -83, -65, -49, -35, -22, -10,
                                               1,    13,   25,  38,  53,  69,  89,  113};
    static const std::vector<int> iq2_table = mirrored({8, 25, 43, 43});
    // In eighths: -1, 0 or 1, and an eighth more, or with the sign an eighth less.
    static const std::vector<int> iq1_table = {-7, 1, 9, 9, -7, 1, 9, 9, -9, -1, 7, 7, -9, -1, 7, 7};
    static const std::vector<BlockFormat> all = {
        {.type = q4_0, .name = "q4_0", .bytes = 18, .zero = 8, .codes = {nibbles(2)}},
        {.type = q4_1, .name = "q4_1", .bytes = 20, .codes = {nibbles(4)}, .offset_at = 2},
        {.type = q5_0, .name = "q5_0", .bytes = 22, .code_bits = 5, .zero = 16, .codes = {nibbles(6), fifth_bits(2)}},
        {.type = q5_1,
         .name = "q5_1",
         .bytes = 24,
         .code_bits = 5,
         .codes = {nibbles(8), fifth_bits(4)},
         .offset_at = 2},
        {.type = q8_0,
         .name = "q8_0",
         .bytes = 34,
         .code_bits = 8,
         .zero = 128,
         .has_signed_codes = true,
         .codes = {{bit(2), 8, {{{32, 8}}}}}},
        {.type = q4_k,
         .name = "q4_k",
         .length = 256,
         .bytes = 144,
         .codes = {nibbles(16, 32, 4)},
         .offset_at = 2,
         .factor_bits = 6,
         .factors = scale_and_offset_factors()},
        {.type = q5_k,
         .name = "q5_k",
         .length = 256,
         .bytes = 176,
         .code_bits = 5,
         .codes = {nibbles(48, 32, 4), {bit(16), 1, {{{32, 8}, {8, 1}}}, 4}},
         .offset_at = 2,
         .factor_bits = 6,
         .factors = scale_and_offset_factors()},
        {.type = q6_k,
         .name = "q6_k",
         .length = 256,
         .bytes = 210,
         .group = 16,
         .code_bits = 6,
         .zero = 32,
         .codes = {nibbles(0, 64, 2), {bit(128), 2, {{{32, 8}, {4, 2}, {2, bit(32)}}}, 4}},
         .scale_at = 208,
         .factor_bits = 8,
         .factors = {{bit(192), 8, {{{16, 8}}}}}},
        {.type = mxfp4,
         .name = "mxfp4",
         .bytes = 17,
         .zero = 12,
         .table = fp4_table,
         .codes = {nibbles(1)},
         .scale_type = f8e8m0},
        {.type = iq4_nl, .name = "iq4_nl", .bytes = 18, .zero = 128, .table = iq4_table, .codes = {nibbles(2)}},
        {.type = q3_k,
         .name = "q3_k",
         .length = 256,
         .bytes = 110,
         .group = 16,
         .code_bits = 3,
         .zero = 4,
         .codes = {bit_pairs(32), {bit(0), 1, {{{32, 8}, {8, 1}}}, 2}},
         .scale_at = 108,
         .factor_bits = 6,
         .factor_zero = 32,
         .factors = {nibbles(96, 8), {bit(104), 2, {{{4, 8}, {4, 2}}}, 4}}},
        {.type = q2_k,
         .name = "q2_k",
         .length = 256,
         .bytes = 84,
         .group = 16,
         .code_bits = 2,
         .codes = {bit_pairs(16)},
         .scale_at = 80,
         .offset_at = 82,
         .factor_bits = 4,
         .factors = {nibbles(0)}},
        {.type = q1_0,
         .name = "q1_0",
         .length = 128,
         .bytes = 18,
         .group = 128,
         .code_bits = 1,
         .zero = 1,
         .table = {-1, 1},
         .codes = {dense(2, 1, 128)}},
        {.type = q2_0,
         .name = "q2_0",
         .length = 64,
         .bytes = 18,
         .group = 64,
         .code_bits = 2,
         .zero = 1,
         .codes = {dense(2, 2, 64)}},
        {.type = tq1_0,
         .name = "tq1_0",
         .length = 256,
         .bytes = 54,
         .group = 256,
         .code_bits = 1,
         .zero = 1,
         .has_trits = true,
         .codes = {{bit(0), 8, {{{32, 8}, {5, 0}}}},
                   {bit(32), 8, {{{16, 8}, {5, 0}}}, 0, 160},
                   {bit(48), 8, {{{4, 8}, {4, 0}}}, 0, 240}},
         .scale_at = 52},
        {.type = tq2_0,
         .name = "tq2_0",
         .length = 256,
         .bytes = 66,
         .group = 256,
         .code_bits = 2,
         .zero = 1,
         .codes = {bit_pairs(0)},
         .scale_at = 64},
        {.type = nvfp4,
         .name = "nvfp4",
         .length = 64,
         .bytes = 36,
         .group = 16,
         .zero = 12,
         .table = fp4_table,
         .codes = {nibbles(4, 8, 4)},
         .scale_type = f8e4m3,
         .factor_bits = 8,
         .factors = {dense(0, 8, 4)}},
        {.type = iq4_xs,
         .name = "iq4_xs",
         .length = 256,
         .bytes = 136,
         .zero = 128,
         .table = iq4_table,
         .codes = {nibbles(8, 16, 8)},
         .factor_bits = 6,
         .factor_zero = 32,
         .factors = {dense(4, 4, 8), dense(2, 2, 8, 4)}},
        {.type = iq3_s,
         .name = "iq3_s",
         .length = 256,
         .bytes = 110,
         .code_bits = 3,
         .zero = 15,
         .table = mirrored({1, 3, 5, 7, 9, 11, 13, 15}),
         .codes = {dense(2, 8, 64)},
         .grid = {.points = iq3_s_grid,
                  .length = 4,
                  .high_width = 1,
                  .high_bits = {dense(66, 1, 64)},
                  .sign_width = 8,
                  .signs = {dense(74, 8, 32)}},
         .factor_bits = 4,
         .odd_factor_unit = 1,
         .factors = {dense(106, 4, 8)}},
        {.type = iq3_xxs,
         .name = "iq3_xxs",
         .length = 256,
         .bytes = 98,
         .code_bits = 3,
         .zero = 62,
         .table = mirrored({4, 12, 20, 28, 36, 44, 52, 62}),
         .codes = {dense(2, 8, 64)},
         .grid = {.points = iq3_xxs_grid, .length = 4, .sign_width = 7, .signs = {in_steps(bit(66), 7, 4, 4)}},
         .factor_bits = 4,
         .odd_factor_unit = 0.25F,
         .factors = {in_steps(bit(69, 4), 4, 1, 4)}},
        {.type = iq2_s,
         .name = "iq2_s",
         .length = 256,
         .bytes = 82,
         .group = 16,
         .code_bits = 2,
         .zero = 43,
         .table = iq2_table,
         .codes = {dense(2, 8, 32)},
         .grid = {.points = iq2_s_grid,
                  .length = 8,
                  .high_width = 2,
                  .high_bits = {dense(66, 2, 32)},
                  .sign_width = 8,
                  .signs = {dense(34, 8, 32)}},
         .factor_bits = 4,
         .odd_factor_unit = 0.125F,
         .factors = {dense(74, 4, 16)}},
        {.type = iq2_xs,
         .name = "iq2_xs",
         .length = 256,
         .bytes = 74,
         .group = 16,
         .code_bits = 2,
         .zero = 43,
         .table = iq2_table,
         .codes = {{bit(2), 8, {{{32, 16}}}}},
         .grid = {.points = iq2_xs_grid,
                  .length = 8,
                  .high_width = 1,
                  .high_bits = {{bit(3), 1, {{{32, 16}}}}},
                  .sign_width = 7,
                  .signs = {{bit(3, 1), 7, {{{32, 16}}}}}},
         .factor_bits = 4,
         .odd_factor_unit = 0.125F,
         .factors = {dense(66, 4, 16)}},
        {.type = iq2_xxs,
         .name = "iq2_xxs",
         .length = 256,
         .bytes = 66,
         .code_bits = 2,
         .zero = 43,
         .table = iq2_table,
         .codes = {in_steps(bit(2), 8, 4, 8)},
         .grid = {.points = iq2_xxs_grid, .length = 8, .sign_width = 7, .signs = {in_steps(bit(6), 7, 4, 8)}},
         .factor_bits = 4,
         .odd_factor_unit = 0.125F,
         .factors = {in_steps(bit(9, 4), 4, 1, 8)}},
        {.type = iq1_m,
         .name = "iq1_m",
         .length = 256,
         .bytes = 56,
         .group = 16,
         .code_bits = 1,
         .zero = 9,
         .table = iq1_table,
         .codes = {dense(0, 8, 32)},
         .grid = {.points = iq1_grid,
                  .length = 8,
                  .high_width = 3,
                  .high_bits = {{bit(32), 3, {{{2, 4}, {16, 8}}}}},
                  .sign_width = 1,
                  .signs = {{bit(32, 3), 1, {{{2, 4}, {16, 8}}}}}},
         .scattered_scale = {{bit(49, 4), 4, {{{2, 32}}}}, {bit(51, 4), 4, {{{2, 32}}}, 4}},
         .factor_bits = 3,
         .odd_factor_unit = 0.125F,
         .factors = {{bit(48), 3, {{{4, 3}, {4, 16}}}}}},
        {.type = iq1_s,
         .name = "iq1_s",
         .length = 256,
         .bytes = 50,
         .code_bits = 1,
         .zero = 9,
         .table = iq1_table,
         .codes = {dense(2, 8, 32)},
         .grid = {.points = iq1_grid,
                  .length = 8,
                  .high_width = 3,
                  .high_bits = {in_steps(bit(34), 3, 4, 2)},
                  .sign_width = 1,
                  .sign_group = 32,
                  .signs = {in_steps(bit(35, 7), 1, 1, 2)}},
         .factor_bits = 3,
         .odd_factor_unit = 0.125F,
         .factors = {in_steps(bit(35, 4), 3, 1, 2)}},
    };
    return all;
}

}  // namespace

std::vector<ElementType> block_types() {
    std::vector<ElementType> types;
    for (const BlockFormat& format : formats()) types.push_back(format.type);
    return types;
}

const BlockFormat& block_format(ElementType type) {
    return formats().at(static_cast<std::size_t>(type) - static_cast<std::size_t>(q4_0));
}

}  // namespace keel
