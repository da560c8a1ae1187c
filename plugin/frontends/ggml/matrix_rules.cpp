// Triangles, diagonals and outer products.
#include <array>

#include "frontends/ggml/compose.hpp"
#include "frontends/ggml/rules.hpp"
#include "ops/kernel_operation.hpp"
#include "ops/matmul/matmul.hpp"
#include "ops/steps.hpp"

namespace keel::ggml {
namespace {

using enum ScalarOp;

/// How the column of an element that is kept compares with its row, in the order of ggml_tri_type.
constexpr std::array triangles = {greater_equal, greater, less_equal, less};
static_assert(GGML_TRI_TYPE_UPPER_DIAG == 0 && GGML_TRI_TYPE_UPPER == 1 && GGML_TRI_TYPE_LOWER_DIAG == 2 &&
              GGML_TRI_TYPE_LOWER == 3);

/// The first source where `comparison` holds between the column and the row, and zero elsewhere.
void define_kept(Builder& builder, const ggml_tensor* node, ScalarOp comparison) {
    const ValueId columns = builder.integers(counting(node->ne[0]).integers());
    const ValueId rows = builder.reshaped(columns, {node->ne[0], 1});
    define_result(builder, node, builder.compute({builder.read(node->src[0]), columns, rows}, [&](Expression& terms) {
        terms.apply(select, {terms.apply(comparison, {1, 2}, ElementType::boolean), 0, terms.literal(0)});
    }));
}

void translate_tri(Builder& builder, const ggml_tensor* node) {
    define_kept(builder, node, triangles.at(static_cast<std::size_t>(node->op_params[0])));
}

void translate_diag(Builder& builder, const ggml_tensor* node) {
    define_kept(builder, node, equal);
}

void translate_solve(Builder& builder, const ggml_tensor* node) {
    define_result(builder, node,
                  builder.add(operation_for(TriangularSolveParams{}),
                              {read_f32(builder, node->src[0]), read_f32(builder, node->src[1])}));
}

/// [K, N] transposed, times [K, M]. Neighbours along a batch axis of source 1 share a matrix of source 0.
void translate_outer_product(Builder& builder, const ggml_tensor* node) {
    const Shape shared = shape_of(node->src[0]);
    const Shape own = shape_of(node->src[1]);
    const auto product = std::make_shared<MatMul>();
    product->transpose_left = true;
    product->params.right_is_constant = true;
    const ValueId left = builder.reshaped(read_f32(builder, node->src[1]), {shared[0], own[0] / shared[0], shared[1],
                                                                            own[1] / shared[1], own[2], own[3]});
    // Blocks lie along M here, and the matmuls decode them only along K.
    const ValueId matrices = holds_floats(node->src[0]) ? builder.read(node->src[0]) : read_f32(builder, node->src[0]);
    const ValueId right = builder.reshaped(matrices, {shared[0], 1, shared[1], 1, shared[2], shared[3]});
    define_result(builder, node, builder.add(product, {left, right}));
}

bool accepts_tri(const ggml_tensor* node) {
    return has_only_floats(node) && node->op_params[0] >= 0 && node->op_params[0] < std::ssize(triangles);
}

bool accepts_outer_product(const ggml_tensor* node) {
    const auto is_shared_along = [&](std::size_t axis) {
        return node->src[0]->ne[axis] > 0 && node->src[1]->ne[axis] % node->src[0]->ne[axis] == 0;
    };
    return is_float(type_of(node->src[0])) && holds_floats(node->src[1]) && holds_floats(node) && is_shared_along(2) &&
           is_shared_along(3);
}

}  // namespace

void add_matrix_rules(std::vector<Rule>& rules) {
    rules.insert(rules.end(), {
                                  KEEL_GGML_RULE(TRI, 1, 1, accepts_tri, translate_tri),
                                  KEEL_GGML_RULE(DIAG, 1, 0, has_only_floats, translate_diag),
                                  KEEL_GGML_RULE(SOLVE_TRI, 2, 0, has_only_floats, translate_solve),
                                  KEEL_GGML_RULE(OUT_PROD, 2, 0, accepts_outer_product, translate_outer_product),
                              });
}

}  // namespace keel::ggml
