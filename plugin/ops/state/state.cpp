#include "ops/state/state.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "ops/steps.hpp"

namespace keel {
namespace {

constexpr std::size_t cached_axis = 2;

/// Stores K and V from place `first` on. `tables` are the cos and sin that rotate K.
void write_cache(Lowering& lowering, const CacheSpace& space, std::int64_t first, const TensorRef& keys,
                 const TensorRef& values, Pairing pairing, const std::vector<TensorRef>& tables) {
    const auto place_of = [&](const TensorRef& part, const TensorRef& source) {
        TensorView view = part.view.sliced(cached_axis, first, source.view.sizes[cached_axis]);
        view.sizes[0] = source.view.sizes[0];
        return part.viewed(view.with_new_axis(0));
    };
    TensorRef output = place_of(space.keys, keys);
    std::vector<TensorRef> sources = {keys};
    if (keys.view.sizes == values.view.sizes && keys.view.type == values.view.type) {
        sources.push_back(values);
        output.view.sizes[0] = 2;
        output.view.strides[0] = space.values.view.offset - space.keys.view.offset;
    } else {
        lowering.emit({.params = RopeParams{}}, {values}, place_of(space.values, values));
    }
    for (const TensorRef& table : tables) sources.push_back(table.viewed(table.view.broadcast_to(keys.view.sizes)));
    lowering.emit({.params = RopeParams{.pairing = pairing}}, sources, output);
}

}  // namespace

Shape empty_shape(const std::optional<Shape>& declared) {
    Shape shape = declared.value_or(Shape{0});
    std::ranges::replace(shape, dynamic_dim, 0);
    return shape;
}

std::vector<Shape> ReadValue::output_shapes(const Values& inputs) const {
    // The passes rely on the declared shape.
    if (inputs.size() > 1 && inputs[1].known_shape && declared_ && !shapes_agree(inputs[1].shape(), *declared_))
        refuse("its input has shape {}, and its variable {}", shape_text(inputs[1].shape()), shape_text(*declared_));
    if (!inputs[0].is_absent) return {inputs[0].shape()};
    return {inputs.size() > 1 ? inputs[1].shape() : empty_shape(declared_)};
}

void ReadValue::lower(Lowering& /*lowering*/, const Values& inputs, Values& outputs) const {
    if (!inputs[0].is_absent || inputs.size() > 1) {
        outputs[0].tensor = inputs[inputs[0].is_absent ? 1 : 0].tensor;
        return;
    }
    const TensorRef zero = TensorRef::on_host(storage_type(outputs[0].type), {});
    outputs[0].tensor = zero.viewed(zero.view.broadcast_to(outputs[0].shape()));
}

void Assign::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    lowering.assign(variable, outputs[0].tensor = inputs[0].tensor);
}

Shape CacheAppend::new_keys_shape(const Values& inputs) const {
    if (pairing == Pairing::none) return inputs[2].shape();
    return broadcast_shapes(inputs[2].shape(),
                            broadcast_shapes(inputs[inputs.size() - 2].shape(), inputs.back().shape()));
}

std::vector<Shape> CacheAppend::output_shapes(const Values& inputs) const {
    std::vector<Shape> shapes;
    for (std::size_t part = 0; part < 2; ++part) {
        const Shape& past = inputs[part].shape();
        Shape& shape = shapes.emplace_back(part == 0 ? new_keys_shape(inputs) : inputs[3].shape());
        const std::int64_t batch = has_beams_ ? element_count(inputs[beams_input].shape()) : past[0];
        const bool is_empty = past[cached_axis] == 0;
        if (shape[0] != batch && (has_beams_ || !is_empty))
            refuse("the input has a batch of {}, and {} has {}", shape[0], has_beams_ ? "beam_idx" : "the KV cache",
                   batch);
        if (!is_empty && (shape[1] != past[1] || shape[3] != past[3]))
            refuse("the KV cache has shape {}, and cannot take {}", shape_text(past), shape_text(shape));
        shape[cached_axis] += past[cached_axis];
    }
    if (!std::equal(shapes[0].begin(), shapes[0].end() - 1, shapes[1].begin()))
        refuse("K would have shape {}, and V {}", shape_text(shapes[0]), shape_text(shapes[1]));
    shapes.push_back({shapes[0][0], shapes[0][cached_axis]});
    return shapes;
}

void CacheAppend::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const TensorRef keys = broadcast(inputs[2].tensor, new_keys_shape(inputs));
    const CacheSpace space =
        lowering.extend({cache_, inputs[0].shape(), keys.view.sizes, inputs[3].shape(),
                         has_beams_ ? std::optional(inputs[beams_input].integers()) : std::nullopt});
    const std::int64_t past = inputs[0].shape()[cached_axis];
    if (!space.holds_past && past > 0)
        write_cache(lowering, space, 0, inputs[0].tensor, inputs[1].tensor, Pairing::none, {});
    std::vector<TensorRef> tables;
    if (pairing != Pairing::none) tables = {inputs[inputs.size() - 2].tensor, inputs.back().tensor};
    write_cache(lowering, space, past, keys, inputs[3].tensor, pairing, tables);
    outputs[0].tensor = space.keys;
    outputs[1].tensor = space.values;
    outputs[2].tensor = space.key_rows;
    outputs[2].is_absent = !space.key_rows.storage;
}

}  // namespace keel
