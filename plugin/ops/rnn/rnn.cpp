#include "ops/rnn/rnn.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "ops/steps.hpp"

namespace keel {
namespace {

// Kernels count the weights of a tile in 32 bits. A layer this wide would have 16 GB of them.
constexpr std::int64_t most_units = std::int64_t{1} << 16;

constexpr std::array role_names = {"data",    "weights",      "recurrent weights", "biases",
                                   "lengths", "hidden state", "cell state",        "peepholes"};

/// In the type in which the layer computes, with dense rows.
TensorRef in_rows(Lowering& lowering, const TensorRef& tensor, ElementType type) {
    if (tensor.view.type == type && tensor.view.inner_stride() == 1) return tensor;
    TensorRef copy = lowering.allocate(type, tensor.view.sizes);
    lowering.copy(tensor, copy);
    return copy;
}

/// Each row of the data times the weights of every gate, where no pass has made a MatMul of that.
TensorRef projected(Lowering& lowering, const TensorRef& data, const TensorRef& weights, std::int64_t columns) {
    const std::int64_t depth = data.view.inner_size();
    const std::int64_t rows = data.view.block_count(1);
    const TensorRef matrix = lowering.reshape(weights, {columns, depth});
    TensorRef products = lowering.allocate(storage_type(data.view.type), {rows, columns});
    lowering.emit({.params = GemmParams{}},
                  {lowering.reshape(data, {rows, depth}), matrix.viewed(matrix.view.with_last_axes_swapped())},
                  products);
    return products;
}

}  // namespace

Rnn::Rnn(const RnnParams& cell, std::int64_t hidden_size, RnnLayout arrangement, std::vector<Role> inputs)
    : params(cell), units(hidden_size), layout(arrangement), roles(std::move(inputs)) {
    if (units < 1 || units > most_units) refuse("its hidden size is {}, and must be from 1 to {}", units, most_units);
    if (!(params.clip >= 0)) refuse("its clip is {}, and cannot be negative", params.clip);
    params.has_peepholes = place_of(Role::peepholes) < roles.size();
}

std::size_t Rnn::place_of(Role role) const {
    return static_cast<std::size_t>(std::ranges::find(roles, role) - roles.begin());
}

std::vector<Shape> Rnn::output_shapes(const Values& inputs) const {
    const bool is_cell = layout == RnnLayout::one_step;
    const Shape& data = inputs[place_of(Role::data)].shape();
    if (data.size() != (is_cell ? 2 : 3))
        refuse("its data has shape {}, and must have {} axes", shape_text(data), is_cell ? 2 : 3);
    const std::int64_t directions = params.directions();
    const std::int64_t batch = data[layout == RnnLayout::steps_first ? 1 : 0];
    const Shape each = is_cell ? Shape{} : Shape{directions};
    const Shape state =
        layout == RnnLayout::steps_first ? Shape{directions, batch, units} : joined({{batch}, each, {units}});

    const auto require = [&](Role role, const Shape& shape) {
        const std::size_t place = place_of(role);
        if (place == roles.size() || !inputs[place].known_shape || shapes_agree(inputs[place].shape(), shape)) return;
        refuse("its {} must have shape {}, not {}", role_names.at(static_cast<std::size_t>(role)), shape_text(shape),
               shape_text(inputs[place].shape()));
    };
    require(Role::weights, joined({each, {params.gates() * units, data.back()}}));
    if (!is_split()) require(Role::recurrent, joined({each, {params.gates() * units, units}}));
    require(Role::biases, joined({each, {params.biases() * units}}));
    require(Role::lengths, {batch});
    require(Role::hidden, state);
    require(Role::cell, state);
    require(Role::peepholes, joined({each, {3 * units}}));

    std::vector<Shape> shapes(params.states(), state);
    if (layout == RnnLayout::steps_first) shapes.insert(shapes.begin(), {data[0], directions, batch, units});
    if (layout == RnnLayout::batch_first) shapes.insert(shapes.begin(), {batch, directions, data[1], units});
    return shapes;
}

void Rnn::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const auto has = [&](Role role) { return place_of(role) < roles.size(); };
    const auto given = [&](Role role) { return inputs[place_of(role)].tensor; };
    const ElementType type = storage_type(outputs[0].type);
    const bool steps_first = layout == RnnLayout::steps_first;
    const Shape data = given(Role::data).view.sizes;
    const std::int64_t directions = params.directions();
    const std::int64_t batch = data[steps_first ? 1 : 0];
    const std::int64_t steps = layout == RnnLayout::one_step ? 1 : data[steps_first ? 0 : 1];
    if (steps == 0 || batch == 0) {
        for (Value& output : outputs) output.tensor = filled(type, output.shape(), 0);
        return;
    }

