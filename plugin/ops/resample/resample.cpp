#include "ops/resample/resample.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/doubles.hpp"
#include "base/errors.hpp"

namespace keel {
namespace {

// OpenVINO adds a slack to a scale, so that 3 * 0.333333 gives 1. On a long axis that must not add elements.
constexpr double scale_slack = 1e-6;
constexpr double largest_size_slack = 0.01;
// A multiple of this, such as 2.5, is taken as exact.
constexpr float finest_exact_scale = 0x1p-10F;
constexpr std::int64_t no_input = -1;

struct Stage {
    std::size_t axis = 0;
    ResampledAxis sizes;
    std::int64_t pad_begin = 0;
    Sampling sampling;
};

/// Indices and weights, both [outputs, taps].
std::pair<TensorRef, TensorRef> make_tables(const Stage& stage, ElementType weight_type) {
    std::vector<Taps> all;
    std::int64_t most = 1;
    for (std::int64_t output = 0; output < stage.sizes.to; ++output)
        most = std::max<std::int64_t>(most, std::ssize(all.emplace_back(taps_of(stage.sampling, stage.sizes, output))));
    const Shape shape = {stage.sizes.to, most};
    Shape indices(element_count(shape), no_input);
    const TensorRef weights = TensorRef::on_host(weight_type, shape);
    for (std::int64_t output = 0; output < stage.sizes.to; ++output) {
        std::int64_t at = output * most;
        for (const Tap& tap : all[output]) {
            store_double(weight_type, weights.writable(), at, tap.weight);
            indices[at++] = tap.index - stage.pad_begin;
        }
    }
    return {TensorRef::from_integers(ElementType::i32, shape, indices), weights};
}

/// The axes from the outermost in memory to the innermost.
Shape memory_order(const TensorView& view) {
    Shape order(view.rank());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](std::int64_t axis) { return std::abs(view.strides[axis]); });
    return order;
}

/// Channels that fill no whole vectors are a segmentation's classes, or colours, and leave the model as planes.
/// Those are cheaper to make before the image grows.
bool is_better_in_planes(const TensorView& input, const Shape& output) {
    constexpr std::int64_t vector = 8;
    constexpr std::int64_t least_growth = 4;
    return input.rank() >= 3 && input.strides[1] == 1 && !input.is_dense() && input.sizes[1] % vector != 0 &&
           element_count(output) >= least_growth * input.count();
}

/// The output keeps the layout of the input.
TensorRef run_stage(Lowering& lowering, const TensorRef& input, const Stage& stage) {
    const Shape order = memory_order(input.view);
    const auto axis = static_cast<std::size_t>(inverse_order(order)[stage.axis]);
    TensorView data = input.view.permuted(order);
    const IndexedAxis along = {data.sizes[axis], data.strides[axis]};
    data.sizes[axis] = stage.sizes.to;
    data.strides[axis] = 0;

    const auto spread = [&](const TensorRef& table) {
        TensorView view{table.view.type, data.sizes, Shape(data.rank())};
        view.strides[axis] = table.view.strides[0];
        view.sizes.push_back(table.view.sizes[1]);
        view.strides.push_back(1);
        return table.viewed(view);
    };
    const auto [indices, weights] = make_tables(stage, data.type == ElementType::f64 ? data.type : ElementType::f32);
    const TensorRef output = lowering.allocate(storage_type(data.type), data.sizes);
    if (is_float(data.type)) {
        lowering.emit({.params = ResampleParams{.axis = along}}, {input.viewed(data), spread(indices), spread(weights)},
                      output);
    } else {
        lowering.emit({.params = GatherParams{.axis = along}},
                      {input.viewed(data), indices.viewed(spread(indices).view.without_axis(data.rank()))}, output);
    }
    return output.viewed(output.view.permuted(inverse_order(order)));
}

