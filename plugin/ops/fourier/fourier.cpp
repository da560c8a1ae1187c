#include "ops/fourier/fourier.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/errors.hpp"
#include "base/limits.hpp"
#include "ops/fourier/transform.hpp"
#include "ops/steps.hpp"

namespace keel {
namespace {

void require_parts(const Shape& shape, bool may_be_real) {
    if (shape.size() >= 2 && (shape.back() == dynamic_dim || shape.back() == 2 || (may_be_real && shape.back() == 1)))
        return;
    refuse("its data has shape {}, and must have an axis of {} parts after the signal's", shape_text(shape),
           may_be_real ? "1 or 2" : "2");
}

std::int64_t bins_of(std::int64_t length) {
    return length == dynamic_dim ? dynamic_dim : length / 2 + 1;
}

/// Dynamic until it is known.
std::int64_t positive(const Value& value, std::string_view name) {
    if (!value.has_data()) return dynamic_dim;
    if (value.integer() < 1 || value.integer() > limits::table_length)
        refuse("its {} is {}, and must be from 1 to {}", name, value.integer(), limits::table_length);
    return value.integer();
}

/// Inputs 1 to 3 of both transforms in frames.
struct Framing {
    Framing(const Values& inputs, bool pads_window)
        : size(positive(inputs[2], "frame size")), step(positive(inputs[3], "frame step")) {
        const Shape& window = inputs[1].shape();
        if (window.size() != 1) refuse("its window has shape {}, and must have one axis", shape_text(window));
        if (size != dynamic_dim && (pads_window ? window[0] > size : !common_size(window[0], size)))
            refuse("a window of {} does not fit frames of {}", window[0], size);
    }

    bool is_known() const { return size != dynamic_dim && step != dynamic_dim; }

    TensorRef padded(Lowering& lowering, const TensorRef& window) const {
        const ElementType type = storage_type(window.view.type);
        const std::int64_t length = window.view.sizes[0];
        if (length == size && window.view.type == type) return window;
        TensorRef whole = lowering.allocate(type, {size});
        lowering.copy(filled(type, {size}, 0), whole);
        lowering.copy(window, whole.viewed(whole.view.sliced(0, (size - length) / 2, length)));
        return whole;
    }

    /// Frames [B, count, size] become [B, at least the signal's length]. Each step of the signal is a sum over one
    /// piece of each frame that covers it. Those lie on a diagonal, and frames of zeros at both ends keep it whole.
    TensorRef overlapped(Lowering& lowering, const TensorRef& frames) const {
        const std::int64_t batch = frames.view.sizes[0], count = frames.view.sizes[1], pieces = ceil_div(size, step);
        if (count < pieces) return overlapped_by_frame(lowering, frames);
        const TensorRef all = lowering.allocate(frames.view.type, {batch, count + 2 * (pieces - 1), pieces * step});
        lowering.copy(filled(all.view.type, all.view.sizes, 0), all);
        lowering.copy(frames, all.viewed(all.view.sliced(1, pieces - 1, count).sliced(2, 0, size)));
        const Shape& strides = all.view.strides;
        const TensorView diagonals{all.view.type,
                                   {batch, count + pieces - 1, step, pieces},
                                   {strides[0], strides[1], 1, step - strides[1]},
                                   (pieces - 1) * strides[1]};
        return lowering.reshape(reduce_along(lowering, Reduction::sum, all.viewed(diagonals), {3}),
                                {batch, (count + pieces - 1) * step});
    }

    /// Where the frames are few, those zeros would far outnumber them. So each lies in its place in a row of its own.
    TensorRef overlapped_by_frame(Lowering& lowering, const TensorRef& frames) const {
        const std::int64_t batch = frames.view.sizes[0], count = frames.view.sizes[1],
                           length = (count - 1) * step + size;
        const TensorRef all = lowering.allocate(frames.view.type, {batch, count, length});
        TensorView staggered = all.view.sliced(2, 0, size);
        staggered.strides[1] = length + step;
        lowering.copy(filled(all.view.type, all.view.sizes, 0), all);
        lowering.copy(frames, all.viewed(staggered));
        return lowering.reshape(reduce_along(lowering, Reduction::sum, all, {1}), {batch, length});
    }

