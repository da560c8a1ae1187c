// A KV cache that the caller holds: an input with the past, and an output with the present.
#pragma once

#include "graph/operation.hpp"

namespace keel {

/// Where the new tokens of each sequence lie. The host works it out.
/// The inputs are Q [B, H, T, D], of which only the shape is read, the position of each sequence's last token, and
/// optionally how many of its T tokens are no padding. Padding lies on the right.
/// The outputs are the position of each sequence's first new token [B], its length [B], and all positions [B, T].
class TokenPlaces : public Operation {
public:
    ElementType output_type(std::size_t /*output*/, const Values& /*inputs*/) const override {
        return ElementType::i64;
    }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;
    bool reads_on_host(std::size_t input) const override { return input > 0; }
    bool rounds_output() const override { return false; }
};

/// Writes new keys and values into a copy of the past, or into the past itself where the caller has bound it to the
/// present. All four are [B, heads, length, size]. The present has room for the total length, and for all of the past.
/// The outputs are the present K and V, and then their first rows up to the total length.
class CacheUpdate : public Operation {
public:
    /// The positions and the lengths are those of TokenPlaces. cos and sin rotate the new keys, if there is a pairing.
    enum Input : std::size_t { past_keys, past_values, keys, values, positions, lengths, total_length, cos, sin };

    explicit CacheUpdate(Pairing pairing) : pairing_(pairing) {}

    ElementType output_type(std::size_t output, const Values& inputs) const override { return inputs[output % 2].type; }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;
    bool reads_on_host(std::size_t input) const override { return input >= positions && input <= total_length; }

private:
    Pairing pairing_;
};

}  // namespace keel
