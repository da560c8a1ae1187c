// A scatter marks the keys. Whatever is skipped marks one more column, which is then left out.
#include "ops/attention/picked_keys.hpp"

#include <limits>

#include "ops/steps.hpp"

namespace keel {
namespace {

using enum ElementType;

/// Whether term `index` is from 0 up to term `end`.
int is_below(Expression& terms, int index, int end) {
    const int from_zero = terms.apply(ScalarOp::greater_equal, {index, add_literal(terms, i32, 0)}, boolean);
    const int before_end = terms.apply(ScalarOp::less, {index, end}, boolean);
    return terms.apply(ScalarOp::logical_and, {from_zero, before_end}, boolean);
}

}  // namespace

std::vector<Shape> PickedKeys::output_shapes(const Values& inputs) const {
    Shape shape = inputs[0].shape();
    shape.back() = keys;
    return {shape};
}

void PickedKeys::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const TensorRef& picks = inputs[0].tensor;
    const std::size_t axis = picks.view.rank() - 1;
    const Shape rows = sizes_between(picks.view.sizes, 0, axis);
    const Value& members = inputs[has_members ? (has_scores ? 2 : 1) : 0];
    const std::int64_t candidates = has_members ? members.shape()[0] : has_scores ? inputs[1].shape().back() : keys;
    // Sizes are operands, since a literal would make a new program for each length of the context.
    const auto size = [](std::int64_t value) { return TensorRef::from_integers(i32, {}, {value}); };

    TensorRef marks = filled(boolean, joined({rows, {keys + 1}}), 0);
    const auto mark = [&](const TensorRef& places) {
        const TensorRef next = lowering.allocate(boolean, marks.view.sizes);
        lowering.emit({.params = ScatterParams{}}, {marks, places, filled(boolean, places.view.sizes, 1)}, next);
        marks = next;
    };
    // Each index that lies below `end`, and `otherwise` for the rest.
    const auto within = [&](const TensorRef& indices, std::int64_t end, std::int64_t otherwise) {
        const std::vector<TensorRef> operands = {indices, size(end), size(otherwise)};
        Expression terms = operands_for(operands);
        terms.apply(ScalarOp::select, {is_below(terms, 0, 1), 0, 2}, i32);
        return compute(lowering, terms, operands);
    };

    if (!has_scores && !has_members) {
        mark(within(picks, keys, keys));
    } else if (candidates > 0) {
        const TensorRef safe = within(picks, candidates, 0);
        std::vector<TensorRef> operands = {picks, size(keys), picks, size(candidates)};
        if (has_scores) operands.push_back(gather_elements(lowering, inputs[1].tensor, axis, safe));
        for (TensorRef& operand : operands) operand.view = operand.view.with_new_axis(operand.view.rank());
        if (has_members) {
            const Shape shape = joined({picks.view.sizes, {members.shape()[1]}});
            operands[0] = gather_elements(lowering, broadcast(members.tensor, joined({rows, members.shape()})), axis,
                                          broadcast(safe.viewed(safe.view.with_new_axis(axis + 1)), shape));
        }
        Expression terms = operands_for(operands);
        int is_kept = terms.apply(ScalarOp::logical_and, {is_below(terms, 0, 1), is_below(terms, 2, 3)}, boolean);
        if (has_scores) {
            const int dead = terms.literal(-std::numeric_limits<float>::infinity());
            const int is_live = terms.apply(ScalarOp::greater, {4, dead}, boolean);
            is_kept = terms.apply(ScalarOp::logical_and, {is_kept, is_live}, boolean);
        }
        terms.apply(ScalarOp::select, {is_kept, 0, 1}, i32);
        const TensorRef places = compute(lowering, terms, operands);
        mark(lowering.reshape(places, joined({rows, {places.view.inner_size(1) * places.view.inner_size()}})));
    }
    if (has_extra) mark(within(inputs.back().tensor, keys, keys));
    outputs[0].tensor = marks.viewed(marks.view.sliced(axis, 0, keys));
}

}  // namespace keel