class Resampling : public Operation {
public:
    /// What lies between two stages is not rounded.
    bool rounds_output() const override { return false; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        Shape shape = inputs[0].shape();
        for (const Stage& stage : stages(inputs)) {
            const std::int64_t from = stage.sizes.from;
            const std::int64_t to = stage.sizes.to;
            if (std::max(from, to) > longest_resampled_axis)
                refuse("axis {} has more than {} elements", stage.axis, longest_resampled_axis);
            if (from == 0 && to > 0) refuse("axis {} is empty, and cannot give {} elements", stage.axis, to);
            shape[stage.axis] = to;
        }
        return {shape};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        if (element_count(outputs[0].shape()) == 0) {
            outputs[0].tensor = lowering.allocate_for(outputs[0]);
            return;
        }
        std::vector<Stage> all = stages(inputs);
        // Of equal stages the outer one goes last, where it has whole lines to fill its vectors.
        std::ranges::reverse(all);
        std::ranges::stable_sort(all, {}, [](const Stage& stage) { return stage.sizes.scale.value(); });
        outputs[0].tensor = inputs[0].tensor;
        if (is_better_in_planes(inputs[0].tensor.view, outputs[0].shape())) {
            outputs[0].tensor = lowering.allocate_for(inputs[0]);
            lowering.copy(inputs[0].tensor, outputs[0].tensor);
        }
        for (const Stage& stage : all) {
            const auto [from, to, scale, start, end] = stage.sizes;
            const bool changes =
                from != to || from != inputs[0].shape()[stage.axis] || scale.value() != 1 || start != 0 || end != 1;
            if (changes) outputs[0].tensor = run_stage(lowering, outputs[0].tensor, stage);
        }
    }

protected:
    /// Before a request, their sizes may be dynamic.
    virtual std::vector<Stage> stages(const Values& inputs) const = 0;

    static void set_size(ResampledAxis& axis, std::int64_t size) {
        if (size < 0) refuse("an output size is {}", size);
        axis.to = size;
        if (axis.from > 0) axis.scale = {static_cast<double>(size), static_cast<double>(axis.from)};
    }
};

class Interpolate : public Resampling {
public:
    explicit Interpolate(InterpolateAttributes params) : params_(std::move(params)) {}

    bool reads_on_host(std::size_t input) const override {
        return input == params_.target_input || input >= params_.axes_input;
    }

private:
    static void set_scale(ResampledAxis& axis, float scale) {
        if (!(scale > 0) || std::isinf(scale)) refuse("a scale is {}, and must be above 0 and finite", scale);
        axis.scale = {.outputs = scale, .is_rounded = std::fmod(scale, finest_exact_scale) != 0};
        if (axis.from == dynamic_dim) return;
        const auto from = static_cast<double>(axis.from);
        const double slack = std::min(from * scale_slack, largest_size_slack);
        axis.to = double_to_integer(ElementType::i64, from * scale + slack);
        if (axis.from > 0 && static_cast<float>(static_cast<double>(axis.to) / from) == scale) set_size(axis, axis.to);
    }

    void keep_aspect(std::vector<Stage>& all, const Shape& axes) const {
        std::vector<Scale> scales;
        for (const std::int64_t axis : axes) scales.push_back(all[axis].sizes.scale);
        const auto [least, most] = std::ranges::minmax(scales, {}, &Scale::value);
        const bool is_known =
            std::ranges::none_of(axes, [&](std::int64_t axis) { return all[axis].sizes.from == dynamic_dim; });
        for (const std::int64_t axis : axes) {
            ResampledAxis& sizes = all[axis].sizes;
            sizes.scale = params_.aspect == Aspect::not_larger ? least : most;
            sizes.to = is_known ? double_to_integer(ElementType::i64,
                                                    sizes.scale.value() * static_cast<double>(sizes.from) + 0.5)
                                : dynamic_dim;
        }
    }

