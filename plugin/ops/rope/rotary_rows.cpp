#include "ops/rope/rotary_rows.hpp"

#include "base/errors.hpp"
#include "ops/steps.hpp"

namespace keel {
namespace {

/// The first position, where each sequence counts up from the same one.
std::optional<std::int64_t> common_start(const Value& positions) {
    if (!positions.has_data() || positions.tensor.view.count() == 0) return std::nullopt;
    const Shape places = positions.tensor.integers();
    const std::int64_t tokens = positions.shape()[1];
    for (std::int64_t i = 0; i < std::ssize(places); ++i) {
        if (places[i] < 0 || places[i] - i % tokens != places[0]) return std::nullopt;
    }
    return places[0];
}

}  // namespace

bool RotaryRows::lowers_like(const Operation& other) const {
    const auto* rows = dynamic_cast<const RotaryRows*>(&other);
    return rows != nullptr && rows->pairing == pairing && rows->has_whole_rows == has_whole_rows;
}

TensorView RotaryRows::doubled(const TensorView& table) const {
    const std::size_t axis = pairing == Pairing::halves ? 1 : 2;
    TensorView view = table.with_new_axis(axis);
    view.sizes[axis] = 2;
    return view;
}

std::vector<Shape> RotaryRows::output_shapes(const Values& inputs) const {
    const Shape& table = inputs[0].shape();
    const Shape& places = inputs[2].shape();
    if (table.size() != 2 || table[1] <= 0 || !shapes_agree(table, inputs[1].shape()) ||
        inputs[1].shape()[1] != table[1])
        refuse("its cos and sin have shapes {} and {}", shape_text(table), shape_text(inputs[1].shape()));
    if (places.size() != 2) refuse("its positions have shape {}", shape_text(places));
    const Shape shape = {places[0], 1, places[1], has_whole_rows ? table[1] : 2 * table[1]};
    return {shape, shape};
}

void RotaryRows::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const Shape& shape = outputs[0].shape();
    const std::optional<std::int64_t> start = common_start(inputs[2]);
    if (start && *start > inputs[0].shape()[0] - shape[2]) {
        refuse("{} tokens from position {} on do not fit a table of {} positions", shape[2], *start,
               inputs[0].shape()[0]);
    }
    for (std::size_t part = 0; part < 2; ++part) {
        TensorRef table = inputs[part].tensor;
        if (start && has_whole_rows) {
            outputs[part].tensor = broadcast(table.viewed(table.view.sliced(0, *start, shape[2])), shape);
            continue;
        }
        if (!has_whole_rows) table.view = doubled(table.view);
        const Shape row = sizes_between(table.view.sizes, 1, table.view.rank());
        TensorRef places = inputs[2].tensor;
        while (places.view.rank() < row.size() + 2) places.view = places.view.with_new_axis(2);
        table.view = table.view.with_new_axis(0);
        const TensorRef rows = gather_elements(lowering, table, 1, broadcast(places, joined({inputs[2].shape(), row})));
        outputs[part].tensor = lowering.reshape(rows, shape);
    }
}

}  // namespace keel
