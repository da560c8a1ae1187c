// Walks the registry, so a new variant is tested without being listed.
#include "backends/cpu/cpu_backend.hpp"
#include "backends/onednn/loader.hpp"
#include "check/check.hpp"
#include "check/harness.hpp"
#include "ops/case.hpp"
#include "tests/kernels/case_shares.hpp"
#include "tests/kernels/device.hpp"
#include "tests/kernels/oracle.hpp"

namespace keel::test {
namespace {

void expect_contract_kept(const Promise& promise, const Contract& used) {
    EXPECT_TRUE(used.acc == Precision::f32 || used.acc == promise.contract.acc);
    EXPECT_TRUE(used.store == Precision::f32 || used.store == promise.contract.store);
    EXPECT_LE(used.src, promise.contract.src);
}

/// Gives the number of cases that the variant took.
int run_cases(Backend& backend, const std::optional<DeviceFacts>& facts, const std::string& variant, OpKind op,
              std::string& why_not_taken) {
    int taken = 0;
    for (const check::Case& tested : share_of(variant, op, facts)) {
        SCOPED_TRACE(tested.name);
        // These differ from `split` and `direct`, which take every case, only in the instruction that loads the codes.
        const ElementType codes = tested.op.weights.codes;
        if (variant.ends_with("_image") && codes != ElementType::q6_k && codes != ElementType::q4_1 &&
            codes != ElementType::bf16)
            continue;
        const std::unique_ptr<Task> task = check::prepare_variant(backend, facts, variant, tested.op, why_not_taken);
        if (!task) continue;
        ++taken;
        const Arithmetic& arithmetic = task->choice.arithmetic;
        expect_contract_kept(tested.op.promise, arithmetic.types);
        EXPECT_EQ(
            check::compare(tested, check::run_once(tested, backend, *task), oracle(tested, arithmetic), arithmetic)
                .value_or(""),
            "");
    }
    return taken;
}

class Variants : public OnDevice, public testing::WithParamInterface<std::string> {};

TEST_P(Variants, MatchTheOracle) {
    std::string why_not_taken;
    if (run_cases(*open(), facts, GetParam(), find_variant(GetParam())->op, why_not_taken) > 0) return;
    ASSERT_TRUE(why_not_taken.starts_with("needs")) << "no case reaches this variant: " << why_not_taken;
    GTEST_SKIP() << why_not_taken;
}

std::vector<std::string> variant_names(bool for_gpus) {
    std::vector<std::string> names;
    for (const Variant& variant : registry()) {
        if ((variant.niche.device == DeviceClass::gpu) == for_gpus) names.push_back(variant.name);
    }
    return names;
}

// CI runs each family where its kernels have changed. The portable variants go with the CPU's.
INSTANTIATE_TEST_SUITE_P(cpu, Variants, testing::ValuesIn(variant_names(false)),
                         [](const auto& test) { return test.param; });
INSTANTIATE_TEST_SUITE_P(gpu, Variants, testing::ValuesIn(variant_names(true)),
                         [](const auto& test) { return test.param; });

class HostOps : public testing::TestWithParam<OpKind> {};

TEST_P(HostOps, FallbackMatchesTheOracle) {
    cpu::CpuBackend backend;
    std::string why_not_taken;
    EXPECT_EQ(run_cases(backend, std::nullopt, std::string(cpu::fallback_kernel), GetParam(), why_not_taken),
              check::cases_for(GetParam()).size());
}

INSTANTIATE_TEST_SUITE_P(Ops, HostOps, testing::ValuesIn(all_op_kinds()),
                         [](const auto& test) { return std::string(to_string(test.param)); });

TEST(Onednn, MatchesTheOracle) {
    KEEL_REQUIRE(onednn::why_unavailable().empty(), onednn::why_unavailable());
    const std::unique_ptr<Backend> backend = onednn::create_backend();
    for (const OpKind op : {OpKind::fully_connected, OpKind::gemm, OpKind::softmax, OpKind::attention}) {
        int taken = 0;
        std::string why_not_taken;
        for (const std::string& variant : check::variants_of(backend->name(), std::nullopt, op)) {
            SCOPED_TRACE(variant);
            taken += run_cases(*backend, std::nullopt, variant, op, why_not_taken);
        }
        EXPECT_GT(taken, 20) << to_string(op);
    }
}

}  // namespace
}  // namespace keel::test
