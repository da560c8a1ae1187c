#include "backends/cpu/packing.hpp"

#include <gtest/gtest.h>

#include <bit>

#include "base/elements.hpp"
#include "ops/case.hpp"

namespace keel {
namespace {

using enum ElementType;
using check::WeightFormat;

const std::vector<WeightFormat> formats = {
    {f32},          {f16},   {bf16},    {u8, 0, true}, {i8, 16, true, false}, {u4, 32, true},
    {i4, 12, true}, {i4, 0}, {nf4, 64}, {f8e4m3, 0},   {u2, 16, true},        {u3, 12}};

check::Case with_weights(const WeightFormat& format, std::int64_t columns, std::int64_t depth) {
    check::Case made(format.name(), OpKind::fully_connected);
    check::set_random_weights(made, format, columns, depth);
    return made;
}

check::Bytes packed(const cpu::WeightSource& source) {
    const WeightLayout layout = cpu::layout_for(source);
    check::Bytes bytes(layout.bytes(), check::canary);
    cpu::pack(source, layout, bytes.data());
    return bytes;
}

TEST(Packing, IsReversible) {
    constexpr std::int64_t columns = 21;
    for (const WeightFormat& format : formats) {
        SCOPED_TRACE(format.name());
        const std::int64_t group = format.group == 0 ? 37 : format.group;
        const std::int64_t depth = format.group == 0 ? group : 3 * group;
        const check::Case made = with_weights(format, columns, depth);
        const check::Bytes bytes = packed(made.weights);
        const cpu::PackedWeights weights(made.op.weights, bytes.data());
        const int flip = is_signed_integer(format.codes) ? 1 << (bit_width(format.codes) - 1) : 0;
        for (std::int64_t i = 0; i < columns * depth; ++i) {
            ASSERT_EQ(weights.code(i / depth, i % depth) ^ flip, load_bits(format.codes, made.weights.data, i));
            ASSERT_EQ(weights.zero(i / depth, i % depth) - flip,
                      format.zero_points ? made.weights.zeros[i / group] : 0);
            ASSERT_EQ(weights.scale(i / depth, i % depth),
                      made.weights.scales.empty() ? 1 : made.weights.scales[i / group]);
        }
    }
}

TEST(Packing, GivesBackAnyBytesOfGgmlsTypesFromTheSameRoom) {
    constexpr std::int64_t columns = 32;
    constexpr std::int64_t depth = 512;
    std::vector<ElementType> types = {f32, f16, bf16, f8e4m3};
    std::ranges::copy(block_types(), std::back_inserter(types));
    for (const ElementType type : types) {
        SCOPED_TRACE(to_string(type));
        check::Bytes rows(bytes_for(type, columns * stored_row_length(type, depth)));
        const check::Fill any = check::whole_numbers(0, 255, 1);
        for (std::int64_t i = 0; i < std::ssize(rows); ++i) rows[i] = static_cast<std::byte>(any(i));
        // Five trits have 243 values. The 13 other bytes repeat some, and no quantiser writes them.
        for (std::size_t at = 0; type == tq1_0 && at < rows.size(); at += block_format(type).bytes)
            block_format(type).write(block_format(type).read(&rows[at]), &rows[at]);
        const cpu::WeightSource source = cpu::rows_as_source(type, columns, depth, rows.data());
        const check::Bytes tiles = packed(source);
        ASSERT_EQ(tiles.size(), rows.size());
        check::Bytes again(rows.size());
        cpu::unpack(cpu::layout_for(source), tiles.data(), again.data());
        EXPECT_TRUE(again == rows);
    }
}

/// What formats/block_bits.cl and the packed tiles take for granted.
TEST(Packing, EachDescriptionOfABlockIsOneThatTheKernelsRead) {
    for (const ElementType type : block_types()) {
        const BlockFormat& format = block_format(type);
        SCOPED_TRACE(format.name);
        EXPECT_EQ(format.type, type);
        if (format.factor_bits == 0) {
            EXPECT_EQ(format.group, format.length);
        } else if (format.factor_bits == 8) {
            EXPECT_EQ(format.factor_zero, 0);
        } else {
            EXPECT_EQ(format.length, Block::longest);
            EXPECT_TRUE(!format.has_offsets() || format.factor_zero == 0);
        }
        const int factor_plane = has_factors_in_steps(format) ? 0 : format.factor_count() * format.factor_bits;
        const int halves = 8 * format.scale_bytes() + (format.has_offsets() ? 16 : 0);
        EXPECT_EQ(format.length / 32 * (32 * format.code_bits + extra_bits(format)) + factor_plane + halves,
                  8 * format.bytes);

        // Only the innermost axis of a field other than the codes may cross from one byte to the next.
        for (const auto* runs : {&format.codes, &format.factors, &format.grid.high_bits, &format.grid.signs}) {
            for (const BitRun& run : *runs) {
                int last_bit = run.start % 8 + run.width;
                for (const BitAxis& axis : run.axes) {
                    EXPECT_TRUE(format.has_trits || std::has_single_bit(static_cast<unsigned>(axis.count)));
                    EXPECT_TRUE(axis.stride < 8 || axis.stride % 8 == 0);
                    last_bit += (axis.count - 1) * (axis.stride % 8);
                }
                const bool may_cross = runs != &format.codes && run.axes[1].stride % 8 == 0 && run.axes[2].count == 1;
                EXPECT_TRUE(last_bit <= 8 || may_cross);
            }
        }
    }
}

TEST(Packing, KeepsTheSize) {
    constexpr std::size_t weights = std::size_t{32} * 4096;
    EXPECT_EQ(with_weights({u4, 128, true}, 32, 4096).op.weights.bytes(),
              weights / 2 + weights / 128 * 2 + weights / 128 / 2);
    EXPECT_EQ(with_weights({f16}, 32, 4096).op.weights.bytes(), weights * 2);
}

TEST(Packing, PutsNibblesWhereTheDocsSay) {
    check::Case made("", OpKind::fully_connected);
    made.set_weights({u4, 0}, 2, 8, [](std::int64_t i) { return static_cast<double>(i); }, check::constant(1), {});
    const check::Bytes bytes = packed(made.weights);
    EXPECT_EQ(load_bits(u32, bytes.data(), 0), 0x73625140U);
    EXPECT_EQ(load_bits(u32, bytes.data(), 1), 0xFBEAD9C8U);
}

}  // namespace
}  // namespace keel
