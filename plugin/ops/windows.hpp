// What convolutions and poolings share: the attributes of a window, and images with their channels last.
#pragma once

#include "graph/operation.hpp"

namespace keel {

enum class AutoPad { none, valid, same_upper, same_lower };
enum class Rounding { floor, ceil, ceil_torch };

class WindowAttributes {
public:
    /// A front end keeps each stride, dilation and pad within this, so that its product with a size fits 64 bits.
    static constexpr std::int64_t largest_attribute = std::int64_t{1} << 20;

    /// `axes` has the strides, the dilations and the stated pads.
    WindowAttributes(AutoPad auto_pad, std::vector<WindowAxis> axes) : auto_pad_(auto_pad), axes_(std::move(axes)) {}

    std::size_t rank() const { return axes_.size(); }

    /// Refuses a shape that is not [B, C] and then the window's axes.
    void require_image(const Shape& shape) const;

    /// One axis with the pads that the model states, or none where it has `auto_pad`.
    WindowAxis stated(std::size_t axis, std::int64_t taps) const;

    /// With the pads that an input of this size gets.
    WindowAxis over(std::size_t axis, std::int64_t taps, std::int64_t size) const;

    /// Either of `taps` and `size` may be dynamic.
    std::int64_t output_size(std::size_t axis, std::int64_t taps, std::int64_t size,
                             Rounding rounding = Rounding::floor) const;

    /// Shares padding between the two ends of an axis, as `auto_pad` says.
    void share_padding(WindowAxis& axis, std::int64_t padding) const;
    bool pads_itself() const { return auto_pad_ == AutoPad::same_upper || auto_pad_ == AutoPad::same_lower; }

private:
    AutoPad auto_pad_;
    std::vector<WindowAxis> axes_;
};

/// [B, C, ...] as [B, D, H, W, C].
TensorView as_image(const TensorView& view);
inline TensorRef as_image(const TensorRef& tensor) {
    return tensor.viewed(as_image(tensor.view));
}

/// Whether a result of this shape should have its channels last, since most inputs of its rank have.
/// The next convolution then needs no transposing, and neither does the step itself.
bool keeps_channels_last(const Values& inputs, const Shape& shape);

/// A tensor [B, C, ...] whose channels are neighbours in memory.
TensorRef allocate_channels_last(Lowering& lowering, ElementType type, const Shape& shape);

}  // namespace keel
