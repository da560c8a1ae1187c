#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/packing.hpp"
#include "base/elements.hpp"
#include "ops/convolution/fallback.hpp"

namespace keel::cpu::quantised_fallback {
namespace {

using Input = IntegerConvolutionInput;

/// Codes less their zero points.
using Centred = std::vector<std::int16_t>;

/// Dense, with the zero point that `zero_of` gives for each row.
Centred centred_rows(const TensorView& view, const std::byte* data, const std::function<float(std::int64_t)>& zero_of) {
    Centred codes(view.count());
    std::vector<float> values(view.inner_size());
    for (std::int64_t row = 0; row * view.inner_size() < std::ssize(codes); ++row) {
        load_row(view, data, row, values.data());
        std::ranges::transform(values, codes.begin() + row * view.inner_size(),
                               [zero = zero_of(row)](float code) { return static_cast<std::int16_t>(code - zero); });
    }
    return codes;
}

float element_of(const KernelDesc& op, const Pointers& pointers, std::size_t input, std::int64_t index) {
    const TensorView& view = op.inputs[input];
    return load_float(view.type, pointers.inputs[input], view.offset + index * view.inner_stride());
}

/// [N, K], with the padded channels of packed weights.
Centred centred_filters(const KernelDesc& op, const Pointers& pointers) {
    if (!op.has_weights()) {
        return centred_rows(op.inputs[Input::filters].with_last_axes_swapped(), pointers.inputs[Input::filters],
                            [&](std::int64_t column) { return element_of(op, pointers, Input::filter_zeros, column); });
    }
    const PackedWeights packed(op.weights, pointers.weights);
    Centred codes(op.weights.columns * op.weights.depth);
    for_each_index(op.weights.columns, op.weights.depth, [&](std::int64_t column) {
        std::ranges::transform(packed.terms(column).codes, codes.begin() + column * op.weights.depth,
                               [](float code) { return static_cast<std::int16_t>(code); });
    });
    return codes;
}

std::int32_t wrapping_dot(const std::int16_t* first, const std::int16_t* second, std::int64_t depth) {
    std::uint32_t sum = 0;
    for (std::int64_t k = 0; k < depth; ++k) sum += static_cast<std::uint32_t>(first[k] * second[k]);
    return static_cast<std::int32_t>(sum);
}

void integer_convolution(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    const WindowParams& window = op.window();
    const std::int64_t columns = op.output.inner_size();
    const std::int64_t channels = op.inputs[Input::image].inner_size() / window.groups;
    const std::int64_t tap_depth = op.has_weights() ? round_up(channels, quad_codes) : channels;
    const std::int64_t depth = window.taps() * tap_depth;
    const Centred image = centred_rows(op.inputs[Input::image], pointers.inputs[Input::image],
                                       [&](std::int64_t) { return element_of(op, pointers, Input::zero, 0); });
    const Centred filters = centred_filters(op, pointers);
    const bool gives_sums = op.output.type == ElementType::i32;
    std::vector<float> scales(columns, 1);
    for (std::int64_t column = 0; op.has_weights() && column < columns; ++column)
        scales[column] = PackedWeights(op.weights, pointers.weights).scale(column, 0);

    std::vector<float> results(gives_sums ? 0 : op.output.count());
    for_each_index(op.output.block_count(1), columns * depth, [&](std::int64_t pixel) {
        Centred patches(window.groups * depth);
        for (std::int64_t tap = 0; depth != 0 && tap < window.taps(); ++tap) {
            const auto source = source_pixel(op, pixel, tap);
            for (std::int64_t group = 0; source && group < window.groups; ++group) {
                std::copy_n(image.begin() + (*source * window.groups + group) * channels, channels,
                            patches.begin() + group * depth + tap * tap_depth);
            }
        }
        const std::int64_t start = op.output.block_offset(pixel, 1);
        for (std::int64_t column = 0; column < columns; ++column) {
            const std::int32_t sum = wrapping_dot(patches.data() + column / (columns / window.groups) * depth,
                                                  filters.data() + column * depth, depth);
            if (gives_sums) {
                store_integer(ElementType::i32, pointers.output, start + column * op.output.inner_stride(), sum);
            } else {
                results[pixel * columns + column] = static_cast<float>(sum) * scales[column];
            }
        }
    });
    if (!gives_sums) write_output(op, pointers, results.data());
}

void code_range(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    constexpr float last_code = std::numeric_limits<std::uint8_t>::max();
    float low = 0;
    float high = 0;
    bool is_finite = true;
    for (std::int64_t i = 0; i < op.inputs[0].inner_size(); ++i) {
        const float value = element_of(op, pointers, 0, i);
        is_finite = is_finite && std::isfinite(value);
        low = std::min(low, value);
        high = std::max(high, value);
    }
    is_finite = is_finite && std::isfinite(high - low);
    const float step = (high - low) / last_code;
    const float scale = step == 0 ? 1 : step;
    store_float(op.output.type, pointers.output, op.output.offset, is_finite ? scale : NAN);
    store_float(op.output.type, pointers.output, op.output.offset + op.output.inner_stride(),
                is_finite ? std::nearbyint(std::min(std::fabs(low) / scale, last_code)) : 0);
}

const Registered<Fallback> products(OpKind::integer_convolution, {.run = integer_convolution});
const Registered<Fallback> ranges(OpKind::code_range, {.run = code_range});

}  // namespace
}  // namespace keel::cpu::quantised_fallback
