#include "ops/case.hpp"

#include <fmt/core.h>

#include <cmath>
#include <span>
#include <utility>

#include "backends/cpu/cache_rows.hpp"
#include "base/elements.hpp"
#include "base/floats.hpp"

namespace keel::check {
namespace {

// A whole cache line, so that dense views stay aligned.
constexpr std::int64_t margin = 16;
constexpr std::int64_t row_gap = 3;

std::pair<TensorView, std::size_t> lay_out(ElementType type, const Shape& shape, Layout layout) {
    const bool swap = layout == Layout::transposed && shape.size() >= 2;
    Shape stored = swap ? TensorView::dense(type, shape).with_last_axes_swapped().sizes : shape;
    if (layout != Layout::dense && !stored.empty()) stored.back() += row_gap;
    TensorView view = TensorView::dense(type, stored);
    if (swap) view = view.with_last_axes_swapped();
    view.sizes = shape;
    view.offset = margin;
    return {view, bytes_for(type, element_count(stored) + 2 * margin)};
}

std::pair<TensorView, std::size_t> lay_out_blocks(ElementType type, Shape shape) {
    const std::int64_t length = std::exchange(shape.back(), stored_row_length(type, shape.back()));
    auto laid_out = lay_out(type, shape, Layout::dense);
    laid_out.first.sizes.back() = length;
    return laid_out;
}

/// Any bits, but for scales and offsets that keep each value within 1.
void fill_blocks(const BlockFormat& format, std::int64_t count, std::uint64_t seed, std::byte* data) {
    const Fill bits = whole_numbers(0, 255, seed);
    const Fill size = uniform(-0.5, 0.5, seed + 1);
    for (std::int64_t i = 0; i < count * format.bytes; ++i) data[i] = static_cast<std::byte>(bits(i));
    const double largest_factor = 1 << format.factor_bits;
    for (std::int64_t i = 0; i < count; ++i) {
        std::byte* block = data + i * format.bytes;
        const auto put_half = [&](int at, double value) {
            store_float(ElementType::f16, block + at, 0, static_cast<float>(value));
        };
        if (format.has_offsets()) put_half(format.offset_at, size(2 * i) / largest_factor);
        if (format.scale_type == ElementType::f8e8m0) {
            block[format.scale_at] = static_cast<std::byte>(124 - i % 3);
        } else {
            put_half(format.scale_at, size(2 * i + 1) / largest_factor / (1 << format.code_bits));
        }
    }
}

}  // namespace

std::string WeightFormat::name() const {
    if (bit_width(codes) > 8 || is_block(codes)) return std::string(to_string(codes));
    return fmt::format("{}{}_{}", to_string(codes),
                       zero_points       ? "_asym"
                       : exponent_scales ? "_mx"
                                         : "",
                       group == 0 ? "channel" : "g" + std::to_string(group));
}

void Case::add_input(ElementType type, const Shape& shape, const Fill& fill, Layout layout, const Shape& seen) {
    const auto [view, bytes] = lay_out(type, shape, layout);
    Bytes& data = inputs.emplace_back(bytes, canary);
    const std::int64_t length = view.inner_size();
    for (std::int64_t row = 0; row < view.block_count(1); ++row) {
        const std::int64_t start = view.block_offset(row, 1);
        for (std::int64_t i = 0; i < length; ++i) {
            const double value = fill(row * length + i);
            is_integer(type)
                ? store_integer(type, data.data(), start + i * view.inner_stride(), static_cast<std::int64_t>(value))
                : store_float(type, data.data(), start + i * view.inner_stride(), static_cast<float>(value));
        }
    }
    op.inputs.push_back(seen.empty() ? view : view.broadcast_to(seen));
}

void Case::set_output(ElementType type, const Shape& shape, Layout layout) {
    std::tie(op.output, output_bytes) = lay_out(type, shape, layout);
}

void Case::add_cache_input(ElementType type, const Shape& shape, const Fill& fill, Layout layout) {
    if (type != ElementType::i8 && !is_block(type)) return add_input(type, shape, fill, layout);
    const auto [view, bytes] = lay_out_blocks(type, shape);
    Bytes& data = inputs.emplace_back(bytes, canary);
    std::vector<float> values(shape.back());
    for (std::int64_t row = 0; row < view.block_count(1); ++row) {
        for (std::int64_t i = 0; i < shape.back(); ++i) values[i] = static_cast<float>(fill(row * shape.back() + i));
        cpu::store_cache_row(view, data.data(), row, values);
    }
    op.inputs.push_back(view);
}

void Case::set_cache_output(ElementType type, const Shape& shape) {
    std::tie(op.output, output_bytes) =
        type == ElementType::i8 || is_block(type) ? lay_out_blocks(type, shape) : lay_out(type, shape, Layout::padded);
}

void Case::add_random_blocks(ElementType type, const Shape& shape) {
    const auto [view, bytes] = lay_out_blocks(type, shape);
    const BlockFormat& format = block_format(type);
    Bytes& data = inputs.emplace_back(bytes, canary);
    fill_blocks(format, view.count() / format.length, inputs.size(), data.data() + view.offset);
    op.inputs.push_back(view);
}

void Case::set_random_blocks(ElementType type, std::int64_t columns, std::int64_t depth) {
    const BlockFormat& format = block_format(type);
    weight_codes = std::make_shared<Bytes>(columns * format.row_bytes(depth));
    fill_blocks(format, columns * depth / format.length, 3, weight_codes->data());
    weights = cpu::rows_as_source(type, columns, depth, weight_codes->data());
    op.weights = cpu::layout_for(weights);
}

void Case::set_weights(const WeightFormat& format, std::int64_t columns, std::int64_t depth, const Fill& code,
                       const Fill& scale, const Fill& zero) {
    const int bits = bit_width(format.codes);
    weight_codes = std::make_shared<Bytes>(bytes_for(format.codes, columns * depth));
    for (std::int64_t i = 0; i < columns * depth; ++i) {
        if (bits > 8) {
            store_float(format.codes, weight_codes->data(), i, static_cast<float>(code(i)));
        } else {
            (*weight_codes)[i * bits / 8] |=
                static_cast<std::byte>((static_cast<int>(code(i)) & ((1 << bits) - 1)) << (i * bits % 8));
        }
    }
    const std::int64_t groups = format.group == 0 ? 1 : depth / format.group;
    weights = {.data = weight_codes->data(),
               .codes = TensorView::dense(format.codes, {columns, groups, depth / groups}),
               .has_exponent_scales = format.exponent_scales};
    for (std::int64_t i = 0; bits <= 8 && i < columns * groups; ++i) {
        weights.scales.push_back(static_cast<float>(scale(i)));
        if (format.zero_points) weights.zeros.push_back(static_cast<int>(zero(i)));
    }
    op.weights = cpu::layout_for(weights);
}

Fill constant(double value) {
    return repeating({value});
}

Fill repeating(std::vector<double> values) {
    return [values = std::move(values)](std::int64_t index) {
        return values[static_cast<std::size_t>(index) % values.size()];
    };
}

Fill uniform(double low, double high, std::uint64_t seed) {
    return [=](std::int64_t index) {
        // The finaliser of SplitMix64.
        std::uint64_t bits = (static_cast<std::uint64_t>(index) + (seed << 40) + 1) * 0x9E3779B97F4A7C15U;
        bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
        bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
        return low + (high - low) * static_cast<double>(bits >> 11) * 0x1p-53;
    };
}

Fill whole_numbers(std::int64_t low, std::int64_t high, std::uint64_t seed) {
    return [real = uniform(static_cast<double>(low), static_cast<double>(high + 1), seed)](std::int64_t index) {
        return std::floor(real(index));
    };
}

double sum_error(std::int64_t length) {
    return f32_roundoff * (16 + std::sqrt(static_cast<double>(length)));
}

// Each of K additions rounds a partial sum of about sqrt(K), and the errors add up like a random walk.
void set_tolerance(Case& made, std::int64_t depth) {
    const Contract used = made.op.promise.narrowest ? made.op.promise.contract : all_f32;
    made.absolute_tolerance = unit_roundoff(used.acc) * static_cast<double>(depth + 8);
    made.relative_tolerance = 4 * unit_roundoff(used.store);
    // Rounded operands move each of K products by at most a roundoff, again like a random walk.
    made.cost_of_halves =
        unit_roundoff(Precision::f16) * std::sqrt(static_cast<double>(depth + 8)) / made.absolute_tolerance;
}

void set_random_weights(Case& made, const WeightFormat& format, std::int64_t columns, std::int64_t depth) {
    using enum ElementType;
    if (is_block(format.codes)) return made.set_random_blocks(format.codes, columns, depth);
    const int bits = bit_width(format.codes);
    const std::int64_t lowest = is_signed_integer(format.codes) ? -(1 << (bits - 1)) : 0;
    const std::int64_t highest = bits > 8 ? 0 : lowest + (1 << bits) - 1;
    const double largest = format.codes == nf4      ? 1
                           : format.codes == f4e2m1 ? 6
                           : format.codes == f8e4m3 ? 448
                                                    : static_cast<double>(highest - lowest);
    const auto code = [&, any = bits > 8 ? uniform(-1, 1, 3) : whole_numbers(lowest, highest, 3)](std::int64_t i) {
        const double value = any(i);
        return format.codes == f8e4m3 && std::isnan(f8e4m3_to_float(static_cast<std::uint8_t>(value))) ? 0 : value;
    };
    const auto scale = [&, size = uniform(0.5, 1, 4)](std::int64_t i) {
        const auto value = static_cast<float>(size(i) / largest * (i % 5 == 0 ? -1 : 1));
        if (format.exponent_scales) return std::ldexp(1.0F, std::ilogb(value) - static_cast<int>(i % 3));
        return format.half_scales ? round_to_f16(value) : value;
    };
    made.set_weights(format, columns, depth, code, scale, whole_numbers(lowest, highest, 5));
}

Promise promise_for(std::optional<ElementType> weights, const PrecisionSettings& settings, const Contract& stated) {
    return resolve(stated, settings, weights);
}

std::vector<Case> cases_for(OpKind kind, const Shape& shape) {
    const CaseSet& set = Registered<CaseSet>::of(kind);
    std::vector<Case> cases;
    for (const Shape& each : shape.empty() ? set.shapes : std::vector<Shape>{shape}) {
        const std::size_t first = cases.size();
        set.random(cases, each);
        for (Case& made : std::span(cases).subspan(first)) {
            // Some names give a more exact shape already.
            if (made.name.find(" at ") == std::string::npos) made.name += " at " + shape_text(each);
        }
    }
    if (shape.empty() && set.hard != nullptr) set.hard(cases);
    return cases;
}

}  // namespace keel::check
