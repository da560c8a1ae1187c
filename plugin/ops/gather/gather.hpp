#pragma once

#include "graph/operation.hpp"

namespace keel {

/// The inputs are the data, the indices and the axis.
class Gather : public Operation {
public:
    Gather(std::int64_t batch_dims, bool zeros_outside) : batch_dims_(batch_dims), zeros_outside_(zeros_outside) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;
    bool reads_on_host(std::size_t input) const override { return input == 2; }
    bool only_moves_data() const override { return true; }
    Shape known_sizes(const Values& inputs) const override;

private:
    std::size_t batch_axes(const Values& inputs) const;

    std::int64_t batch_dims_;
    bool zeros_outside_;  ///< whether the specification gives zeros for an index outside the axis
};

}  // namespace keel
