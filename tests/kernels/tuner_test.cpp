#include "tune/tuner.hpp"

#include <set>

#include "kernel_selector/templates.hpp"
#include "ops/attention/cases.hpp"
#include "ops/matmul/cases.hpp"
#include "ops/softmax/cases.hpp"
#include "tests/kernels/device.hpp"
#include "tests/kernels/oracle.hpp"

namespace keel::test {
namespace {

using Tuner = OnDevice;
using Probes = OnDevice;

TEST_F(Probes, EachTwinGivesTheAnswerThatItsInstructionMust) {
    for (const Route route : {Route::bf16_assembly, Route::dot_signed_twin, Route::sub_groups_ptx,
                              Route::block_reads_intel, Route::matrix_ptx, Route::matrix_intel8, Route::matrix_intel16,
                              Route::matrix_rdna3, Route::matrix_rdna4, Route::matrix_cdna, Route::async_copy_ptx})
        EXPECT_TRUE(ocl::run_probe(0, route, true)) << to_string(route);
}

TEST_F(Probes, AnInstructionThatTheDeviceLacksFails) {
    EXPECT_FALSE(ocl::run_probe(0, Route::dot_arm) && ocl::run_probe(0, Route::dot_qualcomm));
}

/// The tuner checks each candidate itself. This takes one of each way in which a tile is varied.
TEST_F(Tuner, EachKindOfAlternativeMatchesTheOracle) {
    const auto backend = open();
    const std::vector<check::Case> cases = {
        check::random_fully_connected({ElementType::u4, 32, true}, {67, 83, 608}, check::promise_for(ElementType::u4),
                                      check::Layout::padded),
        check::random_attention("", {70, 141, 64}, {.heads = 2})};
    std::set<std::string> kinds;
    for (const Variant& variant : alternatives()) {
        for (const check::Case& tested : cases) {
            if (why_not(variant, tested.op, facts)) continue;
            const std::string change = variant.name.substr(variant.name.rfind('_'));
            if (!kinds.insert(variant.plan(tested.op, facts).launches.back().kernel + change).second) continue;
            const auto task = backend->prepare(tested.op, {variant.name});
            EXPECT_EQ(check::compare(tested, check::run_once(tested, *backend, *task),
                                     oracle(tested, task->choice.arithmetic))
                          .value_or(""),
                      "")
                << variant.name;
        }
    }
    EXPECT_GT(kinds.size(), 20);
}

TEST_F(Tuner, AWrongCandidateIsThrownOutThoughItIsFaster) {
    const TemporaryFolder folder;
    const check::Case tested = check::random_softmax({64, 512}, check::Layout::dense);
    // As a GPU, whose default has sub-groups, and whose other teams then skip their work.
    facts.kind = DeviceClass::gpu;
    std::string source(embedded_templates().at("common/softmax_team.cl"));
    source.insert(source.find("    FOR_EACH_ROW"), "#ifndef SUB_GROUP_INDEX\n    return;\n#endif\n");
    folder.write("common/softmax_team.cl", source);
    const auto backend = ocl::create_backend(ocl::open_device(0), {.kernel_directory = folder.path, .facts = facts});
    const TuneReport report = tune::tune({*backend, ocl::find_devices()[0], facts, folder.path / "tuning"},
                                         {*tune::workload_like(tested.op, false)}, 600, {});
    ASSERT_EQ(report.ops.size(), 1);
    EXPECT_TRUE(report.ops[0].kernel.ends_with("_subgroups"));
    ASSERT_EQ(report.ops[0].rejected.size(), 2);
    EXPECT_NE(report.ops[0].rejected[0].reason.find("is wrong"), std::string::npos);
}

}  // namespace
}  // namespace keel::test
