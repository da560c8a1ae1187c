#include "report/worker/decoder_graph.hpp"

#include <cmath>

#include "ops/attention/attention.hpp"
#include "ops/concat/concat.hpp"
#include "ops/matmul/matmul.hpp"
#include "ops/norm/norm.hpp"
#include "ops/rope/rope.hpp"
#include "ops/slice/slices.hpp"
#include "ops/state/state.hpp"
#include "ops/view/reshapes.hpp"

namespace keel::report {
namespace {

using enum ElementType;

constexpr ElementType layer_type = q4_0;
constexpr ElementType head_type = q6_k;

// Of the weights that check::Case draws.
constexpr float weight_deviation = 0.083F;

// A prime, so that no two rows of a matrix are alike.
constexpr std::int64_t random_blocks = 65521;

/// Random blocks, repeated to `bytes` and a round more. Drawing all of 8 billion weights would take most of a minute.
std::shared_ptr<const Storage> repeated_blocks(ElementType type, std::int64_t bytes) {
    check::Case drawn("blocks", OpKind::fully_connected);
    drawn.set_random_blocks(type, random_blocks, block_format(type).length);
    const check::Bytes& blocks = *drawn.weight_codes;
    const auto all = std::make_shared<check::Bytes>();
    all->reserve(static_cast<std::size_t>(bytes) + 2 * blocks.size());
    while (std::ssize(*all) < bytes + std::ssize(blocks)) all->insert(all->end(), blocks.begin(), blocks.end());
    return std::make_shared<const Storage>(Storage{all->size(), all->data(), all});
}

class Builder {
public:
    explicit Builder(const tune::Decoder& model)
        : model_(model),
          layer_blocks_(repeated_blocks(layer_type, std::max(bytes_of(model).embedding, bytes_of(model).layer))),
          head_blocks_(repeated_blocks(head_type, bytes_of(model).head)) {
        graph_.path = model.name;
    }

    Graph build() && {
        const ValueId tokens = input("tokens", i32, {1, dynamic_dim});
        cos_ = input("cos", f32, {1, 1, dynamic_dim, model_.head_size()});
        sin_ = input("sin", f32, {1, 1, dynamic_dim, model_.head_size()});
        part_ = "embedding";
        ValueId x =
            add(std::make_shared<Embedding>(weights(layer_type, model_.vocabulary, model_.width), f32), {tokens});
        for (std::int64_t number = 0; number < model_.layers; ++number) x = feed_forward(attend(x));
        part_ = "output head";
        const ValueId last =
            add(std::make_shared<Slice>(),
                {x, integers({-1}), integers({Dimension::unbounded}), integers({1}), integers({1})}, "Slice");
        const ValueId logits = product(norm(last), model_.vocabulary, head_type);
        graph_.outputs.push_back({{"logits", {"logits"}, f32, graph_.values[logits].known_shape}, logits});
        graph_.add({.name = "logits", .type = "Result", .inputs = {logits}}, {});
        return std::move(graph_);
    }

private:
    ValueId output_of(NodeId id) const { return graph_.nodes[id].outputs[0]; }

    ValueId input(const std::string& name, ElementType type, const Shape& shape) {
        return output_of(graph_.add_input({.name = name, .type = "Parameter"},
                                          {name, {name}, type, shape, {shape.begin(), shape.end()}}));
    }

    ValueId constant(const TensorRef& tensor) {
        return output_of(graph_.add_constant({.name = part_, .type = "Const"}, tensor.view.type, tensor.view.sizes,
                                             tensor.storage->host, tensor.storage));
    }

    ValueId integers(const Shape& values) {
        return constant(TensorRef::from_integers(i64, {std::ssize(values)}, values));
    }

    ValueId add(OperationPtr operation, std::vector<ValueId> inputs, const std::string& type = "Decoder") {
        return output_of(graph_.add_inferred({.name = part_,
                                              .type = type,
                                              .operation = std::move(operation),
                                              .inputs = std::move(inputs),
                                              .origins = {part_}},
                                             1));
    }

    ValueId binary(ScalarOp op, ValueId left, ValueId right) {
        return add(std::make_shared<Elementwise>(op, f32, 2), {left, right}, op == ScalarOp::add ? "Add" : "Multiply");
    }

    ValueId swish(ValueId x) {
        Expression expression;
        const int operand = expression.operand(0, f32);
        expression.apply(ScalarOp::swish, {operand, expression.add({.op = ScalarOp::literal, .real = 1})});
        return add(std::make_shared<Elementwise>(expression), {x}, "Swish");
    }

