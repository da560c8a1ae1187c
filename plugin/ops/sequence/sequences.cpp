#include "ops/sequence/sequences.hpp"

#include "base/errors.hpp"
#include "ops/search/sorting.hpp"
#include "ops/steps.hpp"

namespace keel {
namespace {

using enum ScalarOp;
using enum ElementType;

/// A gather would count a negative index from the end, so this makes it `end`, which the gather refuses.
int unless_negative(Expression& expression, int index, int end) {
    return expression.apply(
        select, {expression.apply(less, {index, add_literal(expression, i64, 0)}, boolean), end, index}, i64);
}

}  // namespace

TensorRef checked_lengths(Lowering& lowering, const TensorRef& lengths, std::int64_t most) {
    return checked_indices(lowering, is_float(lengths.view.type) ? in_type(lowering, lengths, i64) : lengths, most + 1);
}

TensorRef sums_before(Lowering& lowering, const TensorRef& tensor, std::size_t axis) {
    TensorRef sums = lowering.allocate(tensor.view.type, tensor.view.sizes);
    lowering.emit({.params = ScanParams{.exclusive = true}}, {tensor.viewed(tensor.view.with_axis_last(axis))},
                  sums.viewed(sums.view.with_axis_last(axis)));
    return sums;
}

std::vector<Shape> ReverseSequence::output_shapes(const Values& inputs) const {
    const Shape& shape = inputs[0].shape();
    const std::size_t batch_axis = normalise_axis(batch_axis_, shape.size());
    if (batch_axis == normalise_axis(time_axis_, shape.size()))
        refuse("axis {} cannot be both the batch and the time", batch_axis);
    if (inputs[1].known_shape && !shapes_agree(inputs[1].shape(), {shape[batch_axis]}))
        refuse("its lengths must have shape {}, not {}", shape_text({shape[batch_axis]}),
               shape_text(inputs[1].shape()));
    return {shape};
}

void ReverseSequence::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const Shape& shape = outputs[0].shape();
    const std::size_t time_axis = normalise_axis(time_axis_, shape.size());
    const TensorRef lengths = checked_lengths(lowering, inputs[1].tensor, shape[time_axis]);
    const std::vector<TensorRef> tensors = {
        along_axis(counting(shape[time_axis]), time_axis, shape.size()),
        along_axis(lengths, normalise_axis(batch_axis_, shape.size()), shape.size())};
    Expression source = operands_for(tensors);
    const int mirrored =
        source.apply(subtract, {source.apply(subtract, {1, add_literal(source, i64, 1)}, i64), 0}, i64);
    source.apply(select, {source.apply(less, {0, 1}, boolean), mirrored, 0}, i64);
    outputs[0].tensor =
        gather_elements(lowering, inputs[0].tensor, time_axis, broadcast(compute(lowering, source, tensors), shape));
}

std::vector<Shape> GatherTree::output_shapes(const Values& inputs) const {
    const Shape& shape = inputs[0].shape();
    if (shape.size() != 3 || !shapes_agree(shape, inputs[1].shape()) || !shapes_agree(inputs[2].shape(), {shape[1]}) ||
        !shapes_agree(inputs[3].shape(), Shape(inputs[3].rank(), 1))) {
        refuse("its inputs must have shapes [T,B,beams] twice, [B] and [], not {}, {}, {} and {}", shape_text(shape),
               shape_text(inputs[1].shape()), shape_text(inputs[2].shape()), shape_text(inputs[3].shape()));
    }
    return {shape};
}

void GatherTree::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const Shape& shape = outputs[0].shape();
    outputs[0].tensor = inputs[0].tensor;
    if (element_count(shape) == 0) return;
    const std::int64_t steps = shape[0];
    const auto part = [](const TensorRef& tensor, std::int64_t first, std::int64_t count) {
        return tensor.viewed(tensor.view.sliced(0, first, count));
    };
    const TensorRef times = along_axis(counting(steps), 0, 3);
    const TensorRef own = along_axis(counting(shape[2]), 2, 3);
    const TensorRef lengths = along_axis(in_type(lowering, inputs[2].tensor, i64), 1, 3);

    // At first, each step maps the beams of the next step to its own. Each round doubles the steps that a map spans.
    const std::vector<TensorRef> links = {part(times, 1, steps - 1), lengths, part(inputs[1].tensor, 1, steps - 1), own,
                                          filled(i64, {}, static_cast<double>(shape[2]))};
    Expression link = operands_for(links);
    link.apply(select, {link.apply(less, {0, 1}, boolean), unless_negative(link, link.apply(convert, {2}, i64), 4), 3},
               i64);
    const TensorRef beams = lowering.allocate(i64, shape);
    lowering.copy(compute(lowering, link, links), part(beams, 0, steps - 1));
    lowering.copy(broadcast(own, {1, shape[1], shape[2]}), part(beams, steps - 1, 1));
    for (std::int64_t span = 1; span < steps; span *= 2) {
        const TensorRef earlier = part(beams, 0, steps - span);
        lowering.copy(gather_elements(lowering, earlier, 2, part(beams, span, steps - span)), earlier);
    }

    std::vector<TensorRef> tensors = {gather_elements(lowering, inputs[0].tensor, 2, beams),
                                      lowering.reshape(inputs[3].tensor, {})};
    Expression is_end = operands_for(tensors);
    is_end.apply(convert, {is_end.apply(equal, {0, 1}, boolean)}, i64);
    tensors.insert(tensors.end(), {sums_before(lowering, compute(lowering, is_end, tensors), 0), times, lengths});
    Expression token = operands_for(tensors);
    const int is_open = token.apply(
        logical_and, {token.apply(equal, {2, add_literal(token, i64, 0)}, boolean), token.apply(less, {3, 4}, boolean)},
        boolean);
    token.apply(select, {is_open, 0, 1}, token.terms[0].type);
    outputs[0].tensor = compute(lowering, token, tensors);
}

}  // namespace keel
