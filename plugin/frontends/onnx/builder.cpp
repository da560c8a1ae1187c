#include "frontends/onnx/builder.hpp"

#include <algorithm>

#include "base/elements.hpp"
#include "base/limits.hpp"
#include "frontends/onnx/order.hpp"
#include "frontends/onnx/rules.hpp"
#include "kernel_selector/contract.hpp"
#include "ops/view/reshapes.hpp"

namespace keel::onnx {
namespace {

/// A node of a function, as this call sees it.
NodeProto as_called(NodeProto node, const Scope& scope) {
    for (auto attribute = node.attributes.begin(); attribute != node.attributes.end();) {
        if (const auto* reference = std::get_if<AttributeReference>(&attribute->second)) {
            const auto given = scope.caller_attributes->find(reference->name);
            if (given == scope.caller_attributes->end()) {
                attribute = node.attributes.erase(attribute);
                continue;
            }
            attribute->second = given->second;
        }
        ++attribute;
    }
    for (const Scope* each = &scope; each != nullptr; each = each->outer) {
        std::ranges::replace_if(
            node.inputs, [&](const std::string& name) { return each->left_out.contains(name); }, "");
    }
    return node;
}

/// About as much as is copied for each call of its function.
std::size_t bytes_of(const NodeProto& node) {
    constexpr std::size_t for_each_entry = 64;
    std::size_t bytes = 0;
    for (const auto* names : {&node.inputs, &node.outputs}) {
        for (const std::string& name : *names) bytes += name.size() + for_each_entry;
    }
    const auto add = [&]<typename Kind>(const Kind& value) {
        if constexpr (std::ranges::range<Kind>) bytes += value.size() * sizeof(typename Kind::value_type);
    };
    for (const auto& attribute : node.attributes) std::visit(add, attribute.second);
    return bytes + node.attributes.size() * for_each_entry;
}

Contract stated_contract(const NodeProto& node) {
    constexpr std::string_view prefix = "keel.";
    Contract contract;
    for (const auto& [key, value] : node.metadata) {
        if (key.starts_with(prefix)) set_field(contract, key.substr(prefix.size()), value);
    }
    return contract;
}

int opset_of(const NodeProto& node, const Scope& scope) {
    const auto opset = scope.opsets.find(node.domain);
    if (opset == scope.opsets.end()) refuse("the model states no opset for the domain '{}'", node.domain);
    return opset->second;
}

}  // namespace

void Shared::spend(std::size_t more) {
    constexpr std::size_t most_bytes = std::size_t{256} << 20;
    bytes += more;
    if (bytes > most_bytes)
        refuse("with each call of a function written out, its names and attributes take over {} MiB", most_bytes >> 20);
}

Nesting::Nesting(int& open, int most, std::string_view what) : open_(open) {
    if (open_ == most) refuse("Keel takes {} nested at most {} deep", what, most);
    ++open_;
}

ValueId Scope::find(const std::string& name) {
    if (const auto value = values.find(name); value != values.end()) return value->second;
    if (const auto reason = unusable.find(name); reason != unusable.end())
        refuse("tensor '{}': {}", name, reason->second);
    if (outer == nullptr) refuse("nothing makes tensor '{}'", name);
    const ValueId value = outer->find(name);
    return &outer->builder == &builder ? value : builder.capture(outer->builder.graph, value);
}

void Scope::define(const std::string& name, ValueId value) {
    if (unusable.contains(name) || !values.emplace(name, value).second) refuse("two tensors have the name '{}'", name);
}

std::string Builder::unique_name(const std::string& wanted) {
    std::string name = wanted;
    while (shared.name_uses[name]++ != 0) name = fmt::format("{}_{}", wanted, shared.name_uses[wanted]++);
    return name;
}

void Builder::enter(const GraphProto& source, Scope& scope) {
    for (const auto* infos : {&source.value_info, &source.outputs}) {
        for (const ValueInfo& info : *infos) scope.declared[info.name] = &info;
    }
    for (const auto& [name, tensor] : source.initializers) {
        try {
            element_type(tensor.data_type);
        } catch (const InputError& error) {
            scope.unusable[name] = error.what();
            continue;
        }
        Node node{.name = name, .type = "Initializer", .origins = {name}};
        scope.define(name, in_context([&, &name = name] { return fmt::format("tensor '{}'", name); },
                                      [&, &tensor = tensor] { return add_constant(std::move(node), tensor); }));
        graph.written.push_back({graph.nodes.size() - 1, graph.nodes.size(), graph.nodes.back().outputs});
    }
}

ValueId Builder::add_input(const std::string& name, Port port) {
    if (port.shape) limits::check_shape(*port.shape);
    if (port.shape && port.bounds.empty()) port.bounds = PartialShape(port.shape->begin(), port.shape->end());
    const NodeId id = graph.add_input({.name = name, .type = "Input"}, std::move(port));
    return graph.written.emplace_back(WrittenNode{id, id + 1, graph.nodes[id].outputs}).outputs[0];
}

ValueId Builder::add_constant(Node node, const TensorProto& tensor) {
    const ElementType type = element_type(tensor.data_type);
    if (const std::size_t bytes = stored_bytes(tensor); bytes != tensor.bytes)
        refuse("{} of shape {} takes {} bytes, and it has {}", to_string(type), shape_text(tensor.shape), bytes,
               tensor.bytes);
    return graph.nodes[graph.add_constant(std::move(node), type, tensor.shape, tensor.data, tensor.owner)].outputs[0];
}

ValueId Builder::capture(const Graph& outer, ValueId value) {
    if (const auto copy = copies_.find(value); copy != copies_.end()) return copy->second;
    const Node& producer = outer.producer(value);
    const Value& held = outer.values[value];
    if (producer.is_constant && held.has_data()) {
        const NodeId id = graph.add(
            {.name = producer.name, .type = producer.type, .origins = producer.origins, .is_constant = true}, {held});
        return copies_[value] = graph.nodes[id].outputs[0];
    }
    captured.push_back(value);
    return copies_[value] = add_input(producer.name, {producer.name, {producer.name}, held.type, held.known_shape});
}

ValueIds Builder::call_function(const FunctionProto& function, const NodeProto& node, const Node& model, Scope& scope) {
    const Nesting nesting(shared.open_scopes, Nesting::most_scopes, "functions and graphs");
    if (node.inputs.size() > function.inputs.size() || node.outputs.size() > function.outputs.size())
        refuse("its function has only {} inputs and {} outputs", function.inputs.size(), function.outputs.size());
    Attributes attributes = node.attributes;
    attributes.insert(function.defaults.begin(), function.defaults.end());
    Opsets opsets = function.opsets;
    opsets.insert(scope.opsets.begin(), scope.opsets.end());
    Scope inside{*this, opsets, nullptr, &attributes, model.name + "/", model.stated};
    for (std::size_t i = 0; i < function.inputs.size(); ++i) {
        if (i < node.inputs.size() && !node.inputs[i].empty()) {
            inside.define(function.inputs[i], scope.find(node.inputs[i]));
        } else {
            inside.left_out.insert(function.inputs[i]);
        }
    }
    add_nodes(function.nodes, inside);
    ValueIds outputs;
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
        if (!node.outputs[i].empty()) outputs.push_back(inside.find(function.outputs[i]));
    }
    return outputs;
}

