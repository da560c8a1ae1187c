// Nothing lists the kinds of op by hand, so this holds each one to the parts that it must bring.
#include <gtest/gtest.h>

#include "backends/cpu/fallback.hpp"
#include "kernel_selector/variant.hpp"
#include "ops/case.hpp"

namespace keel {
namespace {

TEST(Kinds, EachHasAFallbackCasesAndAPortableVariant) {
    for (const OpKind kind : all_op_kinds()) {
        SCOPED_TRACE(to_string(kind));
        EXPECT_EQ(parse_op_kind(to_string(kind)), kind);
        EXPECT_EQ(kind_of(default_params(kind)), kind);
        EXPECT_NE(Registered<cpu::Fallback>::of(kind).run, nullptr);

        const std::vector<check::Case> cases =
            check::cases_for(kind, sums_products(kind) ? Shape{3, 5, 7} : Shape{3, 5});
        EXPECT_FALSE(cases.empty());
        for (const check::Case& tested : cases) EXPECT_EQ(tested.op.kind(), kind) << tested.name;

        const auto last = std::ranges::find(registry().rbegin(), registry().rend(), kind, &Variant::op);
        ASSERT_NE(last, registry().rend());
        EXPECT_TRUE(last->name.ends_with("_portable")) << last->name;
    }
}

TEST(Kinds, TheParametersOfAnotherKindAreAnError) {
    const KernelDesc op{.params = SoftmaxParams{.scale = 2}};
    EXPECT_EQ(op.softmax().scale, 2);
    EXPECT_THROW(op.norm(), Error);
    EXPECT_THROW(op.matmul(), Error);
    EXPECT_THROW(op.window(), Error);
}

TEST(Kinds, OpsDifferByKindAndByParameter) {
    const KernelDesc gemm{.params = GemmParams{}};
    EXPECT_EQ(gemm, KernelDesc{.params = GemmParams{}});
    EXPECT_NE(gemm, KernelDesc{.params = FullyConnectedParams{}});
    EXPECT_NE(gemm, KernelDesc{.params = GemmParams{{.norm = {.epsilon = 1}}}});
}

}  // namespace
}  // namespace keel
