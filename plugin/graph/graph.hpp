// A model as nodes in an order in which they can run. A pass replaces a node in its place, and marks others as removed.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/os.hpp"
#include "graph/folding.hpp"
#include "graph/operation.hpp"
#include "keel/port.hpp"

namespace keel {

struct ModelInMemory;

using ValueId = std::size_t;
using NodeId = std::size_t;

struct Node {
    std::string name;
    std::string type;                            ///< as the model spells it, for messages and plan files
    std::shared_ptr<const Operation> operation;  ///< null for a parameter, a constant or a result
    std::vector<ValueId> inputs;
    std::vector<ValueId> outputs;
    Contract stated;                   ///< from the node's own attributes and the plan file
    Promise promise;                   ///< once precision is assigned
    std::vector<std::string> origins;  ///< the model's names of all that this node stands for
    bool is_constant = false;          ///< its outputs depend on no input, though they may not be folded yet
    bool uses_fallback = false;
    bool removed = false;

    /// Where the known shapes made it a constant, what it was before. Other shapes give another constant, or none.
    std::shared_ptr<const Node> unfolded;

    template <typename Kind>
    const Kind* as() const {
        return dynamic_cast<const Kind*>(operation.get());
    }

    void absorb_origins(const Node& other);
};

struct GraphPort {
    Port port;
    ValueId value = 0;
};

/// What a request keeps from one inference to the next.
struct Variable {
    std::string name;
    ValueId value = 0;  ///< what it holds as an inference starts. It has no operation, like an input
};

/// Two variables that grow in place.
struct KvCache {
    std::size_t keys = 0;
    std::size_t values = 0;
    ElementType type = ElementType::f32;
    std::optional<std::size_t> mask;  ///< the input that has a column for each key, and maybe more
};

/// The nodes that one node of the model became.
struct WrittenNode {
    NodeId first = 0;
    NodeId end = 0;  ///< the last one has its name
    std::vector<ValueId> outputs;
};

struct Graph {
    std::string path;
    os::Path weights_path;
    std::vector<Node> nodes;
    Values values;
    std::vector<NodeId> producers;  ///< of each value
    std::vector<GraphPort> inputs;
    std::vector<GraphPort> outputs;
    std::vector<Variable> variables;
    std::vector<KvCache> caches;
    std::map<std::string, std::string> properties;                    ///< the model's own
    std::vector<std::shared_ptr<const os::MappedFile>> mapped_files;  ///< in which constants lie
    std::shared_ptr<const ModelInMemory> in_memory;  ///< what it was read from, where `path` is only a name
    FoldingBudget folding;

    /// Where a front end makes several nodes of one, by the sizes that it knows: what became of each, until a pass has
    /// run, and the way to the graph for other inputs.
    std::vector<WrittenNode> written;
    std::function<Graph(const std::vector<GraphPort>& inputs)> translate_again;

    /// Appends a node with new values for its outputs.
    NodeId add(Node node, const Values& results);

    /// Appends a node that has an operation, and works out what can be known of its outputs.
    NodeId add_inferred(Node node, std::size_t output_count);

    /// The graph as it would have been read with these inputs. No pass may have run.
    Graph with_inputs(std::vector<GraphPort> ports, const FoldingBudget& budget = FoldingBudget()) const;

    /// Edits each node, and those of its bodies, which are copied and first take on its contract and `uses_fallback`.
    void edit_nodes(const std::function<void(Node&)>& edit);

    /// Appends an input of the model.
    NodeId add_input(Node node, Port port);

    /// Appends a constant that is on the host, and gives its value.
    ValueId add_constant(Node node, const TensorRef& tensor);

    /// Appends a constant whose bytes stay where they are, for as long as `owner` lives.
    NodeId add_constant(Node node, ElementType type, const Shape& shape, const std::byte* data,
                        std::shared_ptr<const void> owner);

    Node& producer(ValueId value) { return nodes[producers[value]]; }
    const Node& producer(ValueId value) const { return nodes[producers[value]]; }

    /// Computes a constant value, and all that it needs, unless that was done before.
    const TensorRef& fold(ValueId value);

    /// The value of a constant with one element and no effect on the rank of a tensor of `rank` axes.
    std::optional<float> scalar(ValueId value, std::size_t rank);

    /// For each value, the nodes that read it, each once. A model's output counts as a reader that is no node.
    std::vector<std::vector<NodeId>> readers() const;
    static constexpr NodeId model_output = static_cast<NodeId>(-1);

    /// Makes `node` stand for what a constant value is computed from, up to limits::listed_origins nodes.
    void absorb_ancestors(Node& node, ValueId value) const;

    void remove_unused_nodes();

    /// Restores the order after a pass has made a node read a later one.
    void sort_nodes();

    /// The nodes that a value is computed from, in their order. The search does not go behind one that `stops` it.
    std::vector<NodeId> ancestors(ValueId value, const std::function<bool(NodeId)>& stops) const;
};

/// Adds the names that `names` lacks.
void append_unique(std::vector<std::string>& names, const std::vector<std::string>& more);

std::string describe(const Node& node);

/// Applies a node's shape rule to inputs that are wholly known, and lowers it.
Values lower_node(const Node& node, const Values& inputs, Lowering& lowering);

/// The same, computed at once on the host.
Values fold_node(const Node& node, const Values& inputs, FoldingBudget& budget);

Values gather_inputs(const Node& node, const Values& values);

}  // namespace keel
