#include "ops/rearrange/patches.hpp"

#include <algorithm>
#include <functional>

#include "base/errors.hpp"
#include "base/limits.hpp"
#include "ops/pad/pad.hpp"
#include "ops/rearrange/rearrangement.hpp"
#include "ops/slice/slices.hpp"

namespace keel {
namespace {

Value list_of(const Shape& numbers) {
    const Shape shape = {std::ssize(numbers)};
    return {ElementType::i64, shape, TensorRef::from_integers(ElementType::i64, shape, numbers)};
}

TensorRef padded_with_zeros(Lowering& lowering, const Value& input, const Shape& before, const Shape& after) {
    const Pad pad(PadMode::constant);
    const Values inputs = {input, list_of(before), list_of(after)};
    Values outputs = {{input.type, pad.output_shapes(inputs)[0]}};
    pad.lower(lowering, inputs, outputs);
    return outputs[0].tensor;
}

class BatchBlocks : public Regrouping {
public:
    explicit BatchBlocks(bool to_space) : to_space_(to_space) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        Shape shape = inputs[0].shape();
        if (shape.size() < 2) refuse("shape {} has no axis of space", shape_text(shape));
        if (!std::all_of(inputs.begin() + 1, inputs.end(), std::mem_fn(&Value::has_data)))
            return {Shape(shape.size(), dynamic_dim)};
        const Shape block = per_axis(inputs, block_input, 1);
        const Shape before = per_axis(inputs, before_input, 0);
        const Shape after = per_axis(inputs, after_input, 0);
        shape[0] = (to_space_ ? divided : multiplied)(shape[0], element_count(block));
        for (std::size_t axis = 1; axis < shape.size(); ++axis) {
            if (shape[axis] == dynamic_dim) continue;
            const std::int64_t margins = before[axis] + after[axis];
            shape[axis] = to_space_ ? multiplied(shape[axis], block[axis]) - margins
                                    : divided(shape[axis] + margins, block[axis]);
            if (shape[axis] < 0) refuse("its crops are {} more than axis {} has", -shape[axis], axis);
        }
        return {shape};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const Shape block = inputs[block_input].integers();
        const Shape before = inputs[before_input].integers();
        const Shape& batched = to_space_ ? inputs[0].shape() : outputs[0].shape();
        const std::int64_t spaces = std::ssize(batched) - 1;

        // The parts of the batched tensor, and the order in which the wide one has them.
        Shape wide = {(to_space_ ? outputs[0].shape() : inputs[0].shape())[0]};
        const Shape parts =
            joined({sizes_between(block, 1, block.size()), wide, sizes_between(batched, 1, batched.size())});
        Shape order = {spaces};
        for (std::int64_t space = 0; space < spaces; ++space) {
            order.insert(order.end(), {spaces + 1 + space, space});
            wide.push_back(batched[space + 1] * block[space + 1]);
        }
        if (!to_space_) {
            const TensorRef padded = padded_with_zeros(lowering, inputs[0], before, inputs[after_input].integers());
            const Shape wide_parts = TensorView::dense(inputs[0].type, parts).permuted(order).sizes;
            outputs[0].tensor = regroup(lowering, padded, wide_parts, inverse_order(order), batched);
            return;
        }
        TensorRef& cropped = outputs[0].tensor = regroup(lowering, inputs[0].tensor, parts, order, wide);
        for (std::size_t axis = 1; axis < wide.size(); ++axis)
            cropped.view = cropped.view.sliced(axis, before[axis], outputs[0].shape()[axis]);
    }

private:
    enum : std::size_t { block_input = 1, before_input, after_input };

    /// The batch has `least`.
    static Shape per_axis(const Values& inputs, std::size_t input, std::int64_t least) {
        Shape list = inputs[input].integers();
        if (list.size() != inputs[0].rank() || list[0] != least || std::ranges::min(list) < least ||
            std::ranges::max(list) > limits::table_length) {
            refuse(
                "input {} is {}, and must have one number for each axis of shape {}: first {}, and then from {} to {}",
                input, shape_text(list), shape_text(inputs[0].shape()), least, least, limits::table_length);
        }
        return list;
    }

