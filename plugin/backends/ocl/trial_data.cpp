#include "backends/ocl/trial_data.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <random>

#include "backends/cpu/cache_rows.hpp"
#include "backends/cpu/packing.hpp"
#include "backends/ocl/trial_ops.hpp"
#include "base/doubles.hpp"

namespace keel::ocl {
namespace {

/// The standard fixes this generator's bits, and not those of its distributions.
class Random {
public:
    std::int64_t below(std::int64_t end) {
        return static_cast<std::int64_t>(bits_() % static_cast<std::uint64_t>(end));
    }
    float between(float low, float high) { return low + (high - low) * static_cast<float>(bits_() >> 8) * 0x1p-24F; }
    float within(float size) { return between(-size, size); }

    Bytes bytes(std::int64_t count) {
        Bytes made(count);
        for (std::byte& byte : made) byte = static_cast<std::byte>(bits_() >> 24);
        return made;
    }

private:
    std::mt19937 bits_;  // With the default seed, since a verdict must repeat.
};

/// Any codes, under scales and offsets that keep the values near `size`.
void fill_blocks(const BlockFormat& format, std::int64_t count, float size, Random& random, std::byte* data) {
    std::ranges::copy(random.bytes(count * format.bytes), data);
    const float largest_code = format.type == ElementType::iq4_nl ? 128 : std::ldexp(1.0F, format.code_bits - 1);
    const float offset = std::ldexp(size, -format.factor_bits);
    for (std::byte* block = data; count > 0; --count, block += format.bytes) {
        const float scale = random.between(0.5F, 2) * offset / largest_code;
        if (format.scale_type == ElementType::f8e8m0) {
            store_float(ElementType::f8e8m0, block + format.scale_at, 0, std::ldexp(1.0F, std::ilogb(scale)));
        } else {
            store_float(ElementType::f16, block + format.scale_at, 0, scale);
        }
        if (format.has_offsets()) store_float(ElementType::f16, block + format.offset_at, 0, random.within(offset));
    }
}

void add_scales_and_zeros(cpu::WeightSource& source, const WeightLayout& layout, float size, Random& random) {
    const std::int64_t codes = std::int64_t{1} << bit_width(layout.codes);
    const std::int64_t lowest = is_signed_integer(layout.codes) ? -codes / 2 : 0;
    for (std::int64_t group = 0; group < source.codes.block_count(1); ++group) {
        const float scale = random.between(0.5F, 2) * size;
        source.scales.push_back(layout.scales == ElementType::f8e8m0 ? std::ldexp(1.0F, std::ilogb(scale)) : scale);
        source.zeros.push_back(static_cast<int>(lowest + random.below(codes)));
        source.real_zeros.push_back(static_cast<float>(source.zeros.back()) + random.within(0.5F));
    }
}

Bytes packed_weights(const WeightLayout& layout, float size, Random& random) {
    const std::int64_t count = layout.columns * layout.depth;
    cpu::WeightSource source = cpu::rows_as_source(layout.codes, layout.columns, layout.depth);
    Bytes codes;
    if (is_block(layout.codes)) {
        const BlockFormat& format = block_format(layout.codes);
        codes.resize(format.row_bytes(count));
        fill_blocks(format, count / format.length, size, random, codes.data());
    } else if (!layout.is_quantised()) {
        codes.resize(bytes_for(layout.codes, count));
        for (std::int64_t i = 0; i < count; ++i) store_float(layout.codes, codes.data(), i, random.within(size));
    } else {
        codes = random.bytes(count);
        // With the top bit of its exponent clear, a float of 8 bits is finite.
        const bool is_f8 = layout.codes == ElementType::f8e4m3 || layout.codes == ElementType::f8e5m2;
        for (std::byte& code : codes) code &= is_f8 ? std::byte{0xBF} : std::byte{0xFF};
        const std::int64_t group = layout.group == 0 ? layout.depth : layout.group;
        source.codes = TensorView::dense(layout.codes, {layout.columns, layout.depth / group, group});
        add_scales_and_zeros(source, layout, size, random);
    }
    source.data = codes.data();
    Bytes packed(layout.bytes());
    cpu::pack(source, layout, packed.data());
    return packed;
}

/// Of the right operand, so that a sum of its products with numbers within 1 is near 1.
float size_for_depth(std::int64_t depth) {
    return 3 / std::sqrt(static_cast<float>(std::max<std::int64_t>(depth, 1)));
}

Bytes all_weights(const KernelDesc& op, Random& random) {
    // Formats differ in the size of their codes, so one tile is measured first.
    WeightLayout tile = op.weights;
    tile.columns = packed_columns;
    tile.parts.clear();
    std::vector<float> column(tile.depth);
    cpu::PackedWeights(tile, packed_weights(tile, 1, random).data()).decode_column(0, column.data(), 1);
    float largest = 1.0F / 1024;
    for (const float weight : column) largest = std::max(largest, std::fabs(weight));

    Bytes stack;
    for (std::int64_t expert = 0; expert < std::max<std::int64_t>(op.experts(), 1); ++expert) {
        const Bytes matrix = packed_weights(op.weights, 2 * size_for_depth(tile.depth) / largest, random);
        stack.insert(stack.end(), matrix.begin(), matrix.end());
    }
    return stack;
}

/// An element's value, from its row and its column.
using Fill = std::function<double(std::int64_t, std::int64_t)>;

Fill fill_of_operand(const KernelDesc& op, ElementType type, Random& random) {
    const bool is_mask = op.kind() == OpKind::attention;
    if (is_mask && is_float(type) && op.expression.terms.size() == 1) {
        // Whole tiles of the first half of the queries are closed, and some single keys of each.
        const std::int64_t queries = op.output.inner_size(1);
        return [&random, queries](std::int64_t row, std::int64_t key) {
            const bool is_closed = (2 * (row % queries) < queries && key / 128 == 1) || random.below(8) == 0;
            return is_closed ? -std::numeric_limits<float>::infinity() : random.within(1);
        };
    }
    if (is_mask || !is_float(type)) return [&random](auto, auto) { return random.below(8) == 0 ? 0 : 1; };
    return [&random](auto, auto) { return random.between(0.5F, 1.5F); };
}

Fill fill_of(const KernelDesc& op, const Arithmetic& arithmetic, std::size_t input, Random& random) {
    const auto within = [&random](float size) -> Fill {
        return [&random, size](auto, auto) { return random.within(size); };
    };
    if (input >= op.first_operand()) return fill_of_operand(op, op.inputs[input].type, random);
    const bool is_last = input + 1 == op.first_operand();
    if (is_last && op.experts() != 0) {
        const std::int64_t experts = op.experts();
        return [experts](std::int64_t row, auto) { return static_cast<double>(experts - 1 - row % (experts + 1)); };
    }
    if (is_last && op.kind() == OpKind::attention && op.attention().has_key_rows)
        return [&random, rows = op.output.sizes[0]](auto, auto) { return static_cast<double>(random.below(rows)); };
    if (input == 1 && !op.has_weights() && (op.kind() == OpKind::gemm || op.kind() == OpKind::convolution))
        return within(size_for_depth(op.inputs[1].inner_size(1)));
    if (input != 0) return within(1);

    // Logits get a spread of about 2, so that a few keys outweigh the others and a lost one shows.
    const auto scaled = [](float size, float scale) {
        return scale == 0 ? 1 : std::min(size / std::fabs(scale), 1e4F);
    };
    if (op.kind() == OpKind::softmax) return within(scaled(4, op.softmax().scale));
    if (op.kind() == OpKind::attention)
        return within(scaled(2 * size_for_depth(op.inputs[0].inner_size()), op.attention().scale));
    if (arithmetic.refinement == Refinement::none) return within(1);
    // In a few rows, one group has values so small beside its largest that it is refined.
    return [&random](std::int64_t row, std::int64_t column) {
        return row % 16 == 0 && column == 37 ? 2 * outlier_ratio : random.within(1);
    };
}

void fill_input(const KernelDesc& op, std::size_t input, const Fill& fill, Random& random, std::byte* data) {
    const std::optional<TensorView> blocks = rows_of_blocks(op, input);
    const TensorView view = blocks.value_or(op.inputs[input]);
    const std::int64_t length = view.inner_size();
    std::vector<float> values(length);
    for (std::int64_t row = 0; row < view.block_count(1); ++row) {
        const std::int64_t start = view.block_offset(row, 1);
        if (is_block(view.type)) {
            const BlockFormat& format = block_format(view.type);
            const float size = op.kind() == OpKind::gemm ? size_for_depth(length) : 1;
            fill_blocks(format, length / format.length, size, random, data + start);
            continue;
        }
        for (std::int64_t i = 0; i < length; ++i) values[i] = static_cast<float>(fill(row, i));
        if (blocks) cpu::store_cache_row(view, data, row, values);
        for (std::int64_t i = 0; !blocks && i < length; ++i)
            store_double(view.type, data, start + i * view.inner_stride(), values[i]);
    }
}

}  // namespace

TrialData trial_data(const KernelDesc& op, const Arithmetic& arithmetic) {
    Random random;
    TrialData data{.output_bytes = bytes_around(op.output)};
    if (op.has_weights()) data.weights = all_weights(op, random);
    for (std::size_t input = 0; input < op.inputs.size(); ++input) {
        const std::optional<TensorView> blocks = rows_of_blocks(op, input);
        const bool is_stack = op.kind() == OpKind::gemm && input == 1 && op.experts() != 0;
        const std::size_t step = is_stack ? static_cast<std::size_t>(op.matmul().expert_bytes)
                                          : bytes_around(blocks.value_or(op.inputs[input]), blocks.has_value());
        Bytes& bytes = data.inputs.emplace_back(step * (is_stack ? op.experts() : 1), trial_canary);
        for (std::size_t start = 0; start < bytes.size(); start += step)
            fill_input(op, input, fill_of(op, arithmetic, input, random), random, bytes.data() + start);
    }
    return data;
}

}  // namespace keel::ocl
