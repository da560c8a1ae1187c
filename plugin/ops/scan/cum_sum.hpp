#pragma once

#include "graph/operation.hpp"

namespace keel {

/// A second input is the axis, which is otherwise 0.
class CumSum : public Operation {
public:
    CumSum(bool exclusive, bool reverse) : exclusive_(exclusive), reverse_(reverse) {}

    bool reads_on_host(std::size_t input) const override { return input == 1; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        if (inputs.size() == 1 || inputs[1].has_data()) axis_of(inputs);
        return {inputs[0].shape()};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const auto as_rows = [&](const TensorRef& tensor) {
            const TensorView rows = tensor.view.with_axis_last(axis_of(inputs));
            const std::int64_t length = rows.inner_size();
            return tensor.viewed(reverse_ ? rows.sliced(rows.rank() - 1, length - 1, length, -1) : rows);
        };
        outputs[0].tensor = lowering.allocate_for(outputs[0]);
        lowering.emit({.params = ScanParams{.exclusive = exclusive_}}, {as_rows(inputs[0].tensor)},
                      as_rows(outputs[0].tensor));
    }

private:
    static std::size_t axis_of(const Values& inputs) {
        return normalise_axis(inputs.size() > 1 ? inputs[1].integer() : 0, inputs[0].rank());
    }

    bool exclusive_;
    bool reverse_;
};

}  // namespace keel
