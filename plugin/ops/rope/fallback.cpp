#include "ops/rope/fallback.hpp"

#include "backends/cpu/cache_rows.hpp"

namespace keel::cpu {
namespace {

void rope(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    const auto parts = static_cast<std::size_t>(op.output.sizes[0]);
    const std::int64_t rows = op.inputs[0].block_count(1);
    const Precision store = final_store(op);
    std::vector<float> values(op.output.inner_size());
    const auto moved = [&](TensorView view, RowIndex side, std::int64_t row) {
        if (op.row_index() != side) return view;
        const TensorView& indices = op.inputs.back();
        const std::int64_t index = load_integer(indices.type, pointers.inputs.back(), indices.block_offset(row, 1));
        const auto [size, stride] = op.rope().axis;
        view.offset += checked_index(side == RowIndex::of_output && index < 0 ? size : index, size) * stride;
        return view;
    };
    for (std::size_t part = 0; part < parts; ++part) {
        for (std::int64_t row = 0; row < rows; ++row) {
            load_row(moved(op.inputs[part], RowIndex::of_input, row), pointers.inputs[part], row, values.data());
            if (part == 0) rotate_row(op, pointers, parts, row, values);
            for (float& x : values) x = pointers.stages.store(store, x);
            store_cache_row(moved(op.output, RowIndex::of_output, row), pointers.output,
                            static_cast<std::int64_t>(part) * rows + row, values);
        }
    }
}

const Registered<Fallback> registered(OpKind::rope, {.run = rope});

}  // namespace

void rotate_row(const KernelDesc& op, const Pointers& pointers, std::size_t cos, std::int64_t row,
                std::span<float> values) {
    const Pairing pairing = op.pairing();
    if (pairing == Pairing::none) return;
    const std::int64_t length = op.inputs[cos].inner_size();
    std::vector<float> cosines(length);
    std::vector<float> sines(length);
    load_row(op.inputs[cos], pointers.inputs[cos], row, cosines.data());
    load_row(op.inputs[cos + 1], pointers.inputs[cos + 1], row, sines.data());
    for (std::int64_t pair = 0; pair < length / 2; ++pair) {
        const std::int64_t i = pairing == Pairing::halves ? pair : 2 * pair;
        const std::int64_t j = pairing == Pairing::halves ? pair + length / 2 : i + 1;
        const float a = values[i];
        const float b = values[j];
        values[i] = a * cosines[i] - b * sines[i];
        values[j] = b * cosines[j] + a * sines[j];
    }
}

}  // namespace keel::cpu
