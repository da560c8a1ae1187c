// Every form as one step of a linear system: S becomes S F + u k', with a whole matrix F for each row and token.
#include <cmath>

#include "tests/kernels/oracle.hpp"

namespace keel::test {
namespace {

using Numbers = std::vector<double>;

/// F = diag(diagonal) + left right'.
struct Transition {
    Numbers diagonal, left, right;
    double written = 0;

    Numbers apply(const Numbers& state, const Numbers& key) const {
        double along_left = 0;
        for (std::size_t i = 0; i < left.size(); ++i) along_left += state[i] * left[i];
        Numbers next(state.size());
        for (std::size_t i = 0; i < next.size(); ++i)
            next[i] = state[i] * diagonal[i] + (right.empty() ? 0 : along_left * right[i]) + written * key[i];
        return next;
    }
};

class System {
public:
    explicit System(const check::Case& tested) : params_(tested.op.recurrence()) {
        for (std::size_t input = 0; input < tested.inputs.size(); ++input) inputs_.push_back(read_input(tested, input));
        const Shape& sizes = tested.op.inputs[2].sizes;
        sequences_ = sizes[0];
        tokens_ = sizes[1];
        heads_ = sizes[2] * sizes[3];
        rows_ = sizes[4];
        columns_ = tested.op.inputs[0].sizes[4];
        output_.resize(tested.op.output.count());
    }

    Numbers run() && {
        for (std::int64_t sequence = 0; sequence < sequences_; ++sequence) {
            for (std::int64_t head = 0; head < heads_; ++head) {
                for (std::int64_t row = 0; row < rows_; ++row) follow(sequence, head, row);
            }
        }
        return std::move(output_);
    }

private:
    Numbers vector(std::size_t input, std::int64_t index) const {
        const auto first = inputs_[input].begin() + index * columns_;
        return {first, first + columns_};
    }

    /// `at` counts sequences, tokens and heads.
    Transition transition(std::int64_t at, std::int64_t head, std::int64_t row) const {
        const bool is_state_space = params_.form == RecurrenceForm::state_space;
        Transition step{.diagonal = vector(3, is_state_space ? head * rows_ + row : at),
                        .written = inputs_[2][at * rows_ + row]};
        if (params_.form == RecurrenceForm::rwkv7) {
            step.left = vector(5, at);
            step.right = vector(6, at);
        }
        if (!is_state_space && params_.form != RecurrenceForm::delta) return step;
        const double rate = inputs_[5][at * rows_ + row];
        step.written *= rate;
        if (is_state_space) {
            for (double& factor : step.diagonal) factor = std::exp(factor * rate);
        } else {
            // F = diag(decay) (I - rate k k')
            step.left = step.right = vector(1, at);
            for (std::int64_t i = 0; i < columns_; ++i) step.left[i] *= -rate * step.diagonal[i];
        }
        return step;
    }

    void follow(std::int64_t sequence, std::int64_t head, std::int64_t row) {
        const auto slot = params_.has_slots ? static_cast<std::int64_t>(inputs_.back()[sequence]) : sequence;
        Numbers state = vector(4, (slot * heads_ + head) * rows_ + row);
        for (std::int64_t token = 0; token < tokens_; ++token) {
            const std::int64_t at = (sequence * tokens_ + token) * heads_ + head;
            const Transition step = transition(at, head, row);
            Numbers seen = state;
            state = step.apply(state, vector(1, at));
            for (std::int64_t i = 0; i < columns_; ++i) {
                const std::int64_t own = at * columns_ + i;
                seen[i] = params_.form == RecurrenceForm::rwkv6
                              ? seen[i] + inputs_[5][own] * inputs_[1][own] * step.written
                              : state[i];
                output_[at * rows_ + row] += params_.scale * seen[i] * inputs_[0][own];
            }
            const std::int64_t snapshot = tokens_ - 1 - token;
            const std::int64_t matrix = (snapshot * sequences_ + sequence) * heads_ + head;
            for (std::int64_t i = 0; snapshot < params_.snapshots && i < columns_; ++i) {
                output_[std::ssize(inputs_[2]) + matrix * rows_ * columns_ +
                        (params_.transposes_states ? i * rows_ + row : row * columns_ + i)] = state[i];
            }
        }
    }

    RecurrenceParams params_;
    std::vector<Numbers> inputs_;
    Numbers output_;
    std::int64_t sequences_ = 0, tokens_ = 0, heads_ = 0, rows_ = 0, columns_ = 0;
};

}  // namespace

Numbers recurrence_oracle(const check::Case& tested) {
    return System(tested).run();
}

}  // namespace keel::test
