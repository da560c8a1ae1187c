// What holds for launches whatever the kernel.
#include "base/elements.hpp"
#include "base/errors.hpp"
#include "check/harness.hpp"
#include "ops/matmul/cases.hpp"
#include "ops/softmax/cases.hpp"
#include "tests/kernels/device.hpp"
#include "tests/kernels/oracle.hpp"

namespace keel::test {
namespace {

using check::Case;
using check::Layout;
using Launches = OnDevice;

TEST_F(Launches, SplittingForTheWatchdogKeepsTheBits) {
    facts.kind = DeviceClass::gpu;
    const Promise promise = check::promise_for(ElementType::u4);
    for (const Case& tested :
         {check::random_fully_connected({ElementType::u4, 128, true}, {130, 531, 128}, promise, Layout::padded),
          check::random_fully_connected({ElementType::u4, 128, true}, {7, 531, 128}, promise, Layout::padded),
          check::random_softmax({9, 300}, Layout::padded)}) {
        facts.launch_budget = 0;
        const auto whole = open();
        facts.launch_budget = 1000;
        const auto split = open();
        ASSERT_GT(split_launch(select(tested.op, facts).plan.launches.back(), facts.launch_budget).size(), 8);
        EXPECT_EQ(check::run_once(tested, *split, *split->prepare(tested.op, {})),
                  check::run_once(tested, *whole, *whole->prepare(tested.op, {})));
    }
}

TEST_F(Launches, AnIndexOutsideItsAxisIsReportedAndThenForgotten) {
    const auto backend = open();
    const auto queue = backend->create_queue(false);
    for (const OpKind op : {OpKind::gather, OpKind::embedding}) {
        const Case good = check::cases_for(op, {4, 9})[0];
        const auto task = backend->prepare(good.op, {});
        const std::int64_t size = op == OpKind::gather ? good.op.indexed_axis().size : good.op.weights.columns;
        for (const std::int64_t index : {size, -size - 1, std::int64_t{1} << 62}) {
            Case bad = good;
            store_integer(ElementType::i64, bad.inputs.back().data(), bad.op.inputs.back().offset, index);
            EXPECT_THROW(check::LoadedCase(bad, *backend, *queue).run(*task), Error);
        }
        EXPECT_NO_THROW(check::LoadedCase(good, *backend, *queue).run(*task));
    }
}

TEST_F(Launches, OffsetsPastFourGibibytesReachTheirElements) {
    // Kernels do not know a buffer's size, so an offset and a stride that cancel give the same arithmetic in a small
    // one.
    constexpr std::int64_t far = (std::int64_t{1} << 33) + 5;
    Case tested = check::cases_for(OpKind::gather, {1, 40})[0];
    const TensorView& indices = tested.op.inputs[1];
    store_integer(indices.type, tested.inputs[1].data(), indices.offset, 1);
    const std::vector<double> right = oracle(tested, {});
    tested.op.inputs[0].offset -= far;
    tested.op.gather().axis.stride += far;
    const auto backend = open();
    EXPECT_EQ(check::run_once(tested, *backend, *backend->prepare(tested.op, {})), right);
}

TEST_F(Launches, TheHarnessSeesAStrayWriteAndAWrongValue) {
    const auto backend = open();
    const Case tested = check::random_softmax({3, 20}, Layout::padded);
    KernelDesc shifted = tested.op;
    ++shifted.output.offset;
    EXPECT_THROW(check::run_once(tested, *backend, *backend->prepare(shifted, {})), Error);
    KernelDesc scaled = tested.op;
    scaled.softmax().scale = 1.0001F;
    EXPECT_TRUE(
        check::compare(tested, check::run_once(tested, *backend, *backend->prepare(scaled, {})), oracle(tested, {})));
}

TEST_F(Launches, ProbesAgreeWithTheProcessor) {
    const DeviceReport& report = ocl::find_devices()[0];
    if (facts.kind != DeviceClass::cpu) GTEST_SKIP() << "only CPU runtimes have probes";
    EXPECT_TRUE(ocl::run_probe(0, Route::portable));
    EXPECT_EQ(facts.avx2 != Route::none, report.host.avx2);
}

}  // namespace
}  // namespace keel::test
