#include "ops/ctc/ctc.hpp"

#include "base/errors.hpp"
#include "ops/input_shapes.hpp"
#include "ops/search/sorting.hpp"
#include "ops/sequence/sequences.hpp"
#include "ops/softmax/softmax.hpp"
#include "ops/steps.hpp"

namespace keel {
namespace {

using enum ScalarOp;
using enum ElementType;

const Shape& scores_shape(const Value& scores) {
    if (scores.rank() != 3 || scores.shape()[2] == 0)
        refuse("its scores have shape {}, and must have 3 axes and one class or more", shape_text(scores.shape()));
    return scores.shape();
}

void check_blank(const Values& inputs, std::size_t place) {
    if (inputs.size() > place && inputs[place].known_shape)
        check_input_shape(inputs[place], Shape(inputs[place].rank(), 1), "blank");
}

TensorRef blank_of(Lowering& lowering, const Values& inputs, std::size_t place) {
    if (inputs.size() > place) return lowering.reshape(inputs[place].tensor, {});
    return filled(i64, {}, static_cast<double>(inputs[0].shape()[2] - 1));
}

/// Rows of i64 [B, T], and how many elements of each count.
struct Sequences {
    TensorRef symbols;
    TensorRef lengths;

    const Shape& shape() const { return symbols.view.sizes; }

    /// Keeps the symbols that count and that differ from both `first` and `second`, moves them to the front, and pads
    /// with -1.
    Sequences without(Lowering& lowering, const TensorRef& first, const TensorRef& second) const {
        const std::vector<TensorRef> tests = {symbols, first, second, counting(shape()[1]), along_axis(lengths, 0, 2)};
        Expression stays = operands_for(tests);
        const int differs = stays.apply(
            logical_and, {stays.apply(not_equal, {0, 1}, boolean), stays.apply(not_equal, {0, 2}, boolean)}, boolean);
        stays.apply(convert, {stays.apply(logical_and, {differs, stays.apply(less, {3, 4}, boolean)}, boolean)}, i64);
        const TensorRef kept = compute(lowering, stays, tests);

        // The others go to one more place at the end.
        const std::vector<TensorRef> places = {kept, sums_before(lowering, kept, 1),
                                               filled(i64, {}, static_cast<double>(shape()[1]))};
        Expression place = operands_for(places);
        place.apply(select, {place.apply(convert, {0}, boolean), 1, 2}, i64);
        const TensorRef packed = lowering.allocate(i64, {shape()[0], shape()[1] + 1});
        lowering.emit({.params = ScatterParams{}},
                      {filled(i64, packed.view.sizes, -1), compute(lowering, place, places), symbols}, packed);
        return {packed.viewed(packed.view.sliced(1, 0, shape()[1])),
                lowering.reshape(reduce_along(lowering, Reduction::sum, kept, {1}), {shape()[0]})};
    }

    /// No class has this number.
    static TensorRef none() { return filled(i64, {}, -0x1p62); }

    /// The symbol before each.
    TensorRef previous(Lowering& lowering) const {
        const TensorRef shifted = lowering.allocate(i64, {shape()[0], shape()[1] + 1});
        lowering.copy(broadcast(none(), {shape()[0], 1}), shifted.viewed(shifted.view.sliced(1, 0, 1)));
        lowering.copy(symbols, shifted.viewed(shifted.view.sliced(1, 1, shape()[1])));
        return shifted.viewed(shifted.view.sliced(1, 0, shape()[1]));
    }

