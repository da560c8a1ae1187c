// If and Loop: operations that run graphs of their own. Only conditions and trip counts come to the host.
#pragma once

#include "graph/graph.hpp"

namespace keel {

/// The part of an axis that each iteration takes. Both `start` and `end` are inside it, and may count from its end.
struct LoopSlices {
    std::int64_t axis = 0;
    std::int64_t start = 0;
    std::int64_t end = -1;
    std::int64_t stride = 1;  ///< below 0, the first part is the one that ends at `start`
    std::int64_t part_size = 1;
};

/// Where an input of a body comes from.
struct BodyInput {
    std::optional<std::size_t> input;  ///< of the node. With none, it is the number of the iteration
    std::optional<LoopSlices> slices;
    std::optional<std::size_t> back_edge;  ///< the body's output that takes its place after the first iteration
};

/// Where an output of the node comes from.
struct BodyOutput {
    std::size_t output = 0;            ///< of the body
    std::optional<std::int64_t> axis;  ///< on which all iterations are concatenated. With none, the last one counts
    bool is_reversed = false;
};

struct PortMap {
    std::vector<BodyInput> inputs;         ///< for each input of the body
    std::vector<BodyOutput> outputs;       ///< for each output of the node
    std::optional<std::size_t> condition;  ///< the body's output that says whether another iteration follows
};

class ControlFlow : public Operation {
public:
    ControlFlow(Bodies bodies, std::vector<PortMap> maps) : bodies_(std::move(bodies)), maps_(std::move(maps)) {}

    ElementType output_type(std::size_t output, const Values& /*inputs*/) const override {
        return result(0, maps_[0].outputs[output].output).type;
    }
    bool rounds_output() const override { return false; }
    std::span<const std::shared_ptr<const Graph>> bodies() const override { return bodies_; }

protected:
    const Value& result(std::size_t body, std::size_t output) const {
        return bodies_[body]->values[bodies_[body]->outputs[output].value];
    }

    Bodies bodies_;
    std::vector<PortMap> maps_;
};

/// Runs the first of two bodies where input 0 is true, and otherwise the second.
class If : public ControlFlow {
public:
    using ControlFlow::ControlFlow;

    OperationPtr with_bodies(const Bodies& bodies) const override { return std::make_shared<If>(bodies, maps_); }
    OperationPtr fitted_to(const Values& inputs, FoldingBudget& budget) const override;
    bool reads_on_host(std::size_t input) const override { return input == 0; }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

private:
    Values arguments(std::size_t body, const Values& inputs) const;
};

/// Input 0 is the most iterations, and input 1 says whether there is a first. With a trip count of -1, only the body's
/// condition or the end of a sliced input ends the loop.
/// After no iteration, an output with a back edge is its first value. Any other is zeros, with 0 for each open size.
class Loop : public ControlFlow {
public:
    using ControlFlow::ControlFlow;

    OperationPtr with_bodies(const Bodies& bodies) const override { return std::make_shared<Loop>(bodies, maps_); }
    OperationPtr fitted_to(const Values& inputs, FoldingBudget& budget) const override;
    bool reads_on_host(std::size_t input) const override { return input < 2; }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

protected:
    /// The most iterations that the first two inputs and the sliced ones allow. -1 is no limit.
    virtual std::int64_t trip_count(Lowering& lowering, const Values& inputs) const;

    /// Of the sliced input that has the fewest. Nothing, where none is sliced. It may be dynamic.
    std::optional<std::int64_t> slice_count(const Values& inputs) const;

private:
    Value argument(std::size_t place, std::int64_t iteration, const Values& inputs, const Values& last) const;

    /// The input of the body whose back edge starts at this output of the node.
    std::optional<std::size_t> carried_by(const BodyOutput& output) const;
    Value after_no_iteration(const BodyOutput& output, const Values& inputs) const;
};

/// A loop with no trip count and no condition among its inputs. It runs once for each slice, or once where there is
/// none.
class SlicedLoop : public Loop {
public:
    using Loop::Loop;

    OperationPtr with_bodies(const Bodies& bodies) const override {
        return std::make_shared<SlicedLoop>(bodies, maps_);
    }
    bool reads_on_host(std::size_t /*input*/) const override { return false; }
    std::vector<Shape> output_shapes(const Values& inputs) const override;

private:
    std::int64_t trip_count(Lowering& /*lowering*/, const Values& inputs) const override {
        return slice_count(inputs).value_or(1);
    }
};

}  // namespace keel
