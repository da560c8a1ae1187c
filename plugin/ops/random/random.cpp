#include "ops/random/random.hpp"

#include <cmath>
#include <limits>
#include <numbers>
#include <random>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "base/limits.hpp"
#include "ops/input_shapes.hpp"
#include "ops/search/sorting.hpp"
#include "ops/steps.hpp"
#include "ops/view/views.hpp"

namespace keel {
namespace {

using enum ScalarOp;
using enum ElementType;

// TensorFlow, and OpenVINO after it, leave this many blocks for each element before the next inference's.
constexpr std::uint64_t blocks_for_each_element = 256;

int integer_literal(Expression& expression, std::int64_t value) {
    return expression.add({.op = literal, .type = i64, .integer = value});
}

int with_integer(Expression& expression, ScalarOp op, int term, std::int64_t value) {
    return expression.apply(op, {term, integer_literal(expression, value)}, i64);
}

/// The low `digits` bits of an integer, as a number in [0, 1).
int fraction(Expression& expression, int word, int digits, ElementType type = ElementType::f32) {
    const int kept = with_integer(expression, bitwise_and, word, (std::int64_t{1} << digits) - 1);
    return expression.apply(
        multiply, {expression.apply(convert, {kept}, type), add_literal(expression, type, std::ldexp(1, -digits))},
        type);
}

/// The logarithm of a number in (0, 1), which is thus finite and below 0.
int log_of_fraction(Expression& expression, int word) {
    constexpr int digits = 24;
    return expression.apply(log, {fraction(expression, with_integer(expression, bitwise_or, word, 1), digits)});
}

int joined_words(Expression& expression, int high, int low) {
    return expression.apply(
        bitwise_or, {with_integer(expression, shift_left, expression.apply(convert, {high}, i64), 32), low}, i64);
}

TensorRef word_of(const TensorRef& bits, std::int64_t index) {
    const std::size_t last = bits.view.rank() - 1;
    return bits.viewed(bits.view.sliced(last, index, 1).without_axis(last));
}

int fraction_bits(ElementType type) {
    return type == ElementType::f64 ? 52 : type == ElementType::f32 ? 23 : type == ElementType::f16 ? 10 : 7;
}

/// Of a distribution whose two parameters follow the shape among the inputs.
Shape drawn_shape(const Values& inputs) {
    for (const Value& parameter : {inputs[1], inputs[2]}) {
        if (parameter.known_shape) check_one_number(parameter.shape());
    }
    if (!inputs[0].has_data()) return dynamic_shape_from(inputs[0]);
    element_count(inputs[0].integers());
    return inputs[0].integers();
}

}  // namespace

TensorRef RandomOperation::bits(Lowering& lowering, const Shape& shape, std::int64_t words) const {
    const Shape whole = joined({shape, {words}});
    const std::int64_t count = element_count(whole);
    if (seed_.sequence == Seed::Sequence::mersenne) {
        // Each word needs those before it. They depend on nothing but the seed, and so are a table.
        limits::check_table_length(count);
        TensorRef table = TensorRef::on_host(ElementType::u32, whole);
        std::mt19937 generator(static_cast<std::uint32_t>(*seed_.key));
        for (std::int64_t i = 0; i < count; ++i)
            store_integer(ElementType::u32, table.writable(), i, static_cast<std::int64_t>(generator()));
        return table;
    }
    const std::uint64_t blocks = seed_.sequence == Seed::Sequence::repeats
                                     ? 0
                                     : static_cast<std::uint64_t>(element_count(shape)) * blocks_for_each_element;
    TensorRef all = lowering.allocate(ElementType::u32, whole);
    lowering.emit({.params = RandomBitsParams{seed_.stream}}, {lowering.draw(seed_.key, blocks)},
                  lowering.reshape(all, {count}));
    return all;
}

RandomUniform::RandomUniform(ElementType type, const Seed& seed) : RandomOperation(type, seed) {
    if (is_weight_only(type) || !(is_float(type) || type == ElementType::i32 || type == i64))
        refuse("it gives floats, i32 or i64, not {}", to_string(type));
}

std::vector<Shape> RandomUniform::output_shapes(const Values& inputs) const {
    return {drawn_shape(inputs)};
}

void RandomUniform::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    if (!is_float(type_)) {
        outputs[0].tensor = integers(lowering, outputs[0].shape(), inputs[1].integer(), inputs[2].integer());
        return;
    }
    const ElementType held = storage_type(type_);
    const bool is_wide = type_ == ElementType::f64;
    const bool is_mersenne = seed_.sequence == Seed::Sequence::mersenne;
    const TensorRef words = bits(lowering, outputs[0].shape(), is_wide ? 2 : 1);
    std::vector<TensorRef> tensors = {word_of(words, 0), lowering.reshape(inputs[1].tensor, {}),
                                      lowering.reshape(inputs[2].tensor, {})};
    if (is_wide) tensors.push_back(word_of(words, 1));
    Expression drawn = operands_for(tensors);
    const auto rounded = [&](int term) { return type_ == held ? term : drawn.apply(convert, {term}, type_); };
    const int unit =
        fraction(drawn, is_wide ? joined_words(drawn, 0, 3) : 0, fraction_bits(type_) + (is_mersenne ? 1 : 0), held);
    const int scaled = drawn.apply(multiply, {unit, rounded(drawn.apply(subtract, {2, 1}, held))}, held);
    rounded(drawn.apply(add, {is_mersenne ? scaled : rounded(scaled), 1}, held));
    outputs[0].tensor = compute(lowering, drawn, tensors);
}