void Builder::apply_rule(const NodeProto& node, const Node& model, Scope& scope) {
    const NodeId first = graph.nodes.size();
    const std::size_t written_before = graph.written.size();
    ValueIds outputs;
    if (scope.caller_attributes != nullptr) shared.spend(bytes_of(node));
    Call call(scope, node, model, opset_of(node, scope));
    const auto function = shared.model.functions.find(function_key(node.domain, node.op_type, node.overload));
    if (function != shared.model.functions.end()) {
        outputs = call_function(function->second, node, model, scope);
    } else {
        rule_for(full_type(node), call.opset).translate(call);
        outputs = call.finish();
    }

    auto output = outputs.begin();
    for (const std::string& name : node.outputs) {
        if (name.empty()) continue;
        ValueId& value = *output++;
        // Most rules need ranks, so a stated one is taken on trust, and checked in each request.
        const auto info = scope.declared.find(name);
        if (!graph.values[value].known_shape && info != scope.declared.end() && info->second->shape)
            value = call.add(call.shared<WithRank>(info->second->shape->size()), {value});
        scope.define(name, value);
    }
    // A plan may name a node that needs no operation.
    if (graph.nodes.size() == first || graph.nodes.back().name != model.name) graph.add(model, {});
    graph.written.resize(written_before);
    graph.written.push_back({first, graph.nodes.size(), std::move(outputs)});
}

void Builder::add_node(const NodeProto& node, const std::string& name, Scope& scope) {
    // Functions that call each other twice make more nodes than any file could list.
    if (++shared.nodes > limits::layers) refuse("it has more than the {} nodes that Keel reads", limits::layers);
    shared.spend(4 * name.size() + node.op_type.size());
    Node model{.name = name, .type = node.op_type, .origins = {name}};
    in_context([&] { return describe(model); },
               [&] {
                   model.stated = combine(scope.stated, stated_contract(node));
                   scope.caller_attributes != nullptr ? apply_rule(as_called(node, scope), model, scope)
                                                      : apply_rule(node, model, scope);
               });
}

void Builder::add_nodes(const std::vector<NodeProto>& nodes, Scope& scope) {
    for (const std::size_t place : running_order(nodes))
        add_node(nodes[place], unique_name(scope.prefix + name_of(nodes[place])), scope);
}

ValueIds Builder::add_nodes(const GraphProto& source, Scope& scope) {
    add_nodes(source.nodes, scope);
    ValueIds outputs;
    for (const ValueInfo& output : source.outputs) outputs.push_back(scope.find(output.name));
    return outputs;
}

void Builder::add_output(const std::string& name, ValueId value) {
    const Value& held = graph.values[value];
    if (is_weight_only(held.type)) refuse("output '{}' cannot have type {}", name, to_string(held.type));
    graph.outputs.push_back({{name, {name}, held.type, held.known_shape}, value});
}

}  // namespace keel::onnx
