// What the cases of variants_test.cpp do not reach in the CPU's integer matmul of many rows: several panels and
// work-items, and the codes with which its narrow sums come nearest to overflowing.
#include "ops/matmul/cases.hpp"
#include "tests/kernels/device.hpp"

namespace keel::test {
namespace {

class IntegerPanel : public OnDevice {
protected:
    static constexpr std::int64_t rows = 137;
    static constexpr std::int64_t columns = 19;
    static constexpr std::int64_t depth = 1024;

    /// Rows of the largest codes, of the least, and of any. Some groups of each kind are refined.
    static check::Case with_extreme_rows(ElementType weights) {
        check::Case made(std::string(to_string(weights)), OpKind::fully_connected);
        made.op.promise = check::promise_for(weights);
        const auto activation = [any = check::whole_numbers(-127, 127, 1)](std::int64_t i) {
            const std::int64_t row = i / depth;
            const std::int64_t place = i % default_activation_group;
            const bool is_refined = (row / 3 + i / default_activation_group) % 7 == 0;
            const double code = row % 3 == 2 && place != 0 ? any(i) : row % 3 == 0 ? 127 : -127;
            return code / (is_refined && place >= 15 ? 128 * 128 : 128);
        };
        made.add_input(ElementType::f32, {rows, depth}, activation);
        made.set_output(ElementType::f32, {rows, columns});
        check::set_tolerance(made, depth);
        made.relative_tolerance = check::sum_error(depth / default_activation_group);
        return made;
    }

    /// A third of the columns lie as far above their zero points as they can, and a third as far below.
    static check::Case with_zero_points(ElementType type) {
        const double top = (1 << bit_width(type)) - 1;
        const check::Fill any = check::whole_numbers(0, static_cast<std::int64_t>(top), 2);
        const auto by_column = [&](std::int64_t length, double first) {
            return [=](std::int64_t i) { return std::array{first, top - first, any(i)}.at(i / length % 3); };
        };
        check::Case made = with_extreme_rows(type);
        made.set_weights({type, 128, true}, columns, depth, by_column(depth, top), check::constant(1 / (top + 1)),
                         by_column(depth / 128, 0));
        return made;
    }

    /// The same for one of ggml's types, whose blocks have their codes from byte `first` up to `end`.
    static check::Case with_blocks(ElementType type, std::int64_t first, std::int64_t end, std::byte least = {}) {
        check::Case made = with_extreme_rows(type);
        made.set_random_blocks(type, columns, depth);
        const BlockFormat& format = block_format(type);
        for (std::int64_t block = 0; block < columns * depth / format.length; ++block) {
            const std::int64_t kind = block * format.length / depth % 3;
            if (kind == 2) continue;
            std::byte* bytes = made.weight_codes->data() + block * format.bytes;
            std::fill(bytes + first, bytes + end, kind == 0 ? ~least : least);
        }
        return made;
    }
};

TEST_F(IntegerPanel, SumsOfAvx2HoldTheLargestCodes) {
    if (facts.avx2 == Route::none) GTEST_SKIP() << "the device has no AVX2";
    for (const check::Case& tested : {with_zero_points(ElementType::u4), with_zero_points(ElementType::u8),
                                      with_blocks(ElementType::q5_0, 2, 22), with_blocks(ElementType::q6_k, 0, 192)})
        run_and_compare("fc_bf_tiled_q8_4x16_avx2", tested);
}

TEST_F(IntegerPanel, SignedBytesOfVnniHoldTheLargestCodes) {
    if (facts.vnni == Route::none) GTEST_SKIP() << "the device is no CPU";
    // Q8_0's codes are signed, so the byte 0x80 is the least.
    run_and_compare("fc_bf_tiled_q8_6x32_vnni", with_blocks(ElementType::q8_0, 2, 34, std::byte{0x80}));
}

}  // namespace
}  // namespace keel::test
