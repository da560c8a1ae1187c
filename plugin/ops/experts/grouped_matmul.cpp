#include "ops/experts/grouped_matmul.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "ops/experts/experts.hpp"
#include "ops/steps.hpp"

namespace keel {
namespace {

using enum ElementType;

/// The run of each row, or -1 after the last. The ends come from a router on the device, and are not read back.
/// Ends that fall, or that lie outside the rows, give ids past the last, which the steps that read them report.
TensorRef runs_of_rows(Lowering& lowering, const TensorRef& ends, std::int64_t rows) {
    using enum ScalarOp;
    const std::int64_t runs = ends.view.sizes[0];
    Shape before;
    for (std::int64_t run = 0; run < runs; ++run) before.push_back(std::max<std::int64_t>(run - 1, 0));
    const std::vector<TensorRef> compared = {ends, take(lowering, ends, 0, before), along_axis(counting(rows), 0, 2)};

    Expression counts = operands_for(compared);
    const int end = counts.apply(convert, {0}, i64);
    const int is_outside = counts.apply(logical_or,
                                        {counts.apply(less, {end, whole_number(counts, i64, 0)}, boolean),
                                         counts.apply(greater, {end, whole_number(counts, i64, rows)}, boolean)},
                                        boolean);
    const int is_bad = counts.apply(logical_or, {is_outside, counts.apply(less, {0, 1}, boolean)}, boolean);
    const int has_ended = counts.apply(convert, {counts.apply(less_equal, {end, 2}, boolean)}, i64);
    counts.apply(select, {is_bad, whole_number(counts, i64, runs + 1), has_ended}, i64);
    const TensorRef ended =
        lowering.reshape(reduce_along(lowering, Reduction::sum, compute(lowering, counts, compared), {1}), {rows});

    Expression id = operands_for({ended});
    const int all = whole_number(id, i64, runs);
    const int bounded = id.apply(minimum, {0, all}, i64);
    const int is_after = id.apply(equal, {0, all}, boolean);
    id.apply(convert, {id.apply(select, {is_after, whole_number(id, i64, -1), bounded}, i64)}, i32);
    return compute(lowering, id, {ended});
}

TensorRef rows_at(Lowering& lowering, const TensorRef& rows, const TensorRef& places) {
    return gather_elements(lowering, rows, 0,
                           broadcast(along_axis(places, 0, 2), {places.view.sizes[0], rows.view.sizes[1]}));
}

}  // namespace

Shape GroupedMatMul::matrices_shape(const Values& inputs) const {
    return weights ? Shape{weights->source.matrices, weights->layout.columns, weights->layout.depth}
                   : inputs[1].shape();
}

std::vector<Shape> GroupedMatMul::output_shapes(const Values& inputs) const {
    const Shape& rows = inputs[0].shape();
    const Shape matrices = matrices_shape(inputs);
    const Value& ends = inputs.back();
    if (rows.size() != 2 || matrices.size() != 3 || ends.rank() != 1 || !common_size(rows[1], matrices[2]) ||
        !common_size(matrices[0], ends.shape()[0])) {
        refuse("rows {}, matrices {} and offsets {} do not fit [T, K], [G, N, K] and [G]", shape_text(rows),
               shape_text(matrices), shape_text(ends.shape()));
    }
    if (ends.has_data() && rows[0] != dynamic_dim) {
        const Shape offsets = ends.integers();
        if (!std::ranges::is_sorted(joined({{0}, offsets, {rows[0]}})))
            refuse("its offsets {} do not rise from 0 to at most {}", shape_text(offsets), rows[0]);
    }
    return {{rows[0], matrices[1]}};
}

TensorRef GroupedMatMul::multiply(Lowering& lowering, const Values& inputs, const TensorRef& rows,
                                  const TensorRef& ids) const {
    ExpertMatMul product;
    product.weights = weights;
    product.experts = matrices_shape(inputs)[0];
    Values operands = {{f32, rows.view.sizes, rows}, {i32, ids.view.sizes, ids}};
    if (!weights) operands.push_back(inputs[1]);
    Values results = {{f32, product.output_shapes(operands)[0]}};
    product.lower(lowering, operands, results);
    return lowering.reshape(results[0].tensor, {rows.view.block_count(1), results[0].shape().back()});
}

void GroupedMatMul::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const TensorRef& rows = inputs[0].tensor;
    const std::int64_t count = rows.view.sizes[0];
    if (count == 0 || element_count(matrices_shape(inputs)) == 0) {
        outputs[0].tensor = filled(f32, outputs[0].shape(), 0);
        return;
    }
    const TensorRef ids = runs_of_rows(lowering, inputs.back().tensor, count);
    const ExpertTiles tiling(count, matrices_shape(inputs)[0]);
    if (tiling.tile_rows == 1) {
        outputs[0].tensor = multiply(lowering, inputs, rows.viewed(rows.view.with_new_axis(1)), along_axis(ids, 0, 3));
        return;
    }
    Values sorted(3);
    tiling.lower(lowering, {{i32, ids.view.sizes, ids}}, sorted);
    const TensorRef tiles = lowering.reshape(rows_at(lowering, rows, sorted[ExpertTiles::sources].tensor),
                                             {tiling.tiles, tiling.tile_rows, rows.view.sizes[1]});
    const TensorRef products = multiply(lowering, inputs, tiles, sorted[ExpertTiles::tile_ids].tensor);
    outputs[0].tensor = rows_at(lowering, products, sorted[ExpertTiles::places].tensor);
}

}  // namespace keel
