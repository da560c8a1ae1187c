#include "graph/graph.hpp"

#include <algorithm>
#include <set>
#include <unordered_set>
#include <utility>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "base/limits.hpp"
#include "base/terminal.hpp"

namespace keel {
namespace {

class BudgetedLowering : public HostLowering {
public:
    explicit BudgetedLowering(FoldingBudget& budget) : budget_(budget) {}

    /// What a node makes beyond its outputs is paid for here.
    TensorRef allocate(ElementType type, const Shape& shape) override {
        prepaid_ -= element_count(shape);
        if (prepaid_ < 0) budget_.spend_on_result({-std::exchange(prepaid_, 0)});
        return HostLowering::allocate(type, shape);
    }

    /// Views count too, since whatever reads one walks all of it.
    void pay_ahead(const Values& inputs, const Values& outputs) {
        for (const Value& input : inputs) {
            if (input.known_shape && !input.is_absent) budget_.spend_on_operand(input.shape());
        }
        for (const Value& output : outputs) {
            if (!is_static(output.shape())) continue;
            budget_.spend_on_result(output.shape());
            prepaid_ += element_count(output.shape());
        }
    }

protected:
    void submit(KernelDesc op, const std::vector<TensorRef>& inputs, const TensorRef& output,
                const std::shared_ptr<const Weights>& weights) override {
        budget_.spend_on(op);
        HostLowering::submit(std::move(op), inputs, output, weights);
    }

private:
    FoldingBudget& budget_;
    std::int64_t prepaid_ = 0;
};

/// Gives `lower` the outputs with their types and shapes, for it to set their tensors.
template <typename Lower>
Values make_outputs(const Node& node, const Values& inputs, const Lower& lower) {
    const auto make = [&] {
        Values outputs;
        const bool has_bodies = !node.operation->bodies().empty();
        while (has_bodies && outputs.size() < node.outputs.size())
            outputs.push_back({node.operation->output_type(outputs.size(), inputs)});
        for (Shape& shape : has_bodies ? std::vector<Shape>() : node.operation->output_shapes(inputs)) {
            if (!node.operation->finds_own_shapes()) element_count(shape);
            limits::check_shape(shape);
            outputs.push_back({node.operation->output_type(outputs.size(), inputs), std::move(shape)});
        }
        if (outputs.size() != node.outputs.size())
            refuse("it has {} outputs, and makes {}", node.outputs.size(), outputs.size());
        try {
            lower(outputs);
        } catch (const std::bad_alloc&) {
            throw NoMemory("out of memory");
        }
        return outputs;
    };
    return in_context([&] { return describe(node); }, make);
}

constexpr std::int64_t longest_list = 16;

bool is_short_list(const Value& value) {
    return is_integer(value.type) && value.known_shape && value.rank() <= 1 && is_static(value.shape()) &&
           element_count(value.shape()) <= longest_list;
}

/// Sets the known sizes of a new node's output, and its elements where all are known.
void find_known_sizes(Graph& graph, const Node& node, Value& output) {
    if (!is_short_list(output)) return;
    if (!node.operation->reads_only_shapes()) {
        if (node.is_constant || !node.operation->only_moves_data() ||
            !std::ranges::all_of(node.inputs, [&](ValueId input) { return is_short_list(graph.values[input]); }))
            return;
        for (const ValueId input : node.inputs) {
            if (graph.producer(input).is_constant) graph.fold(input);
        }
    }
    const Shape& sizes = output.known_sizes = node.operation->known_sizes(gather_inputs(node, graph.values));
    if (!sizes.empty() && is_static(sizes))
        output.tensor = TensorRef::from_integers(output.type, output.shape(), sizes);
}

}  // namespace

void append_unique(std::vector<std::string>& names, const std::vector<std::string>& more) {
    std::unordered_set<std::string> listed(names.begin(), names.end());
    for (const std::string& name : more) {
        if (listed.insert(name).second) names.push_back(name);
    }
}

void Node::absorb_origins(const Node& other) {
    append_unique(origins, other.origins);
}

std::string describe(const Node& node) {
    return fmt::format("node '{}' ({})", printable(node.name), printable(node.type));
}

Values gather_inputs(const Node& node, const Values& values) {
    Values inputs;
    inputs.reserve(node.inputs.size());
    for (const ValueId input : node.inputs) inputs.push_back(values[input]);
    return inputs;
}

Values lower_node(const Node& node, const Values& inputs, Lowering& lowering) {
    return make_outputs(node, inputs, [&](Values& outputs) { node.operation->lower(lowering, inputs, outputs); });
}

Values fold_node(const Node& node, const Values& inputs, FoldingBudget& budget) {
    BudgetedLowering host(budget);
    return make_outputs(node, inputs, [&](Values& outputs) {
        host.pay_ahead(inputs, outputs);
        node.operation->lower(host, inputs, outputs);
    });
}

NodeId Graph::add(Node node, const Values& results) {
    for (const Value& result : results) {
        if (result.has_data()) folding.allow_for_constant(result.tensor.view.count());
        node.outputs.push_back(values.size());
        values.push_back(result);
        producers.push_back(nodes.size());
    }
    nodes.push_back(std::move(node));
    return nodes.size() - 1;
}

NodeId Graph::add_input(Node node, Port port) {
    if (is_weight_only(port.type)) refuse("an input cannot have type {}", to_string(port.type));
    const Value value{port.type, port.shape};
    inputs.push_back({std::move(port), values.size()});
    return add(std::move(node), {value});
}

NodeId Graph::add_constant(Node node, ElementType type, const Shape& shape, const std::byte* data,
                           std::shared_ptr<const void> owner) {
    const std::size_t bytes = bytes_for(type, element_count(shape));
    const TensorRef tensor = bytes == 0 ? TensorRef::on_host(type, shape)
                                        : TensorRef{std::make_shared<Storage>(Storage{bytes, data, std::move(owner)}),
                                                    TensorView::dense(type, shape)};
    return producers[add_constant(std::move(node), tensor)];
}

ValueId Graph::add_constant(Node node, const TensorRef& tensor) {
    node.is_constant = true;
    add(std::move(node), {{tensor.view.type, tensor.view.sizes, tensor}});
    return values.size() - 1;
}

NodeId Graph::add_inferred(Node node, std::size_t output_count) {
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
        if (node.operation->reads_on_host(i) && producer(node.inputs[i]).is_constant) fold(node.inputs[i]);
    }
    const Values known = gather_inputs(node, values);
    if (!node.operation->bodies().empty()) node.operation = node.operation->fitted_to(known, folding);
    const Operation& operation = *node.operation;
    Values results;
    for (std::size_t i = 0; i < output_count; ++i) results.push_back({operation.output_type(i, known)});
    try {
        const std::vector<Shape> shapes = operation.output_shapes(known);
        if (shapes.size() != output_count) refuse("it has {} outputs, and makes {}", output_count, shapes.size());
        for (std::size_t i = 0; i < output_count; ++i) limits::check_shape(results[i].known_shape.emplace(shapes[i]));
    } catch (const Undecided&) {
        // The rank stays open until a request comes.
        for (Value& result : results) result.known_shape.reset();
    }

