// Convolutions and matmuls of two quantised operands multiply the codes themselves.
#include <limits>
#include <utility>

#include "base/elements.hpp"
#include "ops/matmul/matmul.hpp"
#include "ops/quantised/integer_product.hpp"
#include "ops/quantised/quantisers.hpp"
#include "ops/view/reshapes.hpp"
#include "passes/codes.hpp"
#include "passes/decompression.hpp"
#include "passes/passes.hpp"
#include "passes/patterns.hpp"

namespace keel {
namespace {

using Input = IntegerConvolutionInput;

// No sum of this many products of two codes less their zero points leaves 32 bits.
constexpr std::int64_t longest_sum = std::numeric_limits<std::int32_t>::max() / (255 * 255);

/// One number for each column, from one for each of its groups. Nothing, where those differ.
template <typename Number>
std::optional<std::vector<Number>> by_column(const std::vector<Number>& numbers, std::size_t groups) {
    std::vector<Number> columns;
    for (std::size_t i = 0; i < numbers.size(); ++i) {
        if (i % groups == 0) columns.push_back(numbers[i]);
        if (numbers[i] != columns.back()) return std::nullopt;
    }
    return columns;
}

/// Lays the codes out as [N, K], with whole quads for each tap. The image has its zero point in the padding.
void pad_channels(Weights& weights, std::int64_t channels) {
    const TensorView codes = weights.source.codes;
    const std::int64_t padded = round_up(channels, quad_codes);
    const std::int64_t depth = codes.sizes[1] * codes.sizes[2] / channels * padded;
    const TensorRef copy = TensorRef::on_host(codes.type, {codes.sizes[0], 1, depth});
    std::byte* to = copy.writable();
    if (codes.type == ElementType::u8) std::fill_n(to, copy.view.count(), std::byte{0x80});
    std::int64_t channel = 0;
    for (std::int64_t row = 0; row < codes.block_count(1); ++row) {
        const std::byte* from = weights.source.data + codes.block_offset(row, 1);
        for (std::int64_t i = 0; i < codes.sizes[2]; ++i) {
            to[channel++] = from[i * codes.strides[2]];
            if (channel < channels) continue;
            channel = 0;
            to += padded;
        }
    }
    weights.source.data = copy.storage->host;
    weights.source.codes = copy.view;
    weights.storage = copy.storage;
}

class ProductFinder {
public:
    ProductFinder(Graph& graph, const PrecisionSettings& settings)
        : graph_(graph), settings_(settings), readers_(graph.readers()), codes_(graph) {}

    /// A float product of dequantised operands.
    bool multiply_codes(NodeId id) {
        Node node = graph_.nodes[id];
        const Promise promise = resolve(node.stated, settings_, ElementType::i8);
        if ((promise.src_is_explicit && !is_quantised(promise.contract.src)) || node.inputs.size() != 2 ||
            !is_float(graph_.values[node.inputs[1]].type) || !fits(*node.operation, node.inputs[1]))
            return false;
        const ValueId right = node.inputs[1];
        const Shape shape = graph_.values[right].shape();
        if (const auto* convolution = node.as<Convolution>()) {
            // Small groups would leave the integer tiles almost empty, and floats are then faster.
            const Shape filters = convolution->by_column({.sizes = shape, .strides = shape}).sizes;
            if (filters[0] != 1 && filters[1] % packed_columns != 0) return false;
        }
        if (!starts_from_codes(node.inputs[0])) return false;
        const auto known =
            node.as<MatMul>() != nullptr ? shared_.find({right, node.as<MatMul>()->transpose_right}) : shared_.end();
        auto weights =
            known != shared_.end() ? known->second : weights_of(*node.operation, codes_.chain_of(right), shape);
        const auto left = weights && weights->layout.depth <= longest_sum ? codes_.find(node.inputs[0]) : std::nullopt;
        if (!left) return false;

        const auto product = std::make_shared<IntegerProduct>(node.operation);
        product->weights = weights;
        product->weights_shape = shape;
        product->type = graph_.values[node.outputs[0]].type;
        node.inputs = {left->codes, left->zero};
        // Weights that other products read are packed once, and so cannot take in this one's scale.
        const auto scale = graph_.scalar(left->scale, known_rank(graph_, left->codes));
        if (scale && readers_[right].size() == 1) {
            for (float& each : weights->source.scales) each *= *scale;
        } else {
            if (node.as<MatMul>() != nullptr) shared_[{right, node.as<MatMul>()->transpose_right}] = weights;
            Expression& epilogue = product->expression;
            epilogue.apply(ScalarOp::multiply, {epilogue.add({.op = ScalarOp::result}), epilogue.operand(0)},
                           product->type);
            node.inputs.push_back(left->scale);
        }
        node.operation = product;
        append_unique(node.origins, left->origins);
        graph_.absorb_ancestors(node, right);
        graph_.nodes[id] = std::move(node);
        return true;
    }

