#include "tune/jobs.hpp"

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

Job fully_connected(const check::WeightFormat& format, const Shape& shape, const Promise& promise) {
    return {shape,
            [=](const Shape& sizes) { return check::random_fully_connected(format, sizes, promise, Layout::dense); },
            {.params = FullyConnectedParams{},
             .inputs = {dense({shape[0], shape[2]})},
             .output = dense({shape[0], shape[1]}),
             .promise = promise,
             .weights = {.codes = format.codes, .columns = shape[1], .depth = shape[2], .group = format.group}}};
}

Job gemm(const Shape& shape, std::int64_t batches, ElementType right, const Promise& promise) {
    const auto make = [=](const Shape& sizes) {
        return check::random_gemm({batches}, sizes, Layout::dense, Layout::dense, right, promise);
    };
    return {shape,
            make,
            {.params = GemmParams{},
             .inputs = {dense({shape[0], shape[2]}), dense({shape[2], shape[1]}, right)},
             .output = dense({shape[0], shape[1]}),
             .promise = promise}};
}

Job attention(const Shape& shape, const check::AttentionForm& form, const Promise& promise) {
    const auto make = [=](const Shape& sizes) {
        check::Case made = check::random_attention("attention", sizes, form);
        made.op.promise = promise;
        // The case's own tolerance is for sums in f32.
        if (promise.narrowest)
            made.absolute_tolerance *= check::unit_roundoff(Precision::bf16) / check::unit_roundoff(Precision::f32);
        return made;
    };
    return {shape, make, make(shape).op};
}

Job over_rows(OpKind kind, const Shape& shape) {
    const auto make = [=](const Shape& sizes) {
        return kind == OpKind::softmax ? check::random_softmax(sizes, Layout::dense)
                                       : check::cases_for(kind, sizes).front();
    };
    return {shape, make, {.params = default_params(kind), .inputs = {dense(shape)}, .output = dense(shape)}};
}

}  // namespace

std::vector<Job> standard_jobs(const PrecisionSettings& settings) {
    std::vector<Job> jobs;
    for (const Shape& weights : std::vector<Shape>{{1536, 576}, {576, 1536}, {4096, 4096}}) {
        for (const check::WeightFormat& format :
             {check::WeightFormat{u4, 128, true}, {q4_0, 32}, {u8, 0, true}, {f16}}) {
            for (const std::int64_t rows : {1, 128}) {
                const Shape shape = {rows, weights[0], round_up(weights[1], format.depth_step())};
                jobs.push_back(fully_connected(format, shape, check::promise_for(format.codes, settings)));
            }
        }
    }
    const Promise floats = check::promise_for(f32, settings);
    jobs.push_back(fully_connected({f32}, {most_rows, 1536, 768}, floats));
    jobs.push_back(gemm({most_rows, 1024, 1024}, 1, f32, floats));
    for (const std::int64_t head : {64, 128}) {
        for (const std::int64_t queries : {std::int64_t{1}, most_rows})
            jobs.push_back(attention({queries, usual_context, head},
                                     {.heads = 8, .kv_heads = 2, .layout = Layout::dense}, floats));
    }
    for (const OpKind kind : {OpKind::softmax, OpKind::norm}) {
        for (const std::int64_t length : {512, 4096}) jobs.push_back(over_rows(kind, {most_rows, length}));
    }
    return jobs;
}

std::optional<Job> job_like(const KernelDesc& op, bool one_row) {
    if (op.inputs.empty() || !is_float(op.inputs[0].type) || op.inputs[0].count() == 0) return std::nullopt;
    const auto rows = [&](std::int64_t count) { return one_row ? 1 : std::min(count, most_rows); };
    const std::int64_t depth = op.inputs[0].inner_size();
    const WeightLayout& weights = op.weights;
    switch (op.kind()) {
        case OpKind::fully_connected:
            return fully_connected({weights.codes, weights.group, weights.has_zero_points, weights.scales == f16,
                                    weights.scales == f8e8m0},
                                   {rows(op.selection_size()), weights.columns, depth}, op.promise);
        case OpKind::gemm:
            return gemm({rows(op.selection_size()), op.output.inner_size(), depth},
                        std::min(op.output.block_count(2), most_heads), op.inputs[1].type, op.promise);
        case OpKind::attention:
            return attention(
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

}  // namespace keel::tune