    node.is_constant = !operation.writes_state() && !operation.is_random() && operation.bodies().empty() &&
                       std::ranges::all_of(node.inputs, [&](ValueId input) { return producer(input).is_constant; });
    if (operation.reads_only_shapes() && known[0].known_shape && is_static(known[0].shape())) {
        HostLowering host;
        operation.lower(host, known, results);
    } else if (results.size() == 1) {
        find_known_sizes(*this, node, results[0]);
    }
    if (results.size() == 1 && results[0].has_data()) {
        node.unfolded = std::make_shared<Node>(Node{.operation = node.operation, .inputs = node.inputs});
        node.is_constant = true;
        node.operation = nullptr;
        node.inputs.clear();
    }
    // Passes take the shape of a constant to be known.
    const bool folds_now = node.is_constant && node.operation && node.operation->finds_own_shapes();
    const NodeId id = add(std::move(node), results);
    if (folds_now) fold(nodes[id].outputs[0]);
    return id;
}

Graph Graph::with_inputs(std::vector<GraphPort> ports, const FoldingBudget& budget) const {
    Values given = values;
    for (const GraphPort& input : ports) given[input.value].known_shape = input.port.shape;
    Graph again = *this;
    again.nodes.clear();
    again.values.clear();
    again.producers.clear();
    again.folding = budget;
    again.inputs = std::move(ports);
    for (const Node& node : nodes) {
        Node copy = node;
        copy.outputs.clear();
        if (const auto unfolded = std::exchange(copy.unfolded, nullptr)) {
            copy.operation = unfolded->operation;
            copy.inputs = unfolded->inputs;
        }
        if (copy.operation) {
            in_context([&] { return describe(node); },
                       [&] { again.add_inferred(std::move(copy), node.outputs.size()); });
            continue;
        }
        Values results;
        for (const ValueId output : node.outputs) results.push_back(given[output]);
        again.add(std::move(copy), results);
    }
    for (GraphPort& output : again.outputs) output.port.shape = again.values[output.value].known_shape;
    return again;
}

