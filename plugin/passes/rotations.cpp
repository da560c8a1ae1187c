// Attention rotates Q as it reads it, and a cache write rotates K.
#include <utility>

#include "ops/alias/aliases.hpp"
#include "ops/attention/attention.hpp"
#include "ops/rope/rope.hpp"
#include "ops/state/state.hpp"
#include "passes/passes.hpp"
#include "passes/patterns.hpp"

namespace keel {
namespace {

/// An Alias of a Rope's result, with its last axis cut into the Rope's rows. Nothing, if it takes a part of a row.
std::optional<TensorView> in_whole_rows(const Graph& graph, const Node& rope, TensorView view) {
    const Shape& shape = graph.values[rope.outputs[0]].shape();
    const std::int64_t length = shape.back();
    const auto is_whole = [&](std::int64_t elements) { return elements % length == 0; };
    const auto has_shape = [&](ValueId input) { return graph.values[input].known_shape == shape; };
    if (view.inner_stride() != 1 || !is_whole(view.inner_size()) || !is_whole(view.offset) ||
        !std::all_of(view.strides.begin(), view.strides.end() - 1, is_whole) ||
        !std::ranges::all_of(rope.inputs, has_shape))
        return std::nullopt;
    view.sizes.back() /= length;
    view.strides.back() = length;
    view.sizes.push_back(length);
    view.strides.push_back(1);
    return view;
}

bool splits_blocks(ElementType type, const TensorView& rows) {
    return is_block(type) && rows.inner_size() % block_format(type).length != 0;
}

/// Where only this input reads a Rope, the node reads x in its place, and cos and sin as its last inputs.
/// An Alias between the two moves to the Rope's inputs. Only a StoreRows takes several heads for a row.
Pairing take_in_rotation(Graph& graph, const Readers& readers, NodeId id, std::size_t input) {
    const ValueId value = graph.nodes[id].inputs[input];
    const auto* alias = graph.producer(value).as<Alias>();
    const ValueId rotated = alias != nullptr ? graph.producer(value).inputs[0] : value;
    const auto* rope = graph.producer(rotated).as<Rope>();
    if (rope == nullptr || rope->start || readers[value].size() != 1 || readers[rotated].size() != 1 ||
        std::ranges::count(graph.nodes[id].inputs, value) != 1 ||
        graph.producer(rotated).uses_fallback != graph.nodes[id].uses_fallback)
        return Pairing::none;

    std::vector<ValueId> operands = graph.producer(rotated).inputs;
    if (alias != nullptr) {
        auto view = in_whole_rows(graph, graph.producer(rotated), alias->view);
        const auto* store = graph.nodes[id].as<StoreRows>();
        if (!view || (store != nullptr ? splits_blocks(store->place.type, *view) : view->inner_size(1) != 1))
            return Pairing::none;
        if (store == nullptr) view = alias->view;
        for (ValueId& operand : operands) {
            view->type = graph.values[operand].type;
            Node moved = graph.producer(value);
            moved.operation = std::make_shared<Alias>(*view);
            moved.inputs = {std::exchange(operand, graph.values.size())};
            moved.outputs.clear();
            graph.add(std::move(moved), {{view->type, view->sizes}});
        }
    }
    Node& node = graph.nodes[id];
    node.absorb_origins(graph.producer(rotated));
    node.inputs[input] = operands[0];
    node.inputs.insert(node.inputs.end(), {operands[1], operands[2]});
    return rope->pairing;
}

}  // namespace

void fuse_rotations(Graph& graph) {
    const Readers readers = element_readers(graph);
    for (NodeId id = 0, count = graph.nodes.size(); id < count; ++id) {
        if (graph.nodes[id].as<CacheAppend>() != nullptr) {
            const Pairing pairing = take_in_rotation(graph, readers, id, 2);
            edit<CacheAppend>(graph.nodes[id]).pairing = pairing;
        } else if (graph.nodes[id].as<StoreRows>() != nullptr) {
            const Pairing pairing = take_in_rotation(graph, readers, id, 1);
            edit<StoreRows>(graph.nodes[id]).pairing = pairing;
        } else if (const auto* plain = graph.nodes[id].as<Attention>(); plain != nullptr && !plain->regroups[0]) {
            const Pairing pairing = take_in_rotation(graph, readers, id, 0);
            if (pairing == Pairing::none) continue;
            auto& attention = edit<Attention>(graph.nodes[id]);
            attention.pairing = pairing;
            attention.roles.insert(attention.roles.end(), {Attention::Role::cos, Attention::Role::sin});
        }
    }
    graph.sort_nodes();
    graph.remove_unused_nodes();
}

}  // namespace keel
