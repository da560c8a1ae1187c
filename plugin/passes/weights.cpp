// Finds the constant operands that are packed onto the device, so that their chains are never computed.
#include <utility>

#include "base/errors.hpp"
#include "ops/experts/grouped_matmul.hpp"
#include "ops/gather/gather.hpp"
#include "ops/matmul/matmul.hpp"
#include "ops/steps.hpp"
#include "passes/decompression.hpp"
#include "passes/passes.hpp"
#include "passes/patterns.hpp"

namespace keel {
namespace {

class WeightFinder {
public:
    explicit WeightFinder(Graph& graph) : graph_(graph) {}

    void find_for_matmul(Node& node) {
        MatMul& matmul = edit<MatMul>(node);
        matmul.params.right_is_constant |= graph_.producer(node.inputs[1]).is_constant;
        matmul.params.left_is_constant = graph_.producer(node.inputs[0]).is_constant;
        if (is_packable(node.inputs[1])) {
            const MatrixForm form = stack_of(node.inputs[1], matmul.transpose_right);
            matmul.weights =
                form.shape[0] == 1 ? find_or_compute(node.inputs[1], form) : find_narrow(node.inputs[1], form);
        } else if (is_packable(node.inputs[0])) {
            matmul.weights = find_narrow(node.inputs[0], stack_of(node.inputs[0], !matmul.transpose_left));
            if (matmul.weights) swap_operands(node, matmul);
        }
        if (!matmul.weights) return;
        const Shape& shape = graph_.values[node.inputs[1]].shape();
        matmul.weights_batch = sizes_between(shape, 0, shape.size() - 2);
        matmul.transpose_right = false;
        take_in(node, 1);
    }

    void find_for_grouped_matmul(Node& node) {
        if (!is_packable(node.inputs[1])) return;
        const auto weights = find(read_chain(graph_, node.inputs[1]), stack_of(node.inputs[1], true));
        if (!weights) return;
        edit<GroupedMatMul>(node).weights = weights;
        take_in(node, 1);
    }

    void find_for_convolution(Node& node) {
        auto& convolution = edit<Convolution>(node);
        const ValueId filters = node.inputs[1];
        convolution.params.left_is_constant = graph_.producer(node.inputs[0]).is_constant;
        convolution.params.right_is_constant = graph_.producer(filters).is_constant;
        if (!is_packable(filters) || !convolution.fits_filters(graph_.values[filters].shape())) return;
        convolution.weights = as_filters(graph_, read_chain(graph_, filters), convolution);
        if (!convolution.weights) convolution.weights = as_filters(graph_, {.codes = filters}, convolution);
        if (!convolution.weights) return;
        convolution.weights_shape = graph_.values[filters].shape();
        take_in(node, 1);
    }

    /// A plain f32 table is gathered where it lies, unless a matmul has packed it anyway.
    void find_for_gather(Node& node) {
        const ValueId table = node.inputs[0];
        const Value& axis = graph_.values[node.inputs[2]];
        if (!is_packable(table) || !axis.has_data() || normalise_axis(axis.integer(), known_rank(graph_, table)) != 0)
            return;
        const Shape shape = graph_.values[table].shape();
        const Shape row = sizes_between(shape, 1, shape.size());
        const MatrixForm form{{1, shape[0], element_count(row)}};
        const Chain chain = read_chain(graph_, table);
        if (graph_.values[chain.codes].type == ElementType::f32 && !found_.contains({chain, form})) return;
        const auto weights = row.size() == 1 ? find_or_compute(table, form) : find_narrow(table, form);
        if (!weights) return;
        node.operation = std::make_shared<Embedding>(weights, graph_.values[table].type, row);
        node.inputs.pop_back();
        take_in(node, 0);
    }

private:
    bool is_packable(ValueId value) const {
        const Value& known = graph_.values[value];
        return graph_.producer(value).is_constant && is_float(known.type) && known.type != ElementType::f64 &&
               known_rank(graph_, value) >= 2 && element_count(known.shape()) > 0;
    }

    MatrixForm stack_of(ValueId value, bool depth_is_last) const {
        const Shape& shape = graph_.values[value].shape();
        const std::size_t rows = shape.size() - 2;
        return {{element_count(sizes_between(shape, 0, rows)), shape[rows], shape.back()}, depth_is_last};
    }

    /// W x is the transpose of x' W'.
    static void swap_operands(Node& node, MatMul& matmul) {
        std::swap(node.inputs[0], node.inputs[1]);
        std::swap(matmul.params.left_is_constant, matmul.params.right_is_constant);
        matmul.transpose_left = !matmul.transpose_right;
        matmul.transpose_output = true;
    }

    void take_in(Node& node, std::ptrdiff_t input) {
        graph_.absorb_ancestors(node, node.inputs[input]);
        node.inputs.erase(node.inputs.begin() + input);
    }

    std::shared_ptr<const Weights> find(const Chain& chain, const MatrixForm& form) {
        const auto [entry, is_new] = found_.try_emplace({chain, form});
        if (is_new) entry->second = as_matrices(graph_, chain, form);
        return entry->second;
    }

    /// Only where packing takes less memory than floats. Each matrix is padded to whole tiles.
    std::shared_ptr<const Weights> find_narrow(ValueId value, const MatrixForm& form) {
        const Chain chain = read_chain(graph_, value);
        if (graph_.values[chain.codes].type == ElementType::f32) return nullptr;
        auto weights = find(chain, form);
        const auto as_floats = static_cast<std::size_t>(form.shape[1] * form.shape[2]) * sizeof(float);
        return weights && weights->layout.bytes() < as_floats ? weights : nullptr;
    }

    /// A chain in no known form is computed, and packed as floats.
    std::shared_ptr<const Weights> find_or_compute(ValueId value, const MatrixForm& form) {
        const Chain chain = read_chain(graph_, value);
        auto weights = find(chain, form);
        if (!weights) weights = as_matrices(graph_, {.codes = value}, form);
        if (!weights)
            refuse("{}: Keel has no decoder for {} weights", describe(graph_.producer(value)),
                   to_string(graph_.values[value].type));
        return found_[{chain, form}] = weights;
    }

    Graph& graph_;
    std::map<std::pair<Chain, MatrixForm>, std::shared_ptr<const Weights>> found_;
};

}  // namespace

void find_weights(Graph& graph) {
    WeightFinder finder(graph);
    for (Node& node : graph.nodes) {
        // A front end may have placed the weights already.
        if (node.is_constant || !node.operation || node.operation->packed_weights() != nullptr) continue;
        if (node.as<MatMul>() != nullptr) finder.find_for_matmul(node);
        if (node.as<GroupedMatMul>() != nullptr) finder.find_for_grouped_matmul(node);
        if (node.as<Convolution>() != nullptr) finder.find_for_convolution(node);
    }
    for (Node& node : graph.nodes) {
        if (!node.is_constant && node.as<Gather>() != nullptr) finder.find_for_gather(node);
    }
    graph.remove_unused_nodes();
}

}  // namespace keel
