// The ops that pad, roll or resample a tensor's axes, or cut an image into windows.
#include <algorithm>
#include <cstdlib>

#include "frontends/ggml/compose.hpp"
#include "frontends/ggml/rules.hpp"
#include "ops/resample/resample.hpp"

namespace keel::ggml {
namespace {

constexpr int scale_mode_mask = 0xFF;

/// A value that may be only a view of the first source, which a later node can overwrite, is copied.
void define_moved(Builder& builder, const ggml_tensor* node, ValueId value) {
    if (value == builder.read(node->src[0])) return define_copy(builder, node, value);
    define_result(builder, node, value);
}

/// The first source, where each axis repeats for ever and starts `shifts` later.
void define_wrapped(Builder& builder, const ggml_tensor* node, const Shape& shifts) {
    ValueId value = builder.read(node->src[0]);
    for (std::size_t axis = shifts.size(); axis-- > 0;) {
        const std::int64_t size = shape_of(node->src[0])[axis];
        value = rearranged(builder, value, axis, shape_of(node)[axis],
                           [&](std::int64_t i) { return ((i - shifts[axis]) % size + size) % size; });
    }
    define_moved(builder, node, value);
}

void translate_roll(Builder& builder, const ggml_tensor* node) {
    const auto& shifts = node->op_params;
    define_wrapped(builder, node, {shifts[3], shifts[2], shifts[1], shifts[0]});
}

/// The parameters are the pads before and after each axis, and whether they wrap around.
void translate_pad(Builder& builder, const ggml_tensor* node) {
    const auto pads = [&](std::size_t side) {
        const auto all = std::span(node->op_params).subspan(side);
        return Shape{all[6], all[4], all[2], all[0]};
    };
    if (node->op_params[8] != 0) return define_wrapped(builder, node, pads(0));
    const ValueId value = padded(builder, builder.read(node->src[0]), pads(0), pads(1));
    const bool adds_zeros = std::ranges::max(node->op_params) > 0;
    adds_zeros ? define_result(builder, node, value) : define_copy(builder, node, value);
}

void translate_reflection(Builder& builder, const ggml_tensor* node) {
    const std::int64_t last = node->src[0]->ne[0] - 1;
    const auto mirrored = [&](std::int64_t i) { return last - std::abs(last - std::abs(i - node->op_params[0])); };
    define_moved(builder, node, rearranged(builder, builder.read(node->src[0]), 3, node->ne[0], mirrored));
}

/// In f32, as ggml has it: an exact quotient would choose another pixel at some sizes.
ValueId nearest_along(Builder& builder, ValueId value, std::size_t axis, std::int64_t to, bool aligns_corners) {
    const std::int64_t from = builder.shape(value)[axis];
    const std::int64_t fewer = aligns_corners && from > 1 && to > 1 ? 1 : 0;
    const float scale = static_cast<float>(to - fewer) / static_cast<float>(from - fewer);
    return rearranged(builder, value, axis, to, [&](std::int64_t i) {
        return std::min(static_cast<std::int64_t>(static_cast<float>(i) / scale), from - 1);
    });
}

/// A filter acts on the last two axes. The other two take the nearest slice.
void translate_upscale(Builder& builder, const ggml_tensor* node) {
    const int flags = node->op_params[0];
    const int mode = flags & scale_mode_mask;
    const bool aligns_corners = (flags & GGML_SCALE_FLAG_ALIGN_CORNERS) != 0;
    const Shape shape = shape_of(node);
    ValueId value = builder.read(node->src[0]);
    if (mode == GGML_SCALE_MODE_NEAREST) {
        for (const std::size_t axis : {3, 2}) value = nearest_along(builder, value, axis, shape[axis], aligns_corners);
    } else if (node->ne[0] != node->src[0]->ne[0] || node->ne[1] != node->src[0]->ne[1]) {
        const Filter linear = (flags & GGML_SCALE_FLAG_ANTIALIAS) != 0 ? Filter::bilinear_pillow : Filter::linear_onnx;
        const Sampling sampling = {
            .filter = mode == GGML_SCALE_MODE_BICUBIC ? Filter::cubic : linear,
            .coordinates = aligns_corners ? Coordinates::align_corners : Coordinates::half_pixel};
        value = builder.add(make_interpolate({.sampling = sampling}),
                            {value, builder.integers({shape[2], shape[3]}), builder.integers({2, 3})});
    }
    for (const std::size_t axis : {1, 0}) value = nearest_along(builder, value, axis, shape[axis], false);
    define_moved(builder, node, value);
}

/// Swaps the two middle axes of [A, B, C, D, channels].
ValueId with_windows_swapped(Builder& builder, ValueId value, const Shape& shape) {
    return builder.alias(value, TensorView::dense(builder.type(value), shape).permuted({0, 2, 1, 3, 4}));
}

/// From an image [H, W, C] to its windows [count, side, side, C], in rows. Those at the edges end in zeros.
void translate_partition(Builder& builder, const ggml_tensor* node) {
    const Shape image = shape_of(node->src[0]);
    const std::int64_t side = node->op_params[2];
    const std::int64_t down = ceil_div(image[1], side);
    const std::int64_t across = ceil_div(image[2], side);
    const ValueId whole =
        padded(builder, builder.read(node->src[0]), Shape(4), {0, down * side - image[1], across * side - image[2], 0});
    define_copy(builder, node, with_windows_swapped(builder, whole, {down, side, across, side, image[3]}));
}

void translate_joining(Builder& builder, const ggml_tensor* node) {
    const Shape image = shape_of(node);
    const std::int64_t side = node->op_params[0];
    const std::int64_t down = ceil_div(image[1], side);
    const std::int64_t across = ceil_div(image[2], side);
    const ValueId whole =
        with_windows_swapped(builder, builder.read(node->src[0]), {down, across, side, side, image[3]});
    const TensorView rows = TensorView::dense(builder.type(whole), {down * side, across * side, image[3]});
    define_copy(builder, node, builder.alias(whole, rows.sliced(0, 0, image[1]).sliced(1, 0, image[2])));
}

bool has_elements(const ggml_tensor* node) {
    return has_only_floats(node) && element_count(shape_of(node->src[0])) > 0;
}

bool accepts_pad(const ggml_tensor* node) {
    return node->op_params[8] == 0 ? has_only_floats(node) : node->op_params[8] == 1 && has_elements(node);
}

bool accepts_reflection(const ggml_tensor* node) {
    const auto fits = [&](std::int64_t pad) { return pad >= 0 && pad < node->src[0]->ne[0]; };
    return has_only_floats(node) && fits(node->op_params[0]) && fits(node->op_params[1]);
}

bool accepts_upscale(const ggml_tensor* node) {
    const int flags = node->op_params[0];
    const int mode = flags & ~GGML_SCALE_FLAG_ALIGN_CORNERS;
    const bool is_known = mode == GGML_SCALE_MODE_NEAREST || mode == GGML_SCALE_MODE_BILINEAR ||
                          mode == GGML_SCALE_MODE_BICUBIC ||
                          flags == (int{GGML_SCALE_MODE_BILINEAR} | int{GGML_SCALE_FLAG_ANTIALIAS});
    return has_elements(node) && is_known &&
           std::max({node->ne[0], node->ne[1], node->src[0]->ne[0], node->src[0]->ne[1]}) <= longest_resampled_axis;
}

bool are_windows_of(const ggml_tensor* windows, const ggml_tensor* image, std::int64_t side) {
    return side > 0 && image->ne[3] == 1 &&
           shape_of(windows) ==
               Shape{ceil_div(image->ne[1], side) * ceil_div(image->ne[2], side), side, side, image->ne[0]};
}

}  // namespace

void add_resizing_rules(std::vector<Rule>& rules) {
    const auto accepts_partition = [](const ggml_tensor* node) {
        return has_only_floats(node) && are_windows_of(node, node->src[0], node->op_params[2]);
    };
    const auto accepts_joining = [](const ggml_tensor* node) {
        return has_only_floats(node) && are_windows_of(node->src[0], node, node->op_params[0]);
    };
    constexpr std::string_view whole_images = "all the windows of one image";
    rules.insert(rules.end(), {
                                  KEEL_GGML_RULE(PAD, 1, 9, accepts_pad, translate_pad),
                                  KEEL_GGML_RULE(PAD_REFLECT_1D, 1, 2, accepts_reflection, translate_reflection),
                                  KEEL_GGML_RULE(ROLL, 1, 4, has_elements, translate_roll),
                                  KEEL_GGML_RULE(UPSCALE, 1, 1, accepts_upscale, translate_upscale,
                                                 "axes of at most 2^24, and no antialiasing with aligned corners"),
                                  KEEL_GGML_RULE(WIN_PART, 1, 3, accepts_partition, translate_partition, whole_images),
                                  KEEL_GGML_RULE(WIN_UNPART, 1, 1, accepts_joining, translate_joining, whole_images),
                              });
}

}  // namespace keel::ggml
