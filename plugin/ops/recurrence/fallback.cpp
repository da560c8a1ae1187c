#include "backends/cpu/fallback.hpp"

#include <array>
#include <cmath>

namespace keel::cpu::recurrence_fallback {
namespace {

using Form = RecurrenceForm;
using In = RecurrenceInput;

/// Takes one row of one head's state through the tokens. No row depends on another.
class StateRow {
public:
    StateRow(const KernelDesc& op, const Pointers& pointers, std::int64_t index)
        : op_(op),
          pointers_(pointers),
          params_(op.recurrence()),
          sizes_(op.inputs[In::value].sizes),
          state_(op.inputs[In::key].inner_size()),
          index_(index),
          row_(index % sizes_[4]),
          head_(index / sizes_[4] % sizes_[3]),
          group_(index / sizes_[4] / sizes_[3] % sizes_[2]),
          sequence_(index / sizes_[4] / sizes_[3] / sizes_[2]) {}

    void run(std::int64_t slot) {
        const Line start = line(In::states, {slot, group_, head_, row_});
        for (std::int64_t i = 0; i < std::ssize(state_); ++i) state_[i] = start[i];
        const std::int64_t tokens = sizes_[1];
        const std::int64_t token_rows = sizes_[2] * sizes_[3] * sizes_[4];
        for (std::int64_t token = 0; token < tokens; ++token) {
            write((sequence_ * tokens + token) * token_rows + index_ % token_rows, params_.scale * step(token));
            const std::int64_t age = tokens - 1 - token;
            if (age >= params_.snapshots) continue;
            const std::int64_t columns = std::ssize(state_);
            const std::int64_t head_start =
                sizes_[0] * token_rows * (tokens + age * columns) + (index_ - row_) * columns;
            for (std::int64_t i = 0; i < columns; ++i)
                write(head_start + (params_.transposes_states ? i * sizes_[4] + row_ : row_ * columns + i), state_[i]);
        }
    }

private:
    /// The last axis of an input.
    struct Line {
        const float* first = nullptr;
        std::int64_t stride = 0;
        float operator[](std::int64_t i) const { return first[i * stride]; }
    };

    Line line(std::size_t input, const std::array<std::int64_t, 4>& place) const {
        const TensorView& view = op_.inputs[input];
        std::int64_t offset = view.offset;
        for (std::size_t axis = 0; axis < place.size(); ++axis) offset += place[axis] * view.strides[axis];
        return {reinterpret_cast<const float*>(pointers_.inputs[input]) + offset, view.inner_stride()};
    }

    void write(std::int64_t place, float value) const {
        store_float(ElementType::f32, pointers_.output, op_.output.offset + place, value);
    }

    float dot(const Line& vector) const {
        double sum = 0;
        for (std::int64_t i = 0; i < std::ssize(state_); ++i) sum += static_cast<double>(state_[i]) * vector[i];
        return static_cast<float>(sum);
    }

    void add(float factor, const Line& vector) {
        for (std::int64_t i = 0; i < std::ssize(state_); ++i) state_[i] += factor * vector[i];
    }

    /// Gives y before its scale.
    float step(std::int64_t token) {
        const auto of_token = [&](std::size_t input) { return line(input, {sequence_, token, group_, head_}); };
        const Form form = params_.form;
        const Line query = of_token(In::query);
        const Line key = of_token(In::key);
        const float value = of_token(In::value)[row_];
        const float rate = form == Form::state_space || form == Form::delta ? of_token(In::rate)[row_] : 1;

        float before = form == Form::rwkv6 ? dot(query) : form == Form::rwkv7 ? dot(of_token(In::a)) : 0;
        if (form == Form::rwkv6) {
            const Line bonus = of_token(In::bonus);
            for (std::int64_t i = 0; i < std::ssize(state_); ++i) before += value * key[i] * bonus[i] * query[i];
        }
        const Line decay = form == Form::state_space ? line(In::decay, {0, group_, head_, row_}) : of_token(In::decay);
        float kept = 0;
        for (std::int64_t i = 0; i < std::ssize(state_); ++i) {
            if (i == 0 || decay.stride != 0) kept = form == Form::state_space ? std::exp(rate * decay[i]) : decay[i];
            state_[i] *= kept;
        }
        add(rate * (form == Form::delta ? value - dot(key) : value), key);
        if (form == Form::rwkv7) add(before, of_token(In::b));
        return form == Form::rwkv6 ? before : dot(query);
    }

    const KernelDesc& op_;
    const Pointers& pointers_;
    const RecurrenceParams& params_;
    const Shape& sizes_;  ///< B, T, G, H, P
    std::vector<float> state_;
    std::int64_t index_, row_, head_, group_, sequence_;
};

void recurrence(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    const Shape& sizes = op.inputs[In::value].sizes;
    const std::int64_t states = op.inputs[In::states].sizes[0];
    Shape slots;
    for (std::int64_t sequence = 0; sequence < sizes[0]; ++sequence) {
        const TensorView& table = op.inputs.back();
        const std::int64_t slot = op.recurrence().has_slots ? load_integer(table.type, pointers.inputs.back(),
                                                                           table.block_offset(sequence, 0))
                                                            : sequence;
        // A slot never counts from the end.
        slots.push_back(checked_index(slot < 0 ? states : slot, states));
    }
    const std::int64_t sequence_rows = sizes[2] * sizes[3] * sizes[4];
    for_each_index(sizes[0] * sequence_rows, sizes[1] * op.inputs[In::key].inner_size() * 8,
                   [&](std::int64_t index) { StateRow(op, pointers, index).run(slots[index / sequence_rows]); });
}

const Registered<Fallback> registered(OpKind::recurrence, {.run = recurrence});

}  // namespace
}  // namespace keel::cpu::recurrence_fallback
