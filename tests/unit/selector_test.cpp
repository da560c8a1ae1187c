// What devices that are not here would get.
#include "kernel_selector/selector.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "ops/case.hpp"
#include "tests/support/gpus.hpp"

namespace keel {
namespace {

using enum ElementType;

DeviceReport pocl(const std::string& version, os::CpuFeatures host) {
    return {.name = "cpu",
            .platform = "Portable Computing Language",
            .driver = version,
            .language = "OpenCL C 1.2 PoCL",
            .is_cpu = true,
            .shares_host_memory = true,
            .local_memory = 524288,
            .largest_group = 4096,
            .host = host};
}

DeviceFacts facts_of(const DeviceReport& report, bool probes_pass = true) {
    return derive_facts(report, [=](Route) { return probes_pass; });
}

KernelDesc fully_connected(std::int64_t rows, ElementType codes = u4, const PrecisionSettings& settings = {},
                           const Contract& stated = {}, std::int64_t depth = 4096) {
    return {.params = FullyConnectedParams{},
            .inputs = {TensorView::dense(f32, {rows, depth})},
            .output = TensorView::dense(f32, {rows, 4096}),
            .promise = resolve(stated, settings, codes),
            .weights = {.codes = codes, .columns = 4096, .depth = depth, .group = bit_width(codes) <= 8 ? 128 : 0}};
}

KernelDesc softmax(std::int64_t length) {
    return {.params = SoftmaxParams{},
            .inputs = {TensorView::dense(f32, {8, length})},
            .output = TensorView::dense(f32, {8, length})};
}

std::string chosen(const KernelDesc& op, const DeviceFacts& facts, const SelectionRules& rules = {}) {
    const Variant* variant = select(op, facts, rules).variant;
    return variant != nullptr ? variant->name : "the fallback";
}

std::string reason(const Selection& selection, const std::string& kernel) {
    const auto found = std::ranges::find(selection.rejected, kernel, &Rejection::kernel);
    return found == selection.rejected.end() ? "" : found->reason;
}

TEST(Selector, LargeGpusGetSplitSumsForFewRowsAndLocalTilesForMany) {
    for (const DeviceReport& report : {h100, iris, arc, radeon}) {
        const DeviceFacts facts = facts_of(report, false);
        EXPECT_EQ(chosen(fully_connected(1), facts), "fc_bf_tiled_q8_1x16_split");
        EXPECT_EQ(chosen(fully_connected(8), facts), "fc_bf_tiled_q8_4x16_split");
        EXPECT_EQ(chosen(fully_connected(9), facts), "fc_bf_tiled_q8_64x64_local");
        EXPECT_EQ(chosen(fully_connected(512, f16), facts), "fc_bf_tiled_f32_64x64_local");
        EXPECT_EQ(chosen(softmax(128), facts), "softmax_team64");
        EXPECT_EQ(chosen(softmax(32000), facts), "softmax_team256");
    }
}

TEST(Selector, EachVendorGetsTheInstructionsThatPassedTheirProbes) {
    const auto names = [](const DeviceFacts& facts) {
        return std::vector{chosen(fully_connected(1), facts), chosen(fully_connected(512), facts),
                           chosen(fully_connected(512, f16), facts), chosen(softmax(128), facts)};
    };
    using Names = std::vector<std::string>;
    EXPECT_EQ(names(facts_of(h100)), (Names{"fc_bf_tiled_q8_1x16_split", "fc_bf_tiled_q8_128x128_mma",
                                            "fc_bf_tiled_f16f32_128x128_mma", "softmax_team64_subgroups"}));
    EXPECT_EQ(names(facts_of(arc)), (Names{"fc_bf_tiled_q8_1x16_split", "fc_bf_tiled_q8_64x128_xmx8",
                                           "fc_bf_tiled_f16f32_64x128_xmx8", "softmax_team64_subgroups"}));
    EXPECT_EQ(names(derive_facts(arc, [](Route route) { return route != Route::matrix_intel8; }))[1],
              "fc_bf_tiled_q8_64x128_xmx16");
    EXPECT_EQ(facts_of(h100).dot, Route::dot_ptx);
    EXPECT_EQ(facts_of(radeon).dot, Route::dot_amd);
    DeviceReport phone = mali;
    for (const auto& [extension, route] : {std::pair("cl_arm_integer_dot_product_int8", Route::dot_arm),
                                           {"cl_qcom_dot_product8", Route::dot_qualcomm},
                                           {"cl_khr_integer_dot_product", Route::dot_khronos},
                                           {"cl_arm_integer_dot_product_int8_not", Route::none}}) {
        phone.extensions = extension;
        EXPECT_EQ(facts_of(phone).dot, route);
    }
    phone.local_memory = 2048;
    EXPECT_EQ(chosen(fully_connected(512), facts_of(phone)), "fc_bf_tiled_q8_4x2_direct");
}

TEST(Selector, MatrixTilesGrowWithTheRowsAndShortOnesSplitTheirSums) {
    const DeviceFacts facts = facts_of(h100);
    for (const auto& [rows, tile] :
         {std::pair(9, "16x64"), {16, "16x64"}, {17, "32x64"}, {128, "32x64"}, {129, "128x128"}}) {
        const Selection selection = select(fully_connected(rows), facts);
        EXPECT_EQ(selection.variant->name, "fc_bf_tiled_q8_" + std::string(tile) + "_mma");
        EXPECT_EQ(selection.plan.launches.back().kernel, rows <= 128 ? "fc_join_splits" : "fc_bf_tiled_matrix");
    }
}

TEST(Selector, Bf16WeightsMeetBf16ActivationsOnlyWhereTheContractAllowsThem) {
    const auto source = [](const KernelDesc& op, const DeviceFacts& facts) {
        return select(op, facts).variant->arithmetic(op).types.src;
    };
    const DeviceFacts turing = derive_facts(h100, [](Route route) { return route != Route::matrix_ptx; });
    EXPECT_EQ(source(fully_connected(512, bf16), facts_of(h100)), Precision::bf16);
    EXPECT_EQ(source(fully_connected(512, bf16), turing), Precision::f32);
    EXPECT_EQ(source(fully_connected(512, bf16, {.accuracy = true}), facts_of(h100)), Precision::f32);
    EXPECT_EQ(source(fully_connected(512, bf16, {.hint = Precision::f16}), facts_of(h100)), Precision::f32);
}

TEST(Selector, HalvesAreUsedOnlyWhereTheContractAllowsThem) {
    const PrecisionSettings half = {.hint = Precision::f16};
    EXPECT_EQ(chosen(fully_connected(512, f16, half), facts_of(radeon)), "fc_bf_tiled_f16_64x64_local");
    EXPECT_EQ(chosen(fully_connected(512, f16), facts_of(radeon)), "fc_bf_tiled_f32_64x64_local");
    EXPECT_EQ(chosen(fully_connected(512, f16, half, {.acc = Precision::f32}), facts_of(radeon)),
              "fc_bf_tiled_f32_64x64_local");
    EXPECT_EQ(chosen(fully_connected(512, f32, half), facts_of(h100)), "fc_bf_tiled_f32_64x64_local");
    EXPECT_EQ(chosen(fully_connected(512, f16, {}, {.src = Precision::bf16}), facts_of(h100)),
              "fc_bf_tiled_f32_64x64_local");
}

TEST(Selector, TuningFallsBackFromDeviceToFamilyToDefault) {
    const DeviceFacts facts = facts_of(h100);
    const KernelDesc op = fully_connected(1);
    const TuningKey key = *tuning_key(op, integer_arithmetic(op));
    const auto entry = [](const std::string& name) { return TunedVariant{name, find_variant(name)->parameters}; };
    Tuning tuning{{{key, entry("fc_bf_tiled_q8_1x16_split_s8")}}, {{key, entry("fc_bf_tiled_q8_1x16_split_s32")}}};
    const auto choice = [&](const KernelDesc& asked) {
        const Selection selection = select(asked, facts, {.tuning = &tuning});
        return selection.variant->name + " by " + std::string(selection.source);
    };
    EXPECT_EQ(choice(op), "fc_bf_tiled_q8_1x16_split_s8 by device");
    EXPECT_EQ(choice(fully_connected(1, u4, {}, {}, 2048)), "fc_bf_tiled_q8_1x16_split_s8 by device");
    EXPECT_EQ(choice(fully_connected(1, u4, {}, {}, 1024)), "fc_bf_tiled_q8_1x16_split by default");
    EXPECT_EQ(choice(fully_connected(2)), "fc_bf_tiled_q8_4x16_split by default");
    // Other arithmetic, another op, and parameters that this release does not have.
    for (const TunedVariant& unfit : {entry("fc_bf_tiled_f32_1x16_split"),
                                      entry("softmax_team64"),
                                      {"fc_bf_tiled_q8_1x16_split_s8", {{"rows", 0}}},
                                      {"gone"}}) {
        tuning.device[key] = unfit;
        EXPECT_EQ(choice(op), "fc_bf_tiled_q8_1x16_split_s32 by family");
    }
    tuning.family.clear();
    EXPECT_EQ(choice(op), "fc_bf_tiled_q8_1x16_split by default");
}

TEST(Selector, AMaliGetsWhatFitsItsWorkGroups) {
    const Selection selection = select(fully_connected(512), facts_of(mali));
    EXPECT_EQ(selection.variant->name, "fc_bf_tiled_q8_32x32_local");
    EXPECT_EQ(reason(selection, "fc_bf_tiled_q8_64x64_local"), "needs work-groups of 256, and the device allows 128");
    EXPECT_EQ(chosen(fully_connected(1), facts_of(mali)), "fc_bf_tiled_q8_4x16_split");
    EXPECT_EQ(chosen(softmax(32000), facts_of(mali)), "softmax_team64");
}

TEST(Selector, CpusGetOnlyInstructionsThatPassedTheirProbe) {
    EXPECT_EQ(chosen(fully_connected(128), facts_of(pocl("7.1", {true, true, true}))), "fc_bf_tiled_q8_6x32_vnni");
    EXPECT_EQ(chosen(fully_connected(128), facts_of(pocl("7.1", {true}))), "fc_bf_tiled_q8_4x16_avx2");
    EXPECT_EQ(chosen(fully_connected(128), facts_of(pocl("7.1", {true, true, true}), false)),
              "fc_bf_tiled_f32_3x32_panel8");
    EXPECT_EQ(facts_of(pocl("3.1", {true, true, true})).vnni, Route::vnni_assembly);

    const DeviceReport alder_lake = pocl("7.1", {.avx2 = true, .avx_vnni = true});
    EXPECT_EQ(facts_of(alder_lake).avx2, Route::avx2_vnni);
    EXPECT_EQ(derive_facts(alder_lake, [](Route route) { return route != Route::avx2_vnni; }).avx2,
              Route::avx2_assembly);
}

TEST(Selector, Bf16ProductsNeedManyRowsTheContractAndAProcessorThatGainsByThem) {
    DeviceReport report = pocl("7.1", {.avx2 = true, .avx512 = true, .avx512_vnni = true, .avx512_bf16 = true});
    report.vendor = "AuthenticAMD";
    const DeviceFacts zen4 = facts_of(report);
    EXPECT_EQ(chosen(fully_connected(128, bf16), zen4), "fc_bf_tiled_f16f32_6x64_bf16");
    EXPECT_EQ(chosen(fully_connected(8, bf16), zen4), "fc_bf_tiled_f32_4x32_vector16");
    EXPECT_EQ(chosen(fully_connected(128, f16), zen4), "fc_bf_tiled_f32_6x64_panel16");
    EXPECT_EQ(chosen(fully_connected(128, bf16, {}, {.src = Precision::f32}), zen4), "fc_bf_tiled_f32_6x64_panel16");
    EXPECT_EQ(facts_of(report, false).bf16, Route::none);
    report.vendor = "GenuineIntel";
    EXPECT_EQ(facts_of(report).bf16, Route::none);
}

TEST(Selector, TheContractRulesOutQuantisedActivations) {
    const DeviceFacts facts = facts_of(h100, false);
    const Selection selection = select(fully_connected(64, u4, {}, {.src = Precision::f16}), facts);
    EXPECT_EQ(selection.variant->name, "fc_bf_tiled_f32_64x64_local");
    EXPECT_EQ(reason(selection, "fc_bf_tiled_q8_64x64_local"),
              "the contract's src is f16, which forbids q8 activations");
    EXPECT_FALSE(select(fully_connected(64, u4, {.activation_group = 0}), facts).variant->path == Path::integers);
    EXPECT_FALSE(select(fully_connected(64, nf4), facts).variant->path == Path::integers);
}

TEST(Selector, ForcingOverridesSpeedButNeverTheContract) {
    const DeviceFacts facts = facts_of(h100);
    const SelectionRules rules{.forced = {"fc_bf_tiled_q8_1x16_split"}};
    EXPECT_EQ(chosen(fully_connected(500), facts, rules), "fc_bf_tiled_q8_1x16_split");
    EXPECT_EQ(chosen(fully_connected(500, u4, {.accuracy = true}), facts, rules), "fc_bf_tiled_f32_64x64_local");
}

TEST(Selector, SomeVariantAlwaysAppliesAndEveryOtherHasAReason) {
    const DeviceFacts barest = {.local_memory = 0, .largest_group = 1};
    for (const OpKind op : all_op_kinds()) {
        const auto variants = static_cast<std::size_t>(std::ranges::count(registry(), op, &Variant::op));
        for (const check::Case& tested : check::cases_for(op, sums_products(op) ? Shape{3, 5, 7} : Shape{3, 5})) {
            EXPECT_TRUE(chosen(tested.op, barest).ends_with("_portable")) << tested.name;
            const Selection selection = select(tested.op, facts_of(h100));
            EXPECT_EQ(selection.rejected.size(), variants - 1);
            for (const Rejection& rejection : selection.rejected) EXPECT_NE(rejection.reason, "");
        }
    }
}

TEST(Selector, NamesAreUnique) {
    std::set<std::string> names;
    for (const Variant& variant : registry()) EXPECT_TRUE(names.insert(variant.name).second) << variant.name;
}

TEST(Selector, SizesWithinARangeShareOneProgram) {
    for (const DeviceReport& report : {h100, mali, pocl("7.1", {true})}) {
        std::set<std::string> programs;
        for (const std::int64_t rows : {129, 256, 257, 1000}) {
            const Selection selection = select(fully_connected(rows, u4, {}, {}, 128 * rows), facts_of(report));
            for (const Launch& launch : selection.plan.launches) programs.insert(launch.kernel + launch.jit.text());
        }
        EXPECT_EQ(programs.size(), 2) << report.name;
    }
}

TEST(Selector, NoLoopOutlastsLlvmpipe) {
    const DeviceFacts facts = facts_of(
        {.name = "llvmpipe (LLVM 15.0.6, 256 bits)", .is_cpu = true, .local_memory = 32768, .largest_group = 32});
    EXPECT_EQ(chosen(softmax(1000), facts), "softmax_portable");
    EXPECT_EQ(chosen(softmax(200000), facts), "the fallback");
}

TEST(Selector, LongLaunchesAreSplitIntoPartsThatCoverThem) {
    const DeviceFacts facts = facts_of(mali);
    const Launch launch = select(fully_connected(4099), facts).plan.launches.back();
    std::set<Range> covered;
    for (const LaunchPart& part : split_launch(launch, facts.launch_budget)) {
        const std::int64_t groups = part.groups[0] * part.groups[1] * part.groups[2];
        EXPECT_LE(launch.operations * static_cast<double>(groups) / static_cast<double>(launch.group_count()),
                  static_cast<double>(facts.launch_budget));
        for (std::int64_t i = 0; i < groups; ++i) {
            EXPECT_TRUE(
                covered.insert({part.first[0] + i % part.groups[0], part.first[1] + i / part.groups[0], 0}).second);
        }
    }
    EXPECT_EQ(std::ssize(covered), launch.group_count());
}

TEST(Selector, NoGpuLaunchCountsPastSixteenBitsOnAnOuterAxis) {
    const std::vector<LaunchPart> parts = split_launch({.groups = {2, 70000, 1}}, facts_of(h100).launch_budget);
    ASSERT_EQ(parts.size(), 2);
    EXPECT_EQ(parts[1].first, (Range{0, 65535, 0}));
    EXPECT_EQ(parts[1].groups, (Range{2, 4465, 1}));
}

TEST(Devices, AutoPrefersGpusThenTheNewestPocl) {
    DeviceReport intel_cpu = pocl("2026.2", {});
    intel_cpu.platform = "Intel(R) OpenCL";
    const DeviceReport oclgrind = {.platform = "Oclgrind", .language = "OpenCL C 1.2", .is_cpu = true};
    DeviceReport too_old = h100;
    too_old.language = "OpenCL C 1.1";
    const std::vector order = {h100,      iris,     pocl("10.0", {}), pocl("7.1", {}), pocl("3.1+debian", {}),
                               intel_cpu, oclgrind, too_old};
    for (std::size_t i = 0; i + 1 < order.size(); ++i) {
        EXPECT_TRUE(is_preferred(order[i], order[i + 1]) && !is_preferred(order[i + 1], order[i])) << i;
    }
    EXPECT_EQ(why_unusable(too_old), "it has OpenCL C 1.1, and Keel needs 1.2");
}

}  // namespace
}  // namespace keel