    static void set_region(std::vector<Stage>& all, const Shape& axes, const TensorRef& region) {
        if (region.view.count() != 2 * std::ssize(axes))
            refuse("its region has {} numbers for {} axes", region.view.count(), axes.size());
        const std::vector<float> bounds = region.floats();
        for (std::size_t i = 0; i < axes.size(); ++i) {
            ResampledAxis& sizes = all[normalise_axis(axes[i], all.size())].sizes;
            sizes.region_start = bounds[i];
            sizes.region_end = bounds[axes.size() + i];
        }
    }

    /// A stage that only pads, for each axis.
    std::vector<Stage> padding_stages(const Shape& shape) const {
        if (std::max(params_.pads_begin.size(), params_.pads_end.size()) > shape.size())
            refuse("it pads more axes than shape {} has", shape_text(shape));
        std::vector<Stage> all;
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
            const std::int64_t begin = axis < params_.pads_begin.size() ? params_.pads_begin[axis] : 0;
            const std::int64_t end = axis < params_.pads_end.size() ? params_.pads_end[axis] : 0;
            const std::int64_t size = shape[axis] == dynamic_dim ? dynamic_dim : shape[axis] + begin + end;
            all.push_back({axis, {size, size}, begin});
        }
        return all;
    }

    std::vector<Stage> stages(const Values& inputs) const override {
        std::vector<Stage> all = padding_stages(inputs[0].shape());
        Shape axes(all.size());
        std::iota(axes.begin(), axes.end(), 0);
        if (inputs.size() > params_.axes_input) axes = inputs[params_.axes_input].integers();
        if (normalise_axes(axes, all.size()).size() != axes.size()) refuse("axes {} repeat", shape_text(axes));

        const Value& target = inputs[params_.target_input];
        if (target.has_data() && target.tensor.view.count() != std::ssize(axes))
            refuse("it has {} {} for {} axes", target.tensor.view.count(), params_.by_scales ? "scales" : "sizes",
                   axes.size());
        for (std::size_t i = 0; i < axes.size(); ++i) {
            Stage& stage = all[normalise_axis(axes[i], all.size())];
            stage.sampling = params_.sampling;
            stage.sizes.to = dynamic_dim;
            if (!target.has_data()) continue;
            params_.by_scales ? set_scale(stage.sizes, target.tensor.floats()[i])
                              : set_size(stage.sizes, target.integers()[i]);
        }
        if (params_.aspect != Aspect::stretch && !params_.by_scales && target.has_data() && !axes.empty())
            keep_aspect(all, normalise_axes(axes, all.size()));
        if (params_.sampling.coordinates == Coordinates::region && inputs.back().has_data())
            set_region(all, axes, inputs.back().tensor);
        if (std::ranges::none_of(all, [](const Stage& stage) { return stage.sizes.scale.value() < 1; })) {
            for (Stage& stage : all) stage.sampling.antialias = false;
        }
        return all;
    }

    InterpolateAttributes params_;
};

class AdaptiveAvgPool : public Resampling {
public:
    bool reads_on_host(std::size_t input) const override { return input == 1; }

private:
    std::vector<Stage> stages(const Values& inputs) const override {
        const Shape& shape = inputs[0].shape();
        const Shape sizes = inputs[1].has_data() ? inputs[1].integers() : Shape{};
        if (shape.size() < 3 || (inputs[1].has_data() && sizes.size() + 2 != shape.size()))
            refuse("sizes {} do not fit the spatial axes of shape {}", shape_text(sizes), shape_text(shape));
        std::vector<Stage> all;
        for (std::size_t axis = 2; axis < shape.size(); ++axis) {
            all.push_back({.axis = axis, .sizes = {shape[axis], dynamic_dim}, .sampling = {Filter::area}});
            if (!sizes.empty()) set_size(all.back().sizes, sizes[axis - 2]);
        }
        return all;
    }
};

}  // namespace

OperationPtr make_interpolate(InterpolateAttributes params) {
    return std::make_shared<Interpolate>(std::move(params));
}

OperationPtr make_adaptive_mean_pool() {
    return std::make_shared<AdaptiveAvgPool>();
}

}  // namespace keel
