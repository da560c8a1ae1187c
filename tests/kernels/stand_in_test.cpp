// While the program for a few rows is being built, the one for many rows runs. Nobody may be able to tell.
#include "kernel_selector/lengths.hpp"
#include "tests/kernels/device.hpp"

namespace keel::test {
namespace {

using enum ElementType;

class StandIns : public OnDevice {
protected:
    /// Two matrices after a layer norm, with a gate. K is past every panel, and off their ends where it can be.
    static check::Case gated_product(const check::WeightFormat& format, std::int64_t rows) {
        constexpr std::int64_t columns = 48;
        const Shape left = {rows, round_up(1100, format.depth_step())};
        check::Case made(format.name(), OpKind::fully_connected);
        made.op.promise = check::promise_for(format.codes);
        made.op.matmul() = {.normalises = true, .has_gain = true, .has_bias = true, .results = 2};
        made.op.matmul().norm = {.epsilon = 1e-5F, .subtract_mean = true};
        const auto with_outliers = [random = check::uniform(-1, 2, 1)](std::int64_t i) {
            return random(i) * (i % 97 == 0 ? 300 : 1);
        };
        made.add_input(f32, left, with_outliers);
        for (const std::uint64_t seed : {2, 3})
            made.add_input(f32, {left[1]}, check::uniform(-0.1, 1, seed), check::Layout::padded, left);
        check::set_random_weights(made, format, 2 * columns, left[1]);
        made.set_output(f32, {rows, columns});
        Expression& gate = made.op.expression;
        gate.apply(ScalarOp::multiply,
                   {gate.add({.op = ScalarOp::result}), gate.add({.op = ScalarOp::result, .integer = 1})});
        return made;
    }

    void expect_same_bits(const check::WeightFormat& format, const std::vector<std::int64_t>& row_counts) const {
        const auto backend = open();
        const std::string general = select(gated_product(format, 512).op, facts).variant->name;
        for (const std::int64_t rows : row_counts) {
            const check::Case tested = gated_product(format, rows);
            const Selection own = select(tested.op, facts);
            SCOPED_TRACE(own.variant->name + " and " + general + " on " + tested.name);
            EXPECT_TRUE(select_stand_in(tested.op, own, facts));
            EXPECT_EQ(check::run_once(tested, *backend, *backend->prepare(tested.op, {})),
                      check::run_once(tested, *backend, *backend->prepare(tested.op, {general})));
        }
    }

    void SetUp() override {
        OnDevice::SetUp();
        // With that, many rows of bf16 weights have other arithmetic, and do not stand in.
        facts.bf16 = Route::none;
        if (facts.kind != DeviceClass::cpu) GTEST_SKIP() << "only a CPU has stand-ins";
    }
};

TEST_F(StandIns, GiveTheSameBitsWithVectorsOf8) {
    KEEL_REQUIRE(facts.avx2 != Route::none, "there is no AVX2");
    facts.vector_width = 8;
    facts.vnni = Route::none;
    expect_same_bits({f32}, {1, 3});
    expect_same_bits({u4, 64, true}, {1, 2});
    expect_same_bits({q4_k}, {1});
    if (!os::environment("KEEL_EVERY_CASE")) return;
    for (const ElementType type :
         {f16, bf16, u8, i8, nf4, q4_0, q4_1, q5_0, q8_0, q2_k, q3_k, q5_k, q6_k, iq4_xs, iq2_xs, mxfp4})
        expect_same_bits({type}, {1, 2});
}

TEST_F(StandIns, GiveTheSameBitsWithVectorsOf16) {
    facts.vector_width = 16;
    expect_same_bits({f32}, {1});
    expect_same_bits({q4_0}, {1});
}

}  // namespace
}  // namespace keel::test
