#include "frontends/onnx/translate.hpp"

#include <algorithm>

#include "base/elements.hpp"
#include "base/text.hpp"
#include "frontends/onnx/builder.hpp"
#include "frontends/onnx/order.hpp"
#include "frontends/onnx/rules.hpp"

namespace keel::onnx {
namespace {

Port port_of(const ValueInfo& info) {
    if (!info.container.empty()) refuse("it is a {}, and Keel takes only tensors", info.container);
    return {info.name, {info.name}, element_type(info.data_type), info.shape};
}

void list_unknown_ops(const std::vector<NodeProto>& nodes, const ModelProto& model, std::set<std::string>& unknown) {
    for (const NodeProto& node : nodes) {
        if (!rules().contains(full_type(node)) &&
            !model.functions.contains(function_key(node.domain, node.op_type, node.overload)))
            unknown.insert(full_type(node));
        for (const auto& attribute : node.attributes) {
            if (const auto* graph = std::get_if<std::shared_ptr<const GraphProto>>(&attribute.second))
                list_unknown_ops((*graph)->nodes, model, unknown);
        }
    }
}

/// So that one run tells all that is missing. A single op is refused with its node and its reason.
void refuse_unknown_ops(const ModelProto& model) {
    constexpr std::size_t most_listed = 32;
    std::set<std::string> unknown;
    list_unknown_ops(model.graph.nodes, model, unknown);
    if (unknown.size() < 2) return;
    std::vector<std::string> names(unknown.begin(), unknown.end());
    if (names.size() > most_listed) {
        names.resize(most_listed);
        names.emplace_back("and more");
    }
    refuse("Keel does not have the ops {}. Inside ONNX Runtime the host runs them", join(names, ", "));
}

/// Where Keel can hold such a tensor, it becomes an input.
void take_from_host(const std::string& name, const ValueInfo* info, Scope& scope) {
    if (name.empty() || scope.values.contains(name)) return;
    try {
        if (info == nullptr) refuse("the model does not state its type");
        scope.define(name, scope.builder.add_input(name, port_of(*info)));
    } catch (const InputError& error) {
        scope.unusable[name] = error.what();
    }
}

}  // namespace

Graph translate(const ModelProto& model, const FoldingBudget& budget, const std::vector<GraphPort>& inputs) {
    refuse_unknown_ops(model);
    const GraphProto& source = model.graph;
    if (source.outputs.empty()) refuse("the model has no output");
    Shared shared{model};
    Builder builder(shared, budget);
    Scope scope{builder, model.opsets};
    for (const ValueInfo& input : source.inputs) {
        if (source.initializers.contains(input.name)) continue;
        const auto add = [&] {
            const Port port = inputs.empty() ? port_of(input) : inputs[builder.graph.inputs.size()].port;
            scope.define(input.name, builder.add_input(input.name, port));
        };
        in_context([&] { return fmt::format("input '{}'", input.name); }, add);
    }
    builder.enter(source, scope);
    const ValueIds outputs = builder.add_nodes(source, scope);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        const ValueInfo& stated = source.outputs[i];
        const ElementType type = builder.graph.values[outputs[i]].type;
        const auto check_type = [&] {
            if ((stated.data_type != 0 || !stated.container.empty()) && port_of(stated).type != type)
                refuse("it is stated as {}, and its node gives {}", to_string(port_of(stated).type), to_string(type));
        };
        in_context([&] { return fmt::format("output '{}'", stated.name); }, check_type);
        builder.add_output(stated.name, outputs[i]);
    }
    return std::move(builder.graph);
}

Survey survey(const ModelProto& model) {
    const GraphProto& source = model.graph;
    Shared shared{model};
    Builder builder(shared, FoldingBudget());
    Scope scope{builder, model.opsets};
    builder.enter(source, scope);
    for (const ValueInfo& input : source.inputs) take_from_host(input.name, &input, scope);

    Survey found;
    found.names.resize(source.nodes.size());
    found.reasons.resize(source.nodes.size());
    for (const std::size_t place : running_order(source.nodes)) {
        found.names[place] = builder.unique_name(name_of(source.nodes[place]));
        try {
            builder.add_node(source.nodes[place], found.names[place], scope);
        } catch (const InputError& error) {
            found.reasons[place] = error.what();
            for (const std::string& name : source.nodes[place].outputs)
                take_from_host(name, scope.declared.contains(name) ? scope.declared.at(name) : nullptr, scope);
        }
    }
    for (const auto& [name, id] : scope.values)
        found.values[name] = {builder.graph.values[id].type, builder.graph.values[id].known_shape};
    return found;
}

}  // namespace keel::onnx
