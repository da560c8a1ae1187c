// Const -> Convert -> [Subtract] -> [Multiply] -> [Reshape, Transpose, Convert], read back into codes, zeros and
// scales.
#include <algorithm>
#include <cmath>

#include <tuple>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/views.hpp"
#include "graph/passes/filters.hpp"
#include "graph/passes/passes.hpp"
#include "graph/passes/patterns.hpp"

namespace keel {
namespace {

// What lies behind this many casts and rearrangements is computed, once, and not walked again for each reader.
constexpr int longest_walk = 32;

struct Chain {
    ValueId codes = 0;
    std::optional<ValueId> zeros;
    std::optional<ValueId> scales;
    float factor = 1;                         ///< a power of two beside the scales, such as the 1/64 of MXINT8
    std::vector<const Node*> rearrangements;  ///< from the matmul back to the codes
};

/// A Convert that rounds is part of the model's arithmetic, and has to be computed.
bool widens(const Graph& graph, const Node& node) {
    if (!applies(node, ScalarOp::convert)) return false;
    const ElementType from = graph.values[node.inputs[0]].type;
    const ElementType to = graph.values[node.outputs[0]].type;
    return is_float(to) && (from == to || bit_width(to) > bit_width(from));
}

ValueId before_converts(const Graph& graph, ValueId value) {
    for (int step = 0; step < longest_walk && widens(graph, graph.producer(value)); ++step)
        value = graph.producer(value).inputs[0];
    return value;
}

std::int64_t count_of(const Graph& graph, ValueId value) {
    return element_count(graph.values[value].shape());
}

bool is_float_op(const Graph& graph, const Node& node, ScalarOp op) {
    return applies(node, op) && is_float(graph.values[node.inputs[0]].type);
}

/// With `any_casts`, it also goes through the cast of decompressed weights to the model's half type. Not making that
/// cast is only wider.
Chain read_rearrangements(const Graph& graph, ValueId value, bool any_casts) {
    Chain chain;
    for (int step = 0; step < longest_walk; ++step, value = graph.producer(value).inputs[0]) {
        const Node& node = graph.producer(value);
        if (node.as<Reshaping>() != nullptr || node.as<Transpose>() != nullptr) {
            chain.rearrangements.push_back(&node);
        } else if (!widens(graph, node) &&
                   !(any_casts && is_float_op(graph, node, ScalarOp::convert) && is_float(graph.values[value].type))) {
            break;
        }
    }
    chain.codes = value;
    return chain;
}

/// Such a product rounds nothing, so it can join the scales.
std::optional<WithScalar> power_of_two(Graph& graph, ValueId value) {
    const auto product = match_with_scalar(graph, graph.producer(value), ScalarOp::multiply);
    int exponent = 0;
    return product && is_float(graph.values[value].type) && std::frexp(product->scalar, &exponent) == 0.5F
               ? product
               : std::nullopt;
}

Chain read_chain(Graph& graph, ValueId value) {
    Chain chain = read_rearrangements(graph, value, true);
    const Shape& decompressed = graph.values[chain.codes].shape();
    if (is_float_op(graph, graph.producer(chain.codes), ScalarOp::multiply)) {
        const auto outer = power_of_two(graph, chain.codes);
        if (outer && is_float_op(graph, graph.producer(outer->tensor), ScalarOp::multiply))
            chain = {.codes = outer->tensor, .factor = outer->scalar, .rearrangements = chain.rearrangements};
        const Node& product = graph.producer(chain.codes);
        const std::size_t side = count_of(graph, product.inputs[0]) >= count_of(graph, product.inputs[1]) ? 0 : 1;
        chain.scales = before_converts(graph, product.inputs[1 - side]);
        chain.codes = before_converts(graph, product.inputs[side]);
        if (const auto inner = power_of_two(graph, chain.codes); inner && chain.factor == 1) {
            chain.factor = inner->scalar;
            chain.codes = before_converts(graph, inner->tensor);
        }
    }
    if (const Node& difference = graph.producer(chain.codes); is_float_op(graph, difference, ScalarOp::subtract)) {
        chain.zeros = difference.inputs[1];
        chain.codes = before_converts(graph, difference.inputs[0]);
    }
    const Value& codes = graph.values[chain.codes];
    return bit_width(codes.type) <= 8 && codes.shape() == decompressed ? chain
                                                                       : read_rearrangements(graph, value, false);
}

bool is_e8m0(float scale) {
    return std::isnan(scale) || (scale >= 0x1p-127F && scale <= 0x1p127F);
}

/// The codes, the scales and the zeros as views of one shape, which follow the rearrangements of the chain together.
class Decompression {
public:
    Decompression(Graph& graph, const Chain& chain) : codes_(graph.fold(chain.codes)), factor_(chain.factor) {
        const auto spread = [&](ValueId value) {
            return graph.fold(value).viewed(graph.fold(value).view.broadcast_to(codes_.view.sizes));
        };
        if (chain.scales) scales_ = spread(*chain.scales);
        if (chain.zeros) zeros_ = spread(*chain.zeros);
        for (std::int64_t axis = 0; axis < std::ssize(codes_.view.sizes); ++axis)
            axes_.push_back(codes_.view.sizes[axis] == 1 ? Shape{} : Shape{axis});
    }

