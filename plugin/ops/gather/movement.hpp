#pragma once

#include "frontends/openvino/layer.hpp"

namespace keel {

class Gather : public Operation {
public:
    explicit Gather(const Layer& layer);

    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;
    bool reads_on_host(std::size_t input) const override { return input == 2; }
    bool only_moves_data() const override { return true; }

private:
    std::size_t batch_axes(const Values& inputs) const;

    std::int64_t batch_dims_;
    bool zeros_outside_;  ///< whether the specification gives zeros for an index outside the axis
};

}  // namespace keel
