// Small runs of the kernels whose lanes work together. tests/cli runs these under Oclgrind too, for races and bounds.
#include "base/elements.hpp"
#include "check/harness.hpp"
#include "ops/attention/cases.hpp"
#include "ops/convolution/cases.hpp"
#include "ops/matmul/cases.hpp"
#include "ops/softmax/cases.hpp"
#include "tests/kernels/device.hpp"
#include "tests/kernels/oracle.hpp"

namespace keel::test {
namespace {

using Twins = OnDevice;
using enum ElementType;

TEST_F(Twins, MatchTheOracleOnOneTile) {
    const auto product = [](const check::WeightFormat& format, std::int64_t rows) {
        return check::random_fully_connected(format, {rows, 19, 32}, check::promise_for(format.codes),
                                             check::Layout::padded);
    };
    const check::Case attention = check::random_attention("", {3, 5, 16}, {.key_type = f16, .value_type = f16});
    // Two slices and the remainders of one, so that a stage is used again. Three slices do the same for the image.
    check::Case with_outlier =
        check::random_fully_connected({u4, 32, true}, {9, 19, 96}, check::promise_for(u4), check::Layout::dense);
    for (std::int64_t k = 0; k < 32; ++k)
        store_float(f32, with_outlier.inputs[0].data(), with_outlier.op.inputs[0].offset + k, k == 0 ? 1 : 0x1p-7F);
    const check::Case convolution = check::random_convolution(
        "", {.image = {1, 1, 2, 3, 96}, .columns = 5, .packed = {{f16}}, .promise = check::promise_for(f16)});
    const std::vector<std::pair<std::string, check::Case>> runs = {
        {"fc_bf_tiled_q8_16x64_xmx8", with_outlier},
        {"fc_bf_tiled_f16f32_16x64_mma", product({f16}, 9)},
        {"convolution_64x64_rdna3", convolution},
        {"integer_convolution_32x32_local", check::cases_for(OpKind::integer_convolution, {6, 19, 90}).front()},
        {"fc_bf_tiled_q8_1x16_blocks", product({u8, 0, true}, 1)},
        {"attention_tiled_64x64_mma", attention},
        {"attention_split_subgroups", attention},
        {"softmax_team64_subgroups", check::random_softmax({2, 70}, check::Layout::padded)}};
    for (const auto& [variant, tested] : runs) run_and_compare(variant, tested);
}

}  // namespace
}  // namespace keel::test
