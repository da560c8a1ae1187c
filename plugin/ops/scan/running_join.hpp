#pragma once

#include "ops/steps.hpp"

namespace keel {

/// Like a running sum, by any associative expression of two operands. The second input is the axis. Each round doubles
/// the elements that a result has joined.
class RunningJoin : public Operation {
public:
    /// With a `start`, a result leaves out its own element, and the first is that.
    RunningJoin(Expression join, std::optional<double> start, bool reverse)
        : join_(std::move(join)), start_(start), reverse_(reverse) {}

    bool reads_on_host(std::size_t input) const override { return input == 1; }
    bool rounds_output() const override { return false; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        if (inputs[1].has_data()) normalise_axis(inputs[1].integer(), inputs[0].rank());
        return {inputs[0].shape()};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const std::size_t axis = normalise_axis(inputs[1].integer(), inputs[0].rank());
        const std::int64_t length = inputs[0].shape()[axis];
        const auto part = [&](const TensorRef& tensor, std::int64_t first, std::int64_t count) {
            return tensor.viewed(tensor.view.sliced(axis, reverse_ ? length - first - count : first, count));
        };
        TensorRef& joined = outputs[0].tensor = inputs[0].tensor;
        if (start_ && length > 0) {
            joined = lowering.allocate_for(outputs[0]);
            lowering.copy(filled(outputs[0].type, part(joined, 0, 1).view.sizes, *start_), part(joined, 0, 1));
            lowering.copy(part(inputs[0].tensor, 0, length - 1), part(joined, 1, length - 1));
        }
        for (std::int64_t done = 1; done < length; done *= 2) {
            const TensorRef next = lowering.allocate_for(outputs[0]);
            lowering.copy(part(joined, 0, done), part(next, 0, done));
            lowering.emit({.expression = join_}, {part(joined, 0, length - done), part(joined, done, length - done)},
                          part(next, done, length - done));
            joined = next;
        }
    }

private:
    Expression join_;
    std::optional<double> start_;
    bool reverse_;
};

}  // namespace keel
