#include "ops/attention/attention.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/errors.hpp"
#include "ops/steps.hpp"

namespace keel {
namespace {

Shape with_inner(Shape shape, std::size_t inner_axis, std::int64_t size) {
    shape[shape.size() - 1 - inner_axis] = size;
    return shape;
}

/// Broadcast to `shape`, and with all axes before the heads as one.
TensorRef as_heads(Lowering& lowering, const TensorRef& tensor, Shape shape) {
    if (shape.size() < 4) shape.insert(shape.begin(), 4 - shape.size(), 1);
    TensorRef spread = tensor.viewed(tensor.view.broadcast_to(shape));
    if (shape.size() == 4) return spread;
    Shape merged(shape.end() - 4, shape.end());
    merged[0] = spread.view.block_count(3);
    return lowering.reshape(spread, merged);
}

}  // namespace

bool Attention::lowers_like(const Operation& other) const {
    const auto attributes = [](const Attention& of) {
        return std::tie(of.roles, of.mask, of.params, of.pairing, of.scales_by_head_size, of.keys_are_transposed,
                        of.follows_past, of.window, of.group, of.output_order, of.merges, of.regroups);
    };
    const auto* attention = dynamic_cast<const Attention*>(&other);
    return attention != nullptr && attributes(*this) == attributes(*attention);
}

bool Attention::has_band() const {
    return window != KeyWindow{} || std::ranges::count(roles, Role::key_counts) != 0;
}

const Value* Attention::find(Role role, const Values& inputs) const {
    const auto place = std::ranges::find(roles, role);
    const Value* value = place == roles.end() ? nullptr : &inputs[place - roles.begin()];
    return value == nullptr || value->is_absent ? nullptr : value;
}

Shape Attention::spread_shape(std::size_t part, const Values& inputs) const {
    const Shape& shape = inputs[1 + part].shape();
    const Value* repeat = find(part == 0 ? Role::key_repeat : Role::value_repeat, inputs);
    if (repeat == nullptr) return shape;
    const Shape all = broadcast_shapes({shape[0], shape[1], 1, shape[2], shape[3]}, repeat->integers());
    return {all[0], all[1], all[3], all[4]};
}

Shape Attention::repeated_shape(std::size_t part, const Values& inputs) const {
    Shape shape = spread_shape(part, inputs);
    if (const Value* pattern = find(part == 0 ? Role::key_merge : Role::value_merge, inputs)) {
        shape.insert(shape.begin() + 2, group);
        return merges.at(part)->output_shapes({{inputs[1 + part].type, shape}, *pattern})[0];
    }
    if (group != 1) shape[shape.size() - 3] *= group;
    if (const Value* list = find(Role::row_list, inputs))
        shape = with_inner(shape, part == 0 && keys_are_transposed ? 0 : 1, list->shape().back());
    return shape;
}

std::array<TensorRef, 2> Attention::keys_and_values(Lowering& lowering, const Values& inputs) const {
    std::array<TensorRef, 2> parts = {inputs[1].tensor, inputs[2].tensor};
    if (keys_are_transposed) parts[0].view = parts[0].view.with_last_axes_swapped();
    if (const Value* list = find(Role::row_list, inputs)) {
        // The kernels can look up the batch row that holds each key. So each row poses as a batch of its own.
        for (TensorRef& part : parts) {
            part.view.sizes[2] = list->shape().back();
            part.view.strides[0] = std::exchange(part.view.strides[2], 0);
        }
    }
    if (find(Role::key_repeat, inputs) == nullptr) return parts;

    bool merges_only_heads = true;
    for (std::size_t part = 0; part < parts.size(); ++part) {
        TensorView& view = parts.at(part).view;
        if (const Shape shape = spread_shape(part, inputs); shape != view.sizes) view = view.broadcast_to(shape);
        if (merges.at(part) && repeated_shape(part, inputs)[0] != view.sizes[0]) merges_only_heads = false;
    }
    if (merges_only_heads) return parts;
    if (std::ranges::count(roles, Role::key_rows) != 0)
        refuse("the Reshape that repeats the heads of its KV cache also changes the batch");
    for (std::size_t part = 0; part < parts.size(); ++part) {
        TensorView repeats = parts.at(part).view.with_new_axis(2);
        repeats.sizes[2] = group;
        repeats.strides[2] = 0;
        parts.at(part) = lowering.reshape(parts.at(part).viewed(repeats), repeated_shape(part, inputs));
    }
    return parts;
}

Shape Attention::score_shape(const Values& inputs) const {
    const auto misfit = [&] {
        refuse("Q {}, K {} and V {} do not fit together", shape_text(inputs[0].shape()), shape_text(inputs[1].shape()),
               shape_text(inputs[2].shape()));
    };
    Shape queries = inputs[0].shape();
    Shape keys = repeated_shape(0, inputs);
    Shape values = repeated_shape(1, inputs);
    if (std::min({queries.size(), keys.size(), values.size()}) < 2) misfit();
    if (keys_are_transposed) std::swap(keys.back(), keys[keys.size() - 2]);
    // A mask may broadcast the scores of a single key.
    const bool has_one_key = keys[keys.size() - 2] == 1;
    const auto length = common_size(has_one_key ? dynamic_dim : keys[keys.size() - 2], values[values.size() - 2]);
    if (!length || !common_size(queries.back(), keys.back())) misfit();
    for (const Role role : {Role::cos, Role::sin}) {
        if (const Value* table = find(role, inputs)) queries = broadcast_shapes(queries, table->shape());
    }

    Shape scores = with_inner(queries, 0, has_one_key ? 1 : *length);
    for (Shape* rows : {&keys, &values}) {
        (*rows)[rows->size() - 2] = rows->back() = 1;
        scores = broadcast_shapes(scores, *rows);
    }
    const Shape unmasked = regroups[0] ? regrouped_shape(scores, inputs) : scores;
    Shape masked = unmasked;
    for (std::size_t input = 0; input < roles.size(); ++input) {
        if (roles[input] != Role::mask && roles[input] != Role::least_shape) continue;
        const Shape operand = roles[input] == Role::mask ? inputs[input].shape() : inputs[input].integers();
        if (!operand.empty() && operand.back() != 1 && !common_size(operand.back(), *length))
            refuse("a mask of shape {} does not fit {} keys", shape_text(operand), *length);
        masked = broadcast_shapes(masked, operand);
    }
    if (!regroups[0]) scores = masked;
    if (regroups[0] && !shapes_agree(masked, unmasked)) refuse("its mask makes the scores larger");
    if (!common_size(scores.back(), *length)) misfit();
    return scores;
}

std::vector<Shape> Attention::output_shapes(const Values& inputs) const {
    if (needs_steps(inputs)) return {in_steps(nullptr, inputs).shape()};
    const Shape scores = score_shape(inputs);
    return {with_inner(scores, 0, inputs[2].shape().back())};
}

void Attention::keep_to_band(const Values& inputs, KernelDesc& op, std::vector<TensorRef>& tensors) const {
    Shape scores = with_inner(tensors[0].view.sizes, 0, tensors[1].view.sizes[2]);
    const KeyBand band(window, find(Role::query_starts, inputs), find(Role::key_counts, inputs), scores);
    op.attention().is_causal = band.past().has_value();
    op.attention().past = band.past().value_or(0);
    for (const std::size_t part : {1, 2})
        tensors[part].view = tensors[part].view.sliced(2, band.first(), band.length());

    std::vector<TensorRef> operands(tensors.end() - mask.operand_count(), tensors.end());
    tensors.resize(tensors.size() - operands.size());
    for (TensorRef& operand : operands) operand.view = operand.view.sliced(3, band.first(), band.length());
    if (!band.is_plain()) {
        Expression& terms = op.expression;
        const int own = static_cast<int>(terms.terms.size()) - 1;
        const int is_inside = band.add_test(terms, operands);
        if (own >= 0 && terms.terms[own].type == ElementType::boolean) {
            terms.apply(ScalarOp::logical_and, {own, is_inside}, ElementType::boolean);
        } else if (own >= 0) {
            terms.apply(ScalarOp::select, {is_inside, own, terms.literal(-std::numeric_limits<float>::infinity())});
        }
    }
    scores.back() = band.length();
    for (const TensorRef& operand : operands) tensors.push_back(broadcast(operand, scores));
}

void Attention::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    if (needs_steps(inputs)) {
        outputs[0].tensor = in_steps(&lowering, inputs).tensor;
        return;
    }
    const TensorRef& queries = inputs[0].tensor;
    const auto [keys, values] = keys_and_values(lowering, inputs);
    const std::int64_t length = values.view.inner_size(1);
    const Shape& shape = outputs[0].shape();
    const Shape query_shape = with_inner(shape, 0, queries.view.inner_size());