    /// A product that the model states in integers takes in its constant weights, and a cast of its sums to f32.
    void pack_weights(NodeId id) {
        Node& node = graph_.nodes[id];
        node.inputs[Input::zero] = codes_.before_cast(node.inputs[Input::zero]);
        const OperationPtr form = node.as<IntegerProduct>()->form;
        const ValueId right = node.inputs[Input::filters];
        const ValueId zeros = node.inputs[Input::filter_zeros];
        if (!fits(*form, right) || !graph_.producer(zeros).is_constant) return;
        const Shape shape = graph_.values[right].shape();
        const auto weights = weights_of(*form, {.codes = right, .zeros = zeros}, shape);
        if (!weights) return;
        auto& product = edit<IntegerProduct>(node);
        product.weights = weights;
        product.weights_shape = shape;
        for (const ValueId constant : {right, zeros}) graph_.absorb_ancestors(node, constant);
        node.inputs.resize(Input::filters);

        const std::vector<NodeId>& readers = readers_[node.outputs[0]];
        if (readers.size() != 1 || readers[0] == Graph::model_output) return;
        Node& cast = graph_.nodes[readers[0]];
        if (!applies(cast, ScalarOp::convert) || graph_.values[cast.outputs[0]].type != ElementType::f32) return;
        product.type = ElementType::f32;
        absorb(graph_, node, cast);
        node.outputs = cast.outputs;
        cast = std::exchange(node, Node{.removed = true});
    }

    /// The quantisers between the products take the short form too, and codes are not rounded to what they are.
    void shorten(NodeId id) {
        const Node node = graph_.nodes[id];
        if (node.as<FakeQuantise>() != nullptr || applies(node, ScalarOp::multiply)) codes_.find(node.outputs[0]);
        if (node.as<Quantise>() == nullptr || node.is_constant) return;
        const auto coded = codes_.find(node.inputs[0]);
        const std::size_t rank = known_rank(graph_, node.inputs[0]);
        const auto scale = graph_.scalar(node.inputs[1], rank);
        const auto zero = graph_.scalar(node.inputs[2], rank);
        if (!coded || !scale || !zero || !std::isnormal(*scale * 256) || scale != graph_.scalar(coded->scale, rank) ||
            zero != graph_.scalar(coded->zero, rank) ||
            graph_.values[coded->codes].type != graph_.values[node.outputs[0]].type)
            return;
        graph_.nodes[id].operation = std::make_shared<Identity>();
        graph_.nodes[id].inputs = {coded->codes};
        append_unique(graph_.nodes[id].origins, coded->origins);
    }

private:
    /// Whether the right operand is a constant in a shape that can be packed.
    bool fits(const Operation& form, ValueId right) const {
        const Value& value = graph_.values[right];
        if (!graph_.producer(right).is_constant || known_rank(graph_, right) < 2 || element_count(value.shape()) == 0 ||
            form.packed_weights() != nullptr || !dynamic_cast<const Fusable&>(form).expression.terms.empty())
            return false;
        if (const auto* convolution = dynamic_cast<const Convolution*>(&form))
            return !convolution->is_transposed() && convolution->fits_filters(value.shape());
        return value.rank() == 2 && !dynamic_cast<const MatMul&>(form).is_grouped;
    }

