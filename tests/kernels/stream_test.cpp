// What the cases of variants_test.cpp are too small for in the CPU's matmul of one row or a few: spans in several
// rounds, and an output head, all of whose blocks are refined.
#include "ops/matmul/cases.hpp"
#include "tests/kernels/device.hpp"

namespace keel::test {
namespace {

class Stream : public OnDevice {
protected:
    static check::Case output_head(const check::WeightFormat& format, std::int64_t rows) {
        check::Case made = check::random_fully_connected(format, {rows, least_vocabulary + 11, 64},
                                                         check::promise_for(format.codes), check::Layout::dense);
        // A group of zeros has no scale, and is the one kind that is not refined.
        std::fill_n(made.inputs[0].begin(), default_activation_group * sizeof(float), std::byte{});
        return made;
    }
};

TEST_F(Stream, OneRowOfAvx2MakesAnOutputHead) {
    if (facts.avx2 == Route::none) GTEST_SKIP() << "the device has no AVX2";
    run_and_compare("fc_bf_tiled_q8_1x32_avx2", output_head({ElementType::q6_k}, 1));
}

TEST_F(Stream, RowsOfVnniMakeAnOutputHead) {
    if (facts.vnni == Route::none) GTEST_SKIP() << "the device is no CPU";
    run_and_compare("fc_bf_tiled_q8_4x32_vnni", output_head({ElementType::u4, 32, true}, 5));
}

}  // namespace
}  // namespace keel::test
