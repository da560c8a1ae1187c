// A linear recurrence over tokens, as in state-space models and linear attention. It is all in f32.
//
// Each of B sequences has G x H heads, and each head a state S of P rows by N columns. The heads have two axes so that
// strides of 0 can share queries and keys in either order. The inputs are:
//
//   q, k    [B, T, G, H, N]
//   v       [B, T, G, H, P]
//   decay   [B, T, G, H, N], or for `state_space` [1, G, H, P, N]. A stride of 0 gives one factor for a whole row
//   states  [B or more, G, H, P, N]
//   then what the form adds, and last, under `has_slots`, the i32 [B] that pick each sequence's state.
//
// The output is flat and dense: y [B, T, G, H, P], then `snapshots` states [B, G, H, P, N], the latest first.
#pragma once

#include <cstddef>
#include <cstdint>

namespace keel {

/// What a token does. Unless it says otherwise, y = scale * S q afterwards.
enum class RecurrenceForm {
    gated,        ///< S = S * decay + v k'
    state_space,  ///< S = S * exp(rate * decay) + (rate * v) k'. It adds rate [B, T, G, H, P]
    delta,        ///< S = S * decay, then S += rate * (v - S k) k'. It adds rate [B, T, G, H, P]
    rwkv6,        ///< y = scale * (S + v (bonus * k)') q, then as `gated`. It adds bonus [B, T, G, H, N]
    rwkv7,        ///< S = S * decay + v k' + (S a) b'. It adds a and b [B, T, G, H, N]
};

struct RecurrenceParams {
    RecurrenceForm form = RecurrenceForm::gated;
    float scale = 1;
    std::int64_t snapshots = 1;      ///< the states after the last tokens, so at most T
    bool transposes_states = false;  ///< whether the output holds each state as [N, P]
    bool has_slots = false;
    bool operator==(const RecurrenceParams&) const = default;
};

/// Where the inputs lie.
struct RecurrenceInput {
    static constexpr std::size_t query = 0, key = 1, value = 2, decay = 3, states = 4;
    static constexpr std::size_t rate = 5, bonus = 5, a = 5, b = 6;
};

/// Kernels keep rows of the state in private memory.
inline constexpr std::int64_t longest_state_row = 1024;

}  // namespace keel