    TensorRef products = given(Role::data);
    if (!is_split())
        products = projected(lowering, products, given(Role::weights), directions * params.gates() * units);
    products = lowering.reshape(
        products, {steps_first ? steps : batch, steps_first ? batch : steps, directions, params.gates(), units});
    products.view = products.view.permuted(steps_first ? Shape{0, 2, 1, 3, 4} : Shape{1, 2, 0, 3, 4});

    const TensorRef zeros = TensorRef::on_host(type, {units});
    const auto rows_of = [&](Role role, std::int64_t count, bool is_batch_first = false) {
        if (!has(role)) return broadcast(zeros, {directions, count, units});
        const Shape shape = is_batch_first ? Shape{count, directions, units} : Shape{directions, count, units};
        const TensorRef rows = in_rows(lowering, lowering.reshape(given(role), shape), type);
        return is_batch_first ? rows.viewed(rows.view.permuted({1, 0, 2})) : rows;
    };
    const std::vector<TensorRef> tensors = {
        products,
        is_split() ? given(Role::recurrent) : RnnTiles(*this).tiled(lowering, given(Role::recurrent)),
        rows_of(Role::biases, params.biases()),
        has(Role::lengths) ? given(Role::lengths) : filled(ElementType::i32, {batch}, static_cast<double>(steps)),
        rows_of(Role::hidden, batch, !steps_first),
        rows_of(Role::cell, batch, !steps_first),
        rows_of(Role::peepholes, 3)};

    // The directions lie side by side, as the next layer will want them.
    TensorRef states = lowering.allocate(type, {steps + params.states(), batch, directions, units});
    states.view = states.view.permuted({0, 2, 1, 3});
    lowering.emit({.params = params}, tensors, states);

    auto output = outputs.begin();
    const TensorView all = states.view.sliced(0, 0, steps);
    if (layout != RnnLayout::one_step) output++->tensor = states.viewed(steps_first ? all : all.permuted({2, 1, 0, 3}));
    for (std::int64_t place = steps; output != outputs.end(); ++output, ++place) {
        const TensorView last = states.view.sliced(0, place, 1).without_axis(0);
        output->tensor = states.viewed(steps_first                     ? last
                                       : layout == RnnLayout::one_step ? last.without_axis(0)
                                                                       : last.permuted({1, 0, 2}));
    }
}

TensorRef RnnTiles::tiled(Lowering& lowering, const TensorRef& weights) const {
    const TensorRef source = lowering.reshape(weights, {directions_, gates_, units_, units_});
    TensorRef tiles = lowering.allocate(storage_type(source.view.type), shape());
    // No lane past the last unit reaches a result, so those stay as they are.
    const auto copy = [&](std::int64_t first, std::int64_t count, std::int64_t lanes) {
        if (count == 0 || lanes == 0) return;
        const Shape& strides = source.view.strides;
        const TensorView part{source.view.type,
                              {directions_, count, units_, gates_, lanes},
                              {strides[0], rnn_tile * strides[2], strides[3], strides[1], strides[2]},
                              source.view.offset + first * rnn_tile * strides[2]};
        lowering.copy(source.viewed(part), tiles.viewed(tiles.view.sliced(1, first, count).sliced(4, 0, lanes)));
    };
    copy(0, units_ / rnn_tile, rnn_tile);
    copy(units_ / rnn_tile, 1, units_ % rnn_tile);
    return tiles;
}

}  // namespace keel
