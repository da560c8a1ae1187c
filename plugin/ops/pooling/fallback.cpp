#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/fallback.hpp"
#include "backends/cpu/scalar_ops.hpp"

namespace keel::cpu::pooling_fallback {
namespace {

/// The window of one output pixel, for its first channel.
struct Window {
    Shape offsets;  ///< of the taps that read the image
    Shape indices;  ///< of the same taps
    double count = 1;
};

/// The taps of a window at `start` that lie before `bound`.
std::int64_t taps_before(const WindowAxis& axis, std::int64_t start, std::int64_t bound) {
    return std::min(ceil_div(std::max<std::int64_t>(bound - start, 0), axis.dilation), axis.taps);
}

Window window_of(const KernelDesc& op, std::int64_t pixel) {
    const auto& index_strides = op.pooling().index_strides;
    const TensorView& image = op.inputs[0];
    Window window{{image.offset}, {0}};
    for (std::size_t i = image_axes; i-- > 0;) {
        const WindowAxis& axis = op.window().axes[i];
        const std::int64_t size = image.sizes[i + 1];
        const std::int64_t start = pixel % op.output.sizes[i + 1] * axis.stride - axis.pad_begin;
        const std::int64_t first = taps_before(axis, start, 0);
        const std::int64_t end = taps_before(axis, start, size);
        const bool counts_pads = op.pooling().pooling == Pooling::mean_with_pads;
        Window wider{.count = window.count * static_cast<double>(counts_pads ? axis.taps : end - first)};
        for (std::int64_t tap = first; tap < end; ++tap) {
            const std::int64_t at = start + tap * axis.dilation;
            for (const std::int64_t offset : window.offsets)
                wider.offsets.push_back(offset + at * image.strides[i + 1]);
            for (const std::int64_t index : window.indices) wider.indices.push_back(index + at * index_strides[i + 1]);
        }
        window = std::move(wider);
        pixel /= op.output.sizes[i + 1];
    }
    for (std::int64_t& offset : window.offsets) offset += pixel * image.strides[0];
    for (std::int64_t& index : window.indices) index += pixel * index_strides[0];
    return window;
}

void pool(const KernelDesc& op, const Pointers& pointers, const Window& window, std::int64_t channel,
          std::int64_t place) {
    const ElementType type = op.inputs[0].type;
    const std::int64_t start = channel * op.inputs[0].inner_stride();
    const auto real = [&](std::int64_t offset) { return load_double(type, pointers.inputs[0], start + offset); };
    const auto integer = [&](std::int64_t offset) { return load_integer(type, pointers.inputs[0], start + offset); };
    const Shape& offsets = window.offsets;
    const PoolingParams& params = op.pooling();
    if (params.pooling == Pooling::mean || params.pooling == Pooling::mean_with_pads) {
        double sum = 0;
        for (const std::int64_t offset : offsets) sum += real(offset);
        return store_result(op, pointers, place, sum / std::max(window.count, 1.0));
    }
    const double lowest =
        type == ElementType::f64 ? std::numeric_limits<double>::lowest() : std::numeric_limits<float>::lowest();
    const auto best = std::ranges::max_element(offsets, [&](std::int64_t a, std::int64_t b) {
        if (is_integer(type)) return apply_to_integers(ScalarOp::less, type, integer(a), integer(b)) != 0;
        return !std::isnan(real(a)) && (real(a) < real(b) || std::isnan(real(b)));
    });
    if (params.pooling == Pooling::index_of_maximum) {
        store_integer(
            op.output.type, pointers.output, place,
            offsets.empty() ? 0 : window.indices[best - offsets.begin()] + channel * params.index_strides.back());
    } else if (is_integer(type)) {
        store_integer(type, pointers.output, place, offsets.empty() ? double_to_integer(type, lowest) : integer(*best));
    } else {
        store_result(op, pointers, place, offsets.empty() ? lowest : real(*best));
    }
}

void pooling(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    for_each_index(op.output.block_count(1), op.output.inner_size() * 32, [&](std::int64_t pixel) {
        const Window window = window_of(op, pixel);
        const std::int64_t start = op.output.block_offset(pixel, 1);
        for (std::int64_t channel = 0; channel < op.output.inner_size(); ++channel)
            pool(op, pointers, window, channel, start + channel * op.output.inner_stride());
    });
}

const Registered<Fallback> registered(OpKind::pooling, {.run = pooling, .run_in_f64 = pooling});

}  // namespace
}  // namespace keel::cpu::pooling_fallback
