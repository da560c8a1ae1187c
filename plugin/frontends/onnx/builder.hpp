// Walks the nodes of one graph, and keeps track of the tensors that their names stand for.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "frontends/onnx/call.hpp"

namespace keel::onnx {

class Builder;

/// What a model shares with its bodies.
struct Shared {
    const ModelProto& model;
    std::unordered_map<std::string, int> name_uses;
    std::map<std::pair<std::type_index, Shape>, OperationPtr> operations;
    std::size_t nodes = 0;
    int open_scopes = 0;
    int open_loops = 0;

    /// Counts what the translation copies, and refuses more than a sound model needs.
    void spend(std::size_t more);
    std::size_t bytes = 0;
};

/// The names of a graph, or of one call of a function.
struct Scope {
    Builder& builder;
    const Opsets& opsets;
    Scope* outer = nullptr;  ///< a function has none
    const Attributes* caller_attributes = nullptr;
    std::string prefix;  ///< of the names of its nodes
    Contract stated;     ///< by the node that holds it, for all of its nodes

    std::unordered_map<std::string, ValueId> values;
    std::unordered_map<std::string, std::string> unusable;  ///< each with the reason
    std::unordered_set<std::string> left_out;               ///< the inputs of a function that its caller omits
    std::unordered_map<std::string, const ValueInfo*> declared;

    ValueId find(const std::string& name);
    void define(const std::string& name, ValueId value);
};

class Builder {
public:
    Builder(Shared& model, const FoldingBudget& budget) : shared(model), graph{.folding = budget} {}

    /// Notes the types that a graph states, and adds its initializers.
    void enter(const GraphProto& source, Scope& scope);

    ValueId add_input(const std::string& name, Port port);
    ValueId add_constant(Node node, const TensorProto& tensor);
    std::string unique_name(const std::string& wanted);
    void add_node(const NodeProto& node, const std::string& name, Scope& scope);
    void add_nodes(const std::vector<NodeProto>& nodes, Scope& scope);

    /// The nodes of a graph that was entered. It gives the outputs.
    ValueIds add_nodes(const GraphProto& source, Scope& scope);

    void add_output(const std::string& name, ValueId value);

    /// A value of the graph around this body: a copy of a constant, and otherwise one more input.
    ValueId capture(const Graph& outer, ValueId value);

    Shared& shared;
    Graph graph;
    ValueIds captured;  ///< in the graph around it

private:
    ValueIds call_function(const FunctionProto& function, const NodeProto& node, const Node& model, Scope& scope);
    void apply_rule(const NodeProto& node, const Node& model, Scope& scope);

    std::unordered_map<ValueId, ValueId> copies_;
};

/// Counts one more level for as long as it lives.
class Nesting {
public:
    Nesting(int& open, int most, std::string_view what);
    ~Nesting() { --open_; }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;

    static constexpr int most_scopes = 32;

private:
    int& open_;
};

}  // namespace keel::onnx
