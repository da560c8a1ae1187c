#include "ops/experts/experts.hpp"

#include <algorithm>
#include <bit>

#include "ops/steps.hpp"

namespace keel {
namespace {

using enum ElementType;
constexpr std::int64_t least_tile_rows = 4;
constexpr std::int64_t most_tile_rows = 32;

TensorRef sums_before(Lowering& lowering, const TensorRef& rows) {
    TensorRef sums = lowering.allocate(i32, rows.view.sizes);
    lowering.emit({.params = ScanParams{.exclusive = true}}, {rows}, sums);
    return sums;
}

/// (values + added) / divisor
TensorRef divided(Lowering& lowering, const TensorRef& values, std::int64_t added, std::int64_t divisor) {
    Expression quotient = operands_for({values});
    const int sum = quotient.apply(ScalarOp::add, {0, whole_number(quotient, i32, added)}, i32);
    quotient.apply(ScalarOp::divide, {sum, whole_number(quotient, i32, divisor)}, i32);
    return compute(lowering, quotient, {values});
}

TensorRef scattered(Lowering& lowering, const TensorRef& values, const TensorRef& places, std::int64_t length,
                    float rest) {
    TensorRef output = lowering.allocate(i32, {length});
    lowering.emit({.params = ScatterParams{}}, {filled(i32, {length}, rest), places, values}, output);
    return output;
}

}  // namespace

std::vector<Shape> ExpertMatMul::output_shapes(const Values& inputs) const {
    Shape shape = broadcast_shapes(inputs[0].shape(), inputs[1].shape());
    shape.back() = weights ? weights->layout.columns : inputs[2].shape()[1];
    return {shape};
}

void ExpertMatMul::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const TensorRef output = outputs[0].tensor = lowering.allocate_for(outputs[0]);
    const Shape batch = sizes_between(output.view.sizes, 0, output.view.rank() - 2);
    const std::int64_t depth = inputs[0].shape().back();
    KernelDesc op{.params = matmul_params(weights != nullptr, {.right_is_constant = true, .experts = experts})};
    std::vector<TensorRef> tensors = {broadcast(inputs[0].tensor, joined({batch, {output.view.inner_size(1), depth}}))};
    if (weights) {
        op.matmul().expert_bytes = static_cast<std::int64_t>(weights->layout.bytes());
    } else {
        const TensorView& all = inputs[2].tensor.view;
        op.matmul().expert_bytes = all.strides[0] * bit_width(all.type) / 8;
        tensors.push_back(broadcast(inputs[2].tensor.viewed(all.without_axis(0).with_last_axes_swapped()),
                                    joined({batch, {depth, output.view.inner_size()}})));
    }
    tensors.push_back(broadcast(inputs[1].tensor, joined({batch, {1, 1}})));
    lowering.emit(std::move(op), tensors, output, weights);
}

ExpertTiles::ExpertTiles(std::int64_t row_count, std::int64_t expert_count)
    : rows(row_count),
      experts(expert_count),
      tile_rows(rows < 2 * experts
                    ? 1
                    : std::clamp(static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(rows / experts))),
                                 least_tile_rows, most_tile_rows)),
      tiles(rows / tile_rows + experts + 1) {}

void ExpertTiles::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const TensorRef ids = lowering.reshape(inputs[0].tensor, {rows});
    const TensorRef id_row = along_axis(ids, 1, 2);
    const std::vector<TensorRef> compared = {id_row, along_axis(counting(experts), 0, 2)};
    Expression is_same = operands_for(compared);
    is_same.apply(ScalarOp::convert, {is_same.apply(ScalarOp::equal, {0, 1}, boolean)}, i32);
    const TensorRef chosen = compute(lowering, is_same, compared);
    const TensorRef counts = lowering.reshape(reduce_along(lowering, Reduction::sum, chosen, {1}), {experts});
    const TensorRef first_tiles = sums_before(lowering, divided(lowering, counts, tile_rows - 1, tile_rows));
    const TensorRef ranks = gather_elements(lowering, sums_before(lowering, chosen), 0, id_row);

    const std::vector<TensorRef> parts = {ids, gather_elements(lowering, first_tiles, 0, ids),
                                          lowering.reshape(ranks, {rows})};
    Expression place = operands_for(parts);
    const int first_row = place.apply(ScalarOp::multiply, {1, whole_number(place, i32, tile_rows)}, i32);
    const int row = place.apply(ScalarOp::add, {first_row, 2}, i32);
    const int is_skipped = place.apply(ScalarOp::less, {0, whole_number(place, i32, 0)}, boolean);
    place.apply(ScalarOp::select, {is_skipped, whole_number(place, i32, (tiles - 1) * tile_rows), row}, i32);
    const TensorRef goals = outputs[places].tensor = compute(lowering, place, parts);

    outputs[tile_ids].tensor =
        along_axis(scattered(lowering, ids, divided(lowering, goals, 0, tile_rows), tiles, -1), 0, 3);
    const TensorRef numbers = TensorRef::from_integers(i32, {rows}, counting(rows).integers());
    outputs[sources].tensor = scattered(lowering, numbers, goals, tiles * tile_rows, 0);
}

}  // namespace keel
