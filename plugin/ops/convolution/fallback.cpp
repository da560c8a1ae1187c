#include "ops/convolution/fallback.hpp"

#include <algorithm>
#include <cmath>

#include "backends/cpu/packing.hpp"

namespace keel::cpu {
namespace {

/// Rounds as `src` says. Where that is quantised, the groups lie along rows of `length`.
void narrow(std::span<float> values, std::int64_t length, const Arithmetic& arithmetic, Stages stages) {
    for (std::int64_t first = 0; first < std::ssize(values); first += length)
        convert_source(values.subspan(first, length), arithmetic, stages);
}

std::vector<float> load_rows(const TensorView& view, const std::byte* data) {
    std::vector<float> values(view.count());
    for (std::int64_t row = 0; row * view.inner_size() < std::ssize(values); ++row)
        load_row(view, data, row, values.data() + row * view.inner_size());
    return values;
}

float dot(const float* patch, const float* filter, std::int64_t depth, Precision accumulator, Stages stages) {
    float sum = 0;
    for (std::int64_t k = 0; k < depth; ++k) {
        sum = accumulator == Precision::f32 ? sum + patch[k] * filter[k]
                                            : stages.accumulate(accumulator, sum, std::fma(patch[k], filter[k], sum));
    }
    return sum;
}

void convolution(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    const Arithmetic arithmetic = float_arithmetic(op);
    const WindowParams& window = op.window();
    const std::int64_t columns = op.output.inner_size();
    const std::int64_t channels = op.inputs[0].inner_size() / window.groups;
    const std::int64_t depth = window.taps() * channels;
    std::vector<float> image = load_rows(op.inputs[0], pointers.inputs[0]);
    std::vector<float> filters = filters_by_column(op, pointers);
    if (!op.left_is_constant()) narrow(image, op.inputs[0].inner_size(), arithmetic, pointers.stages);
    if (!op.has_weights() && !op.right_is_constant()) narrow(filters, depth, arithmetic, pointers.stages);

    std::vector<float> results(op.output.count());
    for_each_index(op.output.block_count(1), columns * depth, [&](std::int64_t pixel) {
        std::vector<float> patches(window.groups * depth);
        for (std::int64_t tap = 0; depth != 0 && tap < window.taps(); ++tap) {
            const auto source = source_pixel(op, pixel, tap);
            for (std::int64_t group = 0; source && group < window.groups; ++group) {
                std::copy_n(image.begin() + (*source * window.groups + group) * channels, channels,
                            patches.begin() + group * depth + tap * channels);
            }
        }
        for (std::int64_t column = 0; column < columns; ++column) {
            const float* patch = patches.data() + column / (columns / window.groups) * depth;
            results[pixel * columns + column] =
                dot(patch, filters.data() + column * depth, depth, arithmetic.types.acc, pointers.stages);
        }
    });
    write_output(op, pointers, results.data());
}

void convolution_in_f64(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    require_unfused(op);
    const TensorView& image = op.inputs[0];
    const TensorView& filters = op.inputs[1];
    const std::int64_t columns = op.output.inner_size();
    const std::int64_t channels = image.inner_size() / op.window().groups;
    for_each_index(op.output.count(), filters.sizes[0] * 16, [&](std::int64_t index) {
        const std::int64_t first_channel = index % columns / (columns / op.window().groups) * channels;
        const std::int64_t filter = filters.offset + index % columns * filters.strides[1];
        double sum = 0;
        for (std::int64_t tap = 0; channels != 0 && tap < op.window().taps(); ++tap) {
            const auto source = source_pixel(op, index / columns, tap);
            if (!source) continue;
            const std::int64_t start = image.block_offset(*source, 1) + first_channel * image.inner_stride();
            for (std::int64_t channel = 0; channel < channels; ++channel) {
                sum += load_double(image.type, pointers.inputs[0], start + channel * image.inner_stride()) *
                       load_double(filters.type, pointers.inputs[1],
                                   filter + (tap * channels + channel) * filters.strides[0]);
            }
        }
        store_result(op, pointers, op.output.block_offset(index, 0), sum);
    });
}

const Registered<Fallback> registered(OpKind::convolution, {.run = convolution, .run_in_f64 = convolution_in_f64});

}  // namespace

std::optional<std::int64_t> source_pixel(const KernelDesc& op, std::int64_t pixel, std::int64_t tap) {
    const WindowParams& window = op.window();
    std::int64_t source = 0;
    std::int64_t step = 1;
    for (std::size_t i = image_axes; i-- > 0;) {
        const WindowAxis& axis = window.axes[i];
        const std::int64_t size = op.inputs[0].sizes[i + 1];
        const std::int64_t place = pixel % op.output.sizes[i + 1];
        const std::int64_t shift = tap % axis.taps * axis.dilation - axis.pad_begin;
        if (window.is_transposed && (place - shift) % axis.stride != 0) return std::nullopt;
        const std::int64_t at = window.is_transposed ? (place - shift) / axis.stride : place * axis.stride + shift;
        if (at < 0 || at >= size) return std::nullopt;
        source += at * step;
        step *= size;
        pixel /= op.output.sizes[i + 1];
        tap /= axis.taps;
    }
    return source + pixel * step;
}

std::vector<float> filters_by_column(const KernelDesc& op, const Pointers& pointers) {
    if (!op.has_weights()) return load_rows(op.inputs[1].with_last_axes_swapped(), pointers.inputs[1]);
    const PackedWeights packed(op.weights, pointers.weights);
    std::vector<float> filters(op.weights.columns * op.weights.depth);
    for (std::int64_t column = 0; column < op.weights.columns; ++column)
        packed.decode_column(column, filters.data() + column * op.weights.depth, 1);
    return filters;
}

}  // namespace keel::cpu
