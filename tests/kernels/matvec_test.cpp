// What the cases of variants_test.cpp are too small to reach in the one-row kernels: long rows, and splits of K.
#include <algorithm>

#include "check/harness.hpp"
#include "ops/matmul/cases.hpp"
#include "tests/kernels/device.hpp"
#include "tests/kernels/oracle.hpp"

namespace keel::test {
namespace {

using enum ElementType;
using Kernels = std::vector<std::string>;

check::Case named_case(const std::string& start, const Shape& shape) {
    const std::vector<check::Case> cases = check::cases_for(OpKind::fully_connected, shape);
    return cases.at(std::ranges::find_if(cases, [&](const check::Case& made) { return made.name.starts_with(start); }) -
                    cases.begin());
}

check::Case row_product(const check::WeightFormat& format, const Shape& shape) {
    return check::random_fully_connected(format, shape, check::promise_for(format.codes), check::Layout::padded);
}

class Matvec : public OnDevice {
protected:
    void expect_right(const std::string& variant, const check::Case& tested, const Kernels& kernels) {
        SCOPED_TRACE(variant + " on " + tested.name);
        Kernels planned;
        for (const Launch& launch : select(tested.op, facts, {{variant}}).plan.launches)
            planned.push_back(launch.kernel);
        EXPECT_EQ(planned, kernels);
        run_and_compare(variant, tested);
    }
};

TEST_F(Matvec, OnlyAShortRowIsQuantisedByTheWorkGroupThatMultipliesIt) {
    facts.compute_units = 1;
    const std::string gated = "u4_asym_g32 gated";
    expect_right("fc_bf_tiled_q8_1x16_split", named_case(gated, {1, 16, 2048}), {"fc_bf_tiled_split"});
    expect_right("fc_bf_tiled_q8_1x16_split", named_case(gated, {1, 16, 2080}), {"matvec_rows", "fc_bf_tiled_split"});
}

TEST_F(Matvec, WorkGroupsOfSeveralTilesStageALongRow) {
    facts.compute_units = 2;
    // Three tiles in each, and then with shuffles.
    expect_right("fc_bf_tiled_q8_1x16_whole_s48", row_product({q4_k}, {1, 83, 4352}), {"fc_bf_tiled_split"});
    facts.sub_groups = Route::portable;
    expect_right("fc_bf_tiled_q8_1x16_whole_s32", named_case("u4_asym_g32 gated", {1, 144, 2080}),
                 {"fc_bf_tiled_split"});
}

TEST_F(Matvec, FewColumnsSplitTheDepthAmongWorkGroups) {
    facts.compute_units = 132;
    expect_right("fc_bf_tiled_q8_4x16_split", named_case("u4_asym_g32 gated", {5, 16, 6176}),
                 {"matvec_rows", "fc_bf_tiled_split", "matvec_join"});
    expect_right("fc_bf_tiled_f32_1x16_split", row_product({f16}, {1, 19, 6201}), {"fc_bf_tiled_split", "matvec_join"});
    expect_right("fc_bf_tiled_q8_1x4_direct", row_product({q4_k}, {1, 19, 768}),
                 {"matvec_rows", "fc_bf_tiled_direct", "matvec_join"});
}

TEST_F(Matvec, TheTypesThatTheCasesLeaveOutAreRight) {
    facts.compute_units = 1;
    for (const ElementType type : {q4_0, q5_1, q8_0})
        expect_right("fc_bf_tiled_q8_1x16_split", row_product({type}, {1, 19, 96}), {"fc_bf_tiled_split"});
    const check::Case narrow = row_product({u3, 32}, {1, 19, 96});
    expect_right("fc_bf_tiled_q8_1x16_split", narrow, {"fc_bf_tiled_split"});
    expect_right("fc_bf_tiled_f32_1x16_split", narrow, {"fc_bf_tiled_split"});
    expect_right("fc_bf_tiled_q8_1x4_direct", narrow, {"matvec_rows", "fc_bf_tiled_direct"});
}

/// tests/cli runs these under Oclgrind too, for races and bounds. They are as small as reaches each kernel.
using SmallMatvec = Matvec;

TEST_F(SmallMatvec, TheDirectKernelAndTheJoinAreRight) {
    expect_right("fc_bf_tiled_q8_2x4_direct", row_product({q6_k}, {5, 19, 256}), {"matvec_rows", "fc_bf_tiled_direct"});
    expect_right("fc_bf_tiled_f32_1x4_direct", row_product({f16}, {1, 19, 41}), {"fc_bf_tiled_direct", "matvec_join"});
}

TEST_F(SmallMatvec, ImagesGiveTheRightWeights) {
    // PoCL 7.1 fails the probe, and so runs the twin. Oclgrind must not.
    const bool has_images = ocl::run_probe(0, Route::image_reads);
    ASSERT_TRUE(has_images || !ocl::find_devices()[0].name.starts_with("Oclgrind"));
    if (has_images) facts.images = Route::image_reads;
    facts.compute_units = 1;
    expect_right("fc_bf_tiled_q8_1x16_image", row_product({q5_k}, {1, 19, 256}), {"fc_bf_tiled_split"});
    expect_right("fc_bf_tiled_f32_4x4_image", row_product({f16}, {9, 19, 41}), {"fc_bf_tiled_direct"});
}

}  // namespace
}  // namespace keel::test
