// Recurrent layers: plain RNNs, GRUs and LSTMs, over a sequence or for one step.
#pragma once

#include "graph/operation.hpp"

namespace keel {

/// With T steps, B sequences, D directions, I inputs and H units:
enum class RnnLayout {
    steps_first,  ///< the data is [T, B, I], a state [D, B, H], and all the hidden states [T, D, B, H]
    batch_first,  ///< [B, T, I], [B, D, H] and [B, D, T, H]
    one_step,     ///< [B, I] and [B, H]. No input has an axis D, and the only outputs are the last states
};

/// The outputs are all the hidden states, the last one, and an LSTM's last cell state.
class Rnn : public Operation {
public:
    /// The first three must be there. Without the others, the lengths are T and all else is zeros.
    enum class Role {
        data,
        weights,    ///< [D, G * H, I]
        recurrent,  ///< [D, G * H, H]
        biases,     ///< [D, G * H], and H more for a `linear_gru`
        lengths,    ///< [B]
        hidden,
        cell,
        peepholes,  ///< [D, 3 * H]
    };

    Rnn(const RnnParams& cell, std::int64_t hidden_size, RnnLayout arrangement, std::vector<Role> inputs);

    ElementType output_type(std::size_t /*output*/, const Values& inputs) const override {
        return inputs[place_of(Role::data)].type;
    }
    bool rounds_output() const override { return false; }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

    /// The count of inputs, for a role that none has.
    std::size_t place_of(Role role) const;

    /// Whether the data has been multiplied by the weights, which are then no input, and the recurrent ones are in
    /// tiles.
    bool is_split() const { return place_of(Role::weights) == roles.size(); }

    RnnParams params;
    std::int64_t units;
    RnnLayout layout;
    std::vector<Role> roles;
};

/// Lays the recurrent weights out as the kernel reads them.
class RnnTiles : public Operation {
public:
    explicit RnnTiles(const Rnn& layer)
        : directions_(layer.params.directions()), gates_(layer.params.gates()), units_(layer.units) {}

    bool rounds_output() const override { return false; }
    std::vector<Shape> output_shapes(const Values& /*inputs*/) const override { return {shape()}; }
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        outputs[0].tensor = tiled(lowering, inputs[0].tensor);
    }

    TensorRef tiled(Lowering& lowering, const TensorRef& weights) const;

private:
    Shape shape() const { return {directions_, ceil_div(units_, rnn_tile), units_, gates_, rnn_tile}; }

    std::int64_t directions_;
    std::int64_t gates_;
    std::int64_t units_;
};

}  // namespace keel