    void transpose(const Shape& order) {
        std::vector<Shape> axes;
        for (const std::int64_t axis : order) axes.push_back(axes_[axis]);
        axes_ = axes;
    }

    /// Each new axis must be a run of whole source axes.
    bool reshape(const Shape& shape) {
        Shape sources;
        for (const Shape& axis : axes_) sources.insert(sources.end(), axis.begin(), axis.end());
        axes_.assign(shape.size(), {});
        auto next = sources.begin();
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
            std::int64_t size = 1;
            for (; size < shape[axis] && next != sources.end(); ++next) {
                axes_[axis].push_back(*next);
                size *= codes_.view.sizes[*next];
            }
            if (size != shape[axis]) return false;
        }
        return true;
    }

    /// In the place of the two above, for a convolution.
    bool arrange_as_filters(const Graph& graph, const Convolution& convolution, const Chain& chain) {
        for (TensorRef* tensor : {&codes_, &scales_, &zeros_}) {
            if (!tensor->storage) continue;
            const auto matrix = as_filter_matrix(graph, convolution, chain.rearrangements, *tensor);
            if (!matrix) return false;
            *tensor = *matrix;
        }
        axes_ = {{0}, {}};
        for (std::int64_t axis = 1; axis < std::ssize(codes_.view.sizes); ++axis) {
            if (codes_.view.sizes[axis] > 1) axes_[1].push_back(axis);
        }
        return true;
    }

    std::shared_ptr<const Weights> weights(std::size_t column_axis) {
        columns_ = axes_[axes_.size() - 2 + column_axis];
        depth_ = axes_[axes_.size() - 1 - column_axis];
        if (columns_.size() > 1 || depth_.size() > 2 || !cpu::has_decoder(codes_.view.type)) return nullptr;
        const auto varies_in_group = [&](const TensorRef& tensor) {
            return tensor.storage && grouped(tensor.view).strides[2] != 0;
        };
        // With one axis along K, a scale that varies along it makes groups of one.
        if (depth_.size() == 1 && (varies_in_group(scales_) || varies_in_group(zeros_))) depth_.push_back(no_axis);
        if (varies_in_group(scales_) || varies_in_group(zeros_)) return nullptr;

        cpu::WeightSource source{.data = codes_.storage->host, .codes = grouped(codes_.view)};
        const Shape& sizes = source.codes.sizes;
        if (bit_width(source.codes.type) <= 8)
            source.scales = scales_.storage ? per_group(scales_) : std::vector<float>(sizes[0] * sizes[1], 1);
        for (float& scale : source.scales) scale *= factor_;
        source.has_exponent_scales =
            scales_.storage && scales_.view.type == ElementType::f8e8m0 && std::ranges::all_of(source.scales, is_e8m0);
        if (zeros_.storage && !read_zeros(source)) return nullptr;
        const WeightLayout layout = cpu::layout_for(source);
        return std::make_shared<Weights>(Weights{std::move(source), layout, codes_.storage});
    }

private:
    static constexpr std::int64_t no_axis = -1;

    /// [N, groups, g]
    TensorView grouped(const TensorView& view) const {
        TensorView result{view.type, {}, {}, view.offset};
        for (const std::int64_t axis :
             {columns_.empty() ? no_axis : columns_[0], depth_.size() == 2 ? depth_[0] : no_axis,
              depth_.empty() ? no_axis : depth_.back()}) {
            result.sizes.push_back(axis == no_axis ? 1 : view.sizes[axis]);
            result.strides.push_back(axis == no_axis ? 0 : view.strides[axis]);
        }
        return result;
    }

    std::vector<float> per_group(const TensorRef& tensor) const {
        return tensor.viewed(grouped(tensor.view).without_axis(2)).floats();
    }

    bool read_zeros(cpu::WeightSource& source) const {
        const ElementType type = source.codes.type;
        if (!is_integer(type)) return false;
        for (const float zero : per_group(zeros_)) {
            const std::int64_t whole = float_to_integer(type, zero);
            if (static_cast<float>(whole) != zero) return false;
            source.zeros.push_back(static_cast<int>(whole));
        }
        if (std::ranges::count(source.zeros, source.zeros[0]) == std::ssize(source.zeros)) source.zeros.resize(1);
        return true;
    }

    TensorRef codes_;
    float factor_;
    TensorRef scales_;
    TensorRef zeros_;
    std::vector<Shape> axes_;  ///< for each axis so far, the axes of the codes that make it up
    Shape columns_;
    Shape depth_;
};

class WeightFinder {
public:
    explicit WeightFinder(Graph& graph) : graph_(graph) {}

