#include "kernel_selector/contract.hpp"

#include <gtest/gtest.h>

#include "keel/error.hpp"

namespace keel {
namespace {

using enum Precision;

TEST(Contract, RanksHaveGgmlsValues) {
    const std::vector<int> values = {static_cast<int>(undefined), static_cast<int>(f32), static_cast<int>(bf16),
                                     static_cast<int>(f16),       static_cast<int>(q8),  static_cast<int>(q4)};
    EXPECT_EQ(values, (std::vector{0, 10, 15, 20, 30, 40}));
}

TEST(Contract, CombinesToWhatBothAllow) {
    EXPECT_EQ(combine({bf16, q4, f16, ScaleOrder::product}, {f16, f16, bf16, ScaleOrder::weight_first}),
              (Contract{f32, f16, f32, ScaleOrder::f32}));
    EXPECT_EQ(combine({.src = f16}, {.src = bf16}).src, bf16);
    const Contract half = {f16, q8, f16, ScaleOrder::product};
    EXPECT_EQ(combine(half, half), half);
    EXPECT_EQ(combine(half, {}), half);
    EXPECT_EQ(combine({}, half), half);
}

TEST(Contract, FieldsRefuseWhatTheyCannotHold) {
    Contract contract;
    EXPECT_THROW(set_field(contract, "acc", "q8"), InputError);
    EXPECT_THROW(set_field(contract, "store", "q4"), InputError);
    EXPECT_THROW(set_field(contract, "src", "undefined"), InputError);
    EXPECT_THROW(set_field(contract, "accumulator", "f32"), InputError);
    EXPECT_EQ(contract, Contract{});
    set_field(contract, "src", "Q4");
    EXPECT_EQ(contract.src, q4);
}

TEST(Contract, DefaultSrcFollowsTheWeights) {
    EXPECT_EQ(resolve({}, {}, ElementType::u4).contract, (Contract{f32, q8, f32, ScaleOrder::f32}));
    EXPECT_EQ(resolve({}, {}, ElementType::nf4).contract.src, q8);
    EXPECT_EQ(resolve({}, {}, ElementType::f16).contract.src, f16);
    EXPECT_EQ(resolve({}, {}, ElementType::bf16).contract.src, bf16);
    EXPECT_EQ(resolve({}, {}, ElementType::f32).contract, all_f32);
    EXPECT_FALSE(resolve({}, {}, ElementType::f16).src_is_explicit);
    EXPECT_EQ(resolve({}, {.activation_group = 0}, ElementType::u4).contract.src, f32);
}

TEST(Contract, PropertiesFillOnlyWhatIsOpen) {
    const PrecisionSettings half{.hint = f16};
    EXPECT_EQ(resolve({}, half, ElementType::f32).contract, (Contract{f16, f16, f16, ScaleOrder::f32}));
    EXPECT_TRUE(resolve({}, half, ElementType::f32).src_is_explicit);
    EXPECT_EQ(resolve({}, half, ElementType::i8).contract.src, q8);
    EXPECT_EQ(resolve({}, {.hint = f16, .activation_group = 0}, ElementType::i8).contract.src, f16);
    EXPECT_EQ(resolve({.acc = bf16}, half, ElementType::f32).contract, (Contract{bf16, f16, f16, ScaleOrder::f32}));
    EXPECT_EQ(resolve({}, {.accuracy = true}, ElementType::u4).contract.src, f32);
    EXPECT_EQ(resolve({.src = q8}, {.accuracy = true}, ElementType::u4).contract.src, q8);
}

TEST(Contract, AHalfScaleOrderCountsOnlyBesideAHalfAccumulator) {
    EXPECT_EQ(resolve({.scale_order = ScaleOrder::product}, {}, ElementType::u4).contract.scale_order, ScaleOrder::f32);
    EXPECT_EQ(resolve({.acc = f16, .scale_order = ScaleOrder::product}, {}, ElementType::u4).contract.scale_order,
              ScaleOrder::product);
}

TEST(Contract, FieldsThatDoNotApplyTakeNoPart) {
    EXPECT_EQ(resolve({f16, q4, bf16, ScaleOrder::product}, {}, std::nullopt).contract,
              (Contract{f32, f32, bf16, ScaleOrder::f32}));
}

TEST(Contract, AnExplicitSrcWidensAStore) {
    EXPECT_EQ(widen_store(f16, f32), f32);
    EXPECT_EQ(widen_store(f16, bf16), f32);
    EXPECT_EQ(widen_store(bf16, f16), bf16);
    EXPECT_EQ(widen_store(f16, q8), f16);
}

}  // namespace
}  // namespace keel
