// Operations on a batch of sequences that each have a length of their own.
#pragma once

#include "graph/operation.hpp"

namespace keel {

/// The inputs are the data and the lengths. It reverses that many elements of each sequence, and keeps the rest.
class ReverseSequence : public Operation {
public:
    ReverseSequence(std::int64_t batch_axis, std::int64_t time_axis) : batch_axis_(batch_axis), time_axis_(time_axis) {}

    bool only_moves_data() const override { return true; }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

private:
    std::int64_t batch_axis_;
    std::int64_t time_axis_;
};

/// Follows each beam back through its parents. The inputs are the tokens and the parents [T, B, beams], the lengths
/// [B], and the end token, which also fills a beam after its first one and past its length.
class GatherTree : public Operation {
public:
    bool rounds_output() const override { return false; }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;
};

/// Lengths of any type of number, as i64. One that is outside 0 to `most` fails the inference.
TensorRef checked_lengths(Lowering& lowering, const TensorRef& lengths, std::int64_t most);

/// Running sums along an axis, in which each leaves out its own element.
TensorRef sums_before(Lowering& lowering, const TensorRef& tensor, std::size_t axis);

}  // namespace keel
