// Copies, conversions, and the reading and writing of rows by index.
#include <algorithm>
#include <utility>

#include "base/elements.hpp"
#include "frontends/ggml/rules.hpp"
#include "kernel_selector/kinds/attention.hpp"
#include "ops/concat/concat.hpp"
#include "ops/elementwise/elementwise.hpp"
#include "ops/matmul/matmul.hpp"
#include "ops/steps.hpp"

namespace keel::ggml {
namespace {

using enum ElementType;

Expression conversion(ElementType from, ElementType to) {
    Expression terms = Expression::identity(from);
    terms.apply(from == to ? ScalarOp::same : ScalarOp::convert, {0}, to);
    return terms;
}

/// Blocks and 8-bit floats are read and written by the op that writes a KV cache.
void move_rows(Lowering& lowering, const TensorRef& from, const TensorRef& to) {
    lowering.emit({.params = RopeParams{}}, {from}, to.viewed(to.view.with_new_axis(0)));
}

bool can_write(const ggml_tensor* source, const ggml_tensor* target) {
    const ElementType type = type_of(target);
    if (source->type == target->type) return true;
    if (is_weight_only(type)) return is_float(type_of(source)) && (!is_block(type) || block_format(type).is_direct());
    return is_float(type) || !is_weight_only(type_of(source));
}

void translate_copy(Builder& builder, const ggml_tensor* node) {
    const ggml_tensor* source = node->src[0];
    const ElementType type = type_of(node);
    if (node->view_src != nullptr) {
        return builder.store(view_of(node), {builder.read(source)},
                             [](Lowering& lowering, const Tensors& inputs, const TensorRef& place) {
                                 move_elements(lowering, inputs[0], place);
                             });
    }
    if (!is_weight_only(type) && !is_weight_only(type_of(source)))
        return builder.define(
            builder.add(std::make_shared<Elementwise>(conversion(type_of(source), type)), {builder.read(source)}));
    const TensorView view = view_of(node);
    const TensorView stored = is_weight_only(type) ? as_bytes(view) : view;
    builder.define(
        builder.add(stored.type, stored.sizes, {builder.read(source)}, [=](Lowering& lowering, const Tensors& inputs) {
            TensorRef result = lowering.allocate(stored.type, stored.sizes);
            move_elements(lowering, inputs[0], result.viewed(view));
            return result;
        }));
}

void translate_concat(Builder& builder, const ggml_tensor* node) {
    std::vector<ValueId> parts;
    for (const ggml_tensor* part : {node->src[0], node->src[1]}) {
        if (element_count(shape_of(part)) != 0)
            parts.push_back(
                builder.read(part, is_weight_only(type_of(part)) ? as_bytes(view_of(part)) : view_of(part)));
    }
    builder.define(builder.add(std::make_shared<Concat>(3 - node->op_params[0]), parts));
}

/// The parameters are the zeros before and after each axis. Embedders pad their keys to a multiple of 256.
void translate_pad(Builder& builder, const ggml_tensor* node) {
    const Shape shape = shape_of(node);
    TensorView inner = TensorView::dense(f32, shape);
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
        inner = inner.sliced(3 - axis, node->op_params[2 * axis], node->src[0]->ne[axis]);
    builder.define(
        builder.add(type_of(node), shape, {builder.read(node->src[0])}, [=](Lowering& lowering, const Tensors& inputs) {
            TensorRef result = lowering.allocate(f32, shape);
            move_elements(lowering, filled(f32, shape, 0), result);
            move_elements(lowering, inputs[0], result.viewed(inner));
            return result;
        }));
}

void translate_get_rows(Builder& builder, const ggml_tensor* node) {
    const ValueId indices = builder.read(node->src[1], view_of(node->src[1]).without_axis(0));
    if (const auto table = builder.packed(node->src[0]))
        return builder.define(builder.add(std::make_shared<Embedding>(table, f32), {indices}));
    builder.define(builder.add(
        type_of(node), shape_of(node), {builder.read(node->src[0]), indices},
        [](Lowering& lowering, const Tensors& inputs) { return take_rows(lowering, inputs[0], inputs[1]); }));
}

/// `rows` is [..., count, L] or [..., count, heads, L / heads], and any further inputs are the tables that rotate it.
void put_rows(Lowering& lowering, Tensors inputs, Pairing pairing, const TensorRef& indices, const TensorRef& table) {
    const Shape& shape = inputs[0].view.sizes;
    TensorView place = table.view;
    TensorView index_view = indices.view.with_new_axis(3);
    const IndexedAxis axis = {place.sizes[2], std::exchange(place.strides[2], 0)};
    if (shape.size() == 5) {
        place = place.with_new_axis(3);
        place.strides[3] = stored_row_length(place.type, shape[4]);
        index_view = index_view.with_new_axis(3);
    }
    place.sizes = shape;
    inputs.push_back(broadcast(indices.viewed(index_view), joined({sizes_between(shape, 0, shape.size() - 1), {1}})));
    lowering.emit({.params = RopeParams{.pairing = pairing, .row_index = RowIndex::of_output, .axis = axis}}, inputs,
                  table.viewed(place.with_new_axis(0)));
}

void translate_set_rows(Builder& builder, const ggml_tensor* node) {
    const ggml_tensor* source = node->src[0];
    const TensorView view = view_of(source);
    const ValueId indices =
        read_repeated(builder, node->src[1], view_of(node->src[1]).without_axis(0), sizes_between(view.sizes, 0, 3));

    // K is rotated as it is written.
    const auto rotation = rotation_behind(builder, source);
    const Shape shape = rotation ? builder.shape(rotation->x) : Shape{};
    if (rotation && view.is_dense() && view.offset == 0 && view.sizes == Shape{1, 1, shape[1], shape[2] * shape[3]} &&
        (!is_block(type_of(node)) || shape[3] % block_format(type_of(node)).length == 0)) {
        return builder.store(
            view_of(node), {indices, rotation->x, rotation->cos, rotation->sin},
            [=](Lowering& lowering, const Tensors& inputs, const TensorRef& table) {
                const Shape heads = joined({{1}, shape});
                put_rows(lowering,
                         {broadcast(inputs[1], heads), broadcast(inputs[2], heads), broadcast(inputs[3], heads)},
                         rotation->pairing, inputs[0], table);
            });
    }
    builder.store(view_of(node), {indices, builder.read(source)},
                  [](Lowering& lowering, const Tensors& inputs, const TensorRef& table) {
                      put_rows(lowering, {inputs[1]}, Pairing::none, inputs[0], table);
                  });
}

}  // namespace

void move_elements(Lowering& lowering, TensorRef from, const TensorRef& to) {
    if (is_weight_only(from.view.type) && from.view.type == to.view.type) {
        const TensorRef bytes = to.viewed(as_bytes(to.view));
        return lowering.copy(lowering.reshape(from.viewed(as_bytes(from.view)), bytes.view.sizes), bytes);
    }
    if (is_weight_only(from.view.type)) {
        const TensorRef floats = lowering.allocate(f32, from.view.sizes);
        move_rows(lowering, std::exchange(from, floats), floats);
    }
    from = lowering.reshape(from, to.view.sizes);
    if (is_weight_only(to.view.type)) return move_rows(lowering, from, to);
    lowering.emit({.params = CopyParams{}, .expression = conversion(from.view.type, to.view.type)}, {from}, to);
}

TensorRef take_rows(Lowering& lowering, const TensorRef& table, const TensorRef& indices) {
    const std::size_t axis = table.view.rank() - 2;
    const TensorRef index_column = indices.viewed(indices.view.with_new_axis(axis + 1));
    const Shape shape = joined({indices.view.sizes, {table.view.inner_size()}});
    const TensorRef rows =
        broadcast(table, joined({sizes_between(shape, 0, axis), {table.view.sizes[axis], shape.back()}}));
    if (!is_float(table.view.type)) return gather_elements(lowering, rows, axis, broadcast(index_column, shape));

    TensorView first = rows.view;
    first.sizes = shape;
    const IndexedAxis along = {table.view.sizes[axis], std::exchange(first.strides[axis], 0)};
    TensorRef result = lowering.allocate(f32, shape);
    lowering.emit({.params = RopeParams{.row_index = RowIndex::of_input, .axis = along}},
                  {table.viewed(first), index_column}, result.viewed(result.view.with_new_axis(0)));
    return result;
}

ValueId read_repeated(Builder& builder, const ggml_tensor* tensor, const TensorView& view, const Shape& shape) {
    if (broadcasts_to(view.sizes, shape)) return builder.read(tensor, view);
    const TensorView all = repeated(view, shape);
    return builder.add(
        view.type, shape, {builder.read(tensor, all)},
        [shape](Lowering& lowering, const Tensors& inputs) { return lowering.reshape(inputs[0], shape); });
}

void add_movement_rules(std::vector<Rule>& rules) {
    const auto accepts_copy = [](const ggml_tensor* node) { return can_write(node->src[0], node); };
    const auto accepts_get_rows = [](const ggml_tensor* node) {
        return is_float(type_of(node->src[0])) || node->src[0]->type == node->type;
    };
    const auto accepts_set_rows = [](const ggml_tensor* node) {
        return holds_floats(node->src[0]) && is_float(type_of(node)) && can_write(node->src[0], node);
    };
    const auto accepts_pad = [](const ggml_tensor* node) {
        return has_only_floats(node) && std::ranges::min(node->op_params) >= 0;
    };
    rules.insert(rules.end(), {
                                  KEEL_GGML_RULE(CPY, 2, 0, accepts_copy, translate_copy),
                                  KEEL_GGML_RULE(CONT, 1, 0, accepts_copy, translate_copy),
                                  KEEL_GGML_RULE(DUP, 1, 0, accepts_copy, translate_copy),
                                  KEEL_GGML_RULE(CONCAT, 2, 1, accepts_copy, translate_concat),
                                  KEEL_GGML_RULE(PAD, 1, 8, accepts_pad, translate_pad),
                                  KEEL_GGML_RULE(GET_ROWS, 2, 0, accepts_get_rows, translate_get_rows),
                                  KEEL_GGML_RULE(SET_ROWS, 3, 0, accepts_set_rows, translate_set_rows),
                              });
}

}  // namespace keel::ggml
