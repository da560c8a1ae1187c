// Finds the 8-bit codes behind a float tensor that a model has quantised.
#pragma once

#include <map>

#include "passes/chains.hpp"

namespace keel {

/// value = (codes - zero) * scale, with one zero point and one scale.
struct Coded {
    ValueId codes = 0;
    ValueId scale = 0;
    ValueId zero = 0;
    std::vector<std::string> origins;  ///< of the nodes that dequantise
};

/// It appends nodes, so the graph must be sorted afterwards.
class CodeFinder {
public:
    explicit CodeFinder(Graph& graph) : graph_(graph) {}

    /// Where it finds codes, the value is made from them in one step from then on, and the views and max-pools on the
    /// way work on codes.
    std::optional<Coded> find(ValueId value, int depth = 0);

    /// The chain of a constant, also where that ends in a FakeQuantise.
    Chain chain_of(ValueId value);

    /// A zero point as the kernels take it, without a cast that would be a step of its own.
    ValueId before_cast(ValueId zero) const;

private:
    /// The step and the zero point of evenly spaced levels, of which one is 0.
    struct Grid {
        ValueId scale = 0;
        ValueId zero = 0;
    };

    std::optional<Grid> grid_of(const Node& node, std::size_t first_input, std::int64_t shift);
    std::optional<Coded> from_fake_quantise(const Node& node, bool is_centred);
    std::optional<Coded> from_arithmetic(const Node& node);
    std::optional<Coded> from_moved(const Node& node, int depth);
    std::optional<ValueId> zero_of(const Node& node, ValueId subtracted, ValueId codes);
    bool is_single(ValueId value, ValueId beside) const;
    ValueId add_constant(const Node& beside, const TensorRef& tensor);
    ValueId add_node(Node like, OperationPtr operation, std::vector<ValueId> inputs, ElementType type);

    Graph& graph_;
    std::map<ValueId, Coded> found_;
};

}  // namespace keel
