#include "kernel_selector/gpu/matrix_tile.hpp"

#include <algorithm>

#include "base/elements.hpp"

namespace keel {
namespace {

constexpr int longest_part = 32;
constexpr int round_rows = 32;  // ROUND_ROWS
constexpr int middle_byte = 128;

}  // namespace

std::map<std::string, int> MatrixTile::parameters() const {
    return {{"rows", rows},
            {"columns", columns},
            {"warp_rows", warp_rows},
            {"warp_columns", warp_columns},
            {"line_words", line_words}};
}

ElementType half_type_of(const Arithmetic& arithmetic) {
    return arithmetic.types.src == Precision::bf16 ? ElementType::bf16 : ElementType::f16;
}

Slices::Slices(const MatrixTile& tile, const KernelDesc& op, const Arithmetic& arithmetic)
    : tile_(tile), op_(op), arithmetic_(arithmetic) {}

std::int64_t Slices::parts() const {
    return depth() / std::min(arithmetic_.block, longest_part);
}

bool Slices::keeps_zeros() const {
    const WeightLayout& weights = op_.weights;
    return arithmetic_.integer_sums && weights.code_bits() == 8 &&
           (weights.has_zero_points || weights.shared_zero != middle_byte);
}

bool Slices::keeps_sums() const {
    const ElementType codes = op_.weights.codes;
    return keeps_zeros() || (arithmetic_.integer_sums && is_block(codes) && block_format(codes).has_offsets());
}

bool Slices::has_weight_scales() const {
    return op_.has_weights() && op_.weights.is_quantised();
}

std::int64_t Slices::bytes() const {
    const std::int64_t flags = planes() == 1 ? 0 : round_up(parts(), 4);
    return (tile_.rows * (tile_.line_words + parts() * (keeps_sums() ? 2 : 1)) + flags) * word_bytes;
}

void Slices::define(Jit& jit) const {
    jit.integer("GROUP_ROWS", tile_.rows)
        .integer("SLICE_DEPTH", depth())
        .integer("RUN_WORDS", tile_.layout.is_intel() ? 8 : 4)
        .integer("BLOCK", arithmetic_.block)
        .flag("HALF_CODES", !arithmetic_.integer_sums)
        .flag("IS_BF16", half_type_of(arithmetic_) == ElementType::bf16)
        .flag("KEEPS_SUMS", keeps_sums())
        .flag("KEEPS_ZEROS", keeps_zeros())
        .flag("REFINES", planes() == 2);
}

void Slices::define_pipeline(Launch& launch, const DeviceFacts& device) const {
    // A half, even times a factor of 8 bits, leaves room in a float for the bias's two.
    const bool folds_bias = arithmetic_.types.scale_order == ScaleOrder::f32 && op_.weights.scales == ElementType::f16;
    define(launch.jit);
    launch.jit.integer("VEC", 1)
        .integer("TILE_V", op_.results())
        .integer("GROUP_COLUMNS", tile_.columns)
        .integer("WARP_ROWS", tile_.warp_rows)
        .integer("WARP_COLUMNS", tile_.warp_columns)
        .flag("IS_PACKED", op_.has_weights())
        .flag("HAS_WEIGHT_SCALES", has_weight_scales())
        .flag("CASTS_WEIGHTS", !op_.has_weights() && op_.inputs[1].type != half_type_of(arithmetic_))
        .flag("FOLDS_BIAS", folds_bias);
    if (device.async_copy == Route::async_copy_ptx) launch.jit.flag("ASYNC_COPY_PTX", true);
    const std::int64_t weight_words = tile_.line_words + parts() * (int{has_weight_scales()} + int{keeps_sums()});
    const std::int64_t stages = 2 * (bytes() + tile_.columns * weight_words * word_bytes);
    const std::int64_t totals = word_bytes * std::min(tile_.rows, round_rows) * (tile_.columns + 4);
    launch.group_size = {tile_.items(), 1, 1};
    launch.local_memory =
        std::max(stages, totals) +
        define_half_matrix(launch.jit, tile_.layout, half_type_of(arithmetic_), tile_.warps(), device);
}

}  // namespace keel
