// The steps of a recurrent layer: a plain RNN, a GRU or an LSTM. It is all in f32.
//
// There are T steps, D directions, B sequences, and G gates of H units. The inputs are:
//
//   products   [T, D, B, G, H]          each step's input times its weights
//   weights    [D, tiles, H, G, tile]   dense. They multiply the hidden state, for `rnn_tile` units at a time
//   biases     [D, G, H]                a `linear_gru` has one more, which is added before the reset
//   lengths    [B]                      integers from 0 to T
//   hidden     [D, B, H]                the first state
//   cells      [D, B, H]                the same, which only an LSTM reads
//   peepholes  [D, 3, H]                of the input, output and forget gates, under `has_peepholes`
//
// The output is [T + 1, D, B, H]: the hidden state after each step, and then the last one. An LSTM's last cell state
// follows. Steps past a sequence's length give zeros, and so do the last states of an empty sequence.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace keel {

inline constexpr std::int64_t rnn_tile = 8;

/// A GRU's gates are update, reset and candidate. It resets the state before the product, and a `linear_gru` after.
enum class RnnCell { plain, gru, linear_gru, lstm };

enum class RnnDirection { forward, reverse, both };

struct RnnActivation {
    enum class Kind {
        sigmoid,
        tanh,
        relu,
        affine,            ///< alpha x + beta
        leaky_relu,        ///< alpha x below 0
        thresholded_relu,  ///< 0 below alpha
        scaled_tanh,       ///< alpha tanh(beta x)
        hard_sigmoid,      ///< alpha x + beta, within [0, 1]
        elu,               ///< alpha (e^x - 1) below 0
        softsign,
        softplus,
    };
    Kind kind = Kind::sigmoid;
    float alpha = 0;
    float beta = 0;
    bool operator==(const RnnActivation&) const = default;
};

/// Where an LSTM's gates lie along G.
struct LstmGates {
    std::int8_t input = 0;
    std::int8_t forget = 1;
    std::int8_t candidate = 2;
    std::int8_t output = 3;
    bool operator==(const LstmGates&) const = default;
};

struct RnnParams {
    RnnCell cell = RnnCell::plain;
    RnnDirection direction = RnnDirection::forward;

    /// For each direction: of the gates, of the candidate, and of an LSTM's output. A plain cell has only the first.
    std::array<std::array<RnnActivation, 3>, 2> activations = {};
    float clip = 0;  ///< the largest magnitude that enters the first two activations. 0 is no limit
    LstmGates gate_places;
    bool has_peepholes = false;
    bool couples_gates = false;  ///< whether an LSTM's forget gate is 1 less its input gate

    std::int64_t directions() const { return direction == RnnDirection::both ? 2 : 1; }
    std::int64_t gates() const { return cell == RnnCell::plain ? 1 : cell == RnnCell::lstm ? 4 : 3; }
    std::int64_t biases() const { return gates() + (cell == RnnCell::linear_gru ? 1 : 0); }
    std::int64_t states() const { return cell == RnnCell::lstm ? 2 : 1; }
    std::size_t activation_count() const { return cell == RnnCell::plain ? 1 : cell == RnnCell::lstm ? 3 : 2; }
    bool operator==(const RnnParams&) const = default;
};

/// Where the inputs lie.
struct RnnInput {
    static constexpr std::size_t products = 0, weights = 1, biases = 2, lengths = 3, hidden = 4, cells = 5,
                                 peepholes = 6;
};

}  // namespace keel
