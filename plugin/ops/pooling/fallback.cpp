#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/fallback.hpp"
#include "backends/cpu/scalar_ops.hpp"

namespace keel::cpu {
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

class Pooler {
public:
    Pooler(const KernelDesc& op, const Pointers& pointers) : op_(op), pointers_(pointers), type_(op.inputs[0].type) {}

    void write_pixel(std::int64_t pixel) const {
        Window window = window_of(op_, pixel);
        const std::int64_t start = op_.output.block_offset(pixel, 1);
        for (std::int64_t channel = 0; channel < op_.output.inner_size(); ++channel) {
            write(window, channel, start + channel * op_.output.inner_stride());
            for (std::int64_t& offset : window.offsets) offset += op_.inputs[0].inner_stride();
        }
    }

private:
    double real(std::int64_t offset) const { return load_double(type_, pointers_.inputs[0], offset); }
    std::int64_t integer(std::int64_t offset) const { return load_integer(type_, pointers_.inputs[0], offset); }

    bool is_below(std::int64_t first, std::int64_t second) const {
        if (is_integer(type_)) return apply_to_integers(ScalarOp::less, type_, integer(first), integer(second)) != 0;
        return !std::isnan(real(first)) && (real(first) < real(second) || std::isnan(real(second)));
    }

    void write(const Window& window, std::int64_t channel, std::int64_t place) const {
        const Shape& offsets = window.offsets;
        const Pooling pooling = op_.pooling().pooling;
        if (pooling == Pooling::mean || pooling == Pooling::mean_with_pads) {
            double sum = 0;
            for (const std::int64_t offset : offsets) sum += real(offset);
            return store_result(op_, pointers_, place, sum / std::max(window.count, 1.0));
        }
        const double lowest =
            type_ == ElementType::f64 ? std::numeric_limits<double>::lowest() : std::numeric_limits<float>::lowest();
        const auto best = std::ranges::max_element(offsets, [&](auto a, auto b) { return is_below(a, b); });
        if (pooling == Pooling::index_of_maximum) {
            const std::int64_t along_channels = channel * op_.pooling().index_strides.back();
            store_integer(op_.output.type, pointers_.output, place,
                          offsets.empty() ? 0 : window.indices[best - offsets.begin()] + along_channels);
        } else if (is_integer(type_)) {
            store_integer(type_, pointers_.output, place,
                          offsets.empty() ? double_to_integer(type_, lowest) : integer(*best));
        } else {
            store_result(op_, pointers_, place, offsets.empty() ? lowest : real(*best));
        }
    }

    const KernelDesc& op_;
    const Pointers& pointers_;
    ElementType type_;
};

void pooling(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    const Pooler pooler(op, pointers);
    for_each_index(op.output.block_count(1), op.output.inner_size() * 32,
                   [&](std::int64_t pixel) { pooler.write_pixel(pixel); });
}

const Registered<Fallback> registered(OpKind::pooling, {.run = pooling, .run_in_f64 = pooling});

}  // namespace
}  // namespace keel::cpu
