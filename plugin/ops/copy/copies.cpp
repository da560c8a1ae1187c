#include "ops/copy/copies.hpp"

#include <utility>

#include "base/elements.hpp"
#include "ops/alias/aliases.hpp"
#include "ops/steps.hpp"

namespace keel {
namespace {

/// Blocks and 8-bit floats are read and written by the kernel that writes a KV cache.
void move_rows(Lowering& lowering, const RopeParams& params, const std::vector<TensorRef>& from, const TensorRef& to) {
    lowering.emit({.params = params}, from, to.viewed(to.view.with_new_axis(0)));
}

/// Where no view gives `from` the shape of `to`, `to` takes the shape of `from` if it can, which saves a copy. Kernels
/// go a row at a time, so very short rows then go by their columns. The state of a short convolution needs both.
void fit_views(TensorView& from, TensorView& to) {
    constexpr std::int64_t short_row = 8;
    const auto fitted = from.reshaped(to.sizes) ? std::nullopt : to.reshaped(from.sizes);
    if (!fitted) return;
    to = *fitted;
    if (from.inner_size() > short_row || from.inner_stride(1) != 1) return;
    from = from.with_last_axes_swapped();
    to = to.with_last_axes_swapped();
}

void copy_in_order(Lowering& lowering, TensorRef from, TensorRef to) {
    if (is_weight_only(from.view.type) && from.view.type == to.view.type) {
        const TensorRef bytes = to.viewed(as_stored(to.view));
        return lowering.copy(lowering.reshape(from.viewed(as_stored(from.view)), bytes.view.sizes), bytes);
    }
    if (is_weight_only(from.view.type)) {
        const TensorRef floats = lowering.allocate(ElementType::f32, from.view.sizes);
        move_rows(lowering, {}, {std::exchange(from, floats)}, floats);
    }
    if (!is_weight_only(to.view.type)) fit_views(from.view, to.view);
    from = lowering.reshape(from, to.view.sizes);
    if (is_weight_only(to.view.type)) return move_rows(lowering, {}, {from}, to);
    lowering.emit({.params = CopyParams{}, .expression = conversion(from.view.type, to.view.type)}, {from}, to);
}

}  // namespace

Expression conversion(ElementType from, ElementType to) {
    Expression terms = Expression::identity(from);
    terms.apply(from == to ? ScalarOp::same : ScalarOp::convert, {0}, to);
    return terms;
}

TensorView as_stored(TensorView view) {
    if (is_block(view.type)) view.sizes.back() = block_format(view.type).row_bytes(view.sizes.back());
    if (is_weight_only(view.type)) view.type = ElementType::u8;
    return view;
}

TensorView dense_rows(ElementType type, const Shape& shape) {
    TensorView view = TensorView::dense(type, as_stored({type, shape}).sizes);
    view.sizes = shape;
    return view;
}

TensorView Copy::stored() const {
    return as_stored(dense_rows(type_, shape_));
}

void Copy::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    outputs[0].tensor = lowering.allocate(outputs[0].type, outputs[0].shape());
    copy_in_order(lowering, inputs[0].tensor, outputs[0].tensor.viewed(dense_rows(type_, shape_)));
}

ElementType TakeRows::output_type(std::size_t /*output*/, const Values& inputs) const {
    return is_float(inputs[0].type) ? ElementType::f32 : inputs[0].type;
}

std::vector<Shape> TakeRows::output_shapes(const Values& inputs) const {
    return {joined({inputs[1].shape(), {inputs[0].shape().back()}})};
}

void TakeRows::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const Shape& shape = outputs[0].shape();
    const std::size_t axis = shape.size() - 2;
    const TensorRef indices = inputs[1].tensor.viewed(inputs[1].tensor.view.with_new_axis(axis + 1));
    TensorRef table = inputs[0].tensor;
    table = broadcast(table, joined({sizes_between(shape, 0, axis), {table.view.inner_size(1), shape.back()}}));
    if (!is_float(table.view.type)) {
        outputs[0].tensor = gather_elements(lowering, table, axis, broadcast(indices, shape));
        return;
    }
    const IndexedAxis rows = {table.view.sizes[axis], std::exchange(table.view.strides[axis], 0)};
    table.view.sizes = shape;
    outputs[0].tensor = lowering.allocate_for(outputs[0]);
    move_rows(lowering, {.row_index = RowIndex::of_input, .axis = rows}, {table, indices}, outputs[0].tensor);
}

void Store::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    // A constant must be the same in the next run, and the device cannot write to the host's memory.
    const TensorRef& whole = inputs[0].tensor;
    outputs[0].tensor = whole.view.is_dense() && !whole.is_constant() ? whole : dense_copy(lowering, whole);
    write(lowering, inputs, part_of(lowering, outputs[0].tensor, place));
}

void Store::write(Lowering& lowering, const Values& inputs, const TensorRef& target) const {
    copy_in_order(lowering, inputs[1].tensor, target);
}

void StoreRows::write(Lowering& lowering, const Values& inputs, const TensorRef& target) const {
    const Shape& shape = inputs[1].shape();
    TensorView view = target.view;
    TensorView indices = inputs[2].tensor.view.with_new_axis(3);
    const IndexedAxis rows = {view.sizes[2], std::exchange(view.strides[2], 0)};
    if (shape.size() == 5) {
        view = view.with_new_axis(3);
        view.strides[3] = stored_row_length(view.type, shape[4]) * view.strides[4];
        indices = indices.with_new_axis(3);
    }
    view.sizes = shape;
    std::vector<TensorRef> tensors = {inputs[1].tensor};
    if (pairing != Pairing::none) tensors.insert(tensors.end(), {inputs.end()[-2].tensor, inputs.back().tensor});
    tensors.push_back(
        broadcast(inputs[2].tensor.viewed(indices), joined({sizes_between(shape, 0, shape.size() - 1), {1}})));
    move_rows(lowering, {pairing, RowIndex::of_output, rows}, tensors, target.viewed(view));
}

}  // namespace keel