    std::int64_t size;
    std::int64_t step;
};

}  // namespace

Shape Dft::signal_sizes(const Value& data) const {
    if (takes_real() && !attributes_.always_has_parts) return data.shape();
    require_parts(data.shape(), attributes_.always_has_parts);
    if (takes_real() && data.shape().back() == 2)
        refuse("a one-sided spectrum needs a real signal, and its data is complex");
    return sizes_between(data.shape(), 0, data.rank() - 1);
}

std::vector<Dft::Axis> Dft::axes_of(const Values& inputs) const {
    const Shape sizes = signal_sizes(inputs[0]);
    const Shape given = inputs[1].integers();
    const bool has_lengths = inputs.size() > 2;
    const Shape lengths = has_lengths && inputs[2].has_data() ? inputs[2].integers() : Shape(given.size(), -1);
    if (given.empty() || lengths.size() != given.size())
        refuse("it has {} axes and {} lengths, and needs one or more of each, and as many", given.size(),
               lengths.size());
    std::vector<Axis> axes;
    for (std::size_t i = 0; i < given.size(); ++i) {
        const std::size_t place = normalise_axis(given[i], sizes.size() + (attributes_.always_has_parts ? 1 : 0));
        if (place == sizes.size()) refuse("axis {} is that of the real and imaginary parts", given[i]);
        if (std::ranges::count(axes, place, &Axis::place) != 0) refuse("axes {} repeat", shape_text(given));
        const bool is_last = i + 1 == given.size();
        if ((has_lengths && !inputs[2].has_data()) || (lengths[i] == -1 && sizes[place] == dynamic_dim)) {
            axes.push_back({place, dynamic_dim, dynamic_dim});
            continue;
        }
        const std::int64_t length = lengths[i] != -1          ? lengths[i]
                                    : is_last && gives_real() ? 2 * (sizes[place] - 1)
                                                              : sizes[place];
        if (length < 1) refuse("the transform along axis {} has length {}, and must have 1 or more", given[i], length);
        axes.push_back({place, length, is_last && takes_real() ? bins_of(length) : length});
    }
    return axes;
}

std::vector<Shape> Dft::output_shapes(const Values& inputs) const {
    Shape shape = signal_sizes(inputs[0]);
    if (!inputs[1].has_data()) std::ranges::fill(shape, dynamic_dim);
    for (const Axis& axis : inputs[1].has_data() ? axes_of(inputs) : std::vector<Axis>())
        shape[axis.place] = axis.results;
    if (!gives_real() || attributes_.always_has_parts) shape.push_back(gives_real() ? 1 : 2);
    return {shape};
}

void Dft::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    if (element_count(inputs[0].shape()) == 0) {
        outputs[0].tensor = filled(outputs[0].type, outputs[0].shape(), 0);
        return;
    }
    std::vector<Axis> axes = axes_of(inputs);
    const std::size_t one_sided = axes.back().place;
    // The one-sided axis is the first that a real signal meets, and the last before one comes out.
    if (takes_real()) std::ranges::reverse(axes);
    TensorRef data = inputs[0].tensor;
    if (takes_real() && !attributes_.always_has_parts) data.view = data.view.with_new_axis(data.view.rank());
    const std::int64_t parts = std::ssize(data.view.sizes) - 1;
    for (const auto& [place, length, results] : axes) {
        const bool ends_real = gives_real() && place == one_sided;
        const Shape order = AxesLast(data.view.sizes, {static_cast<std::int64_t>(place), parts}).order;
        data = transformed(lowering, data.viewed(data.view.permuted(order)),
                           {.params = {.is_inverse = attributes_.is_inverse, .mirrors = ends_real},
                            .length = length,
                            .results = results,
                            .gives_real = ends_real,
                            .scale = attributes_.is_inverse ? 1 / static_cast<double>(length) : 1});
        data.view = data.view.permuted(inverse_order(order));
    }
    if (gives_real() && !attributes_.always_has_parts) data.view = data.view.without_axis(data.view.rank() - 1);
    outputs[0].tensor = data;
}

std::vector<Shape> Stft::output_shapes(const Values& inputs) const {
    Shape shape = inputs[0].shape();
    if (attributes_.has_parts) {
        require_parts(shape, true);
        shape.pop_back();
    }
    if (shape.empty()) refuse("its signal has no axis");
    const Framing framing(inputs, attributes_.pads_window);
    const bool is_known = framing.is_known() && shape.back() != dynamic_dim;
    if (is_known && shape.back() < framing.size)
        refuse("a signal of {} is shorter than a frame of {}", shape.back(), framing.size);
    shape.back() = is_known ? (shape.back() - framing.size) / framing.step + 1 : dynamic_dim;
    shape.insert(shape.end() - (attributes_.bins_first ? 1 : 0),
                 attributes_.is_one_sided ? bins_of(framing.size) : framing.size);
    shape.push_back(2);
    return {shape};
}

