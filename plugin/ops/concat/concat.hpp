#pragma once

#include "graph/operation.hpp"

namespace keel {

class Concat : public Operation {
public:
    explicit Concat(std::int64_t axis) : axis_(axis) {}

    bool only_moves_data() const override { return true; }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;
    Shape known_sizes(const Values& inputs) const override;

    /// The innermost axis is 0.
    bool joins_on(std::int64_t inner_axis, std::size_t rank) const {
        return axis_ == -1 - inner_axis || (rank > 0 && axis_ == static_cast<std::int64_t>(rank) - 1 - inner_axis);
    }

private:
    std::int64_t axis_;
};

}  // namespace keel
