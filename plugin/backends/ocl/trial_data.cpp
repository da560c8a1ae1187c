#include "backends/ocl/trial_data.hpp"

#include <algorithm>
#include <cmath>

#include "backends/ocl/trial_ops.hpp"
#include "base/elements.hpp"

namespace keel::ocl {
namespace {

using check::Fill;

Bytes packed_weights(const WeightLayout& layout, double size) {
    check::Case made("", OpKind::fully_connected);
    const bool half_scales = layout.scales == ElementType::f16;
    check::set_random_weights(
        made, {layout.codes, layout.group, true, half_scales, layout.scales == ElementType::f8e8m0, layout.is_unscaled},
        layout.columns, layout.depth, size);
    const Fill fraction = check::uniform(-0.5, 0.5, 6);
    std::vector<float>& real_zeros = made.weights.real_zeros;
    for (const int zero : made.weights.zeros)
        real_zeros.push_back(static_cast<float>(zero + fraction(std::ssize(real_zeros))));
    Bytes packed(layout.bytes());
    cpu::pack(made.weights, layout, packed.data());
    return packed;
}

/// Of the right operand, so that a sum of its products with numbers within 1 is near 1.
double size_for_depth(std::int64_t depth) {
    return 3 / std::sqrt(std::max<std::int64_t>(depth, 1));
}

Bytes all_weights(const KernelDesc& op) {
    // A codebook can have values of any size, so one tile is measured first.
    WeightLayout layout = op.weights;
    layout.columns = packed_columns;
    layout.parts.clear();
    std::vector<float> column(layout.depth);
    cpu::PackedWeights(layout, packed_weights(layout, 1).data()).decode_column(0, column.data(), 1);
    float largest = 0x1p-16F;
    for (const float weight : column) largest = std::max(largest, std::fabs(weight));
    layout.columns = op.experts() == 0 ? op.weights.columns : op.experts() * op.weights.tiles() * packed_columns;
    return packed_weights(layout, 2 * size_for_depth(layout.depth) / largest);
}

Fill fill_of_operand(const KernelDesc& op, const TensorView& view, std::uint64_t seed) {
    const bool is_mask = op.kind() == OpKind::attention;
    const Fill eighths = check::whole_numbers(0, 7, seed + 1);
    if (is_mask && is_float(view.type) && op.expression.terms.size() == 1) {
        // Whole tiles of the first half of the queries are closed, and some single keys of each.
        return [=, open = check::uniform(-1, 1, seed), queries = op.output.inner_size(1),
                keys = view.inner_size()](auto i) {
            const bool is_closed = (2 * (i / keys % queries) < queries && i % keys / 128 == 1) || eighths(i) == 0;
            return is_closed ? -check::infinity : open(i);
        };
    }
    if (is_mask || !is_float(view.type)) return [=](auto i) { return eighths(i) == 0 ? 0 : 1; };
    return check::uniform(0.5, 1.5, seed);
}

Fill fill_of(const KernelDesc& op, const Arithmetic& arithmetic, std::size_t input, std::uint64_t seed) {
    const auto within = [seed](double size) { return check::uniform(-size, size, seed); };
    if (input >= op.first_operand()) return fill_of_operand(op, op.inputs[input], seed);
    if (op.kind() == OpKind::integer_convolution) {
        const std::int64_t lowest = op.inputs[0].type == ElementType::i8 ? INT8_MIN : 0;
        return check::whole_numbers(lowest, lowest + UINT8_MAX, seed);
    }
    const bool is_last = input + 1 == op.first_operand();
    if (is_last && op.experts() != 0)
        return [experts = op.experts()](auto i) { return static_cast<double>(experts - 1 - i % (experts + 1)); };
    if (is_last && op.kind() == OpKind::attention && op.attention().has_key_rows)
        return check::whole_numbers(0, op.output.sizes[0] - 1, seed);
    if (input == 1 && !op.has_weights() && (op.kind() == OpKind::gemm || op.kind() == OpKind::convolution))
        return within(size_for_depth(op.inputs[1].inner_size(1)));
    if (input != 0) return within(1);

    // Logits get a spread of about 2, so that a few keys outweigh the others and a lost one shows.
    const auto scaled = [](double size, float scale) {
        return scale == 0 ? 1 : std::min(size / std::fabs(scale), 1e4);
    };
    const std::int64_t length = op.inputs[0].inner_size();
    if (op.kind() == OpKind::softmax) return within(scaled(4, op.softmax().scale));
    if (op.kind() == OpKind::attention) return within(scaled(2 * size_for_depth(length), op.attention().scale));
    if (arithmetic.refinement == Refinement::none) return within(1);
    // In a few rows, one group has values so small beside its largest that it is refined.
    return [length, usual = within(1)](auto i) {
        return i / length % 16 == 0 && i % length == 37 ? 2 * outlier_ratio : usual(i);
    };
}

void fill_input(const KernelDesc& op, const Arithmetic& arithmetic, std::size_t input, std::uint64_t seed,
                std::byte* data) {
    const std::optional<TensorView> blocks = rows_of_blocks(op, input);
    const TensorView view = blocks.value_or(op.inputs[input]);
    if (!is_block(view.type))
        return check::fill_view(view, fill_of(op, arithmetic, input, seed), data, blocks.has_value());
    // The values of such blocks are typically an eighth of the size that they may reach.
    const double size = 8 * (op.kind() == OpKind::gemm ? size_for_depth(view.inner_size()) : 1);
    for (std::int64_t row = 0; row < view.block_count(1); ++row)
        check::fill_blocks(view.type, view.inner_size(), seed + 2 * row, data + view.block_offset(row, 1), size);
}

}  // namespace

TrialData trial_data(const KernelDesc& op, const Arithmetic& arithmetic) {
    // Each input and expert has seeds of its own, and the same in every trial, since a verdict must repeat.
    constexpr std::uint64_t seeds_each = 1 << 16;
    std::uint64_t seed = 0;
    TrialData data{.output_bytes = bytes_around(op.output)};
    if (op.has_weights()) data.weights = all_weights(op);
    for (std::size_t input = 0; input < op.inputs.size(); ++input) {
        const std::optional<TensorView> blocks = rows_of_blocks(op, input);
        const bool is_stack = op.kind() == OpKind::gemm && input == 1 && op.experts() != 0;
        const std::size_t step = is_stack ? static_cast<std::size_t>(op.matmul().expert_bytes)
                                          : bytes_around(blocks.value_or(op.inputs[input]), blocks.has_value());
        Bytes& bytes = data.inputs.emplace_back(step * (is_stack ? op.experts() : 1), check::canary);
        for (std::size_t start = 0; start < bytes.size(); start += step)
            fill_input(op, arithmetic, input, seed += seeds_each, bytes.data() + start);
    }
    return data;
}

}  // namespace keel::ocl