    bool to_space_;
};

class ImagePatches : public Operation {
public:
    ImagePatches(WindowAttributes window, Shape taps) : window_(std::move(window)), taps_(std::move(taps)) {}

    bool only_moves_data() const override { return true; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        Shape shape = inputs[0].shape();
        window_.require_image(shape);
        if (shape[1] != dynamic_dim) shape[1] = element_count(joined({taps_, {shape[1]}}));
        for (std::size_t axis = 0; axis < taps_.size(); ++axis) {
            std::int64_t& size = shape[axis + 2];
            const bool has_no_room =
                !window_.pads_itself() && size != dynamic_dim && size < window_.stated(axis, taps_[axis]).span();
            size = has_no_room ? 0 : window_.output_size(axis, taps_[axis], size);
        }
        return {shape};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const Shape& shape = outputs[0].shape();
        if (element_count(shape) == 0) {
            outputs[0].tensor = lowering.allocate_for(outputs[0]);
            return;
        }
        std::vector<WindowAxis> axes;
        Shape before(2);
        Shape after(2);
        for (std::size_t axis = 0; axis < taps_.size(); ++axis) {
            axes.push_back(window_.over(axis, taps_[axis], inputs[0].shape()[axis + 2]));
            before.push_back(axes.back().pad_begin);
            after.push_back(axes.back().pad_end);
        }
        const TensorRef image = padded_with_zeros(lowering, inputs[0], before, after);

        // A view [B, taps..., C, places...], in which the windows overlap.
        TensorView patches = image.view;
        for (std::size_t axis = 0; axis < axes.size(); ++axis)
            patches = patches.sliced(axis + 2, 0, shape[axis + 2], axes[axis].stride);
        for (std::size_t axis = 0; axis < axes.size(); ++axis) {
            patches = patches.with_new_axis(axis + 1);
            patches.sizes[axis + 1] = axes[axis].taps;
            patches.strides[axis + 1] = axes[axis].dilation * image.view.strides[axis + 2];
        }
        outputs[0].tensor = lowering.reshape(image.viewed(patches), shape);
    }

private:
    WindowAttributes window_;
    Shape taps_;
};

class PatchesToImage : public Operation {
public:
    explicit PatchesToImage(WindowAttributes window) : window_(std::move(window)) {}

    bool reads_on_host(std::size_t input) const override { return input > 0; }
    bool rounds_output() const override { return false; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const Shape& given = inputs[0].shape();
        if (given.size() != 2 && given.size() != 3)
            refuse("its patches have shape {}, and need rank 2 or 3", shape_text(given));
        const Shape batch = sizes_between(given, 0, given.size() - 2);
        if (!inputs[1].has_data() || !inputs[2].has_data())
            return {joined({batch, Shape(1 + window_.rank(), dynamic_dim)})};
        const std::int64_t places = element_count(places_of(inputs));
        const std::int64_t taps = element_count(inputs[2].integers());
        const std::int64_t depth = given.end()[-2];
        if (!common_size(given.back(), places) || (depth != dynamic_dim && depth % taps != 0)) {
            refuse("shape {} is not that of {} patches with {} elements in each channel", shape_text(given), places,
                   taps);
        }
        return {joined({batch, {depth == dynamic_dim ? depth : depth / taps}, inputs[1].integers()})};
    }