void Stft::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const Framing framing(inputs, attributes_.pads_window);
    TensorView view = inputs[0].tensor.view;
    if (!attributes_.has_parts) view = view.with_new_axis(view.rank());
    const std::size_t frames = view.rank() - 2;
    view = view.with_new_axis(frames);
    view.sizes[frames] = (std::exchange(view.sizes[frames + 1], framing.size) - framing.size) / framing.step + 1;
    view.strides[frames] = framing.step * view.strides[frames + 1];
    TensorRef& output = outputs[0].tensor =
        transformed(lowering, inputs[0].tensor.viewed(view),
                    {.length = framing.size,
                     .results = attributes_.is_one_sided ? bins_of(framing.size) : framing.size,
                     .window = framing.padded(lowering, inputs[1].tensor)});
    if (!attributes_.bins_first) return;
    for (Shape* axes : {&output.view.sizes, &output.view.strides}) std::swap((*axes)[frames], (*axes)[frames + 1]);
}

std::vector<Shape> InverseStft::output_shapes(const Values& inputs) const {
    const Shape& data = inputs[0].shape();
    const Framing framing(inputs, true);
    if (data.size() < 3 ||
        !shapes_agree(sizes_between(data, data.size() - 3, data.size()), {bins_of(framing.size), dynamic_dim, 2}) ||
        data.end()[-2] == 0) {
        refuse("its data has shape {}, and must end with {}, for one frame or more", shape_text(data),
               shape_text({bins_of(framing.size), dynamic_dim, 2}));
    }
    std::int64_t length = dynamic_dim;
    if (inputs.size() > 4) {
        length = positive(inputs[4], "signal length");
    } else if (framing.is_known() && data.end()[-2] != dynamic_dim) {
        length = element_count({data.end()[-2] - 1, framing.step}) + (is_centred_ ? framing.size % 2 : framing.size);
    }
    return {joined({sizes_between(data, 0, data.size() - 3), {length}})};
}

void InverseStft::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    using enum ScalarOp;
    const Framing framing(inputs, true);
    const TensorView& data = inputs[0].tensor.view;
    const std::int64_t batch = data.block_count(3), count = data.inner_size(1);
    const TensorRef spectra = lowering.reshape(inputs[0].tensor, {batch, data.inner_size(2), count, 2});
    const auto size = static_cast<double>(framing.size);
    TensorRef frames = transformed(lowering, spectra.viewed(spectra.view.permuted({0, 2, 1, 3})),
                                   {.params = {.is_inverse = true, .mirrors = true},
                                    .length = framing.size,
                                    .results = framing.size,
                                    .gives_real = true,
                                    .scale = 1 / (is_normalised_ ? std::sqrt(size) : size)});
    frames.view = frames.view.without_axis(3);
    const TensorRef window = framing.padded(lowering, inputs[1].tensor);
    const std::vector<TensorRef> sums = {
        framing.overlapped(lowering, compute(lowering, multiply, frames, window)),
        framing.overlapped(lowering, broadcast(compute(lowering, multiply, window, window), {1, count, framing.size}))};
    Expression share = operands_for(sums);
    const int zero = add_literal(share, window.view.type, 0);
    share.apply(select, {share.apply(equal, {1, zero}, ElementType::boolean), zero, share.apply(divide, {0, 1})});
    const TensorRef signal = compute(lowering, share, sums);

    const std::int64_t start = is_centred_ ? framing.size / 2 : 0;
    const std::int64_t length = outputs[0].shape().back();
    const std::int64_t held = std::min(length, signal.view.sizes[1] - start);
    TensorRef output = signal.viewed(signal.view.sliced(1, start, held));
    if (held < length) {
        const TensorRef longer = lowering.allocate(signal.view.type, {batch, length});
        lowering.copy(filled(signal.view.type, {batch, length}, 0), longer);
        lowering.copy(output, longer.viewed(longer.view.sliced(1, 0, held)));
        output = longer;
    }
    outputs[0].tensor = lowering.reshape(output, outputs[0].shape());
}

}  // namespace keel
