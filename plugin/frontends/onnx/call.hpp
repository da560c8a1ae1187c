// One ONNX node as a rule sees it: its inputs and attributes, and the graph to which the rule adds its operations.
#pragma once

#include <algorithm>
#include <set>
#include <typeindex>

#include "frontends/onnx/model.hpp"
#include "graph/graph.hpp"

namespace keel::onnx {

struct Scope;
using ValueIds = std::vector<ValueId>;

/// A graph attribute. Its inputs are its own, and then the tensors that it reads from outside.
struct Body {
    std::shared_ptr<const Graph> graph;
    ValueIds captured;
};

/// Each getter notes what it reads. An attribute or an input that the rule did not read is refused by name, and so is
/// an output that the model names and the rule did not define.
class Call {
public:
    /// `model` has the name, the type and the contract of every node that the rule adds.
    Call(Scope& scope, const NodeProto& source, Node model, int version);

    const NodeProto& node;
    const int opset;  ///< of the node's domain

    std::size_t input_count() const { return node.inputs.size(); }
    bool has_input(std::size_t index) const { return index < node.inputs.size() && !node.inputs[index].empty(); }

    /// Each refuses an input that is left out, or has another type. Only `packed_input` gives 4-bit and 8-bit floats,
    /// and integers of under 8 bits, which only a constant can have.
    ValueId input(std::size_t index);
    ValueId packed_input(std::size_t index);
    ValueId float_input(std::size_t index);
    ValueId integer_input(std::size_t index);
    ValueId number_input(std::size_t index);  ///< any type but boolean
    ValueId boolean_input(std::size_t index) { return typed_input(index, ElementType::boolean); }
    ValueId typed_input(std::size_t index, ElementType wanted);
    ValueId input_like(std::size_t index, ValueId other) { return typed_input(index, type(other)); }
    void ignore_input(std::size_t index) { read_inputs_.insert(index); }

    bool has(const std::string& name) const { return node.attributes.contains(name); }
    void ignore(const std::string& name) { read_attributes_.insert(name); }

    /// Each refuses an attribute of another kind, and a missing one that has no default.
    std::int64_t integer(const std::string& name, std::optional<std::int64_t> otherwise = std::nullopt);
    bool flag(const std::string& name, bool otherwise) { return integer(name, otherwise ? 1 : 0) != 0; }
    float real(const std::string& name, std::optional<float> otherwise = std::nullopt);
    std::string text(const std::string& name, std::optional<std::string> otherwise = std::nullopt);
    std::string choice(const std::string& name, const std::vector<std::string>& choices);  ///< the first is the default

    /// The enumerator at the place of the choice.
    template <typename Enum>
    Enum enumerator(const std::string& name, const std::vector<std::string>& choices) {
        return static_cast<Enum>(std::ranges::find(choices, choice(name, choices)) - choices.begin());
    }

    Shape integers(const std::string& name, Shape otherwise = {});
    std::vector<float> reals(const std::string& name);        ///< empty by default
    std::vector<std::string> texts(const std::string& name);  ///< empty by default
    ValueId tensor(const std::string& name);
    const GraphProto& graph(const std::string& name);

    /// `inputs` has the type, and the shape where that is known, of each of the body's own inputs. `start` may add
    /// nodes after those, and `finish` after its outputs. Each gives the values that take their place.
    using Adapter = std::function<ValueIds(Call&, ValueIds)>;
    Body body(const std::string& name, const Values& inputs, const Adapter& start = {}, const Adapter& finish = {});

    /// Adds the nodes of a graph that has no inputs to the graph around it, and gives its outputs.
    ValueIds inlined(const std::string& name);

    std::size_t output_count() const { return node.outputs.size(); }
    bool wants(std::size_t index) const { return index < node.outputs.size() && !node.outputs[index].empty(); }

    /// It does nothing for an output that is not wanted.
    void define(std::size_t index, ValueId value);

    /// A copy, since adding a node moves the graph's values.
    Value value(ValueId id) const;
    ElementType type(ValueId id) const;

    /// Both refuse a tensor whose rank only a request will tell. A size may be dynamic.
    Shape shape(ValueId id) const;
    std::size_t rank(ValueId id) const { return shape(id).size(); }

    /// Whether the value depends on no input. `folded` computes such a value, and refuses any other.
    bool is_constant(ValueId id) const;
    TensorRef folded(ValueId id);

    /// For the nodes that the rule adds from now on, beside what the model states.
    void state(const Contract& contract) { model_.stated = combine(model_.stated, contract); }

    ValueId add(OperationPtr operation, ValueIds inputs) { return add(std::move(operation), std::move(inputs), 1)[0]; }
    ValueIds add(OperationPtr operation, ValueIds inputs, std::size_t outputs);

    /// Any view of host memory, which the graph keeps alive.
    ValueId constant(const TensorRef& tensor);
    ValueId constant(const TensorRef& tensor, ElementType declared);  ///< held in its storage type

    /// One operation for all equal attributes, which tells the executor that their nodes lower alike.
    template <typename Kind, typename... Numbers>
    OperationPtr shared(Numbers... attributes) {
        static_assert((... && (std::is_integral_v<Numbers> || std::is_enum_v<Numbers>)));
        OperationPtr& operation = shared_slot(typeid(Kind), {static_cast<std::int64_t>(attributes)...});
        if (!operation) operation = std::make_shared<Kind>(attributes...);
        return operation;
    }

    /// For the builder, once the rule is done: the outputs that the model names.
    ValueIds finish() const;

private:
    template <typename Kind>
    Kind attribute(const std::string& name, std::string_view kind, std::optional<Kind> otherwise);
    ValueId input_where(std::size_t index, bool (*fits)(ElementType), std::string_view wanted);
    OperationPtr& shared_slot(std::type_index kind, Shape attributes);

    Scope& scope_;
    Graph& graph_;
    Node model_;
    std::set<std::string> read_attributes_;
    std::set<std::size_t> read_inputs_;
    std::vector<std::optional<ValueId>> outputs_;
};

}  // namespace keel::onnx
