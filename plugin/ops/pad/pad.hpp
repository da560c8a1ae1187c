#pragma once

#include <algorithm>
#include <array>

#include "base/errors.hpp"
#include "base/limits.hpp"
#include "ops/steps.hpp"

namespace keel {

enum class PadMode { constant, edge, reflect, symmetric, wrap };

/// The inputs are the data, the pads before and after each axis, and optionally the constant.
/// A negative pad crops. A mirror is of the whole axis, whatever is cropped from its other end.
class Pad : public Operation {
public:
    explicit Pad(PadMode mode) : mode_(mode) {}

    bool reads_on_host(std::size_t input) const override { return input == 1 || input == 2; }
    bool only_moves_data() const override { return true; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        Shape shape = inputs[0].shape();
        if (!inputs[1].has_data() || !inputs[2].has_data()) return {Shape(shape.size(), dynamic_dim)};
        const Shape before = inputs[1].integers();
        const Shape after = inputs[2].integers();
        if (before.size() != shape.size() || after.size() != shape.size())
            refuse("it has {} and {} pads for shape {}", before.size(), after.size(), shape_text(shape));
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
            if (shape[axis] == dynamic_dim) continue;
            const std::int64_t most = most_pad(shape[axis]);
            const auto fits = [&](std::int64_t pad) { return pad >= -largest_pad && pad <= most; };
            if (!fits(before[axis]) || !fits(after[axis]) || shape[axis] + before[axis] + after[axis] < 0) {
                refuse("pads of {} and {} do not fit an axis of size {} in the {} mode", before[axis], after[axis],
                       shape[axis], mode_names.at(static_cast<std::size_t>(mode_)));
            }
            shape[axis] += before[axis] + after[axis];
        }
        return {shape};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const Shape before = inputs[1].integers();
        const Shape& shape = outputs[0].shape();
        if (mode_ == PadMode::constant) {
            outputs[0].tensor = with_constant(lowering, inputs, before, shape);
            return;
        }
        TensorRef padded = inputs[0].tensor;
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
            const std::int64_t size = padded.view.sizes[axis];
            if (before[axis] <= 0 && shape[axis] - before[axis] <= size) {
                padded.view = padded.view.sliced(axis, -before[axis], shape[axis]);
                continue;
            }
            limits::check_table_length(shape[axis]);
            Shape places(shape[axis]);
            for (std::int64_t i = 0; i < shape[axis]; ++i) places[i] = source_of(i - before[axis], size);
            padded = take(lowering, padded, axis, places);
        }
        outputs[0].tensor = padded;
    }

private:
    // Past the size of any tensor, and far from overflowing a sum.
    static constexpr std::int64_t largest_pad = std::int64_t{1} << 50;
    static constexpr std::array mode_names = {"constant", "edge", "reflect", "symmetric", "wrap"};

    std::int64_t most_pad(std::int64_t size) const {
        if (mode_ == PadMode::constant) return largest_pad;
        if (mode_ == PadMode::edge || mode_ == PadMode::wrap) return size == 0 ? 0 : largest_pad;
        return mode_ == PadMode::symmetric ? size : std::max<std::int64_t>(size - 1, 0);
    }

    std::int64_t source_of(std::int64_t place, std::int64_t size) const {
        if (mode_ == PadMode::edge) return std::clamp<std::int64_t>(place, 0, size - 1);
        if (mode_ == PadMode::wrap) return (place % size + size) % size;
        const std::int64_t repeated = mode_ == PadMode::symmetric ? 1 : 0;
        return place < 0 ? -place - repeated : place >= size ? 2 * (size - 1) - place + repeated : place;
    }

    static TensorRef with_constant(Lowering& lowering, const Values& inputs, const Shape& before, const Shape& shape) {
        TensorRef kept = inputs[0].tensor;
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
            const std::int64_t first = std::max<std::int64_t>(-before[axis], 0);
            const std::int64_t end = std::min(kept.view.sizes[axis], shape[axis] - before[axis]);
            kept.view = kept.view.sliced(axis, first, std::max<std::int64_t>(end - first, 0));
        }
        if (kept.view.sizes == shape) return kept;

        const TensorRef value = inputs.size() > 3 ? inputs[3].tensor : filled(inputs[0].type, {}, 0);
        if (value.view.count() != 1)
            refuse("its value must be one number, and has shape {}", shape_text(value.view.sizes));
        TensorRef padded = lowering.allocate(storage_type(inputs[0].type), shape);
        lowering.copy(broadcast(lowering.reshape(value, {}), shape), padded);
        TensorView middle = padded.view;
        for (std::size_t axis = 0; axis < shape.size(); ++axis)
            middle = middle.sliced(axis, std::max<std::int64_t>(before[axis], 0), kept.view.sizes[axis]);
        lowering.copy(kept, padded.viewed(middle));
        return padded;
    }

    PadMode mode_;
};

}  // namespace keel
