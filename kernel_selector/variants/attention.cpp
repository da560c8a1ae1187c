#include "kernel_selector/variants/attention_plan.hpp"
#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/families.hpp"

namespace keel {
namespace {

struct Tuned {
    std::string_view name;
    Niche niche;
    AttentionTile tile;
};

constexpr std::int64_t many = Niche{}.most_size;
constexpr std::int64_t few_queries = 8;

using enum AttentionKernel;
using enum DeviceClass;

// clang-format off
constexpr Tuned tiles[] = {
    {"attention_split_vector16",       {cpu, few_queries, 0, 16}, {.kernel = stream, .vector_width = 16}},
    {"attention_split_vector8",        {cpu, few_queries},        {.kernel = stream, .vector_width = 8}},
    {"attention_tiled_32x48_vector16", {cpu, many, 0, 16},        {.kernel = tiled, .vector_width = 16, .queries = 32, .keys = 48, .rows = 8}},
    {"attention_tiled_32x48_vector8",  {cpu},                     {.kernel = tiled, .vector_width = 8, .queries = 32, .keys = 48, .rows = 3}},
    {"attention_split_subgroups",      {gpu, few_queries},        {.kernel = split, .keys = 64, .sub_groups = true}},
    {"attention_split_team64",         {gpu, few_queries},        {.kernel = split, .keys = 64}},
    {"attention_tiled_64x32_local",    {gpu},                     {.kernel = local, .queries = 64, .keys = 32, .lanes = 8, .slices = 16}},
    {"attention_tiled_16x32_local",    {gpu},                     {.kernel = local, .queries = 16, .keys = 32, .lanes = 8, .slices = 8}},
    {"attention_portable",             {},                        {}},
};

constexpr Tuned other_tiles[] = {
    {"attention_tiled_32x96_vector16", {cpu, many, 0, 16}, {.kernel = tiled, .vector_width = 16, .queries = 32, .keys = 96, .rows = 8}},
    {"attention_tiled_64x48_vector16", {cpu, many, 0, 16}, {.kernel = tiled, .vector_width = 16, .queries = 64, .keys = 48, .rows = 6}},
    {"attention_tiled_32x96_vector8",  {cpu},              {.kernel = tiled, .vector_width = 8, .queries = 32, .keys = 96, .rows = 3}},
    {"attention_tiled_16x48_vector8",  {cpu},              {.kernel = tiled, .vector_width = 8, .queries = 16, .keys = 48, .rows = 6}},
    {"attention_split_team128",        {gpu, few_queries}, {.kernel = split, .keys = 128}},
    {"attention_tiled_32x32_local",    {gpu},              {.kernel = local, .queries = 32, .keys = 32, .lanes = 8, .slices = 16}},
    {"attention_tiled_64x64_local",    {gpu},              {.kernel = local, .queries = 64, .keys = 64, .lanes = 16, .slices = 16}},
};
// clang-format on

void add(std::vector<Variant>& variants, const Tuned& tuned) {
    const AttentionTile tile = tuned.tile;
    variants.push_back({
        .name = std::string(tuned.name),
        .op = OpKind::attention,
        .niche = tuned.niche,
        .path = tile.kernel == matrix ? Path::half_products : Path::floats,
        .why_not = [tile](const OpDesc& op, const DeviceFacts& device) { return why_not_attention(tile, op, device); },
        .plan = [tile](const OpDesc& op, const DeviceFacts& device) { return plan_attention(tile, op, device); },
        .parameters = {{"queries", tile.queries},
                       {"keys", tile.keys},
                       {"rows", tile.rows},
                       {"lanes", tile.lanes},
                       {"slices", tile.slices}},
    });
}

}  // namespace

void add_attention_variants(std::vector<Variant>& variants) {
    for (const auto& [layout, suffix] : matrix_layouts) {
        add(variants, {"attention_tiled_64x64_" + std::string(suffix),
                       {gpu, many, few_queries + 1},
                       {.kernel = matrix, .queries = matrix_side, .keys = matrix_side, .layout = layout}});
    }
    for (const Tuned& tuned : tiles) add(variants, tuned);
}

void add_attention_alternatives(std::vector<Variant>& variants) {
    for (const Tuned& tuned : other_tiles) add(variants, tuned);
}

}  // namespace keel