TensorRef RandomUniform::integers(Lowering& lowering, const Shape& shape, std::int64_t low, std::int64_t high) const {
    const auto range = static_cast<std::int64_t>(static_cast<std::uint64_t>(high) - static_cast<std::uint64_t>(low));
    if (high <= low || range < 0) refuse("it cannot draw from {} up to {}", low, high);
    const bool is_mersenne = seed_.sequence == Seed::Sequence::mersenne;
    const bool is_wide = type_ == i64 && !(is_mersenne && high <= std::numeric_limits<std::uint32_t>::max());
    const TensorRef words = bits(lowering, shape, is_wide ? 2 : 1);
    std::vector<TensorRef> tensors = {word_of(words, 0)};
    if (is_wide) tensors.insert(tensors.begin() + (is_mersenne ? 1 : 0), word_of(words, 1));
    Expression drawn = operands_for(tensors);
    int number = drawn.apply(convert, {0}, i64);
    if (is_wide) {
        // The 64 bits have no sign. So this halves them, and then doubles the remainder within the range of i64.
        const int whole = joined_words(drawn, 0, 1);
        const int half = with_integer(drawn, bitwise_and, with_integer(drawn, shift_right, whole, 1),
                                      std::numeric_limits<std::int64_t>::max());
        const int rest = with_integer(drawn, mod, half, range);
        const int doubled = drawn.apply(add, {with_integer(drawn, subtract, rest, range), rest}, i64);
        number = drawn.apply(add, {doubled, with_integer(drawn, bitwise_and, whole, 1)}, i64);
    }
    drawn.apply(convert, {with_integer(drawn, add, with_integer(drawn, floor_mod, number, range), low)}, type_);
    return compute(lowering, drawn, tensors);
}

RandomNormal::RandomNormal(ElementType type, const Seed& seed) : RandomOperation(type, seed) {
    if (is_weight_only(type) || !is_float(type)) refuse("it gives floats, not {}", to_string(type));
}

std::vector<Shape> RandomNormal::output_shapes(const Values& inputs) const {
    return {drawn_shape(inputs)};
}

/// By Box and Muller's transform.
void RandomNormal::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const TensorRef words = bits(lowering, outputs[0].shape(), 2);
    const std::vector<TensorRef> tensors = {word_of(words, 0), word_of(words, 1),
                                            lowering.reshape(inputs[1].tensor, {}),
                                            lowering.reshape(inputs[2].tensor, {})};
    Expression drawn = operands_for(tensors);
    const int radius = drawn.apply(sqrt, {drawn.apply(multiply, {log_of_fraction(drawn, 0), drawn.literal(-2)})});
    const int angle = drawn.apply(
        multiply, {fraction(drawn, 1, fraction_bits(ElementType::f32)), drawn.literal(2 * std::numbers::pi_v<float>)});
    const int standard = drawn.apply(multiply, {radius, drawn.apply(cos, {angle})});
    drawn.apply(convert, {drawn.apply(add, {drawn.apply(multiply, {standard, 3}), 2})}, type_);
    outputs[0].tensor = compute(lowering, drawn, tensors);
}

std::vector<Shape> Multinomial::output_shapes(const Values& inputs) const {
    const Shape& weights = inputs[0].shape();
    if (weights.size() != 2 || weights[1] == 0)
        refuse("its input has shape {}, and must be a matrix with one class or more", shape_text(weights));
    if (!inputs[1].has_data()) return {{weights[0], dynamic_dim}};
    const std::int64_t samples = inputs[1].integer();
    if (samples < 0 || (!replaces_ && weights[1] != dynamic_dim && samples > weights[1]))
        refuse("it cannot draw {} samples of {} classes{}", samples, weights[1],
               replaces_ ? "" : " without replacement");
    return {{weights[0], samples}};
}

void Multinomial::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const TensorRef weights =
        inputs[0].type == ElementType::f64 ? in_type(lowering, inputs[0].tensor, ElementType::f32) : inputs[0].tensor;
    outputs[0].tensor = replaces_ ? with_replacement(lowering, weights, outputs[0].shape())
                                  : without_replacement(lowering, weights, outputs[0].shape());
}

/// The class is that of the first running sum above a random share of the total.
TensorRef Multinomial::with_replacement(Lowering& lowering, TensorRef weights, const Shape& shape) const {
    if (has_logarithms_) weights = softmax_in_steps(lowering, weights, 1);
    const std::int64_t last = weights.view.sizes[1] - 1;
    const TensorRef sums = lowering.allocate(ElementType::f32, weights.view.sizes);
    lowering.emit({.params = ScanParams{}}, {weights}, sums);
    const std::vector<TensorRef> factors = {word_of(bits(lowering, shape, 1), 0),
                                            sums.viewed(sums.view.sliced(1, last, 1))};
    Expression share = operands_for(factors);
    share.apply(multiply, {fraction(share, 0, fraction_bits(ElementType::f32)), 1});
    return search_rows(lowering, sums.viewed(sums.view.sliced(1, 0, last)), compute(lowering, share, factors),
                       /*after_equals=*/true, type_);
}

/// The classes rank by their logarithms plus Gumbel's noise, which orders them as one draw after another would.
TensorRef Multinomial::without_replacement(Lowering& lowering, const TensorRef& weights, const Shape& shape) const {
    const std::vector<TensorRef> tensors = {word_of(bits(lowering, weights.view.sizes, 1), 0), weights};
    Expression score = operands_for(tensors);
    const int noise = score.apply(log, {score.apply(negate, {log_of_fraction(score, 0)})});
    score.apply(subtract, {has_logarithms_ ? 1 : score.apply(log, {1}), noise});
    TensorRef indices = lowering.allocate(type_, shape);
    lowering.emit({.params = ranking_params(shape[1], {})}, {compute(lowering, score, tensors)}, indices);
    return indices;
}

}  // namespace keel
