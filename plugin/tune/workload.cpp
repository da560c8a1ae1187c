#include "tune/workload.hpp"

#include "base/elements.hpp"
#include "ops/attention/cases.hpp"
#include "ops/matmul/cases.hpp"
#include "ops/softmax/cases.hpp"

namespace keel::tune {
namespace {

using check::Layout;
using enum ElementType;

// Beyond this, more rows only repeat the same work, and the fallback has to check them all.
constexpr std::int64_t most_rows = 256;
constexpr std::int64_t usual_context = 1024;
constexpr std::int64_t most_heads = 32;

TensorView dense(const Shape& sizes, ElementType type = f32) {
    return TensorView::dense(type, sizes);
}

Workload gemm(const Shape& shape, std::int64_t batches, ElementType right, const Promise& promise) {
    const auto make = [=](const Shape& sizes) {
        return check::random_gemm({batches}, sizes, Layout::dense, Layout::dense, right, promise);
    };
    const KernelDesc outline = {GemmParams{},
                                {dense({shape[0], shape[2]}), dense({shape[2], shape[1]}, right)},
                                dense({shape[0], shape[1]}),
                                promise};
    return {.op = OpKind::gemm, .shape = shape, .make = make, .outline = outline};
}

Workload attention_under(const Shape& shape, const check::AttentionForm& form, const Promise& promise) {
    const auto make = [=](const Shape& sizes) {
        check::Case made = check::random_attention("attention", sizes, form);
        made.op.promise = promise;
        // The case's own tolerance is for sums in f32.
        if (promise.narrowest)
            made.absolute_tolerance *= check::unit_roundoff(Precision::bf16) / check::unit_roundoff(Precision::f32);
        return made;
    };
    return {.op = OpKind::attention, .shape = shape, .make = make, .outline = make(shape).op};
}

Workload over_rows(OpKind kind, const Shape& shape) {
    const auto make = [=](const Shape& sizes) {
        return kind == OpKind::softmax ? check::random_softmax(sizes, Layout::dense)
                                       : check::cases_for(kind, sizes).front();
    };
    return {.op = kind, .shape = shape, .make = make, .outline = {default_params(kind), {dense(shape)}, dense(shape)}};
}

}  // namespace

Workload fully_connected(const std::string& type, const check::WeightFormat& format, Shape shape,
                         const Promise& promise) {
    shape[2] = round_up(shape[2], format.depth_step());
    const auto make = [=](const Shape& sizes) {
        return check::random_fully_connected(format, sizes, promise, Layout::dense);
    };
    KernelDesc outline = {FullyConnectedParams{}, {dense({shape[0], shape[2]})}, dense({shape[0], shape[1]}), promise};
    outline.weights = {.codes = format.codes, .columns = shape[1], .depth = shape[2], .group = format.group};
    return {OpKind::fully_connected, type, shape, make, products_of(shape), {}, outline};
}

Workload attention(const Shape& shape, const Decoder& model, ElementType cache, bool is_causal) {
    const std::string type = std::string(to_string(cache)) + (is_causal ? "_causal" : "");
    const auto make = [=](const Shape& sizes) {
        return check::random_attention(type, sizes,
                                       {.heads = model.heads,
                                        .kv_heads = model.kv_heads,
                                        .key_type = cache,
                                        .value_type = cache,
                                        .layout = Layout::dense,
                                        .params = {.is_causal = is_causal, .past = sizes[1] - sizes[0]}});
    };
    const double masked = is_causal ? products_of({shape[0], shape[0] - 1, shape[2]}) / 2 : 0;
    return {OpKind::attention, type, shape, make, 2 * static_cast<double>(model.heads) * (products_of(shape) - masked)};
}

std::vector<Workload> standard_workloads(const PrecisionSettings& settings) {
    std::vector<Workload> all;
    for (const Shape& weights : std::vector<Shape>{{1536, 576}, {576, 1536}, {4096, 4096}}) {
        for (const check::WeightFormat& format :
             {check::WeightFormat{u4, 128, true}, {q4_0, 32}, {u8, 0, true}, {f16}}) {
            const Promise promise = check::promise_for(format.codes, settings);
            for (const std::int64_t rows : {1, 128})
                all.push_back(fully_connected({}, format, {rows, weights[0], weights[1]}, promise));
        }
    }
    const Promise floats = check::promise_for(f32, settings);
    all.push_back(fully_connected({}, {f32}, {most_rows, 1536, 768}, floats));
    all.push_back(gemm({most_rows, 1024, 1024}, 1, f32, floats));
    for (const std::int64_t head : {64, 128}) {
        for (const std::int64_t queries : {std::int64_t{1}, most_rows})
            all.push_back(attention_under({queries, usual_context, head},
                                          {.heads = 8, .kv_heads = 2, .layout = Layout::dense}, floats));
    }
    for (const OpKind kind : {OpKind::softmax, OpKind::norm}) {
        for (const std::int64_t length : {512, 4096}) all.push_back(over_rows(kind, {most_rows, length}));
    }
    return all;
}

std::optional<Workload> workload_like(const KernelDesc& op, bool one_row) {
    if (op.inputs.empty() || !is_float(op.inputs[0].type) || op.inputs[0].count() == 0) return std::nullopt;
    const auto rows = [&](std::int64_t count) { return one_row ? 1 : std::min(count, most_rows); };
    const std::int64_t depth = op.inputs[0].inner_size();
    const WeightLayout& weights = op.weights;
    switch (op.kind()) {
        case OpKind::fully_connected:
            return fully_connected({},
                                   {weights.codes, weights.group, weights.has_zero_points, weights.scales == f16,
                                    weights.scales == f8e8m0, weights.is_unscaled},
                                   {rows(op.selection_size()), weights.columns, depth}, op.promise);
        case OpKind::gemm:
            return gemm({rows(op.selection_size()), op.output.inner_size(), depth},
                        std::min(op.output.block_count(2), most_heads), op.inputs[1].type, op.promise);
        case OpKind::attention:
            return attention_under(
                {rows(op.selection_size()),
                 one_row ? usual_context : std::clamp<std::int64_t>(op.inputs[1].sizes[2], 1, usual_context), depth},
                {.heads = op.output.sizes[1],
                 .kv_heads = op.inputs[1].sizes[1],
                 .value_size = op.output.inner_size(),
                 .key_type = op.inputs[1].type,
                 .value_type = op.inputs[2].type,
                 .layout = Layout::dense},
                op.promise);
        case OpKind::softmax:
        case OpKind::norm: return over_rows(op.kind(), {std::min(op.output.block_count(1), most_rows), depth});
        default: return std::nullopt;
    }
}

double bytes_of(const KernelDesc& op) {
    std::size_t bytes = bytes_for(op.output.type, op.output.count()) + (op.has_weights() ? op.weights.bytes() : 0);
    for (const TensorView& input : op.inputs) bytes += bytes_for(input.type, input.count());
    return static_cast<double>(bytes);
}

}  // namespace keel::tune
