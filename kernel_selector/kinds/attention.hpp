// Q [B, H, T, D], K [B, Hkv, L, D], V [B, Hkv, L, Dv] -> [B, H, T, Dv].
// Then, each where there is one: cos and sin [B, H, T, R] that rotate Q; sinks [B, H, T, 1]; the batch row of K and V
// that holds each key [B, L]; and the operands [B, H, T, L] of the mask's expression.
// A boolean mask keeps the keys where it is true, and any other is added.
#pragma once

#include <cstdint>

#include "base/blocks.hpp"
#include "base/view.hpp"
#include "kernel_selector/kinds/rope.hpp"

namespace keel {

inline constexpr std::int64_t largest_head = 576;

/// A mask below this takes a score's place, even that of one which is not finite.
inline constexpr float absorbs_any_score = -1e30F;

/// score = scale * q.k, or cap * tanh(scale * q.k / cap). Then slope(head) * mask is added.
struct AttentionParams {
    float scale = 1;
    float soft_cap = 0;  ///< 0 is none
    float max_bias = 0;  ///< above 0, it gives ALiBi slopes
    bool is_causal = false;
    std::int64_t past = 0;  ///< where it is causal, query t sees the keys up to past + t
    bool has_sinks = false;
    bool has_key_rows = false;

    /// Where the table is a list of rows, how many it can name. The batch stride of K and V then steps between them.
    std::int64_t listed_rows = 0;
    Pairing pairing = Pairing::none;  ///< of the rotation of Q
    bool operator==(const AttentionParams&) const = default;
};

/// Rows of K and V of type i8 are blocks, each an f32 scale and then its codes. Their view counts bytes, but for the
/// size of a row.
inline constexpr std::int64_t cache_block = 32;
inline constexpr std::int64_t cache_block_bytes = cache_block + 4;

/// The elements of its type that one row of K or V takes.
inline std::int64_t stored_row_length(ElementType type, std::int64_t length) {
    if (is_block(type)) return block_format(type).row_bytes(length);
    return type == ElementType::i8 ? ceil_div(length, cache_block) * cache_block_bytes : length;
}

}  // namespace keel
