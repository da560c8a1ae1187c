#include "runtime/weight_pieces.hpp"

#include <algorithm>
#include <utility>

#include "backends/ocl/device_packing.hpp"
#include "base/errors.hpp"

namespace keel {
namespace {

/// Columns of one source whose tiles lie together.
struct Run {
    const cpu::WeightSource* source = nullptr;
    WeightLayout layout;
    std::int64_t first_column = 0;
    std::size_t offset = 0;  ///< in the piece's buffer
};

/// Adds `count` columns from `first` on, which starts a tile.
void add_runs(const Weights& weights, std::int64_t first, std::int64_t count, std::vector<Run>& runs) {
    for (const auto& part : weights.parts) {
        const std::int64_t taken = std::clamp<std::int64_t>(part->layout.columns - first, 0, count);
        if (taken != 0) add_runs(*part, first, taken, runs);
        first = std::max<std::int64_t>(first - part->layout.columns, 0);
        count -= taken;
    }
    if (!weights.parts.empty()) return;
    const std::size_t offset = runs.empty() ? 0 : runs.back().offset + runs.back().layout.bytes();
    runs.emplace_back(Run{&weights.source, weights.layout, first, offset}).layout.columns = count;
}

void pack_runs(const std::vector<Run>& runs, Buffer& buffer, Backend& backend, Queue& queue) {
    ocl::DevicePacker packer(backend, queue);
    const auto pack_on_device = [&](const Run& run) {
        return packer.pack(*run.source, run.layout, run.first_column, buffer, run.offset);
    };
    if (std::ranges::all_of(runs, pack_on_device)) return;
    const std::shared_ptr<std::byte> mapped = queue.map(buffer, Access::overwrite);
    for (const Run& run : runs) cpu::pack(*run.source, run.layout, mapped.get() + run.offset, run.first_column);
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
        std::vector<Run> runs;
        for (int matrix = 0; matrix < matrices; ++matrix) add_runs(weights, matrix * width + first, count, runs);
        pack_runs(runs, *pieces.back().buffer, backend, queue);
    }
    return pieces;
}

KernelDesc op_for_piece(KernelDesc op, const WeightPiece& piece) {
    const std::int64_t all_columns = std::exchange(op.weights.columns, piece.columns * op.results());
    if (op.kind() == OpKind::embedding) {
        op.embedding() = {.table_rows = all_columns, .first_held = piece.first_column};
        if (piece.first_column == 0) return op;
        op.inputs.push_back(op.output);
        op.expression.apply(ScalarOp::add, {op.expression.add({.op = ScalarOp::result}), op.expression.operand(0)});
        return op;
    }
    if ((op.kind() == OpKind::convolution || op.kind() == OpKind::integer_convolution) && op.window().groups != 1)
        throw NoMemory("the filters of a grouped convolution are larger than one buffer may be");
    if (op.experts() != 0) op.matmul().expert_bytes = static_cast<std::int64_t>(op.weights.bytes());
    const auto narrow = [&](TensorView& view) {
        view = view.sliced(view.rank() - 1, piece.first_column, piece.columns);
    };
    narrow(op.output);
    for (std::size_t input = op.first_operand(); input < op.inputs.size(); ++input) narrow(op.inputs[input]);
    return op;
}

}  // namespace keel
