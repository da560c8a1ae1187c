#include "frontends/onnx/call.hpp"

#include <algorithm>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "frontends/onnx/builder.hpp"
#include "ops/attention/attention.hpp"
#include "ops/opaque.hpp"
#include "ops/view/reshapes.hpp"

namespace keel::onnx {
namespace {

Scope scope_within(Scope& outer, Builder& builder, const Contract& stated) {
    return {builder, outer.opsets, &outer, outer.caller_attributes, outer.prefix, stated};
}

}  // namespace

Call::Call(Scope& scope, const NodeProto& source, Node model, int version)
    : node(source), opset(version), scope_(scope), graph_(scope.builder.graph), model_(std::move(model)) {
    outputs_.resize(node.outputs.size());
}

ValueId Call::packed_input(std::size_t index) {
    if (!has_input(index)) refuse("input {} is missing", index);
    read_inputs_.insert(index);
    return scope_.find(node.inputs[index]);
}

ValueId Call::input(std::size_t index) {
    const ValueId id = packed_input(index);
    if (is_weight_only(type(id)))
        refuse("input {} is {}, which Keel takes only as weights", index, to_string(type(id)));
    return id;
}

ValueId Call::input_where(std::size_t index, bool (*fits)(ElementType), std::string_view wanted) {
    const ValueId id = input(index);
    if (!fits(type(id))) refuse("input {} is {}, and Keel takes {} there", index, to_string(type(id)), wanted);
    return id;
}

ValueId Call::float_input(std::size_t index) {
    return input_where(index, is_float, "floats");
}

ValueId Call::integer_input(std::size_t index) {
    return input_where(index, is_integer, "integers");
}

ValueId Call::number_input(std::size_t index) {
    return input_where(index, [](ElementType type) { return type != ElementType::boolean; }, "numbers");
}

ValueId Call::typed_input(std::size_t index, ElementType wanted) {
    const ValueId id = packed_input(index);
    if (type(id) != wanted) refuse("input {} is {}, and must be {}", index, to_string(type(id)), to_string(wanted));
    return id;
}

template <typename Kind>
Kind Call::attribute(const std::string& name, std::string_view kind, std::optional<Kind> otherwise) {
    ignore(name);
    const auto entry = node.attributes.find(name);
    if (entry == node.attributes.end()) {
        if (!otherwise) refuse("attribute {} is missing", name);
        return std::move(*otherwise);
    }
    if (!std::holds_alternative<Kind>(entry->second)) refuse("attribute {} must be {}", name, kind);
    return std::get<Kind>(entry->second);
}

std::int64_t Call::integer(const std::string& name, std::optional<std::int64_t> otherwise) {
    return attribute(name, "an integer", otherwise);
}

float Call::real(const std::string& name, std::optional<float> otherwise) {
    return attribute(name, "a float", otherwise);
}

std::string Call::text(const std::string& name, std::optional<std::string> otherwise) {
    return attribute(name, "a string", std::move(otherwise));
}

std::string Call::choice(const std::string& name, const std::vector<std::string>& choices) {
    std::string chosen = text(name, choices[0]);
    if (std::ranges::count(choices, chosen) == 0)
        refuse("attribute {} is '{}', and Keel takes {}", name, chosen, join(choices, ", "));
    return chosen;
}

Shape Call::integers(const std::string& name, Shape otherwise) {
    return attribute<Shape>(name, "a list of integers", std::move(otherwise));
}

std::vector<float> Call::reals(const std::string& name) {
    return attribute<std::vector<float>>(name, "a list of floats", std::vector<float>());
}

std::vector<std::string> Call::texts(const std::string& name) {
    return attribute<std::vector<std::string>>(name, "a list of strings", std::vector<std::string>());
}

ValueId Call::tensor(const std::string& name) {
    return scope_.builder.add_constant(model_, attribute<TensorProto>(name, "a tensor", std::nullopt));
}

const GraphProto& Call::graph(const std::string& name) {
    return *attribute<std::shared_ptr<const GraphProto>>(name, "a graph", std::nullopt);
}

Body Call::body(const std::string& name, const Values& inputs, const Adapter& start, const Adapter& finish) {
    const GraphProto& source = graph(name);
    Shared& shared = scope_.builder.shared;
    const Nesting nesting(shared.open_scopes, Nesting::most_scopes, "functions and graphs");
    std::optional<Nesting> loop;
    if (!inputs.empty()) loop.emplace(shared.open_loops, limits::nested_loops, "loops");

    Builder builder(shared, graph_.folding);
    Scope scope = scope_within(scope_, builder, model_.stated);
    Call inside(scope, node, model_, opset);
    std::vector<std::string> names;
    for (const ValueInfo& input : source.inputs) {
        if (!source.initializers.contains(input.name)) names.push_back(input.name);
    }
    if (names.size() != inputs.size()) refuse("its {} has {} inputs, and gets {}", name, names.size(), inputs.size());
    ValueIds values;
    for (std::size_t i = 0; i < names.size(); ++i)
        values.push_back(builder.add_input(names[i], {names[i], {names[i]}, inputs[i].type, inputs[i].known_shape}));
    if (start) values = start(inside, values);
    for (std::size_t i = 0; i < names.size(); ++i) scope.define(names[i], values[i]);

    builder.enter(source, scope);
    values = builder.add_nodes(source, scope);
    if (finish) values = finish(inside, values);
    for (std::size_t i = 0; i < values.size(); ++i) builder.add_output(std::to_string(i), values[i]);
    graph_.folding = builder.graph.folding;
    builder.graph.path = name;
    return {std::make_shared<Graph>(std::move(builder.graph)), builder.captured};
}

ValueIds Call::inlined(const std::string& name) {
    const GraphProto& source = graph(name);
    const Nesting nesting(scope_.builder.shared.open_scopes, Nesting::most_scopes, "functions and graphs");
    Scope scope = scope_within(scope_, scope_.builder, model_.stated);
    scope_.builder.enter(source, scope);
    // Other shapes may pick another graph, so no output is the very value that it hands on.
    ValueIds outputs = scope_.builder.add_nodes(source, scope);
    for (ValueId& output : outputs) output = add(shared<Identity>(), {output});
    return outputs;
}

void Call::define(std::size_t index, ValueId value) {
    if (wants(index)) outputs_[index] = value;
}

Value Call::value(ValueId id) const {
    return graph_.values[id];
}

ElementType Call::type(ValueId id) const {
    return graph_.values[id].type;
}

Shape Call::shape(ValueId id) const {
    const auto& known = graph_.values[id].known_shape;
    if (!known)
        refuse("Keel needs the rank of what {} gives, and only a run would tell", describe(graph_.producer(id)));
    return *known;
}

bool Call::is_constant(ValueId id) const {
    return graph_.producer(id).is_constant;
}

TensorRef Call::folded(ValueId id) {
    if (!is_constant(id)) refuse("Keel needs a constant in the place of {}", describe(graph_.producer(id)));
    return graph_.fold(id);
}

ValueIds Call::add(OperationPtr operation, ValueIds inputs, std::size_t outputs) {
    if (graph_.nodes.size() > limits::layers * 4) refuse("the model becomes more operations than Keel takes");
    scope_.builder.shared.spend(2 * model_.name.size());
    Node part = model_;
    std::vector<ElementType> types;
    for (const ValueId input : inputs) types.push_back(type(input));
    // The steps that stand for it in f64 know only the attention of an IR.
    if (dynamic_cast<const Attention*>(operation.get()) != nullptr && types[0] == ElementType::f64)
        refuse("Keel has no such attention in f64");
    part.operation = kept_wide(std::move(operation), types);
    part.inputs = std::move(inputs);
    return graph_.nodes[graph_.add_inferred(std::move(part), outputs)].outputs;
}

ValueId Call::constant(const TensorRef& tensor) {
    return constant(tensor, tensor.view.type);
}

ValueId Call::constant(const TensorRef& tensor, ElementType declared) {
    Node part = model_;
    part.is_constant = true;
    return graph_.nodes[graph_.add(std::move(part), {{declared, tensor.view.sizes, tensor}})].outputs[0];
}

OperationPtr& Call::shared_slot(std::type_index kind, Shape attributes) {
    return scope_.builder.shared.operations[{kind, std::move(attributes)}];
}

ValueIds Call::finish() const {
    for (const auto& attribute : node.attributes) {
        if (!read_attributes_.contains(attribute.first))
            refuse("Keel does not act on its attribute {}", attribute.first);
    }
    for (std::size_t i = 0; i < input_count(); ++i) {
        if (has_input(i) && !read_inputs_.contains(i))
            refuse("Keel does not act on its input {}, '{}'", i, node.inputs[i]);
    }
    ValueIds values;
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
        if (wants(i) && !outputs_[i]) refuse("Keel does not give its output {}, '{}'", i, node.outputs[i]);
        if (outputs_[i]) values.push_back(*outputs_[i]);
    }
    return values;
}

}  // namespace keel::onnx
