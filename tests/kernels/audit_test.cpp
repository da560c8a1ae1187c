// Each variant's instrumented build: it compiles, gives the same bits, and counts.
#include <cmath>

#include "check/harness.hpp"
#include "kernel_selector/tallies.hpp"
#include "kernel_selector/templates.hpp"
#include "ops/case.hpp"
#include "tests/kernels/device.hpp"

namespace keel::test {
namespace {

using Audit = OnDevice;

TEST_F(Audit, EveryTemplateCompilesWithItsCounts) {
    const os::Path clang = "/usr/bin/clang-22";
    KEEL_REQUIRE(std::filesystem::exists(clang), "clang-22 is not installed");
    const TemporaryFolder folder;
    std::set<std::string> seen;
    for (const OpKind kind : all_op_kinds()) {
        for (check::Case& tested : check::cases_for(kind)) {
            tested.op.promise.audited = true;
            for (const Variant& variant : registry()) {
                if (why_not(variant, tested.op, facts)) continue;
                for (const Launch& launch : select(tested.op, facts, {{variant.name}}).plan.launches) {
                    if (!seen.insert(launch.kernel + std::to_string(static_cast<int>(variant.path))).second) continue;
                    const os::Path source = folder.write("kernel.cl", Templates().source(launch.kernel, launch.jit));
                    // The facts are this processor's, and assembly on 16 lanes needs its registers.
                    std::vector<std::string> arguments{"-cl-std=CL1.2", "-march=native", "-fsyntax-only", source};
                    EXPECT_EQ(os::run_program(clang, arguments, 120), 0) << variant.name << " " << launch.kernel;
                }
            }
        }
    }
    EXPECT_GT(seen.size(), 30);
}

TEST_F(Audit, GpuVariantsCountAndKeepTheirBits) {
    const auto backend = open();
    const auto queue = backend->create_queue(false);
    const auto counts = backend->allocate(sizeof(Tallies));
    check::Case tested("16 * 16 * 256", OpKind::fully_connected);
    tested.add_input(ElementType::f32, {64, 256}, check::constant(16));
    tested.set_weights({ElementType::f16}, 64, 256, check::constant(16), {}, {});
    tested.set_output(ElementType::f32, {64, 64});
    tested.op.promise =
        check::promise_for(ElementType::f16, {.hint = Precision::f16, .narrowest = true, .audited = true});
    for (const std::string variant : {"fc_bf_tiled_f32_64x64_local", "fc_bf_tiled_f32_4x16_split"}) {
        check::LoadedCase loaded(tested, *backend, *queue);
        queue->fill(*(loaded.bindings.tallies = counts.get()), 0, {}, sizeof(Tallies));
        EXPECT_EQ(loaded.run(*backend->prepare(tested.op, {variant})),
                  std::vector<double>(std::size_t{64} * 64, HUGE_VAL));
        Tallies got;
        queue->read(*counts, 0, &got, sizeof got);
        queue->finish();
        Tallies right;
        right.at(Stage::accumulator, Event::overflow) = 64 * 64;
        EXPECT_EQ(got.counts, right.counts) << variant;
    }
}

}  // namespace
}  // namespace keel::test