void Graph::edit_nodes(const std::function<void(Node&)>& edit) {
    for (Node& node : nodes) {
        edit(node);
        if (!node.operation || node.operation->bodies().empty()) continue;
        Bodies copies;
        for (const auto& body : node.operation->bodies()) {
            Graph copy = *body;
            for (Node& inner : copy.nodes) {
                inner.stated = combine(inner.stated, node.stated);
                inner.uses_fallback = inner.uses_fallback || node.uses_fallback;
            }
            copy.edit_nodes(edit);
            copies.push_back(std::make_shared<Graph>(std::move(copy)));
        }
        node.operation = node.operation->with_bodies(copies);
    }
}

std::vector<NodeId> Graph::ancestors(ValueId value, const std::function<bool(NodeId)>& stops) const {
    std::set<NodeId> found;
    for (std::vector<ValueId> open = {value}; !open.empty();) {
        const NodeId id = producers[open.back()];
        open.pop_back();
        if (found.insert(id).second && !stops(id))
            open.insert(open.end(), nodes[id].inputs.begin(), nodes[id].inputs.end());
    }
    return {found.begin(), found.end()};
}

const TensorRef& Graph::fold(ValueId value) {
    const auto is_folded = [&](NodeId id) { return values[nodes[id].outputs[0]].has_data(); };
    if (values[value].has_data()) return values[value].tensor;
    for (const NodeId id : ancestors(value, is_folded)) {
        if (is_folded(id)) continue;
        const Values results = fold_node(nodes[id], gather_inputs(nodes[id], values), folding);
        for (std::size_t i = 0; i < results.size(); ++i) values[nodes[id].outputs[i]] = results[i];
    }
    return values[value].tensor;
}

std::optional<float> Graph::scalar(ValueId value, std::size_t rank) {
    const auto& shape = values[value].known_shape;
    if (!producer(value).is_constant || !shape || shape->size() > rank || *shape != Shape(shape->size(), 1))
        return std::nullopt;
    return fold(value).floats()[0];
}

std::vector<std::vector<NodeId>> Graph::readers() const {
    std::vector<std::vector<NodeId>> all(values.size());
    for (NodeId id = 0; id < nodes.size(); ++id) {
        if (nodes[id].removed || !nodes[id].operation) continue;
        for (const ValueId input : nodes[id].inputs) {
            if (all[input].empty() || all[input].back() != id) all[input].push_back(id);
        }
    }
    for (const GraphPort& output : outputs) all[output.value].push_back(model_output);
    return all;
}

void Graph::absorb_ancestors(Node& node, ValueId value) const {
    std::vector<std::string> names;
    std::size_t seen = 0;
    for (const NodeId id : ancestors(value, [&](NodeId) { return ++seen >= limits::listed_origins; }))
        names.insert(names.end(), nodes[id].origins.begin(), nodes[id].origins.end());
    if (names.size() > limits::listed_origins) names.erase(names.begin(), names.end() - limits::listed_origins);
    append_unique(node.origins, names);
}

void Graph::sort_nodes() {
    std::vector<Node> sorted;
    std::vector<bool> is_placed(nodes.size());
    const auto is_waiting = [&](ValueId input) { return !is_placed[producers[input]]; };
    for (NodeId root = 0; root < nodes.size(); ++root) {
        for (std::vector<NodeId> path = {root}; !path.empty() && !is_placed[root] && !nodes[root].removed;) {
            Node& node = nodes[path.back()];
            if (const auto input = std::ranges::find_if(node.inputs, is_waiting); input != node.inputs.end()) {
                if (path.size() > nodes.size()) fail("{}: a pass made it part of a cycle", describe(node));
                path.push_back(producers[*input]);
                continue;
            }
            is_placed[path.back()] = true;
            sorted.push_back(std::move(node));
            path.pop_back();
        }
    }
    // The values of removed nodes need a producer too.
    producers.assign(values.size(), sorted.size());
    sorted.push_back({.removed = true});
    nodes = std::move(sorted);
    for (NodeId id = 0; id < nodes.size(); ++id) {
        for (const ValueId output : nodes[id].outputs) producers[output] = id;
    }
}

void Graph::remove_unused_nodes() {
    std::vector<bool> used(nodes.size());
    for (const auto* ports : {&inputs, &outputs}) {
        for (const GraphPort& port : *ports) used[producers[port.value]] = true;
    }
    for (NodeId id = nodes.size(); id-- > 0;) {
        Node& node = nodes[id];
        node.removed = !used[id] && !(node.operation && node.operation->writes_state());
        if (node.removed) {
            node.operation = nullptr;
            for (const ValueId output : node.outputs) values[output].tensor = {};
            continue;
        }
        for (const ValueId input : node.inputs) used[producers[input]] = true;
    }
}

}  // namespace keel
