#include "backends/cpu/footprint.hpp"

#include <algorithm>
#include <utility>

#include "base/elements.hpp"

namespace keel::cpu {
namespace {

/// With one more axis, along which an index moves the view.
TensorView indexed(TensorView view, std::int64_t size, std::int64_t stride) {
    view = view.with_new_axis(0);
    view.sizes[0] = size;
    view.strides[0] = stride;
    return view;
}

/// `holds_rows` is for rows of K or V and of ggml's blocks, whose last axis counts elements while it steps in bytes.
ByteRange range_of(TensorView view, bool holds_rows) {
    if (std::ranges::count(view.sizes, 0) != 0) return {};
    if (holds_rows && (is_block(view.type) || view.type == ElementType::i8)) {
        view.sizes.back() = stored_row_length(view.type, view.sizes.back());
        view.strides.back() = 1;
        view.type = ElementType::u8;
    }
    std::int64_t first = view.offset;
    std::int64_t last = view.offset;
    for (std::size_t axis = 0; axis < view.rank(); ++axis)
        (view.strides[axis] < 0 ? first : last) += (view.sizes[axis] - 1) * view.strides[axis];
    // Elements of 3 bits lie in runs of 8, which are read whole.
    const std::int64_t run = bit_width(view.type) < 8 ? 8 : 1;
    return {bytes_for(view.type, std::max<std::int64_t>(first, 0) / run * run),
            bytes_for(view.type, round_up(last + 1, run))};
}

std::size_t later_experts_bytes(const KernelDesc& op) {
    return static_cast<std::size_t>(std::max<std::int64_t>(op.experts() - 1, 0) * op.expert_bytes());
}

ByteRange input_range(const KernelDesc& op, std::size_t input) {
    const TensorView& view = op.inputs[input];
    if (op.kind() == OpKind::gemm && input == 1) {
        ByteRange range = range_of(view.with_last_axes_swapped(), is_block(view.type));
        range.end += later_experts_bytes(op);
        return range;
    }
    if (op.kind() == OpKind::attention && (input == 1 || input == 2)) {
        ByteRange range = range_of(view, true);
        // A table may name a row of the cache that lies past the view's batch.
        if (op.attention().has_key_rows) range.end = SIZE_MAX;
        return range;
    }
    if (op.kind() == OpKind::region_sampling && input == 0) {
        const RegionSamplingParams& params = op.region_sampling();
        TensorView whole = view;
        for (const IndexedAxis& axis : {params.images, params.rows, params.columns})
            whole = indexed(whole, axis.size, axis.stride);
        return range_of(whole, false);
    }
    if ((op.kind() == OpKind::search || op.kind() == OpKind::segment) && input == 0)
        return range_of(indexed(view, op.indexed_axis().size, op.indexed_axis().stride), false);
    const bool is_looked_up = op.kind() == OpKind::rope
                                  ? op.row_index() == RowIndex::of_input && std::cmp_less(input, op.output.sizes[0])
                                  : input == 0 && (op.kind() == OpKind::gather || op.kind() == OpKind::resample);
    return range_of(is_looked_up ? indexed(view, op.indexed_axis().size, op.indexed_axis().stride) : view,
                    is_block(view.type));
}

ByteRange weights_range(const KernelDesc& op) {
    const WeightLayout& layout = op.weights;
    if (!op.has_weights()) return {};
    ByteRange range = {SIZE_MAX, 0};
    const auto add_tile = [&](std::int64_t tile) {
        if (tile < 0) return;
        const auto offset = static_cast<std::size_t>(layout.tile_offset(tile));
        range = {std::min(range.first, offset),
                 std::max(range.end, offset + static_cast<std::size_t>(layout.tile_bytes()))};
    };
    for (const WeightPart& part : layout.parts) {
        add_tile(part.first_tile - 1);
        add_tile(part.first_tile);
    }
    add_tile(0);
    add_tile(layout.tiles() - 1);
    range.end += later_experts_bytes(op);
    return range;
}

}  // namespace

Footprint footprint_of(const KernelDesc& op) {
    const bool is_indexed = op.row_index() == RowIndex::of_output;
    Footprint footprint{
        .weights = weights_range(op),
        .output =
            range_of(is_indexed ? indexed(op.output, op.indexed_axis().size, op.indexed_axis().stride) : op.output,
                     op.kind() == OpKind::rope || is_block(op.output.type))};
    for (std::size_t input = 0; input < op.inputs.size(); ++input) footprint.inputs.push_back(input_range(op, input));
    return footprint;
}

}  // namespace keel::cpu
