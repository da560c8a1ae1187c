// The keys that a query sees because of where it is: causal attention, sliding windows, and caches with room to spare.
#pragma once

#include "graph/operation.hpp"

namespace keel {

/// How far a query sees to each side of its own position. Nothing is no bound.
struct KeyWindow {
    std::optional<std::int64_t> before;
    std::optional<std::int64_t> after;
    bool operator==(const KeyWindow&) const = default;
};

/// The band of one inference, for scores of shape [B, H, T, L].
class KeyBand {
public:
    /// `starts` is the position of the first query, and `counts` the number of keys that are no padding. Each has one
    /// number, or one for each sequence. Without them, the queries start at the first key, and every key counts.
    KeyBand(const KeyWindow& window, const Value* starts, const Value* counts, const Shape& scores);

    /// No query sees a key outside these. All else counts the keys from `first`.
    std::int64_t first() const { return first_; }
    std::int64_t length() const { return end_ - first_; }

    /// As AttentionParams::past, where no query sees past such a diagonal.
    std::optional<std::int64_t> past() const;

    /// Whether those bounds say it all, so that no mask is needed.
    bool is_plain() const;

    /// Adds operands to an expression, and gives a term that is true inside the band.
    int add_test(Expression& expression, std::vector<TensorRef>& operands) const;

private:
    std::int64_t first_seen(std::size_t sequence, std::int64_t query) const;
    std::int64_t end_seen(std::size_t sequence, std::int64_t query) const;

    KeyWindow window_;
    Shape starts_;
    Shape counts_;
    std::int64_t queries_;
    std::int64_t first_ = 0;
    std::int64_t end_ = 0;
};

/// Scores with minus infinity outside the band, for a model that wants to see them. The inputs are the scores, the
/// starts and optionally the counts.
class BandedScores : public Operation {
public:
    explicit BandedScores(const KeyWindow& window) : window_(window) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override { return {inputs[0].shape()}; }
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;
    bool reads_on_host(std::size_t input) const override { return input > 0; }
    bool rounds_output() const override { return false; }

private:
    KeyWindow window_;
};

}  // namespace keel
