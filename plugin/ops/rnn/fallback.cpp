#include "backends/cpu/fallback.hpp"

#include <algorithm>
#include <cmath>

namespace keel::cpu::rnn_fallback {
namespace {

using In = RnnInput;
using Vector = std::vector<double>;

double activate(const RnnActivation& activation, double x) {
    using Kind = RnnActivation::Kind;
    const double alpha = activation.alpha;
    const double beta = activation.beta;
    switch (activation.kind) {
        case Kind::sigmoid: return 1 / (1 + std::exp(-x));
        case Kind::tanh: return std::tanh(x);
        case Kind::relu: return x < 0 ? 0 : x;
        case Kind::affine: return alpha * x + beta;
        case Kind::leaky_relu: return x < 0 ? alpha * x : x;
        case Kind::thresholded_relu: return x < alpha ? 0 : x;
        case Kind::scaled_tanh: return alpha * std::tanh(beta * x);
        case Kind::hard_sigmoid: return std::clamp(alpha * x + beta, 0.0, 1.0);
        case Kind::elu: return x < 0 ? alpha * std::expm1(x) : x;
        case Kind::softsign: return x / (1 + std::fabs(x));
        default: return std::max(x, 0.0) + std::log1p(std::exp(-std::fabs(x)));
    }
}

/// One sequence in one direction.
class Walk {
public:
    Walk(const KernelDesc& op, const Pointers& pointers, const Vector& weights, std::int64_t direction,
         std::int64_t row)
        : op_(op),
          params_(op.rnn()),
          pointers_(pointers),
          weights_(weights),
          direction_(direction),
          row_(row),
          units_(op.output.inner_size()),
          hidden_(read(In::hidden, {direction, row})),
          cell_(read(In::cells, {direction, row})) {}

    void run() {
        const TensorView& lengths = op_.inputs[In::lengths];
        const std::int64_t steps = op_.inputs[In::products].sizes[0];
        const std::int64_t length =
            load_index(lengths.type, pointers_.inputs[In::lengths], lengths.block_offset(row_, 0));
        if (length < 0 || length > steps) refuse("{}", index_error(op_));
        const bool is_reversed = direction_ == 1 || params_.direction == RnnDirection::reverse;
        for (std::int64_t step = 0; step < length; ++step) {
            const std::int64_t time = is_reversed ? length - 1 - step : step;
            hidden_ = params_.cell == RnnCell::plain  ? activated(0, gate_input(time, 0))
                      : params_.cell == RnnCell::lstm ? lstm(time)
                                                      : gru(time);
            write(time, hidden_);
        }
        const Vector zeros(units_);
        for (std::int64_t time = length; time < steps; ++time) write(time, zeros);
        write(steps, length > 0 ? hidden_ : zeros);
        if (params_.cell == RnnCell::lstm) write(steps + 1, length > 0 ? cell_ : zeros);
    }

private:
    static std::int64_t start_of(const TensorView& view, const Shape& place) {
        std::int64_t offset = view.offset;
        for (std::size_t axis = 0; axis < place.size(); ++axis) offset += place[axis] * view.strides[axis];
        return offset;
    }

    Vector read(std::size_t input, const Shape& place) const {
        const TensorView& view = op_.inputs[input];
        const std::int64_t start = start_of(view, place);
        Vector values(units_);
        for (std::int64_t i = 0; i < units_; ++i)
            values[i] = load_double(view.type, pointers_.inputs[input], start + i * view.inner_stride());
        return values;
    }

    void write(std::int64_t time, const Vector& values) const {
        const std::int64_t start = start_of(op_.output, {time, direction_, row_});
        for (std::int64_t i = 0; i < units_; ++i)
            store_double(op_.output.type, pointers_.output, start + i * op_.output.inner_stride(), values[i]);
    }

    template <typename Join>
    static Vector each(Vector first, const Vector& second, const Join& join) {
        std::ranges::transform(first, second, first.begin(), join);
        return first;
    }
    static Vector sum(Vector first, const Vector& second) { return each(std::move(first), second, std::plus()); }
    static Vector product(Vector first, const Vector& second) {
        return each(std::move(first), second, std::multiplies());
    }
    static Vector complement(Vector values) {
        for (double& value : values) value = 1 - value;
        return values;
    }

    Vector recalled(const Vector& state, std::int64_t gate) const {
        Vector sums(units_);
        const std::int64_t gates = params_.gates();
        for (std::int64_t unit = 0; unit < units_; ++unit) {
            const std::int64_t tile = direction_ * ceil_div(units_, rnn_tile) + unit / rnn_tile;
            for (std::int64_t k = 0; k < units_; ++k)
                sums[unit] += state[k] * weights_[((tile * units_ + k) * gates + gate) * rnn_tile + unit % rnn_tile];
        }
        return sums;
    }

    Vector input_part(std::int64_t time, std::int64_t gate) const {
        return sum(read(In::products, {time, direction_, row_, gate}), read(In::biases, {direction_, gate}));
    }
    Vector gate_input(std::int64_t time, std::int64_t gate) const {
        return sum(input_part(time, gate), recalled(hidden_, gate));
    }

    Vector activated(std::size_t slot, Vector values) const {
        const double clip = slot < 2 ? params_.clip : 0;
        for (double& x : values)
            x = activate(params_.activations.at(direction_).at(slot), clip > 0 ? std::clamp(x, -clip, clip) : x);
        return values;
    }

    Vector gru(std::int64_t time) const {
        const Vector update = activated(0, gate_input(time, 0));
        const Vector reset = activated(0, gate_input(time, 1));
        const Vector past = params_.cell == RnnCell::gru
                                ? recalled(product(reset, hidden_), 2)
                                : product(reset, sum(recalled(hidden_, 2), read(In::biases, {direction_, 3})));
        return sum(product(complement(update), activated(1, sum(input_part(time, 2), past))), product(update, hidden_));
    }

    Vector lstm(std::int64_t time) {
        const auto gate = [&](std::int64_t place, std::int64_t peephole) {
            const Vector input = gate_input(time, place);
            return activated(0, params_.has_peepholes
                                    ? sum(input, product(read(In::peepholes, {direction_, peephole}), cell_))
                                    : input);
        };
        const LstmGates& places = params_.gate_places;
        const Vector admitted = gate(places.input, 0);
        const Vector retained = params_.couples_gates ? complement(admitted) : gate(places.forget, 2);
        cell_ = sum(product(retained, cell_), product(admitted, activated(1, gate_input(time, places.candidate))));
        return product(gate(places.output, 1), activated(2, cell_));
    }

    const KernelDesc& op_;
    const RnnParams& params_;
    const Pointers& pointers_;
    const Vector& weights_;
    std::int64_t direction_;
    std::int64_t row_;
    std::int64_t units_;
    Vector hidden_;
    Vector cell_;
};

void rnn(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    const TensorView& view = op.inputs[In::weights];
    Vector weights(view.count());
    for (std::int64_t i = 0; i < std::ssize(weights); ++i)
        weights[i] = load_double(view.type, pointers.inputs[In::weights], view.offset + i);
    const Shape& sizes = op.output.sizes;
    for_each_index(sizes[1] * sizes[2], sizes[0] * view.count(),
                   [&](std::int64_t walk) { Walk(op, pointers, weights, walk % sizes[1], walk / sizes[1]).run(); });
}

const Registered<Fallback> registered(OpKind::rnn, {.run = rnn, .run_in_f64 = rnn});

}  // namespace
}  // namespace keel::cpu::rnn_fallback