    KernelDesc op{.params = params, .expression = mask};
    op.attention().pairing = pairing;
    // As in OpenVINO, the first query is at the first key, unless a KV cache holds keys before it.
    op.attention().past = follows_past ? length - shape[shape.size() - 2] : 0;
    if (scales_by_head_size)
        op.attention().scale = static_cast<float>(1 / std::sqrt(static_cast<double>(queries.view.inner_size())));
    if (const Value* scale = find(Role::scale, inputs)) {
        if (scale->tensor.view.count() != 1)
            refuse("its scale has shape {}, and must be one number", shape_text(scale->shape()));
        op.attention().scale = scale->tensor.floats()[0];
    }

    const Value* key_rows = find(Role::row_list, inputs);
    if (key_rows != nullptr) op.attention().listed_rows = inputs[2].shape()[2];
    if (key_rows == nullptr) key_rows = find(Role::key_rows, inputs);
    std::vector<TensorRef> tensors = {as_heads(lowering, queries, query_shape)};
    for (const TensorRef* rows : {&keys, &values}) {
        Shape own = with_inner(with_inner(shape, 0, rows->view.inner_size()), 1, length);
        if (own.size() > 2) own[own.size() - 3] = std::max(keys.view.inner_size(2), values.view.inner_size(2));
        tensors.push_back(as_heads(lowering, *rows, own));
        // A batch of one beam can still have its keys in other rows.
        if (key_rows != nullptr) tensors.back().view.strides[0] = rows->view.strides[0];
    }
    for (const Role role : {Role::cos, Role::sin}) {
        if (const Value* table = find(role, inputs)) tensors.push_back(as_heads(lowering, table->tensor, query_shape));
    }
    if (const Value* sinks = find(Role::sinks, inputs)) {
        op.attention().has_sinks = true;
        tensors.push_back(as_heads(lowering, sinks->tensor, with_inner(shape, 0, 1)));
    }
    if (key_rows != nullptr) {
        op.attention().has_key_rows = true;
        tensors.push_back(key_rows->tensor.viewed(key_rows->tensor.view.broadcast_to({shape[0], length})));
    }
    outputs[0].tensor = lowering.allocate_for(outputs[0], shape.size() <= 4 ? output_order : Shape{});
    TensorRef output = as_heads(lowering, outputs[0].tensor, shape);
    Shape scores = with_inner(shape, 0, length);
    if (regroups[0]) {
        scores = regrouped_shape(scores, inputs);
        const auto part_heads = [&](TensorRef& tensor) {
            const Shape row = sizes_between(tensor.view.sizes, 2, 4);
            tensor = lowering.reshape(broadcast(tensor, joined({{1, shape[0]}, row})),
                                      joined({sizes_between(scores, 0, 2), row}));
        };
        std::ranges::for_each(tensors, part_heads);
        part_heads(output);
    }
    for (std::size_t input = 0; input < roles.size(); ++input) {
        if (roles[input] == Role::mask) tensors.push_back(as_heads(lowering, inputs[input].tensor, scores));
    }
    if (has_band()) keep_to_band(inputs, op, tensors);
    lowering.emit(std::move(op), tensors, output);
}

}  // namespace keel
