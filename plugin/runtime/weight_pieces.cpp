#include "runtime/weight_pieces.hpp"

#include <utility>

#include "base/errors.hpp"

namespace keel {
namespace {

/// Packs `count` columns from `first` on, which starts a tile. Gives the place after them.
std::byte* pack_columns(const Weights& weights, std::int64_t first, std::int64_t count, std::byte* packed) {
    for (const auto& part : weights.parts) {
        const std::int64_t taken = std::clamp<std::int64_t>(part->layout.columns - first, 0, count);
        if (taken != 0) packed = pack_columns(*part, first, taken, packed);
        first = std::max<std::int64_t>(first - part->layout.columns, 0);
        count -= taken;
    }
    if (!weights.parts.empty()) return packed;
    WeightLayout layout = weights.layout;
    layout.columns = count;
    cpu::pack(weights.source, layout, packed, first);
    return packed + layout.bytes();
}

}  // namespace

std::vector<WeightPiece> pack_pieces(const Weights& weights, int matrices, std::size_t largest_buffer, Backend& backend,
                                     Queue& queue) {
    const WeightLayout& layout = weights.layout;
    const std::int64_t width = layout.columns / matrices;
    const std::size_t all_bytes = layout.bytes() * static_cast<std::size_t>(weights.source.matrices);
    matrices *= static_cast<int>(weights.source.matrices);
    const auto tile_bytes = static_cast<std::size_t>(layout.tile_bytes() * matrices);
    const auto most_tiles = static_cast<std::int64_t>(std::min(largest_buffer, all_bytes) / tile_bytes);
    if (most_tiles == 0)
        throw NoMemory(fmt::format("16 columns of its weights take {} bytes, and one buffer may have {}", tile_bytes,
                                   largest_buffer));
    std::vector<WeightPiece> pieces;
    for (std::int64_t first = 0; first < width; first += most_tiles * packed_columns) {
        const std::int64_t count = std::min(most_tiles * packed_columns, width - first);
        pieces.push_back(
            {backend.allocate(static_cast<std::size_t>(ceil_div(count, packed_columns)) * tile_bytes), first, count});
        const std::shared_ptr<std::byte> mapped = queue.map(*pieces.back().buffer, Access::overwrite);
        std::byte* place = mapped.get();
        for (int matrix = 0; matrix < matrices; ++matrix)
            place = pack_columns(weights, matrix * width + first, count, place);
    }
    return pieces;
}

OpDesc op_for_piece(OpDesc op, const WeightPiece& piece) {
    const std::int64_t all_columns = std::exchange(op.weights.columns, piece.columns * op.matmul.results);
    if (op.kind == OpKind::embedding) {
        op.gather = {.axis_size = all_columns, .first_held = piece.first_column};
        if (piece.first_column == 0) return op;
        op.inputs.push_back(op.output);
        op.expression.apply(ScalarOp::add, {op.expression.add({.op = ScalarOp::result}), op.expression.operand(0)});
        return op;
    }
    if (op.kind == OpKind::convolution && op.window.groups != 1)
        throw NoMemory("the filters of a grouped convolution are larger than one buffer may be");
    if (op.matmul.experts != 0) op.matmul.expert_bytes = static_cast<std::int64_t>(op.weights.bytes());
    const auto narrow = [&](TensorView& view) {
        view = view.sliced(view.rank() - 1, piece.first_column, piece.columns);
    };
    narrow(op.output);
    for (std::size_t input = op.first_operand(); input < op.inputs.size(); ++input) narrow(op.inputs[input]);
    return op;
}

}  // namespace keel