    /// One axis at a time, each pixel gathers its terms and sums them.
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const Shape& shape = outputs[0].shape();
        if (element_count(shape) == 0 || inputs[0].tensor.view.count() == 0) {
            outputs[0].tensor = filled(outputs[0].type, shape, 0);
            return;
        }
        const Shape sizes = inputs[1].integers();
        const Shape taps = inputs[2].integers();
        const Shape places = places_of(inputs);
        TensorRef sums = inputs[0].tensor;
        for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
            const std::int64_t done = element_count(sizes_between(shape, 0, shape.size() - sizes.size() + axis));
            const std::int64_t later_taps = element_count(sizes_between(taps, axis + 1, taps.size()));
            const std::int64_t later_places = element_count(sizes_between(places, axis + 1, places.size()));
            const std::int64_t later = later_taps * later_places;
            sums = lowering.reshape(sums, {done, taps[axis], later_taps, places[axis], later_places});
            const Shape joined_shape = {done, taps[axis] * places[axis], later};
            sums = lowering.reshape(sums.viewed(sums.view.permuted({0, 1, 3, 2, 4})), joined_shape);
            sums = padded_with_zeros(lowering, {inputs[0].type, joined_shape, sums}, {0, 0, 0}, {0, 1, 0});
            const Shape terms = terms_of(window_.stated(axis, taps[axis]), sizes[axis], places[axis]);
            const Shape by_pixel = {done, sizes[axis], std::ssize(terms) / sizes[axis], later};
            sums =
                reduce_along(lowering, Reduction::sum, lowering.reshape(take(lowering, sums, 1, terms), by_pixel), {2});
        }
        outputs[0].tensor = lowering.reshape(sums, shape);
    }

private:
    /// How many patches lie along each axis.
    Shape places_of(const Values& inputs) const {
        const Shape sizes = inputs[1].integers();
        const Shape taps = inputs[2].integers();
        if (sizes.size() != window_.rank() || taps.size() != window_.rank()) {
            refuse("its image has sizes {} and its patches {}, and each needs {}", shape_text(sizes), shape_text(taps),
                   window_.rank());
        }
        element_count(sizes);
        Shape places;
        for (std::size_t axis = 0; axis < sizes.size(); ++axis)
            places.push_back(window_.output_size(axis, window_.stated(axis, taps[axis]).taps, sizes[axis]));
        return places;
    }

    /// As many for each pixel, each as tap * places + place. The zero after those makes up the number.
    static Shape terms_of(const WindowAxis& window, std::int64_t size, std::int64_t places) {
        const std::int64_t most = std::min(window.taps, ceil_div(window.span(), window.stride));
        limits::check_table_length(element_count({size, most}));
        limits::check_table_length(window.taps * places);
        Shape terms(size * most, window.taps * places);
        Shape found(size);
        for (std::int64_t term = 0; term < window.taps * places; ++term) {
            const std::int64_t pixel =
                term % places * window.stride + term / places * window.dilation - window.pad_begin;
            if (pixel >= 0 && pixel < size) terms[pixel * most + found[pixel]++] = term;
        }
        return terms;
    }

    WindowAttributes window_;
};

class SliceScatter : public Operation {
public:
    bool reads_on_host(std::size_t input) const override { return input > 1; }
    bool only_moves_data() const override { return true; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        if (inputs[1].known_shape && std::all_of(inputs.begin() + 2, inputs.end(), std::mem_fn(&Value::has_data))) {
            const Shape slice = Slice().output_shapes(without_updates(inputs))[0];
            if (!shapes_agree(slice, inputs[1].shape()))
                refuse("its slice has shape {}, and its updates {}", shape_text(slice), shape_text(inputs[1].shape()));
        }
        return {inputs[0].shape()};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const TensorRef output = outputs[0].tensor = lowering.allocate_for(outputs[0]);
        lowering.copy(inputs[0].tensor, output);
        lowering.copy(inputs[1].tensor, output.viewed(Slice().parts(output.view, without_updates(inputs))[0]));
    }

private:
    static Values without_updates(Values inputs) {
        inputs.erase(inputs.begin() + 1);
        return inputs;
    }
};

}  // namespace

OperationPtr make_batch_blocks(bool to_space) {
    return std::make_shared<BatchBlocks>(to_space);
}

OperationPtr make_image_patches(WindowAttributes window, Shape taps) {
    return std::make_shared<ImagePatches>(std::move(window), std::move(taps));
}

OperationPtr make_patches_to_image(WindowAttributes window) {
    return std::make_shared<PatchesToImage>(std::move(window));
}

OperationPtr make_slice_scatter() {
    return std::make_shared<SliceScatter>();
}

}  // namespace keel