    /// Each symbol where it has come before, and else none.
    TensorRef repeats(Lowering& lowering, std::int64_t classes) const {
        const TensorRef times = broadcast(counting(shape()[1]), shape());
        // What lies past a length may be any number. It comes too late to be the first of class 0.
        const std::vector<TensorRef> counted = {symbols, times, along_axis(lengths, 0, 2)};
        Expression known = operands_for(counted);
        known.apply(select, {known.apply(less, {1, 2}, boolean), 0, add_literal(known, i64, 0)}, i64);
        const TensorRef indices = compute(lowering, known, counted);
        const TensorRef firsts = lowering.allocate(i64, {shape()[0], classes});
        lowering.emit({.params = ScatterParams{.join = minimum}},
                      {filled(i64, firsts.view.sizes, static_cast<double>(shape()[1])), indices, times}, firsts);

        const std::vector<TensorRef> tensors = {symbols, gather_elements(lowering, firsts, 1, indices), times, none()};
        Expression repeat = operands_for(tensors);
        repeat.apply(select, {repeat.apply(less, {1, 2}, boolean), 0, 3}, i64);
        return compute(lowering, repeat, tensors);
    }
};

Sequences decoded(Lowering& lowering, const TensorRef& scores, const TensorRef& lengths, const TensorRef& blank,
                  bool merges_repeats) {
    const Shape& shape = scores.view.sizes;
    const TensorRef best = lowering.allocate(i64, {shape[0], shape[1], 1});
    lowering.emit({.params = ArgmaxParams{}}, {scores}, best);
    const Sequences frames = {best.viewed(best.view.without_axis(2)), lengths};
    return frames.without(lowering, blank, merges_repeats ? frames.previous(lowering) : Sequences::none());
}

}  // namespace

std::vector<Shape> CtcGreedyDecoder::output_shapes(const Values& inputs) const {
    const Shape& shape = scores_shape(inputs[0]);
    check_input_shape(inputs[1], {shape[0]}, "lengths");
    check_blank(inputs, 2);
    return {{shape[0], shape[1]}, {shape[0]}};
}

void CtcGreedyDecoder::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const TensorRef lengths = checked_lengths(lowering, inputs[1].tensor, inputs[0].shape()[1]);
    const Sequences result =
        decoded(lowering, inputs[0].tensor, lengths, blank_of(lowering, inputs, 2), merges_repeats_);
    outputs[0].tensor = in_type(lowering, result.symbols, class_type_);
    outputs[1].tensor = in_type(lowering, result.lengths, count_type_);
}

std::vector<Shape> MaskedCtcGreedyDecoder::output_shapes(const Values& inputs) const {
    const Shape& shape = scores_shape(inputs[0]);
    check_input_shape(inputs[1], {shape[0], shape[1]}, "mask");
    return {{shape[1], shape[0], 1, 1}};
}

void MaskedCtcGreedyDecoder::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const Shape& shape = inputs[0].shape();
    const std::vector<TensorRef> tensors = {inputs[1].tensor, along_axis(counting(shape[0]), 0, 2),
                                            filled(i64, {}, static_cast<double>(shape[0]))};
    Expression end = operands_for(tensors);
    end.apply(select, {end.apply(convert, {0}, boolean), 2, 1}, i64);
    const TensorRef lengths = reduce_along(lowering, Reduction::minimum, compute(lowering, end, tensors), {0});
    const TensorRef scores = inputs[0].tensor.viewed(inputs[0].tensor.view.permuted({1, 0, 2}));
    const Sequences result = decoded(lowering, scores, lengths, blank_of(lowering, inputs, 2), merges_repeats_);
    outputs[0].tensor = lowering.reshape(in_type(lowering, result.symbols, outputs[0].type), outputs[0].shape());
}

std::vector<Shape> CtcLoss::output_shapes(const Values& inputs) const {
    const Shape& shape = scores_shape(inputs[0]);
    check_input_shape(inputs[1], {shape[0]}, "lengths of logits");
    check_input_shape(inputs[2], {shape[0], dynamic_dim}, "labels");
    check_input_shape(inputs[3], {shape[0]}, "lengths of labels");
    check_blank(inputs, 4);
    return {{shape[0]}};
}

void CtcLoss::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const Shape& shape = inputs[0].shape();
    Sequences labels = {in_type(lowering, inputs[2].tensor, i64),
                        checked_lengths(lowering, inputs[3].tensor, inputs[2].shape()[1])};
    if (attributes_.has_unique_labels || attributes_.collapses_labels) {
        labels = labels.without(
            lowering, attributes_.has_unique_labels ? labels.repeats(lowering, shape[2]) : labels.previous(lowering),
            Sequences::none());
    }
    const TensorRef sizes = lowering.allocate(i64, {shape[0], 3});
    std::int64_t column = 0;
    for (const TensorRef& part : {inputs[1].tensor, labels.lengths, blank_of(lowering, inputs, 4)})
        lowering.copy(broadcast(part, {shape[0]}), sizes.viewed(sizes.view.sliced(1, column++, 1).without_axis(1)));

    Values logarithms = {inputs[0]};
    LogSoftmax(2).lower(lowering, {inputs[0]}, logarithms);
    outputs[0].tensor = lowering.allocate_for(outputs[0]);
    lowering.emit({.params = attributes_.params}, {logarithms[0].tensor, labels.symbols, sizes}, outputs[0].tensor);
}

}  // namespace keel