    /// A quick test that changes nothing, so that a model with only its weights quantised costs no time here.
    bool starts_from_codes(ValueId value) const {
        constexpr std::size_t most_nodes = 64;
        std::size_t seen = 0;
        bool has_codes = false;
        graph_.ancestors(value, [&](NodeId id) {
            const Node& node = graph_.nodes[id];
            if (node.is_constant || node.outputs.empty()) return true;
            has_codes =
                has_codes || node.as<FakeQuantise>() != nullptr || holds_codes(graph_.values[node.outputs[0]].type);
            return has_codes || ++seen > most_nodes || !node.operation || node.operation->sums_products();
        });
        return has_codes;
    }

    /// Null, unless they are 8-bit integers with one scale and one zero point for each column.
    std::shared_ptr<Weights> weights_of(const Operation& form, const Chain& chain, const Shape& shape) {
        if (!holds_codes(graph_.values[chain.codes].type) || chain.codebook) return nullptr;
        const auto* convolution = dynamic_cast<const Convolution*>(&form);
        const auto found =
            convolution != nullptr
                ? as_filters(graph_, chain, *convolution)
                : as_matrices(graph_, chain,
                              {{1, shape[0], shape[1]}, dynamic_cast<const MatMul&>(form).transpose_right});
        if (!found || !found->source.real_zeros.empty()) return nullptr;
        const auto groups = static_cast<std::size_t>(found->source.codes.sizes[1]);
        const auto scales = by_column(found->source.scales, groups);
        const auto zeros = by_column(found->source.zeros, groups);
        if (!scales || !zeros) return nullptr;

        auto weights = std::make_shared<Weights>(*found);
        weights->source.scales = *scales;
        weights->source.zeros = *zeros;
        const std::int64_t channels = convolution != nullptr
                                          ? convolution->by_column({.sizes = shape, .strides = shape}).inner_size()
                                          : found->layout.depth;
        if (groups != 1 || channels % quad_codes != 0) pad_channels(*weights, channels);
        weights->layout = cpu::layout_for(weights->source);
        weights->layout.scales = ElementType::f32;
        return weights;
    }

    Graph& graph_;
    const PrecisionSettings& settings_;
    Readers readers_;
    CodeFinder codes_;
    std::map<std::pair<ValueId, bool>, std::shared_ptr<Weights>> shared_;
};

}  // namespace

void find_integer_products(Graph& graph, const PassSettings& settings) {
    const auto quantises = [&](const Node& node) {
        return !node.is_constant && !node.removed &&
               (node.as<FakeQuantise>() != nullptr ||
                std::ranges::any_of(node.inputs, [&](ValueId input) { return holds_codes(graph.values[input].type); }));
    };
    if (std::ranges::none_of(graph.nodes, quantises)) return;
    // Each exported MaxPool has indices, which would keep it from working on codes.
    if (std::ranges::count(settings.skipped, "indices") == 0) drop_unused_indices(graph);

    const std::size_t count = graph.nodes.size();
    ProductFinder finder(graph, settings.precision);
    bool has_products = false;
    for (NodeId id = 0; id < count; ++id) {
        const Node& node = graph.nodes[id];
        if (node.is_constant) continue;
        if (node.as<IntegerProduct>() != nullptr && node.as<IntegerProduct>()->weights == nullptr) {
            finder.pack_weights(id);
        } else if (node.as<Convolution>() != nullptr || node.as<MatMul>() != nullptr) {
            has_products = finder.multiply_codes(id) || has_products;
        }
    }
    for (NodeId id = 0; has_products && id < count; ++id) finder.shorten(id);
    if (graph.nodes.size() != count) graph.sort_nodes();
    graph.remove_unused_nodes();
}

}  // namespace keel
