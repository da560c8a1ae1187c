// Seeded properties of views and of the memory plan.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "base/view.hpp"
#include "keel/error.hpp"
#include "runtime/memory_plan.hpp"

namespace keel {
namespace {

Shape offsets(const TensorView& view) {
    Shape all = {view.offset};
    for (std::size_t axis = 0; axis < view.rank(); ++axis) {
        Shape longer;
        for (const std::int64_t start : all) {
            for (std::int64_t i = 0; i < view.sizes[axis]; ++i) longer.push_back(start + i * view.strides[axis]);
        }
        all = longer;
    }
    return all;
}

TensorView random_view(std::mt19937& random) {
    Shape sizes(1 + random() % 4);
    for (std::int64_t& size : sizes) size = 1 + static_cast<std::int64_t>(random() % 4);
    Shape order(sizes.size());
    std::iota(order.begin(), order.end(), 0);
    if (random() % 2 == 0) std::ranges::shuffle(order, random);
    TensorView view = TensorView::dense(ElementType::f32, sizes).permuted(order);
    if (random() % 3 == 0) view = view.sliced(0, view.sizes[0] - 1, view.sizes[0], -1);
    if (random() % 3 == 0) view.strides[random() % view.rank()] = 0;
    return view;
}

TEST(Views, MergingAndReshapingKeepTheOrderOfElements) {
    std::mt19937 random(1);
    int strided_reshapes = 0;
    for (int trial = 0; trial < 2000; ++trial) {
        const TensorView view = random_view(random);
        TensorView merged = view;
        merge_axes({&merged}, random() % 2);
        ASSERT_EQ(offsets(merged), offsets(view));

        Shape target;
        for (std::int64_t left = view.count(); left > 1;) {
            const auto size = 1 + static_cast<std::int64_t>(random() % 6);
            if (left % size == 0) left /= target.emplace_back(size);
        }
        const auto reshaped = view.reshaped(target);
        if (!reshaped) continue;
        strided_reshapes += view.is_dense() ? 0 : 1;
        ASSERT_EQ(offsets(*reshaped), offsets(view));
    }
    EXPECT_GT(strided_reshapes, 200);
}

TEST(Views, SizesThatOverflowAreRefused) {
    EXPECT_THROW(element_count({std::int64_t{1} << 40, std::int64_t{1} << 40}), InputError);
    EXPECT_THROW(element_count({0, std::int64_t{1} << 62}), InputError);
    EXPECT_THROW(broadcast_shapes({2, 3}, {4}), InputError);
    EXPECT_EQ(broadcast_shapes({dynamic_dim, 1, 0}, {5, dynamic_dim, 1}), (Shape{5, dynamic_dim, 0}));
}

TEST(MemoryPlan, TensorsThatLiveTogetherNeverShareABuffer) {
    std::mt19937 random(2);
    std::vector<Lifetime> tensors(300);
    for (Lifetime& tensor : tensors) {
        tensor = {random() % 1000, static_cast<int>(random() % 200)};
        tensor.last = tensor.first + static_cast<int>(random() % 9);
    }
    const MemoryPlan plan = plan_memory(tensors);
    for (std::size_t a = 0; a < tensors.size(); ++a) {
        ASSERT_GE(plan.slot_bytes[plan.slot_of[a]], tensors[a].bytes);
        for (std::size_t b = 0; b < a; ++b) {
            ASSERT_TRUE(plan.slot_of[a] != plan.slot_of[b] || tensors[a].last < tensors[b].first ||
                        tensors[b].last < tensors[a].first);
        }
    }
}

TEST(MemoryPlan, AChainNeedsTwoBuffers) {
    std::vector<Lifetime> chain(50);
    for (int step = 0; step < 50; ++step) chain[step] = {100, step, step + 1};
    EXPECT_EQ(plan_memory(chain).slot_bytes, (std::vector<std::size_t>{100, 100}));
}

}  // namespace
}  // namespace keel
