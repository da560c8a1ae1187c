// The GPU's attention kernels in the shapes that named GPUs get. tests/cli runs AttentionTwins under Oclgrind too.
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "check/harness.hpp"
#include "kernel_selector/named_gpus.hpp"
#include "kernel_selector/selector.hpp"
#include "ops/attention/cases.hpp"
#include "tests/kernels/device.hpp"
#include "tests/kernels/oracle.hpp"

namespace keel::test {
namespace {

using enum ElementType;
using check::Layout;

constexpr double infinity = std::numeric_limits<double>::infinity();

class GpuAttention : public OnDevice {
protected:
};
using AttentionTwins = GpuAttention;

/// Every third key has the mask `hidden`, and so have all from the second tile on. Their values are `garbage`.
check::Case with_hidden_keys(std::int64_t keys, double hidden, double garbage) {
    constexpr std::int64_t queries = 3;
    constexpr std::int64_t head = 16;
    constexpr std::int64_t tile = 64;
    const auto is_hidden = [](std::int64_t key) { return key % 3 == 1 || key >= tile; };
    const check::Case usual = check::random_attention("", {queries, keys, head}, {.key_type = f16, .value_type = f16});
    check::Case made("", OpKind::attention);
    made.op.promise = usual.op.promise;
    made.absolute_tolerance = usual.absolute_tolerance;
    made.cost_of_halves = usual.cost_of_halves;
    const check::Fill any = check::uniform(-1, 1, 1);
    made.add_input(f32, {1, 1, queries, head}, any);
    made.add_cache_input(f16, {1, 1, keys, head}, check::uniform(-1, 1, 2), Layout::dense);
    made.add_cache_input(
        f16, {1, 1, keys, head}, [&](std::int64_t i) { return is_hidden(i / head) ? garbage : any(i); }, Layout::dense);
    made.add_input(f32, {keys}, [&](std::int64_t key) { return is_hidden(key) ? hidden : 0; }, Layout::dense,
                   {1, 1, queries, keys});
    made.op.expression = Expression::identity(f32);
    made.set_output(f32, {1, 1, queries, head});
    return made;
}

// The NaNs bring on the later passes, and the finite mask the second round over the tiles.
TEST_F(AttentionTwins, FlashAttentionTakesEveryPass) {
    run_and_compare("attention_tiled_64x64_mma", with_hidden_keys(66, -65504, std::nan("")));
    run_and_compare("attention_tiled_64x64_rdna3", with_hidden_keys(5, -infinity, infinity));
}

TEST_F(AttentionTwins, FlashAttentionReadsCopiesOfCodes) {
    run_and_compare("attention_tiled_64x64_xmx16",
                    check::random_attention("", {2, 3, 96}, {.value_size = 32, .key_type = q8_0, .value_type = i8}));
}

TEST_F(AttentionTwins, EightHeadsShareEachRow) {
    facts.dot = Route::portable;
    for (const ElementType cache : {f16, q8_0}) {
        run_and_compare(
            "attention_split_team128",
            check::random_attention("", {1, 70, 128},
                                    {.heads = 8, .key_type = cache, .value_type = cache, .layout = Layout::dense}));
    }
}

// Three heads leave a unit with a repeated one, and the odd sizes end within a load.
TEST_F(AttentionTwins, FewRegistersHoldCodesAndOddRows) {
    facts.dot = Route::none;
    for (const char* variant : {"attention_split_team128", "attention_split_direct"}) {
        run_and_compare(variant,
                        check::random_attention("", {2, 37, 96},
                                                {.heads = 3, .value_size = 37, .key_type = q8_0, .value_type = i8}));
    }
}

TEST_F(GpuAttention, AMaskedValueChangesNoBit) {
    for (const char* variant : {"attention_tiled_64x64_mma", "attention_split_team128", "attention_split_direct"}) {
        EXPECT_EQ(run_and_compare(variant, with_hidden_keys(66, -infinity, 1)),
                  run_and_compare(variant, with_hidden_keys(66, -infinity, std::nan(""))))
            << variant;
    }
}

TEST_F(GpuAttention, TheTilesThatOnlyTuningSelectsAreRight) {
    const check::AttentionForm form = {
        .heads = 2, .key_type = f16, .value_type = f16, .params = {.is_causal = true, .past = 9}};
    for (const char* variant : {"attention_tiled_128x64_mma", "attention_split_team256", "attention_tiled_64x64_local"})
        run_and_compare(variant, check::random_attention("", {131, 140, 48}, form));
}

TEST_F(GpuAttention, MatrixUnitsTakeTheHeadsOfLatentAttention) {
    const check::AttentionForm form = {.heads = 2, .key_type = f16, .value_type = f16};
    run_and_compare("attention_tiled_64x64_mma", check::random_attention("", {17, 70, largest_head}, form));
}

TEST_F(GpuAttention, AListReachesEveryRowOfAQuantisedCache) {
    constexpr std::int64_t keys = 70;
    check::Case made("", OpKind::attention);
    made.add_input(f32, {1, 2, 1, 64}, check::uniform(-1, 1, 1));
    for (const int seed : {2, 3}) made.add_cache_input(q8_0, {1, 2, keys, 64}, check::uniform(-1, 1, seed));
    made.set_output(f32, {1, 2, 1, 64});
    made.absolute_tolerance = check::sum_error(keys);
    // The order of the keys does not matter.
    made.expected = oracle(made, {});
    made.add_input(i32, {1, keys}, [](std::int64_t key) { return static_cast<double>(keys - 1 - key); });
    made.op.attention().has_key_rows = true;
    made.op.attention().listed_rows = keys;
    for (const std::size_t input : {1, 2})
        made.op.inputs[input].strides[0] = std::exchange(made.op.inputs[input].strides[2], 0);
    for (const char* variant : {"attention_split_team128", "attention_split_direct"}) run_and_compare(variant, made);
}

TEST(AttentionChoices, EachGpuGetsItsOwnKernels) {
    const std::vector<std::array<std::string, 3>> choices = {
        {"h100", "split_team128", "tiled_64x64_mma"},      {"t4", "split_team128", "tiled_64x64_mma"},
        {"arc-a770", "split_team128", "tiled_64x64_xmx8"}, {"arc-b580", "split_team128", "tiled_64x64_xmx16"},
        {"rx7900", "split_team128", "tiled_64x64_rdna3"},  {"rx9070", "split_team128", "tiled_64x64_rdna4"},
        {"mi300", "split_team128", "tiled_64x64_cdna"},    {"adreno-750", "split_team128", "tiled_16x32_local"},
        {"mali-g715", "split_direct", "split_direct"}};
    for (const ElementType cache : {f16, q8_0}) {
        const auto op = [&](std::int64_t queries) {
            return check::random_attention("", {queries, 9, 256}, {.key_type = cache, .value_type = cache}).op;
        };
        for (const auto& [gpu, for_one, for_many] : choices) {
            EXPECT_EQ(select(op(1), named_gpu(gpu).facts()).variant->name, "attention_" + for_one) << gpu;
            EXPECT_EQ(select(op(9), named_gpu(gpu).facts()).variant->name, "attention_" + for_many) << gpu;
        }
    }
}

TEST(AttentionChoices, MaliLeavesItsKernelForACacheBeyond4GiB) {
    KernelDesc op = check::random_attention("", {1, 9, 64}, {.key_type = f16, .value_type = f16}).op;
    const auto chosen = [&] { return select(op, named_gpu("mali-g715").facts()).variant->name; };
    op.inputs[2].offset = std::int64_t{1} << 30;
    EXPECT_EQ(chosen(), "attention_split_direct");
    op.inputs[2].offset *= 2;
    EXPECT_NE(chosen(), "attention_split_direct");
}

// The entries are as version 1 of the tuning files has them.
TEST(AttentionChoices, StoredTuningStillFindsItsVariants) {
    const auto entry = [](const char* variant, int queries, int keys, int rows = 1, int lanes = 1, int slices = 1) {
        return TunedVariant{
            .variant = variant,
            .parameters = {{"queries", queries}, {"keys", keys}, {"rows", rows}, {"lanes", lanes}, {"slices", slices}}};
    };
    const TuningKey key{.op = "attention", .sizes = {64, 64}};
    for (const TunedVariant& stored :
         {entry("attention_split_vector8", 1, 1), entry("attention_tiled_32x96_vector8", 32, 96, 3),
          entry("attention_split_subgroups", 1, 64), entry("attention_split_team128", 1, 128),
          entry("attention_tiled_64x64_xmx8", 64, 64), entry("attention_tiled_64x64_local", 64, 64, 1, 16, 16),
          entry("attention_portable", 1, 1)})
        EXPECT_NE(find_tuned({{key, stored}}, key), nullptr) << stored.variant;
}

}  // namespace
}  // namespace keel::test
