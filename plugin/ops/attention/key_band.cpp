#include "ops/attention/key_band.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/errors.hpp"
#include "base/limits.hpp"
#include "ops/steps.hpp"

namespace keel {
namespace {

// Past every key, and far from overflowing a sum.
constexpr std::int64_t farthest = std::int64_t{1} << 50;

Shape for_each_sequence(const Value* given, std::int64_t otherwise, std::int64_t batch) {
    Shape numbers = given != nullptr ? given->integers() : Shape{otherwise};
    if (numbers.size() != 1 && std::ssize(numbers) != batch)
        refuse("it has {} lengths for a batch of {}", numbers.size(), batch);
    return numbers;
}

}  // namespace

KeyBand::KeyBand(const KeyWindow& window, const Value* starts, const Value* counts, const Shape& scores)
    : window_(window),
      starts_(for_each_sequence(starts, 0, scores[0])),
      counts_(for_each_sequence(counts, scores[3], scores[0])),
      queries_(scores[2]) {
    const std::int64_t keys = scores[3];
    if (starts_.size() == 1) starts_.resize(counts_.size(), std::int64_t{starts_[0]});
    if (counts_.size() == 1) counts_.resize(starts_.size(), std::int64_t{counts_[0]});
    for (std::optional<std::int64_t>* side : {&window_.before, &window_.after}) {
        if (*side) *side = std::min(**side, farthest);
    }
    first_ = keys;
    for (std::size_t sequence = 0; sequence < counts_.size(); ++sequence) {
        if (counts_[sequence] < 0 || counts_[sequence] > keys)
            refuse("a sequence has {} keys, and K has room for {}", counts_[sequence], keys);
        starts_[sequence] = std::clamp(starts_[sequence], -farthest, farthest);
        first_ = std::min(first_, first_seen(sequence, 0));
        end_ = std::max(end_, end_seen(sequence, queries_ - 1));
    }
    // Where no query sees anything, one key stays and is masked.
    if (end_ <= first_) {
        first_ = 0;
        end_ = std::min<std::int64_t>(keys, 1);
    }
}

std::int64_t KeyBand::first_seen(std::size_t sequence, std::int64_t query) const {
    return window_.before ? std::max<std::int64_t>(starts_[sequence] + query - *window_.before, 0) : 0;
}

std::int64_t KeyBand::end_seen(std::size_t sequence, std::int64_t query) const {
    const std::int64_t count = counts_[sequence];
    return window_.after ? std::clamp<std::int64_t>(starts_[sequence] + query + *window_.after + 1, 0, count) : count;
}

std::optional<std::int64_t> KeyBand::past() const {
    if (!window_.after || starts_.empty()) return std::nullopt;
    return std::clamp<std::int64_t>(std::ranges::max(starts_) + *window_.after - first_, 0, length());
}

bool KeyBand::is_plain() const {
    const std::optional<std::int64_t> diagonal = past();
    for (std::size_t sequence = 0; sequence < counts_.size(); ++sequence) {
        if (first_seen(sequence, queries_ - 1) > first_) return false;
        for (const std::int64_t query : {std::int64_t{0}, queries_ - 1}) {
            if (end_seen(sequence, query) < (diagonal ? std::min(end_, first_ + *diagonal + query + 1) : end_))
                return false;
        }
    }
    return true;
}

int KeyBand::add_test(Expression& expression, std::vector<TensorRef>& operands) const {
    using enum ElementType;
    const Shape rows = {std::ssize(counts_), 1, queries_, 1};
    limits::check_table_length(std::max(element_count(rows), length()));
    Shape keys(length());
    std::iota(keys.begin(), keys.end(), 0);
    Shape firsts;
    Shape ends;
    for (std::size_t sequence = 0; sequence < counts_.size(); ++sequence) {
        for (std::int64_t query = 0; query < queries_; ++query) {
            firsts.push_back(std::clamp(first_seen(sequence, query), first_, end_) - first_);
            ends.push_back(std::clamp(end_seen(sequence, query), first_, end_) - first_);
        }
    }
    const auto operand = [&](const Shape& shape, const Shape& numbers) {
        operands.push_back(TensorRef::from_integers(i32, shape, numbers));
        return expression.operand(static_cast<int>(operands.size()) - 1, i32);
    };
    const int key = operand({length()}, keys);
    const int is_late_enough = expression.apply(ScalarOp::greater_equal, {key, operand(rows, firsts)}, boolean);
    const int is_early_enough = expression.apply(ScalarOp::less, {key, operand(rows, ends)}, boolean);
    return expression.apply(ScalarOp::logical_and, {is_late_enough, is_early_enough}, boolean);
}

void BandedScores::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    constexpr double closed = -std::numeric_limits<double>::infinity();
    const Shape& shape = outputs[0].shape();
    if (shape.size() != 4) refuse("its scores have shape {}", shape_text(shape));
    const KeyBand band(window_, &inputs[1], inputs.size() > 2 ? &inputs[2] : nullptr, shape);
    const auto in_band = [&](const TensorRef& tensor) {
        return tensor.viewed(tensor.view.sliced(3, band.first(), band.length()));
    };
    const TensorRef output = outputs[0].tensor = lowering.allocate_for(outputs[0]);
    if (band.length() < shape[3]) lowering.copy(filled(output.view.type, shape, closed), output);

    std::vector<TensorRef> operands = {in_band(inputs[0].tensor)};
    Expression kept = operands_for(operands);
    const int is_inside = band.add_test(kept, operands);
    kept.apply(ScalarOp::select, {is_inside, 0, add_literal(kept, output.view.type, closed)}, output.view.type);
    for (TensorRef& operand : operands) operand = broadcast(operand, in_band(output).view.sizes);
    lowering.emit({.params = ElementwiseParams{}, .expression = kept}, operands, in_band(output));
}

}  // namespace keel
