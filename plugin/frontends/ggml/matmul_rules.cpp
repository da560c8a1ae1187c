// MUL_MAT and MUL_MAT_ID.
#include "frontends/ggml/rules.hpp"
#include "ops/concat/concat.hpp"
#include "ops/experts/experts.hpp"
#include "ops/matmul/matmul.hpp"
#include "ops/steps.hpp"

namespace keel::ggml {
namespace {

/// Each of the two batch axes as two: the matrix of `weights`, and the operands that share it.
TensorView by_shared_matrix(const TensorView& view, const ggml_tensor* weights) {
    TensorView split = view.with_new_axis(1).with_new_axis(0);
    for (const std::size_t axis : {0, 2}) {
        const std::int64_t matrices = weights->ne[3 - axis / 2];
        const std::int64_t sharing = view.sizes[axis / 2] / matrices;
        const std::int64_t stride = view.strides[axis / 2];
        split.sizes[axis] = matrices;
        split.sizes[axis + 1] = sharing;
        split.strides[axis] = stride * sharing;
        split.strides[axis + 1] = stride;
    }
    return split;
}

/// `right` is [..., N, K], and is read where it lies.
ValueId strided_product(Builder& builder, ValueId rows, const ggml_tensor* weights, const TensorView& right) {
    const auto product = std::make_shared<MatMul>();
    product->transpose_right = true;
    // `src` governs only ggml's input 1.
    product->params.right_is_constant = true;
    return builder.add(product, {rows, builder.read(weights, right)});
}

ValueId packed_product(Builder& builder, const ggml_tensor* weights, ValueId rows) {
    const auto product = std::make_shared<MatMul>();
    product->weights = builder.packed(weights);
    const ValueId whole_tiles = builder.add(product, {rows});
    const std::int64_t columns = product->weights->layout.columns;
    if (columns == weights->ne[1]) return whole_tiles;
    // A last tile would need more room than its rows have, so they stay as they are.
    const ValueId rest =
        strided_product(builder, rows, weights, view_of(weights).sliced(2, columns, weights->ne[1] - columns));
    return builder.add(std::make_shared<Concat>(-1), {whole_tiles, rest});
}

ValueId expert_product(Builder& builder, const ggml_tensor* weights, ValueId rows, ValueId ids) {
    const auto product = std::make_shared<ExpertMatMul>();
    product->weights = builder.packed(weights);
    product->experts = weights->ne[2] * weights->ne[3];
    if (product->weights) return builder.add(product, {rows, ids});
    return builder.add(product, {rows, ids, builder.read(weights, view_of(weights).without_axis(0))});
}

void translate_mul_mat(Builder& builder, const ggml_tensor* node) {
    const ggml_tensor* weights = node->src[0];
    const ggml_tensor* x = node->src[1];
    const std::int64_t matrices = weights->ne[2] * weights->ne[3];
    if (matrices == 1) {
        return builder.define(builder.packed(weights)
                                  ? packed_product(builder, weights, builder.read(x))
                                  : strided_product(builder, builder.read(x), weights, view_of(weights)));
    }
    const ValueId rows = builder.read(x, by_shared_matrix(view_of(x), weights));
    if (!builder.packed(weights))
        return builder.define(strided_product(builder, rows, weights, by_shared_matrix(view_of(weights), weights)));
    const ValueId ids =
        builder.reshaped(builder.integers(counting(matrices).integers()), {weights->ne[3], 1, weights->ne[2], 1, 1, 1});
    builder.define(expert_product(builder, weights, rows, ids));
}

/// A row of the result is one token's product with one of its experts.
void translate_mul_mat_id(Builder& builder, const ggml_tensor* node) {
    const ggml_tensor* weights = node->src[0];
    const std::int64_t tokens = node->ne[2];
    const std::int64_t used = node->ne[1];
    const std::int64_t depth = weights->ne[0];
    const ValueId x = read_repeated(builder, node->src[1], view_of(node->src[1]), {1, tokens, used, depth});
    const std::int64_t token_rows = builder.shape(x)[2];
    const TensorView id_view = view_of(node->src[2]).without_axis(0).without_axis(0);
    const auto tiling = std::make_shared<ExpertTiles>(tokens * used, weights->ne[2]);
    if (tiling->tile_rows == 1) {
        const ValueId rows = builder.reshaped(x, {tokens, token_rows, 1, depth});
        return builder.define(expert_product(builder, weights, rows,
                                             builder.read(node->src[2], id_view.with_new_axis(2).with_new_axis(2))));
    }

    // The matmuls of one layer have the same ids, and two of them the same rows.
    const ValueId ids = builder.read(node->src[2], id_view);
    Shape key = {GGML_OP_MUL_MAT_ID, tiling->experts, static_cast<std::int64_t>(ids)};
    const ValueId sorted = builder.once(key, [&] { return builder.add(tiling, {ids}); });
    key.push_back(static_cast<std::int64_t>(x));
    const ValueId tiles = builder.once(key, [&] {
        ValueId sources = sorted + ExpertTiles::sources;
        if (token_rows != used) {
            sources = builder.compute({sources}, [&](Expression& terms) {
                const int divisor = add_literal(terms, ElementType::i32, static_cast<double>(used));
                terms.apply(ScalarOp::divide, {0, divisor}, ElementType::i32);
            });
        }
        return builder.add(std::make_shared<TakeRows>(), {builder.reshaped(x, {tokens * token_rows, depth}), sources});
    });
    const ValueId products =
        expert_product(builder, weights, builder.reshaped(tiles, {tiling->tiles, tiling->tile_rows, depth}),
                       sorted + ExpertTiles::tile_ids);
    const ValueId rows = builder.reshaped(products, {tiling->tiles * tiling->tile_rows, node->ne[0]});
    builder.define(builder.add(std::make_shared<TakeRows>(), {rows, sorted + ExpertTiles::places}));
}

/// Parameters 0 and 3 are the precision, and 1 is a hint that changes no result.
bool accepts_product(const ggml_tensor* node) {
    return is_float(type_of(node->src[0])) && holds_floats(node->src[1]) && node->op_params[2] == 0;
}

}  // namespace

void add_matmul_rules(std::vector<Rule>& rules) {
    rules.insert(rules.end(), {KEEL_GGML_RULE(MUL_MAT, 2, 4, accepts_product, translate_mul_mat),
                               KEEL_GGML_RULE(MUL_MAT_ID, 3, 4, accepts_product, translate_mul_mat_id)});
}

}  // namespace keel::ggml
