// Which GPUs get which of the one-row kernels, and what those ask of them.
#include <gtest/gtest.h>

#include <algorithm>

#include "backends/cpu/packing.hpp"
#include "kernel_selector/named_gpus.hpp"
#include "kernel_selector/selector.hpp"

namespace keel {
namespace {

using enum ElementType;

const DeviceReport discrete = named_gpu("h100").report;
const DeviceReport mali_g715 = named_gpu("mali-g715").report;
const DeviceReport adreno = named_gpu("adreno-750").report;

DeviceFacts gpu_facts(const DeviceReport& report, bool probes_pass = true) {
    return derive_facts(report, [=](Route) { return probes_pass; });
}

KernelDesc product(std::int64_t rows, ElementType type = q4_0, std::int64_t columns = 4096, std::int64_t depth = 4096) {
    return {.params = FullyConnectedParams{},
            .inputs = {TensorView::dense(f32, {rows, depth})},
            .output = TensorView::dense(f32, {rows, columns}),
            .promise = resolve({}, {}, type),
            .weights = cpu::layout_for(cpu::rows_as_source(type, columns, depth))};
}

std::string chosen_matvec(const KernelDesc& op, const DeviceFacts& facts) {
    return select(op, facts).variant->name;
}

TEST(MatvecSelection, AMaliMultipliesWithNoLocalMemory) {
    for (const ElementType type : {q4_0, q6_k, f16}) {
        for (const std::int64_t rows : {1, 4, 512}) {
            const KernelPlan plan = select(product(rows, type), gpu_facts(mali_g715)).plan;
            const auto launch = std::ranges::find(plan.launches, "fc_bf_tiled_direct", &Launch::kernel);
            ASSERT_NE(launch, plan.launches.end());
            EXPECT_EQ(launch->local_memory, 0);
        }
    }
}

TEST(MatvecSelection, RusticlsWordOnLocalMemoryCountsOnlyForAMali) {
    DeviceReport report = mali_g715;
    report.platform = "rusticl";
    EXPECT_EQ(chosen_matvec(product(1), gpu_facts(report)), "fc_bf_tiled_q8_1x4_direct");
    report.name = "AMD Radeon RX 7900 XTX";
    report.vendor = "AMD";
    EXPECT_EQ(chosen_matvec(product(1), gpu_facts(report)), "fc_bf_tiled_q8_1x16_split");
}

TEST(MatvecSelection, AnAdrenoReadsThroughImagesAfterTheirProbe) {
    EXPECT_EQ(chosen_matvec(product(1), gpu_facts(adreno)), "fc_bf_tiled_q8_1x16_image");
    EXPECT_EQ(chosen_matvec(product(8, f16), gpu_facts(adreno)), "fc_bf_tiled_f32_4x16_image");
    EXPECT_EQ(chosen_matvec(product(512), gpu_facts(adreno)), "fc_bf_tiled_q8_4x4_image");
    EXPECT_EQ(chosen_matvec(product(1), gpu_facts(adreno, false)), "fc_bf_tiled_q8_1x16_split");
}

TEST(MatvecSelection, WeightsPastTheEndOfAnImageAreReadFromTheBuffer) {
    KernelDesc op = product(1);
    const std::int64_t last_start = adreno.largest_image * 16 - static_cast<std::int64_t>(op.weights.bytes());
    op.weights.parts = {{.offset = last_start}};
    EXPECT_EQ(chosen_matvec(op, gpu_facts(adreno)), "fc_bf_tiled_q8_1x16_image");
    op.weights.parts = {{.offset = last_start + 16}};
    EXPECT_EQ(chosen_matvec(op, gpu_facts(adreno)), "fc_bf_tiled_q8_1x16_split");
    // The part that lies last need not be the last part.
    op.weights.parts = {{.offset = last_start + 2 * op.weights.tile_bytes()}, {.first_tile = op.weights.tiles() - 1}};
    EXPECT_EQ(chosen_matvec(op, gpu_facts(adreno)), "fc_bf_tiled_q8_1x16_split");
}

TEST(MatvecSelection, WeightsThatAreNotAlignedGetNoVectorLoads) {
    KernelDesc op = product(1);
    op.weights.parts = {{.offset = 4}};
    for (const Launch& launch : select(op, gpu_facts(discrete)).plan.launches)
        EXPECT_FALSE(launch.jit.defines("HELD_VECTORS")) << launch.kernel;
}

TEST(MatvecSelection, OnlyFewColumnsPayForAJoin) {
    EXPECT_EQ(select(product(1, q4_0, 4096, 14336), gpu_facts(discrete)).plan.launches.size(), 2);
    const KernelPlan plan = select(product(1, q4_0, 1024, 28672), gpu_facts(discrete)).plan;
    ASSERT_EQ(plan.launches.size(), 3);
    EXPECT_GE(plan.launches[1].group_count(), discrete.compute_units);
}

}  // namespace
}  // namespace keel
