// How sparse attention chooses its keys: LIGHTNING_INDEXER scores them, and TOP_K_MASK masks all but the best.
#include <algorithm>
#include <array>
#include <limits>

#include "frontends/ggml/rules.hpp"
#include "ops/attention/picked_keys.hpp"
#include "ops/concat/concat.hpp"
#include "ops/matmul/matmul.hpp"

namespace keel::ggml {
namespace {

// Each head has a score for each query and key, so a long context takes its queries a few at a time.
constexpr std::int64_t most_head_scores = std::int64_t{1} << 25;

/// The sum over heads of weight * relu(q.k), and the mask, for some of the queries: [B, count, 1, keys].
ValueId index_scores(Builder& builder, const ggml_tensor* node, std::int64_t first, std::int64_t count) {
    const auto part = [&](const ggml_tensor* tensor, std::size_t axis) {
        return view_of(tensor).sliced(axis, first, count).permuted(axis == 1 ? Shape{0, 1, 2, 3} : Shape{0, 2, 1, 3});
    };
    const ggml_tensor* queries = node->src[0];
    const ggml_tensor* keys = node->src[1];
    const std::int64_t batch = node->ne[3];
    const std::int64_t heads = queries->ne[1];

    const auto by_head = std::make_shared<MatMul>();
    by_head->transpose_right = by_head->params.right_is_constant = true;
    const ValueId rows = builder.reshaped(builder.read(queries, part(queries, 1)), {batch, count * heads, keys->ne[0]});
    const ValueId products = builder.add(by_head, {rows, builder.read(keys, view_of(keys).without_axis(2))});
    const ValueId positive = builder.compute({products}, [](Expression& terms) { terms.apply(ScalarOp::relu, {0}); });

    const auto over_heads = std::make_shared<MatMul>();
    over_heads->params.left_is_constant = over_heads->params.right_is_constant = true;
    const ValueId sums = builder.add(over_heads, {builder.read(node->src[2], part(node->src[2], 2)),
                                                  builder.reshaped(positive, {batch, count, heads, node->ne[0]})});
    const ValueId mask = read_repeated(builder, node->src[3], part(node->src[3], 2), builder.shape(sums));
    return builder.compute({sums, mask}, [](Expression& terms) { terms.apply(ScalarOp::add, {0, 1}); });
}

void translate_indexer(Builder& builder, const ggml_tensor* node) {
    const std::int64_t queries = node->ne[1];
    const std::int64_t at_once =
        std::max<std::int64_t>(most_head_scores / (node->ne[3] * node->src[0]->ne[1] * node->ne[0]), 1);
    std::vector<ValueId> parts;
    for (std::int64_t first = 0; first < queries; first += at_once)
        parts.push_back(index_scores(builder, node, first, std::min(at_once, queries - first)));
    builder.define(parts.size() == 1 ? parts[0] : builder.add(std::make_shared<Concat>(1), parts));
}

bool accepts_indexer(const ggml_tensor* node) {
    return holds_floats(node->src[0]) && is_float(type_of(node->src[1])) && holds_floats(node->src[2]) &&
           holds_floats(node->src[3]) && element_count(shape_of(node->src[0])) != 0;
}

/// The sources are the mask, the picks, and maybe the scores, the members of each pick and the extra keys.
void translate_top_k_mask(Builder& builder, const ggml_tensor* node) {
    const auto picked = std::make_shared<PickedKeys>();
    picked->keys = node->ne[0];
    std::vector<ValueId> inputs = {builder.read(node->src[1])};
    const auto add_input = [&](const ggml_tensor* source, bool is_matrix) {
        if (source == nullptr) return false;
        const TensorView view = view_of(source);
        inputs.push_back(builder.read(source, is_matrix ? view.without_axis(0).without_axis(0) : view));
        return true;
    };
    picked->has_scores = add_input(node->src[2], false);
    picked->has_members = add_input(node->src[3], true);
    picked->has_extra = add_input(node->src[4], false);
    const ValueId mask = read_repeated(builder, node->src[0], view_of(node->src[0]), shape_of(node));
    builder.define(builder.compute({builder.add(picked, inputs), mask}, [](Expression& terms) {
        terms.apply(ScalarOp::select, {0, 1, terms.literal(-std::numeric_limits<float>::infinity())});
    }));
}

bool accepts_top_k_mask(const ggml_tensor* node) {
    const auto holds_indices = [](const ggml_tensor* source) {
        return source == nullptr || source->type == GGML_TYPE_I32;
    };
    return holds_floats(node->src[0]) && node->ne[0] < std::numeric_limits<std::int32_t>::max() &&
           (node->src[2] == nullptr || holds_floats(node->src[2])) &&
           std::ranges::all_of(std::array{node->src[1], node->src[3], node->src[4]}, holds_indices);
}

}  // namespace

void add_sparse_rules(std::vector<Rule>& rules) {
    rules.insert(rules.end(), {KEEL_GGML_RULE(LIGHTNING_INDEXER, 4, 0, accepts_indexer, translate_indexer),
                               KEEL_GGML_RULE(TOP_K_MASK, 5, 0, accepts_top_k_mask, translate_top_k_mask)});
}

}  // namespace keel::ggml
