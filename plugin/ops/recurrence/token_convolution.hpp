#pragma once

#include "ops/elementwise/elementwise.hpp"

namespace keel {

/// The short convolution before a recurrence, which mixes each channel with its own last few tokens.
/// x [..., taps - 1 + T, C] and weights [taps, C] -> [..., T, C], with an epilogue.
class TokenConvolution : public Fusable {
public:
    std::shared_ptr<Fusable> clone() const override { return std::make_shared<TokenConvolution>(*this); }
    bool takes_epilogue(const Values& /*inputs*/) const override { return true; }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;
};

}  // namespace keel
