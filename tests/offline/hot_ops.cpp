#include "tests/offline/hot_ops.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/convolution/cases.hpp"
#include "ops/experts/experts.hpp"
#include "ops/recurrence/cases.hpp"

namespace keel::test {
namespace {

using enum ElementType;
using check::WeightFormat;

// Llama 3.1 8B, with a prompt that comes in batches.
constexpr std::int64_t width = 4096;
constexpr std::int64_t hidden = 14336;
constexpr std::int64_t heads = 32;
constexpr std::int64_t kv_heads = 8;
constexpr std::int64_t context = 4096;
constexpr std::int64_t batch = 512;

// The experts of Qwen3 30B-A3B.
constexpr std::int64_t experts = 128;
constexpr std::int64_t experts_used = 8;
constexpr std::int64_t expert_columns = 768;
constexpr std::int64_t expert_depth = 2048;

// One block of a k-quant.
constexpr std::int64_t short_depth = 256;
constexpr std::int64_t most_rows_at_full_depth = 4;

TensorView broadcast(ElementType type, const Shape& stored, const Shape& seen) {
    return TensorView::dense(type, stored).broadcast_to(seen);
}

KernelDesc product(const WeightFormat& format, Shape rows, std::int64_t columns, std::int64_t depth, bool shortened) {
    if (shortened && rows.back() > most_rows_at_full_depth) depth = short_depth;
    check::Case one_tile("", OpKind::fully_connected);
    check::set_random_weights(one_tile, format, packed_columns, depth);
    KernelDesc op = one_tile.op;
    op.promise = check::promise_for(format.codes);
    op.weights.columns = columns;
    rows.push_back(depth);
    op.inputs = {TensorView::dense(f32, rows)};
    rows.back() = columns;
    op.output = TensorView::dense(f32, rows);
    return op;
}

/// swish(gate) * up, of rows after an RMS norm.
KernelDesc gate_and_up(const WeightFormat& format, std::int64_t rows, bool shortened) {
    KernelDesc op = product(format, {rows}, 2 * hidden, width, shortened);
    op.matmul() = {.normalises = true, .has_gain = true, .results = 2};
    op.matmul().norm = {.epsilon = 1e-5F, .subtract_mean = false};
    op.inputs.push_back(broadcast(f32, {op.weights.depth}, op.inputs[0].sizes));
    op.output = TensorView::dense(f32, {rows, hidden});
    Expression& gate = op.expression;
    const int activated = gate.apply(ScalarOp::swish, {gate.add({.op = ScalarOp::result}), gate.literal(1)});
    gate.apply(ScalarOp::multiply, {activated, gate.add({.op = ScalarOp::result, .integer = 1})});
    return op;
}

KernelDesc down_and_residual(const WeightFormat& format, std::int64_t rows, bool shortened) {
    KernelDesc op = product(format, {rows}, width, hidden, shortened);
    op.inputs.push_back(op.output);
    op.expression.apply(ScalarOp::add, {op.expression.add({.op = ScalarOp::result}), op.expression.operand(0)});
    return op;
}

KernelDesc routed(const WeightFormat& format, std::int64_t tokens, bool shortened) {
    const ExpertTiles tiling(tokens * experts_used, experts);
    KernelDesc op = product(format, {tiling.tiles, tiling.tile_rows}, expert_columns, expert_depth, shortened);
    op.matmul() = {
        .right_is_constant = true, .experts = experts, .expert_bytes = static_cast<std::int64_t>(op.weights.bytes())};
    op.inputs.push_back(TensorView::dense(i32, {tiling.tiles, 1, 1}));
    return op;
}

struct Attention {
    std::int64_t queries = 1;
    std::int64_t head = 128;
    ElementType cache = f16;
    bool is_causal = false;  ///< with Q rotated inside, as in an IR. Otherwise it has llama.cpp's mask
};

KernelDesc attention(const Attention& form, bool shortened) {
    const std::int64_t queries = shortened ? std::min<std::int64_t>(form.queries, 128) : form.queries;
    const std::int64_t keys = !shortened ? context : queries == 1 ? context / 4 : queries;
    KernelDesc op{.params = AttentionParams{}, .promise = check::promise_for(form.cache)};
    op.attention().scale = 1 / std::sqrt(static_cast<float>(form.head));
    op.output = TensorView::dense(f32, {1, heads, queries, form.head});
    TensorView cache = TensorView::dense(form.cache, {1, kv_heads, keys, stored_row_length(form.cache, form.head)});
    cache.sizes.back() = form.head;
    op.inputs = {op.output, cache, cache};
    if (form.is_causal) {
        op.attention().is_causal = true;
        op.attention().past = keys - queries;
        op.attention().pairing = Pairing::halves;
        op.inputs.insert(op.inputs.end(), 2, broadcast(f32, {queries, form.head}, op.output.sizes));
    } else {
        op.inputs.push_back(broadcast(f16, {queries, keys}, {1, heads, queries, keys}));
        op.expression = Expression::identity(f16);
    }
    return op;
}

/// As DeepSeek's multi-head latent attention is in llama.cpp: one head of keys, whose first 512 are the values too.
KernelDesc latent_attention(std::int64_t queries, bool shortened) {
    KernelDesc op = attention({queries, largest_head}, shortened);
    op.inputs[1].sizes[1] = op.inputs[2].sizes[1] = 1;
    op.inputs[2].sizes[3] = 512;
    op.output = TensorView::dense(f32, {1, heads, op.output.sizes[2], 512});
    return op;
}

/// Over a list of the cache's rows, as in llama-server.
KernelDesc listed_attention(std::int64_t queries, bool shortened) {
    KernelDesc op = attention({queries}, shortened);
    const std::int64_t keys = op.inputs[1].sizes[2];
    op.attention().has_key_rows = true;
    op.attention().listed_rows = keys;
    for (const std::size_t input : {1, 2}) op.inputs[input].strides[0] = std::exchange(op.inputs[input].strides[2], 0);
    op.inputs.insert(op.inputs.begin() + 3, TensorView::dense(i32, {1, keys}));
    return op;
}

/// A 3 x 3 layer from the middle of a ResNet.
KernelDesc convolution(const WeightFormat& format, bool shortened) {
    return check::random_convolution("", {.image = {1, 1, 28, 28, shortened ? 32 : 128},
                                          .columns = 128,
                                          .window = check::square_window({.taps = 3, .pad_begin = 1, .pad_end = 1}),
                                          .packed = format,
                                          .layout = check::Layout::dense,
                                          .promise = check::promise_for(format.codes)})
        .op;
}

/// A layer of Mamba-2 2.7B, or a gated delta net of Qwen3.5.
KernelDesc recurrence(RecurrenceForm form, std::int64_t tokens, bool shortened) {
    constexpr std::int64_t some_tokens = 16;
    const bool is_mamba = form == RecurrenceForm::state_space;
    const check::RecurrenceShape shape = {.tokens = shortened ? std::min(tokens, some_tokens) : tokens,
                                          .groups = is_mamba || shortened ? 1 : 16,
                                          .heads = is_mamba && !shortened ? 80 : 2,
                                          .rows = is_mamba ? 64 : 128,
                                          .columns = 128};
    return check::recurrence_case("", {.form = form, .has_slots = is_mamba}, shape).op;
}

KernelDesc over_rows(OpKind kind, std::int64_t rows) {
    const TensorView view = TensorView::dense(f32, {rows, width});
    KernelDesc op{.params = default_params(kind), .inputs = {view}, .output = view};
    if (kind == OpKind::softmax) return op;
    op.norm() = {.epsilon = 1e-5F, .subtract_mean = false};
    op.inputs.push_back(broadcast(f32, {width}, view.sizes));
    op.expression.apply(ScalarOp::multiply, {op.expression.add({.op = ScalarOp::result}), op.expression.operand(0)});
    return op;
}

/// Rotates K, and stores it beside V.
KernelDesc cache_write(ElementType cache, std::int64_t tokens) {
    constexpr std::int64_t head = width / heads;
    const TensorView part = TensorView::dense(f32, {tokens, kv_heads, head});
    const TensorView angles = broadcast(f32, {tokens, 1, head}, part.sizes);
    KernelDesc op{.params = RopeParams{.pairing = Pairing::halves}, .inputs = {part, part, angles, angles}};
    op.output = TensorView::dense(cache, {2, tokens, kv_heads, stored_row_length(cache, head)});
    op.output.sizes.back() = head;
    return op;
}

/// swish(gate) * up, where no matmul has taken it in.
KernelDesc gated(std::int64_t rows) {
    const TensorView view = TensorView::dense(f32, {rows, hidden});
    KernelDesc op{.params = ElementwiseParams{}, .inputs = {view, view}, .output = view};
    Expression& gate = op.expression;
    const int activated = gate.apply(ScalarOp::swish, {gate.operand(0), gate.literal(1)});
    gate.apply(ScalarOp::multiply, {activated, gate.operand(1)});
    return op;
}

KernelDesc gather(std::int64_t rows) {
    const TensorView output = TensorView::dense(f32, {rows, width});
    return {.params = GatherParams{.axis = {.size = rows, .stride = width}},
            .inputs = {broadcast(f32, {width}, output.sizes), broadcast(i32, {rows, 1}, output.sizes)},
            .output = output};
}

KernelDesc embedding(const WeightFormat& format, std::int64_t rows) {
    return {.params = EmbeddingParams{},
            .inputs = {TensorView::dense(i32, {rows, 1})},
            .output = TensorView::dense(f32, {rows, width}),
            .weights = product(format, {rows}, width, width, false).weights};
}

}  // namespace

std::vector<HotOp> hot_ops() {
    std::vector<HotOp> ops;
    const auto add = [&](std::string_view kind, std::string_view type, std::int64_t rows, const auto& describe) {
        ops.push_back({fmt::format("{}/{}/{}", kind, type, rows), describe});
    };
    for (const WeightFormat& format :
         {WeightFormat{q4_0}, {q3_k}, {q4_k}, {q6_k}, {q8_0}, {u4, 128, true}, {f16}, {bf16}}) {
        const std::string type = format.codes == u4 ? "int4" : format.name();
        for (const std::int64_t rows : Shape{1, 4, 16, 32, batch})
            add("matmul", type, rows, [=](bool shortened) { return product(format, {rows}, width, width, shortened); });
    }
    for (const std::int64_t rows : Shape{1, batch}) {
        for (const ElementType type :
             {q2_k, q1_0, tq1_0, tq2_0, nvfp4, iq4_nl, iq4_xs, iq3_s, iq3_xxs, iq2_s, iq2_xs, iq2_xxs, iq1_m, iq1_s})
            add("matmul", to_string(type), rows,
                [=](bool shortened) { return product({type}, {rows}, width, width, shortened); });
        add("gate", "q4_0", rows, [=](bool shortened) { return gate_and_up({q4_0}, rows, shortened); });
        add("down", "q4_0", rows, [=](bool shortened) { return down_and_residual({q4_0}, rows, shortened); });
        add("experts", "q4_k", rows, [=](bool shortened) { return routed({q4_k}, rows, shortened); });
    }
    for (const std::int64_t queries : Shape{1, batch}) {
        const auto add_attention = [&](const Attention& form) {
            add(fmt::format("{}{}", form.is_causal ? "causal" : "attention", form.head), to_string(form.cache), queries,
                [=](bool shortened) { return attention(form, shortened); });
        };
        for (const std::int64_t head : {64, 128, 256}) {
            for (const ElementType cache : {f16, bf16, q8_0}) add_attention({queries, head, cache});
        }
        for (const ElementType cache : {f32, f16, i8}) add_attention({queries, 128, cache, true});
        add("latent576", "f16", queries, [=](bool shortened) { return latent_attention(queries, shortened); });
        add("listed128", "f16", queries, [=](bool shortened) { return listed_attention(queries, shortened); });
    }
    for (const WeightFormat& format : {WeightFormat{f32}, {f16}, {u8, 0, true}})
        add("convolution", to_string(format.codes), 784,
            [=](bool shortened) { return convolution(format, shortened); });
    for (const OpKind kind : {OpKind::norm, OpKind::softmax})
        add(to_string(kind), "f32", batch, [=](bool) { return over_rows(kind, batch); });
    for (const ElementType cache : {f16, i8, q8_0, q4_0})
        add("rope", to_string(cache), batch, [=](bool) { return cache_write(cache, batch); });
    for (const std::int64_t tokens : Shape{1, batch}) {
        add("mamba2", "f32", tokens,
            [=](bool shortened) { return recurrence(RecurrenceForm::state_space, tokens, shortened); });
        add("delta", "f32", tokens,
            [=](bool shortened) { return recurrence(RecurrenceForm::delta, tokens, shortened); });
    }
    add("elementwise", "f32", batch, [](bool) { return gated(batch); });
    add("gather", "f32", batch, [](bool) { return gather(batch); });
    add("embedding", "q4_k", batch, [](bool) { return embedding({q4_k}, batch); });
    return ops;
}

}  // namespace keel::test
