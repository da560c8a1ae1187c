#pragma once

#include <array>

#include "graph/operation.hpp"
#include "ops/attention/key_band.hpp"

namespace keel {

/// The first inputs are Q [..., T, D], K [..., L, D] and V [..., L, Dv].
class Attention : public Operation {
public:
    /// `least_shape` is the sizes to which a mask was broadcast, and so the scores are too.
    /// Where the model repeats the heads of K and V, `key_repeat` and `value_repeat` are the sizes that it broadcasts
    /// them to. `key_merge` and `value_merge` are the patterns of `merges`.
    /// With a `row_list` [B, L], K and V are [1, heads, rows, size], and each batch attends to the rows that it lists.
    /// `head_split` and `head_join` are the patterns of `regroups`.
    /// `query_starts` and `key_counts` are those of a KeyBand. With them or a `window`, all tensors have four axes.
    enum class Role {
        query,
        key,
        value,
        scale,
        cos,
        sin,
        sinks,
        key_rows,
        row_list,
        mask,
        least_shape,
        key_repeat,
        value_repeat,
        key_merge,
        value_merge,
        head_split,
        head_join,
        query_starts,
        key_counts,
        ignored
    };

    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;
    bool reads_on_host(std::size_t input) const override {
        return roles[input] == Role::scale || (roles[input] >= Role::least_shape && roles[input] < Role::ignored);
    }
    bool sums_products() const override { return true; }
    bool lowers_like(const Operation& other) const override;

    /// Whether the positions of its queries may add to its mask.
    bool has_band() const;

    /// Of each input. Those of the mask are its operands, in order.
    std::vector<Role> roles = {Role::query, Role::key, Role::value};
    Expression mask;
    AttentionParams params;
    KeyWindow window;  ///< in the place of `params.is_causal`, where the queries need not start at the first key
    Pairing pairing = Pairing::none;
    bool scales_by_head_size = false;
    bool keys_are_transposed = false;
    bool follows_past =
        false;               ///< K and V start with those of earlier inferences, so the last query is at the last key
    std::int64_t group = 1;  ///< how often the model repeats each head of K and V
    Shape output_order;      ///< as a MatMul's

    /// For K and V, the Reshape that joins the repeats to the heads, where only a request tells that it does no more.
    std::array<OperationPtr, 2> merges;

    /// Where the scores are [B * H, T, L], the Reshapes to [B, H, T, L] and back, between which the model masks them.
    std::array<OperationPtr, 2> regroups;

private:
    const Value* find(Role role, const Values& inputs) const;

    /// K as part 0 and V as part 1, after the broadcast that repeats their heads, but with each head once.
    Shape spread_shape(std::size_t part, const Values& inputs) const;

    /// The same with every repeat, as the model's attention reads them.
    Shape repeated_shape(std::size_t part, const Values& inputs) const;

    /// K and V for the op, which repeats heads by itself.
    std::array<TensorRef, 2> keys_and_values(Lowering& lowering, const Values& inputs) const;

    /// [B, H, T, L], where there are `regroups`.
    Shape regrouped_shape(const Shape& scores, const Values& inputs) const;

    /// Where the `regroups` do more than part the heads, it runs as the model wrote it. With no lowering, only the
    /// shape.
    bool needs_steps(const Values& inputs) const;
    Value in_steps(Lowering* lowering, const Values& inputs) const;

    /// [..., T, L]
    Shape score_shape(const Values& inputs) const;

    /// Leaves out the keys that no query sees, and masks those that only some do.
    void keep_to_band(const Values& inputs, KernelDesc& op, std::vector<TensorRef>& tensors) const;
};

}  // namespace keel
