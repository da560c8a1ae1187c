// What the walk over the registry does not show of the matmuls on matrix units.
#include <algorithm>
#include <cmath>

#include "check/harness.hpp"
#include "kernel_selector/tallies.hpp"
#include "ops/convolution/cases.hpp"
#include "ops/matmul/cases.hpp"
#include "tests/kernels/device.hpp"
#include "tests/kernels/oracle.hpp"

namespace keel::test {
namespace {

using enum ElementType;

class MatrixUnits : public OnDevice {
protected:
    void SetUp() override {
        OnDevice::SetUp();
        facts.matrix = Route::portable;
        facts.compute_units = 32;
    }

    void expect_right(const check::Case& tested, const std::string& variant) const { run_and_compare(variant, tested); }

    std::vector<Launch> launches(const check::Case& tested, const std::string& variant) const {
        return select(tested.op, facts, {{variant}}).plan.launches;
    }
};

check::Case product(const check::WeightFormat& format, const Shape& shape) {
    return check::random_fully_connected(format, shape, check::promise_for(format.codes), check::Layout::dense);
}

TEST_F(MatrixUnits, TheCommonBlockTypesAreRightPastOneTileOnEachAxis) {
    for (const ElementType type : {q4_0, q8_0})
        expect_right(product({type}, {131, 144, 96}), "fc_bf_tiled_q8_128x128_mma");
}

TEST_F(MatrixUnits, CodesOfFewBitsAndCastOperandsAreRight) {
    for (const ElementType type : {u2, u3})
        expect_right(product({type, 32, true}, {9, 19, 160}), "fc_bf_tiled_q8_16x64_mma");
    const check::WeightFormat filters = {u4, 32, true};
    expect_right(
        check::random_convolution(
            "u4", {.image = {1, 1, 3, 3, 96}, .columns = 19, .packed = filters, .promise = check::promise_for(u4)}),
        "convolution_64x64_mma");
    expect_right(check::random_gemm({2}, {9, 19, 41}, check::Layout::padded, check::Layout::transposed, f32,
                                    check::promise_for(f32, {}, {.src = Precision::f16})),
                 "gemm_f16f32_64x128_xmx16");
}

/// Whole numbers, so that the answer is exact. Every third group of 256 has an outlier, which meets a weight of zero.
check::Case with_outliers_in_long_blocks(std::int64_t rows, std::int64_t depth) {
    constexpr std::int64_t group = 256;
    constexpr std::int64_t columns = 70;
    constexpr double zero = 5;
    check::Case made("outliers in blocks of 256", OpKind::fully_connected);
    made.op.promise = check::promise_for(u8, {.activation_group = group});
    const auto activation = [&](std::int64_t i) {
        const double largest = i / depth % 7 == 1 && i % depth / group % 3 == 0 ? 127 * 128 : 127;
        return i % group == 0 ? largest : static_cast<double>(i * 37 % 255 - 127);
    };
    const auto code = [](std::int64_t i) { return i % group == 0 ? zero : static_cast<double>(i * 7 % 11); };
    made.add_input(f32, {rows, depth}, activation, check::Layout::dense);
    made.set_weights({u8, 0, true}, columns, depth, code, check::constant(1), check::constant(zero));
    made.set_output(f32, {rows, columns}, check::Layout::dense);
    return made;
}

TEST_F(MatrixUnits, RemaindersFollowABlockThatIsLongerThanASlice) {
    const std::string variant = "fc_bf_tiled_q8_16x64_mma";
    const check::Case tested = with_outliers_in_long_blocks(19, 1792);
    ASSERT_EQ(launches(tested, variant).back().kernel, "fc_join_splits");
    expect_right(tested, variant);
}

TEST_F(MatrixUnits, SplitsAreJoinedBeforeTheFusedExpression) {
    const std::string variant = "fc_bf_tiled_f16f32_32x64_rdna4";
    std::vector<check::Case> cases = check::cases_for(OpKind::fully_connected, {35, 40, 1100});
    std::erase_if(cases, [](const check::Case& tested) { return !tested.name.starts_with("f16 gated"); });
    ASSERT_EQ(cases.size(), 1);
    ASSERT_EQ(launches(cases[0], variant).back().kernel, "fc_join_splits");
    expect_right(cases[0], variant);
}

TEST_F(MatrixUnits, EachBatchHasItsOwnSplits) {
    const std::string variant = "fc_bf_tiled_q8_16x64_cdna";
    check::Case tested = product({q4_k}, {18, 16, 1280});
    // Every other group of three rows, which do not collapse into one axis.
    tested.op.inputs[0].sizes = {3, 3, 1280};
    tested.op.inputs[0].strides = {std::int64_t{6} * 1280, 1280, 1};
    tested.set_output(f32, {3, 3, 16});
    ASSERT_EQ(launches(tested, variant).at(1).groups[2], 3 * 2);
    expect_right(tested, variant);
}

TEST_F(MatrixUnits, ActivationsMayHave16Bits) {
    for (const ElementType type : {f16, bf16}) {
        check::Case tested(std::string(to_string(type)), OpKind::fully_connected);
        tested.op.promise = check::promise_for(f16);
        // Only every other row starts at a multiple of 16 bytes.
        tested.add_input(type, {9, 68}, check::whole_numbers(-100, 100, 1), check::Layout::dense);
        tested.set_weights({f16}, 19, 68, check::whole_numbers(-9, 9, 2), {}, {});
        tested.set_output(f32, {9, 19});
        const auto backend = open();
        const auto task = backend->prepare(tested.op, {"fc_bf_tiled_f16f32_16x64_mma"});
        ASSERT_EQ(task->choice.kernel, "fc_bf_tiled_f16f32_16x64_mma");
        EXPECT_EQ(check::run_once(tested, *backend, *task), oracle(tested, task->choice.arithmetic)) << tested.name;
    }
}

TEST_F(MatrixUnits, TheAuditCountsEachSumThatOverflowsOnce) {
    check::Case tested("16 * 16 * 256", OpKind::fully_connected);
    tested.add_input(f32, {9, 256}, check::constant(16));
    tested.set_weights({i8, 0}, 64, 256, check::constant(16), check::constant(1), check::constant(0));
    tested.set_output(f32, {9, 64});
    tested.op.promise = check::promise_for(i8, {.hint = Precision::f16, .narrowest = true, .audited = true});
    const auto backend = open();
    const auto queue = backend->create_queue(false);
    const auto counts = backend->allocate(sizeof(Tallies));
    check::LoadedCase loaded(tested, *backend, *queue);
    queue->fill(*(loaded.bindings.tallies = counts.get()), 0, {}, sizeof(Tallies));
    const auto task = backend->prepare(tested.op, {"fc_bf_tiled_q8_16x64_mma"});
    ASSERT_EQ(task->choice.kernel, "fc_bf_tiled_q8_16x64_mma");
    EXPECT_EQ(loaded.run(*task), std::vector<double>(std::size_t{9} * 64, HUGE_VAL));
    Tallies got;
    queue->read(*counts, 0, &got, sizeof got);
    queue->finish();
    Tallies right;
    right.at(Stage::accumulator, Event::overflow) = 9 * 64;
    EXPECT_EQ(got.counts, right.counts);
}

TEST_F(MatrixUnits, RowCountsShareTheirPrograms) {
    facts.compute_units = 1;
    const auto programs = [&](std::int64_t rows) {
        std::string text;
        for (const Launch& launch : launches(product({q4_0}, {rows, 64, 1024}), "fc_bf_tiled_q8_32x64_mma"))
            text += launch.kernel + launch.jit.text();
        return text;
    };
    EXPECT_EQ(programs(17), programs(128));
}

}  // namespace
}  // namespace keel::test
