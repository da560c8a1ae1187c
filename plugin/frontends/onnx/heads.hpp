// What the rules for attention and its like share. Tensors with heads are [B, heads, T, size].
#pragma once

#include "frontends/onnx/call.hpp"
#include "ops/attention/key_band.hpp"

namespace keel::onnx {

/// An input of one of these ranks, in f32 or narrower. The kernels for attention have no f64.
ValueId float_tensor(Call& call, std::size_t input, const std::vector<std::size_t>& ranks);

/// A size that the model must state. `what` names it.
std::int64_t fixed_size(const Call& call, ValueId value, std::size_t axis, std::string_view what);

/// An attribute that must be positive.
std::int64_t count_attribute(Call& call, const std::string& name);

/// From and to [B, T, heads * size].
ValueId split_heads(Call& call, ValueId value, std::int64_t heads);
ValueId merge_heads(Call& call, ValueId value);

/// Rotates the first elements of each head, by cos and sin [B, 1, T, R].
ValueId rotate(Call& call, ValueId heads, const ValueIds& tables, Pairing pairing);

struct AttentionArguments {
    ValueId queries = 0;
    ValueId keys = 0;
    ValueId values = 0;
    std::optional<float> scale;  ///< by default, one over the root of a head's size
    float soft_cap = 0;
    std::optional<ValueId> mask;   ///< a boolean keeps keys, and a float is added
    std::optional<ValueId> sinks;  ///< [heads, 1, 1]

    /// As a KeyBand takes them.
    KeyWindow window;
    std::optional<ValueId> starts;
    std::optional<ValueId> counts;
};

ValueId attend(Call& call, const AttentionArguments& arguments);

enum class ScoreStage { scaled, capped, masked, weights };

/// [B, heads, T, L], which `attend` never stores. It takes no sinks.
ValueId attention_scores(Call& call, const AttentionArguments& arguments, ScoreStage stage);

}  // namespace keel::onnx
