// Interpolate and AdaptiveAvgPool. Every filter is separable, so each axis is a step of its own.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/doubles.hpp"
#include "base/errors.hpp"
#include "frontends/openvino/layer.hpp"
#include "ops/resample/resample_taps.hpp"

namespace keel {
namespace {

// This keeps the product of two sizes exact in a double.
constexpr std::int64_t longest_axis = std::int64_t{1} << 24;
// OpenVINO adds a slack to a scale, so that 3 * 0.333333 gives 1. On a long axis that must not add elements.
constexpr double scale_slack = 1e-6;
constexpr double largest_size_slack = 0.01;
// A multiple of this, such as 2.5, is taken as exact.
constexpr float finest_exact_scale = 0x1p-10F;
constexpr std::int64_t no_input = -1;
constexpr int first_opset = 4;
constexpr int opset_with_one_target = 11;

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
            const auto [from, to, scale] = stage.sizes;
            if (std::max(from, to) > longest_axis)
                refuse("axis {} has more than {} elements", stage.axis, longest_axis);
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
        std::ranges::stable_sort(all, {}, [](const Stage& stage) { return stage.sizes.scale.value(); });
        outputs[0].tensor = inputs[0].tensor;
        for (const Stage& stage : all) {
            const auto [from, to, scale] = stage.sizes;
            const bool changes = from != to || from != inputs[0].shape()[stage.axis] || scale.value() != 1;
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

/// The value whose name is at the same place in `names`.
template <typename Enum>
Enum read_choice(const Layer& layer, const std::string& attribute, const std::vector<std::string>& names) {
    return static_cast<Enum>(std::ranges::find(names, layer.choice(attribute, names)) - names.begin());
}

Sampling read_sampling(const Layer& layer) {
    Sampling sampling{
        .filter = read_choice<Filter>(
            layer, "mode", {"nearest", "linear", "linear_onnx", "cubic", "bilinear_pillow", "bicubic_pillow"}),
        .coordinates = read_choice<Coordinates>(
            layer, "coordinate_transformation_mode",
            {"half_pixel", "pytorch_half_pixel", "asymmetric", "tf_half_pixel_for_nn", "align_corners"}),
        .nearest = read_choice<Nearest>(layer, "nearest_mode",
                                        {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple"}),
        .antialias = layer.flag("antialias", false)};
    if (layer.attributes.contains("cube_coeff")) sampling.cube_coefficient = layer.real("cube_coeff");
    return sampling;
}

class Interpolate : public Resampling {
public:
    explicit Interpolate(const Layer& layer)
        : sampling_(read_sampling(layer)),
          by_scales_(layer.choice("shape_calculation_mode", {"sizes", "scales"}) == "scales"),
          target_input_(by_scales_ && layer.opset < opset_with_one_target ? 2 : 1),
          axes_input_(layer.opset < opset_with_one_target ? 3 : 2),
          pads_begin_(read_pads(layer, "pads_begin")),
          pads_end_(read_pads(layer, "pads_end")) {
        const std::size_t count = layer.input_types.size();
        if (count < axes_input_ || count > axes_input_ + 1)
            refuse("it has {} inputs, and takes {} or {}", count, axes_input_, axes_input_ + 1);
        if (!is_float(layer.input_types[0]) &&
            (sampling_.filter != Filter::nearest || !pads_begin_.empty() || !pads_end_.empty()))
            refuse("Keel interpolates {} only in mode nearest, and with no pads", to_string(layer.input_types[0]));
        by_scales_ ? layer.require_float(target_input_) : layer.require_integer(target_input_);
        layer.require_integer(axes_input_);
    }

    bool reads_on_host(std::size_t input) const override { return input == target_input_ || input == axes_input_; }

private:
    /// Without the zeros at its end.
    static Shape read_pads(const Layer& layer, const std::string& name) {
        Shape pads = layer.integers(name);
        for (const std::int64_t pad : pads) {
            if (pad < 0 || pad > longest_axis)
                refuse("attribute {} holds {}, which is not from 0 to {}", name, pad, longest_axis);
        }
        while (!pads.empty() && pads.back() == 0) pads.pop_back();
        return pads;
    }

    static void set_scale(ResampledAxis& axis, float scale) {
        if (!(scale > 0) || std::isinf(scale)) refuse("a scale is {}, and must be above 0 and finite", scale);
        axis.scale = {.outputs = scale, .is_rounded = std::fmod(scale, finest_exact_scale) != 0};
        if (axis.from == dynamic_dim) return;
        const auto from = static_cast<double>(axis.from);
        const double slack = std::min(from * scale_slack, largest_size_slack);
        axis.to = double_to_integer(ElementType::i64, from * scale + slack);
        if (axis.from > 0 && static_cast<float>(static_cast<double>(axis.to) / from) == scale) set_size(axis, axis.to);
    }

    /// A stage that only pads, for each axis.
    std::vector<Stage> padding_stages(const Shape& shape) const {
        if (std::max(pads_begin_.size(), pads_end_.size()) > shape.size())
            refuse("it pads more axes than shape {} has", shape_text(shape));
        std::vector<Stage> all;
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
            const std::int64_t begin = axis < pads_begin_.size() ? pads_begin_[axis] : 0;
            const std::int64_t end = axis < pads_end_.size() ? pads_end_[axis] : 0;
            const std::int64_t size = shape[axis] == dynamic_dim ? dynamic_dim : shape[axis] + begin + end;
            all.push_back({axis, {size, size}, begin});
        }
        return all;
    }

    std::vector<Stage> stages(const Values& inputs) const override {
        std::vector<Stage> all = padding_stages(inputs[0].shape());
        Shape axes(all.size());
        std::iota(axes.begin(), axes.end(), 0);
        if (inputs.size() > axes_input_) axes = inputs[axes_input_].integers();
        if (normalise_axes(axes, all.size()).size() != axes.size()) refuse("axes {} repeat", shape_text(axes));

        const Value& target = inputs[target_input_];
        if (target.has_data() && target.tensor.view.count() != std::ssize(axes))
            refuse("it has {} {} for {} axes", target.tensor.view.count(), by_scales_ ? "scales" : "sizes",
                   axes.size());
        for (std::size_t i = 0; i < axes.size(); ++i) {
            Stage& stage = all[normalise_axis(axes[i], all.size())];
            stage.sampling = sampling_;
            stage.sizes.to = dynamic_dim;
            if (!target.has_data()) continue;
            by_scales_ ? set_scale(stage.sizes, target.tensor.floats()[i])
                       : set_size(stage.sizes, target.integers()[i]);
        }
        if (std::ranges::none_of(all, [](const Stage& stage) { return stage.sizes.scale.value() < 1; })) {
            for (Stage& stage : all) stage.sampling.antialias = false;
        }
        return all;
    }

    Sampling sampling_;
    bool by_scales_;
    std::size_t target_input_;
    std::size_t axes_input_;
    Shape pads_begin_;
    Shape pads_end_;
};

class AdaptiveAvgPool : public Resampling {
public:
    explicit AdaptiveAvgPool(const Layer& layer) {
        layer.require_float(0);
        layer.require_integer(1);
    }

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

void add_resample_rules(LayerRules& rules) {
    rules["Interpolate"] = rule_for<Interpolate>(2, 4);
    rules["Interpolate"].oldest_opset = first_opset;
    rules["AdaptiveAvgPool"] = rule_for<AdaptiveAvgPool>(2, 2);
}

}  // namespace keel
