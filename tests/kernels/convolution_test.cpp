// What the walk over the registry does not show of convolutions.
#include "backends/onednn/loader.hpp"
#include "check/check.hpp"
#include "check/harness.hpp"
#include "ops/convolution/cases.hpp"
#include "tests/kernels/device.hpp"
#include "tests/kernels/oracle.hpp"

namespace keel::test {
namespace {

using Convolutions = OnDevice;

TEST_F(Convolutions, SplittingForTheWatchdogKeepsTheBits) {
    facts.kind = DeviceClass::gpu;
    const check::Case tested = check::random_convolution("split", check::convolution_like({400, 131, 27}));
    facts.launch_budget = 0;
    const auto whole = open();
    facts.launch_budget = 1000;
    const auto split = open();
    for (const Launch& launch : select(tested.op, facts).plan.launches)
        ASSERT_GT(split_launch(launch, facts.launch_budget).size(), 8);
    EXPECT_EQ(check::run_once(tested, *split, *split->prepare(tested.op, {})),
              check::run_once(tested, *whole, *whole->prepare(tested.op, {})));
}

TEST_F(Convolutions, SizesShareTheirPrograms) {
    const auto programs = [&](const Shape& product) {
        std::string text;
        const check::Case tested = check::random_convolution("", check::convolution_like(product));
        for (const Launch& launch : select(tested.op, facts).plan.launches) text += launch.kernel + launch.jit.text();
        return text;
    };
    EXPECT_EQ(programs({49, 64, 144}), programs({1000, 19, 333}));
}

TEST(Onednn, ConvolutionMatchesTheOracle) {
    KEEL_REQUIRE(onednn::why_unavailable().empty(), onednn::why_unavailable());
    const std::unique_ptr<Backend> backend = onednn::create_backend();
    int taken = 0;
    std::string why_not_taken;
    for (const check::Case& tested : check::cases_for(OpKind::convolution)) {
        const auto task =
            check::prepare_variant(*backend, std::nullopt, "onednn_convolution", tested.op, why_not_taken);
        if (!task) continue;
        ++taken;
        EXPECT_EQ(check::compare(tested, check::run_once(tested, *backend, *task), oracle(tested, {})).value_or(""), "")
            << tested.name;
    }
    EXPECT_GT(taken, 15) << why_not_taken;
}

}  // namespace
}  // namespace keel::test
