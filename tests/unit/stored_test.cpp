// Files as each release saved them. They never change, and each new format version adds one.
#include "backends/ocl/tuning_file.hpp"
#include "kernel_selector/selector.hpp"
#include "ops/matmul/cases.hpp"
#include "runtime/plan_file.hpp"
#include "tests/support/environment.hpp"
#include "tests/support/gpus.hpp"

namespace keel {
namespace {

const os::Path stored = os::Path(KEEL_SOURCE_DIR) / "tests" / "stored";

TEST(Stored, APlanOfVersion1Opens) {
    const Plan right = {{"fc", {Precision::f32, Precision::bf16, Precision::f32, ScaleOrder::f32}}};
    EXPECT_EQ(read_plan_file(stored / "plan-1.json"), right);
}

TEST(Stored, TuningOfVersion1StillChoosesForItsFamily) {
    const test::TemporaryFolder folder;
    folder.write("sibling.json", os::read_file(stored / "tuning-1.json"));
    const DeviceFacts facts = derive_facts(h100, [](Route) { return true; });
    const Tuning tuning = ocl::load_tuning(folder.path, h100, facts);
    const KernelDesc op = check::random_fully_connected({ElementType::u4, 128}, {1, 2048, 2048},
                                                        check::promise_for(ElementType::u4), check::Layout::dense)
                              .op;
    EXPECT_EQ(select(op, facts, {.tuning = &tuning}).variant->name, "fc_bf_tiled_q8_1x16_split_s8");
}

}  // namespace
}  // namespace keel