    void find_for_matmul(Node& node) {
        auto matmul = std::make_shared<MatMul>(*node.as<MatMul>());
        matmul->params.right_is_constant = graph_.producer(node.inputs[1]).is_constant;
        matmul->params.left_is_constant = graph_.producer(node.inputs[0]).is_constant;
        node.operation = matmul;
        if (!is_constant_matrix(node.inputs[1])) return;
        matmul->weights = find(node.inputs[1], matmul->transpose_right ? 0 : 1);
        matmul->weights_rank = known_rank(graph_, node.inputs[1]);
        matmul->transpose_right = false;
        graph_.absorb_ancestors(node, node.inputs[1]);
        node.inputs.pop_back();
    }

    void find_for_convolution(Node& node) {
        auto convolution = std::make_shared<Convolution>(*node.as<Convolution>());
        const ValueId filters = node.inputs[1];
        convolution->params.left_is_constant = graph_.producer(node.inputs[0]).is_constant;
        convolution->params.right_is_constant = graph_.producer(filters).is_constant;
        node.operation = convolution;
        if (!is_packable(filters) || !convolution->fits_filters(graph_.values[filters].shape())) return;
        for (const Chain& chain : {read_chain(graph_, filters), Chain{.codes = filters}}) {
            Decompression decompression(graph_, chain);
            if (decompression.arrange_as_filters(graph_, *convolution, chain))
                convolution->weights = decompression.weights(0);
            if (!convolution->weights) continue;
            convolution->weights_shape = graph_.values[filters].shape();
            graph_.absorb_ancestors(node, filters);
            node.inputs.erase(node.inputs.begin() + 1);
            return;
        }
    }

    /// A plain f32 table is gathered where it lies, unless a matmul has packed it anyway.
    void find_for_gather(Node& node) {
        const ValueId table = node.inputs[0];
        const Value& axis = graph_.values[node.inputs[2]];
        if (!is_constant_matrix(table) || known_rank(graph_, table) != 2 || !axis.has_data() ||
            normalise_axis(axis.integer(), 2) != 0)
            return;
        const Chain chain = read_chain(graph_, table);
        if (graph_.values[chain.codes].type == ElementType::f32 && !found_.contains(key(chain, 0))) return;
        node.operation = std::make_shared<Embedding>(find(table, 0), graph_.values[table].type);
        graph_.absorb_ancestors(node, table);
        node.inputs = {node.inputs[1]};
    }

private:
    using Key = std::tuple<ValueId, std::optional<ValueId>, std::optional<ValueId>, float, std::vector<const Node*>,
                           std::size_t>;
    static Key key(const Chain& chain, std::size_t column_axis) {
        return {chain.codes, chain.zeros, chain.scales, chain.factor, chain.rearrangements, column_axis};
    }

    bool is_packable(ValueId value) const {
        const ElementType type = graph_.values[value].type;
        return graph_.producer(value).is_constant && is_float(type) && type != ElementType::f64 &&
               known_rank(graph_, value) >= 2 && count_of(graph_, value) > 0;
    }

    /// Axes of size 1 may come before the matrix.
    bool is_constant_matrix(ValueId value) const {
        const Value& known = graph_.values[value];
        return is_packable(value) &&
               std::all_of(known.shape().begin(), known.shape().end() - 2, [](std::int64_t size) { return size == 1; });
    }

    /// A chain in no known form is computed, and packed as floats.
    std::shared_ptr<const Weights> find(ValueId value, std::size_t column_axis) {
        const Chain chain = read_chain(graph_, value);
        std::shared_ptr<const Weights>& weights = found_[key(chain, column_axis)];
        if (!weights) weights = decompress(chain, column_axis);
        if (!weights) weights = decompress({.codes = value}, column_axis);
        if (!weights)
            refuse("{}: Keel has no decoder for {} weights", describe(graph_.producer(value)),
                   to_string(graph_.values[value].type));
        return weights;
    }

    std::shared_ptr<const Weights> decompress(const Chain& chain, std::size_t column_axis) {
        Decompression decompression(graph_, chain);
        for (auto step = chain.rearrangements.rbegin(); step != chain.rearrangements.rend(); ++step) {
            const Node& node = **step;
            if (node.as<Transpose>() != nullptr) {
                decompression.transpose(Transpose::order(gather_inputs(node, graph_.values)));
            } else if (!decompression.reshape(graph_.values[node.outputs[0]].shape())) {
                return nullptr;
            }
        }
        return decompression.weights(column_axis);
    }

    Graph& graph_;
    std::map<Key, std::shared_ptr<const Weights>> found_;
};

}  // namespace

void find_weights(Graph& graph) {
    WeightFinder finder(graph);
    for (Node& node : graph.nodes) {
        if (!node.is_constant && node.as<MatMul>() != nullptr) finder.find_for_matmul(node);
        if (!node.is_constant && node.as<Convolution>() != nullptr) finder.find_for_convolution(node);
    }
    for (Node& node : graph.nodes) {
        if (!node.is_constant && node.as<Gather>() != nullptr) finder.find_for_gather(node);
    }
    graph.remove_unused_nodes();
}

}  // namespace keel
