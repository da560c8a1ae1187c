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

}  // namespace

std::string WeightFormat::name() const {
    if (bit_width(codes) > 8 || is_block(codes) || is_unscaled) return std::string(to_string(codes));
    return fmt::format("{}{}_{}", to_string(codes),
                       zero_points       ? "_asym"
                       : exponent_scales ? "_mx"
                                         : "",
                       group == 0 ? "channel" : "g" + std::to_string(group));
}

void Case::add_input(ElementType type, const Shape& shape, const Fill& fill, Layout layout, const Shape& seen) {
    const auto [view, bytes] = lay_out(type, shape, layout);
    fill_view(view, fill, inputs.emplace_back(bytes, canary).data());
    op.inputs.push_back(seen.empty() ? view : view.broadcast_to(seen));
}

void Case::set_output(ElementType type, const Shape& shape, Layout layout) {
    std::tie(op.output, output_bytes) = lay_out(type, shape, layout);
}

void Case::add_cache_input(ElementType type, const Shape& shape, const Fill& fill, Layout layout) {
    if (type != ElementType::i8 && !is_block(type)) return add_input(type, shape, fill, layout);
    const auto [view, bytes] = lay_out_blocks(type, shape);
    fill_view(view, fill, inputs.emplace_back(bytes, canary).data(), true);
    op.inputs.push_back(view);
}

void Case::set_cache_output(ElementType type, const Shape& shape) {
    std::tie(op.output, output_bytes) =
        type == ElementType::i8 || is_block(type) ? lay_out_blocks(type, shape) : lay_out(type, shape, Layout::padded);
}

void Case::add_random_blocks(ElementType type, const Shape& shape) {
    const auto [view, bytes] = lay_out_blocks(type, shape);
    Bytes& data = inputs.emplace_back(bytes, canary);
    fill_blocks(type, view.count(), inputs.size(), data.data() + view.offset);
    op.inputs.push_back(view);
}

void Case::set_random_blocks(ElementType type, std::int64_t columns, std::int64_t depth, double size) {
    weight_codes = std::make_shared<Bytes>(columns * block_format(type).row_bytes(depth));
    fill_blocks(type, columns * depth, 3, weight_codes->data(), size);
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
    for (std::int64_t i = 0; bits <= 8 && !format.is_unscaled && i < columns * groups; ++i) {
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

void fill_view(const TensorView& view, const Fill& fill, std::byte* data, bool has_blocks) {
    const std::int64_t length = view.inner_size();
    std::vector<float> values(length);
    for (std::int64_t row = 0; row < view.block_count(1); ++row) {
        const std::int64_t start = view.block_offset(row, 1);
        for (std::int64_t i = 0; i < length; ++i) {
            const double value = fill(row * length + i);
            values[i] = static_cast<float>(value);
            if (has_blocks) continue;
            const std::int64_t at = start + i * view.inner_stride();
            is_integer(view.type) ? store_integer(view.type, data, at, static_cast<std::int64_t>(value))
                                  : store_float(view.type, data, at, values[i]);
        }
        if (has_blocks) cpu::store_cache_row(view, data, row, values);
    }
}

void fill_blocks(ElementType type, std::int64_t count, std::uint64_t seed, std::byte* data, double size) {
    const BlockFormat& format = block_format(type);
    const Fill bits = whole_numbers(0, 255, seed);
    const double most = format.odd_factor_unit == 0
                            ? std::ldexp(size / 2, -format.factor_bits)
                            : std::ldexp(size / 2 / format.odd_factor_unit, -format.factor_bits - 1);
    const Fill offset = uniform(-most, most, seed + 1);
    for (std::int64_t i = 0; i < format.row_bytes(count); ++i) data[i] = static_cast<std::byte>(bits(i));
    for (std::int64_t i = 0; i < count / format.length; ++i, data += format.bytes) {
        const double scale = format.scale_type == ElementType::f8e8m0
                                 ? std::ldexp(size / 8, static_cast<int>(-i % 3))
                                 : offset(2 * i + 1) / std::max(1 << format.code_bits, 2 * format.zero);
        Block block = format.read(data);
        block.scale = 0;
        store_float(format.scale_type, reinterpret_cast<std::byte*>(&block.scale), 0, static_cast<float>(scale));
        block.offset = float_to_f16(static_cast<float>(offset(2 * i)));
        // These factors are the scales, and any byte would give one up to 448.
        for (int group = 0; format.scale_bytes() == 0 && group < format.factor_count(); ++group)
            block.factors[group] = float_to_f8e4m3(static_cast<float>(size / 8 * (block.factors[group] + 1) / 256));
        format.write(block, data);
    }
}

std::vector<double> take_elements(const TensorView& view, Bytes& bytes) {
    const auto width = static_cast<std::int64_t>(bytes_for(view.type, 1));
    std::vector<double> values(view.count());
    for (std::int64_t i = 0; i < std::ssize(values); ++i) {
        const std::int64_t at = view.block_offset(i, 0);
        values[i] = is_integer(view.type) ? static_cast<double>(load_integer(view.type, bytes.data(), at))
                                          : load_float(view.type, bytes.data(), at);
        std::fill_n(bytes.begin() + at * width, width, canary);
    }
    return values;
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

void set_random_weights(Case& made, const WeightFormat& format, std::int64_t columns, std::int64_t depth, double size) {
    using enum ElementType;
    if (is_block(format.codes)) return made.set_random_blocks(format.codes, columns, depth, size);
    if (format.is_unscaled) {
        const auto code = [any = uniform(-size, size, 3)](std::int64_t i) {
            return float_to_f8e4m3(static_cast<float>(any(i)));
        };
        return made.set_weights(format, columns, depth, code, {}, {});
    }
    const int bits = bit_width(format.codes);
    const std::int64_t lowest = is_signed_integer(format.codes) ? -(1 << (bits - 1)) : 0;
    const std::int64_t highest = bits > 8 ? 0 : lowest + (1 << bits) - 1;
    const double largest = format.codes == nf4      ? 1
                           : format.codes == f4e2m1 ? 6
                           : format.codes == f8e4m3 ? 448
                           : format.codes == f8e5m2 ? 2
                                                    : static_cast<double>(highest - lowest);
    const auto code = [&,
                       any = bits > 8 ? uniform(-size, size, 3) : whole_numbers(lowest, highest, 3)](std::int64_t i) {
        const double value = any(i);
        // With the top bit of its exponent clear, such a code is below 2.
        if (format.codes == f8e5m2) return static_cast<double>(static_cast<int>(value) & 0xBF);
        return format.codes == f8e4m3 && std::isnan(f8e4m3_to_float(static_cast<std::uint8_t>(value))) ? 0 : value;
    };
    const auto scale = [&, any = uniform(size / 2, size, 4)](std::int64_t i) {
        const auto value = static_cast<float>(any(i) / largest * (i % 5 == 0 ? -1 : 1));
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
