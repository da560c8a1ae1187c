// The small cases on which vendor kernels are tried. tests/cli has what follows from a verdict.
#include "backends/ocl/trials.hpp"

#include "backends/cpu/fallback.hpp"
#include "backends/ocl/trial_answer.hpp"
#include "base/doubles.hpp"
#include "base/errors.hpp"
#include "kernel_selector/named_gpus.hpp"
#include "ops/case.hpp"
#include "tests/kernels/device.hpp"
#include "tests/offline/hot_ops.hpp"

namespace keel::test {
namespace {

KernelDesc hot_op(const std::string& name) {
    const std::vector<HotOp> ops = hot_ops();
    const auto found = std::ranges::find(ops, name, &HotOp::name);
    if (found == ops.end()) fail("there is no hot op {}", name);
    return found->describe(false);
}

TEST(Trials, EveryVendorKernelHasASmallCase) {
    int tried = 0;
    for (const OpKind kind : all_op_kinds()) {
        for (const check::Case& tested : check::cases_for(kind)) {
            for (const NamedGpu& gpu : named_gpus()) {
                const Selection selection = select(tested.op, gpu.facts());
                if (tested.op.output.count() == 0 || !ocl::has_vendor_route(selection.plan)) continue;
                ++tried;
                EXPECT_TRUE(ocl::plan_trial(tested.op, selection, gpu.facts()))
                    << selection.variant->name << " on " << tested.name << " for " << gpu.name;
            }
        }
    }
    EXPECT_GT(tried, 500);
}

TEST(Trials, HotKernelsAreTriedAsTheVeryProgramsThatWillRun) {
    for (const HotOp& hot : hot_ops()) {
        const KernelDesc op = hot.describe(false);
        for (const NamedGpu& gpu : named_gpus()) {
            const Selection selection = select(op, gpu.facts());
            if (!ocl::has_vendor_route(selection.plan)) continue;
            SCOPED_TRACE(fmt::format("{} on {} for {}", selection.variant->name, hot.name, gpu.name));
            const auto trial = ocl::plan_trial(op, selection, gpu.facts());
            ASSERT_TRUE(trial);
            EXPECT_TRUE(trial->has_same_programs);
            if (op.kind() == OpKind::attention) {
                // Flash attention splits its keys from there on.
                EXPECT_GT(trial->op.inputs[1].sizes[2], 512);
            } else {
                EXPECT_GT(trial->op.output.inner_size(), 128);
            }
            EXPECT_LT(trial->op.output.count(), 1 << 20);
        }
    }
}

TEST(Trials, SoAreTheVariantsThatOnlyTuningSelects) {
    int tried = 0;
    for (const HotOp& hot : hot_ops()) {
        const KernelDesc op = hot.describe(false);
        for (const char* gpu : {"h100", "arc-b580", "rx7900"}) {
            const DeviceFacts facts = named_gpu(gpu).facts();
            for (const Variant& variant : alternatives()) {
                if (op.selection_size() > variant.niche.most_size || why_not(variant, op, facts)) continue;
                const Selection selection = select(op, facts, {.forced = {variant.name}});
                if (!ocl::has_vendor_route(selection.plan)) continue;
                ++tried;
                const auto trial = ocl::plan_trial(op, selection, facts);
                EXPECT_TRUE(trial && trial->has_same_programs) << variant.name << " on " << hot.name << " for " << gpu;
            }
        }
    }
    EXPECT_GT(tried, 100);
}

ocl::Bytes output_of_the_fallback(const KernelDesc& op, const Arithmetic& arithmetic, const ocl::TrialData& data) {
    ocl::Bytes output(data.output_bytes, check::canary);
    cpu::Pointers pointers{.weights = data.weights.data(), .output = output.data()};
    for (const ocl::Bytes& input : data.inputs) pointers.inputs.push_back(input.data());
    cpu::run(op, arithmetic, pointers);
    return output;
}

TEST(Trials, SmallFaultsShow) {
    const DeviceFacts h100 = named_gpu("h100").facts();
    for (const char* name : {"matmul/q4_0/512", "matmul/f16/1", "attention128/f16/1"}) {
        const KernelDesc hot = hot_op(name);
        const Selection selection = select(hot, h100);
        const KernelDesc op = ocl::plan_trial(hot, selection, h100).value().op;
        const Arithmetic arithmetic = selection.variant->arithmetic(op);
        ocl::TrialData data = ocl::trial_data(op, arithmetic);
        ocl::TrialAnswer answer(op, arithmetic, data);
        ocl::Bytes output = output_of_the_fallback(op, arithmetic, data);
        EXPECT_EQ(answer.why_wrong(output).value_or(""), "");

        output.back() = std::byte{0};
        EXPECT_EQ(answer.why_wrong(output).value_or(""), "it wrote outside its output");
        output.back() = check::canary;
        store_double(ElementType::f32, output.data(), op.output.block_offset(op.output.count() - 1, 0), NAN);
        EXPECT_TRUE(answer.why_wrong(output));

        // A kernel that stops one step short of the end of its sums.
        KernelDesc cut = op;
        if (op.kind() == OpKind::attention) {
            for (const std::size_t input : {1, 2}) cut.inputs[input].sizes[2] -= 8;
        } else {
            for (std::int64_t row = 0; row < op.inputs[0].block_count(1); ++row)
                store_double(ElementType::f32, data.inputs[0].data(),
                             op.inputs[0].block_offset(row, 1) + op.weights.depth - 1, 0);
        }
        EXPECT_TRUE(answer.why_wrong(output_of_the_fallback(cut, arithmetic, data))) << selection.variant->name;
    }
}

/// KEEL_EVERY_CASE takes all the hot ops.
std::vector<std::string> ops_to_try() {
    if (!os::environment("KEEL_EVERY_CASE")) return {"gate/q4_0/1", "experts/q4_k/512", "causal128/f16/1"};
    std::vector<std::string> names;
    for (const HotOp& hot : hot_ops()) names.push_back(hot.name);
    return names;
}

class SoundKernels : public OnDevice, public testing::WithParamInterface<std::string> {};

/// The twins stand in for an H100's kernels.
TEST_P(SoundKernels, PassTheirTrials) {
    const DeviceFacts h100 = named_gpu("h100").facts();
    const DeviceFacts twins = twin_facts(h100, facts);
    const KernelDesc op = hot_op(GetParam());
    const Selection selection = select(op, twins, {.forced = {select(op, h100).variant->name}});
    const ocl::TrialPlan trial = ocl::plan_trial(op, selection, twins).value();
    const Arithmetic arithmetic = selection.variant->arithmetic(op);
    const ocl::TrialJob job = ocl::job_of(trial, arithmetic, Templates(), twins);
    ocl::TrialAnswer answer(trial.op, arithmetic, job.data);
    const auto outputs = ocl::run_trial_job(job, ocl::open_device(0), ocl::DiskCache(std::nullopt), [] {});
    ASSERT_FALSE(outputs.empty());
    for (const ocl::Bytes& output : outputs)
        EXPECT_EQ(answer.why_wrong(output).value_or(""), "") << selection.variant->name;
}

INSTANTIATE_TEST_SUITE_P(Ops, SoundKernels, testing::ValuesIn(ops_to_try()), [](const auto& test) {
    std::string name = test.param;
    std::ranges::replace(name, '/', '_');
    return name;
});

}  // namespace
}  // namespace keel::test