    /// Each matrix starts at another block.
    std::shared_ptr<const Weights> weights(ElementType type, std::int64_t columns, std::int64_t depth) {
        constexpr std::int64_t step = 7919;
        const auto& blocks = type == head_type ? head_blocks_ : layer_blocks_;
        const std::byte* start = blocks->host + ++matrices_ * step % random_blocks * block_format(type).bytes;
        const cpu::WeightSource source = cpu::rows_as_source(type, columns, depth, start);
        return std::make_shared<Weights>(Weights{source, cpu::layout_for(source), blocks});
    }

    ValueId product(ValueId x, std::int64_t columns, ElementType type = layer_type) {
        const auto matmul = std::make_shared<MatMul>();
        matmul->weights = weights(type, columns, graph_.values[x].shape().back());
        matmul->params.right_is_constant = true;
        return add(matmul, {x}, "MatMul");
    }

    /// The gain brings the next products near 1, as in a trained model. Larger scores would make attention pick one
    /// key.
    ValueId norm(ValueId x) {
        const TensorRef gain = TensorRef::on_host(f32, {model_.width});
        std::fill_n(reinterpret_cast<float*>(gain.writable()), model_.width,
                    1 / (weight_deviation * std::sqrt(static_cast<float>(model_.width))));
        const ValueId normed = add(std::make_shared<Norm>(NormParams{.epsilon = 1e-5F, .subtract_mean = false}), {x});
        return binary(ScalarOp::multiply, normed, constant(gain));
    }

    ValueId reshape(ValueId x, const Shape& shape) {
        return add(std::make_shared<Reshape>(true), {x, integers(shape)}, "Reshape");
    }

    ValueId swap_heads_and_tokens(ValueId x) {
        return add(std::make_shared<Transpose>(), {x, integers({0, 2, 1, 3})}, "Transpose");
    }

    ValueId heads(ValueId x, std::int64_t count) {
        const ValueId all = product(x, count * model_.head_size());
        return swap_heads_and_tokens(reshape(all, {0, 0, count, model_.head_size()}));
    }

    ValueId rotate(ValueId x) { return add(std::make_shared<Rope>(Pairing::halves), {x, cos_, sin_}); }

    ValueId after_past(ValueId x) {
        const Shape shape = {1, model_.kv_heads, dynamic_dim, model_.head_size()};
        const std::size_t index = graph_.variables.size();
        const std::string name = "past " + std::to_string(index);
        const ValueId held = output_of(graph_.add({.name = name, .type = "Variable"}, {{f32, shape}}));
        graph_.variables.push_back({name, held});
        const ValueId past = add(std::make_shared<ReadValue>(index, shape), {held}, "ReadValue");
        const ValueId present = add(std::make_shared<Concat>(2), {past, x}, "Concat");
        add(std::make_shared<Assign>(index), {present}, "Assign");
        return present;
    }

    ValueId attend(ValueId x) {
        part_ = "Q, K and V";
        const ValueId normed = norm(x);
        const ValueId queries = heads(normed, model_.heads);
        const ValueId new_keys = heads(normed, model_.kv_heads);
        const ValueId new_values = heads(normed, model_.kv_heads);
        part_ = "KV cache";
        const ValueId keys = after_past(rotate(new_keys));
        const ValueId values = after_past(new_values);
        part_ = "attention";
        const auto attention = std::make_shared<Attention>();
        attention->params.is_causal = attention->scales_by_head_size = true;
        attention->group = model_.heads / model_.kv_heads;
        const ValueId mixed = swap_heads_and_tokens(add(attention, {rotate(queries), keys, values}));
        part_ = "attention's output";
        return binary(ScalarOp::add, x, product(reshape(mixed, {0, 0, model_.width}), model_.width));
    }

    ValueId feed_forward(ValueId x) {
        part_ = "gate and up";
        const ValueId normed = norm(x);
        const ValueId gate = swish(product(normed, model_.hidden));
        const ValueId gated = binary(ScalarOp::multiply, gate, product(normed, model_.hidden));
        part_ = "down";
        return binary(ScalarOp::add, x, product(gated, model_.width));
    }

    const tune::Decoder& model_;
    std::shared_ptr<const Storage> layer_blocks_;
    std::shared_ptr<const Storage> head_blocks_;
    Graph graph_;
    std::string part_;
    std::int64_t matrices_ = 0;
    ValueId cos_ = 0;
    ValueId sin_ = 0;
};

}  // namespace

Graph decoder_graph(const tune::Decoder& model) {
    return Builder(model).build();
}

DecoderBytes bytes_of(const tune::Decoder& model) {
    const std::int64_t row = block_format(layer_type).row_bytes(model.width);
    return {row * (2 * model.width + 2 * model.kv_heads * model.head_size() + 3 * model.hidden),
            block_format(head_type).row_bytes(model.width) * model.vocabulary, row * model.vocabulary};
}

}  // namespace keel::report
