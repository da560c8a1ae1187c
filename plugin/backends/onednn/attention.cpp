// Attention as matmul, softmax, matmul. One head at a time, whose scores then stay in the caches.
#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/fallback.hpp"
#include "backends/onednn/primitives.hpp"

namespace keel::onednn {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr int mask_argument = DNNL_ARG_ATTR_MULTIPLE_POST_OP(1) | DNNL_ARG_SRC_1;

/// The matrix of one head, counted through the whole batch.
TensorView head_of(const TensorView& view, std::int64_t head) {
    TensorView matrix = view.without_axis(0).without_axis(0);
    matrix.offset = view.block_offset(head, 2);
    return matrix;
}

bool is_finite(const TensorView& matrix, const std::byte* data) {
    bool holds = true;
    for (std::int64_t row = 0; row < matrix.sizes[0]; ++row) {
        const float* start = reinterpret_cast<const float*>(data) + matrix.block_offset(row, 1);
        for (std::int64_t i = 0; i < matrix.sizes[1]; ++i) holds &= std::isfinite(start[i * matrix.strides[1]]);
    }
    return holds;
}

class Attention {
public:
    Attention(KernelDesc op, Mode mode) : op_(std::move(op)), mode_(mode) {}

    WhyNot create() {
        const auto queries = describe(head_of(op_.inputs[0], 0));
        const auto keys = describe(head_of(op_.inputs[1], 0).with_last_axes_swapped());
        const auto values = describe(head_of(op_.inputs[2], 0));
        const auto output = describe(head_of(op_.output, 0));
        if (!queries || !keys || !values || !output) return "an operand is not f32 with strides that oneDNN takes";
        const dnnl::memory::desc scores(score_shape(), Type::f32, Tag::ab);

        dnnl::post_ops scale_and_mask;
        scale_and_mask.append_eltwise(dnnl::algorithm::eltwise_linear, op_.attention().scale, 0);
        if (has_mask()) scale_and_mask.append_binary(dnnl::algorithm::binary_add, scores);
        dnnl::primitive_attr attributes;
        attributes.set_post_ops(scale_and_mask);
        scoring_ = {engine(), *queries, *keys, scores, attributes, true};
        weighting_ = {engine(), scores, *values, *output, dnnl::primitive_attr(), true};
        if (!is_tuned(scoring_) || !is_tuned(weighting_)) return "oneDNN has no tuned kernel for it on this CPU";
        score_ = dnnl::matmul(scoring_);
        normalise_ = softmax_of_rows(scores);
        weigh_ = dnnl::matmul(weighting_);
        return std::nullopt;
    }

    void run(const cpu::Pointers& pointers) {
        // As the sweep's peer it keeps its buffers between runs. In a model that would cost memory for every layer.
        const bool is_peer = mode_ == Mode::bare_attention;
        const Buffers buffers = is_peer && kept_.scores ? kept_ : allocate();
        if (is_peer) kept_ = buffers;

        const std::int64_t group = op_.output.sizes[1] / op_.inputs[1].sizes[1];
        const auto matrix = [&](const dnnl::memory::desc& desc, std::size_t input, std::int64_t head) {
            return wrap(desc, pointers.inputs[input], op_.inputs[input].block_offset(head, 2));
        };
        for (std::int64_t head = 0; head < op_.output.block_count(2); ++head) {
            if (!op_.expression.terms.empty()) evaluate_mask(pointers, head, buffers.mask);
            execute(score_, {{DNNL_ARG_SRC, matrix(scoring_.src_desc(), 0, head)},
                             {DNNL_ARG_WEIGHTS, matrix(scoring_.weights_desc(), 1, head / group)},
                             {mask_argument, buffers.mask},
                             {DNNL_ARG_DST, buffers.scores}});
            if (!is_peer && has_special_row(buffers.scores)) return cpu::run(op_, {}, pointers);
            execute(normalise_, {{DNNL_ARG_SRC, buffers.scores}, {DNNL_ARG_DST, buffers.scores}});
            execute(weigh_,
                    {{DNNL_ARG_SRC, buffers.scores},
                     {DNNL_ARG_WEIGHTS, matrix(weighting_.weights_desc(), 2, head / group)},
                     {DNNL_ARG_DST, wrap(weighting_.dst_desc(), pointers.output, op_.output.block_offset(head, 2))}});
            // A masked key's value may be infinite, and a matmul makes NaN of it.
            if (!is_peer && !is_finite(head_of(op_.output, head), pointers.output)) return cpu::run(op_, {}, pointers);
        }
    }

private:
    struct Buffers {
        dnnl::memory scores;
        dnnl::memory mask;
    };

    Shape score_shape() const { return {op_.output.sizes[2], op_.inputs[1].sizes[2]}; }
    bool has_mask() const { return op_.attention().is_causal || !op_.expression.terms.empty(); }

    Buffers allocate() const {
        const dnnl::memory scores(scoring_.dst_desc(), engine());
        if (!has_mask()) return {scores, scores};
        const dnnl::memory mask(scoring_.dst_desc(), engine());
        const std::int64_t keys = score_shape()[1];
        for (std::int64_t query = 0; op_.attention().is_causal && query < score_shape()[0]; ++query) {
            float* row = static_cast<float*>(mask.get_data_handle()) + query * keys;
            const std::int64_t seen = std::clamp<std::int64_t>(op_.attention().past + query + 1, 0, keys);
            std::fill(std::fill_n(row, seen, 0.0F), row + keys, -infinity);
        }
        return {scores, mask};
    }

    void evaluate_mask(const cpu::Pointers& pointers, std::int64_t head, const dnnl::memory& mask) const {
        KernelDesc op{.output = TensorView::dense(ElementType::f32, score_shape()), .expression = op_.expression};
        cpu::Pointers operands{.output = static_cast<std::byte*>(mask.get_data_handle())};
        for (std::size_t input = op_.first_operand(); input < op_.inputs.size(); ++input) {
            op.inputs.push_back(head_of(op_.inputs[input], head));
            operands.inputs.push_back(pointers.inputs[input]);
        }
        Expression& expression = op.expression;
        const int last = static_cast<int>(expression.terms.size()) - 1;
        if (expression.terms.back().type == ElementType::boolean)
            expression.apply(ScalarOp::select, {last, expression.literal(0), expression.literal(-infinity)});
        cpu::run(op, {}, operands);
    }

    KernelDesc op_;
    Mode mode_;
    dnnl::matmul::primitive_desc scoring_;
    dnnl::matmul::primitive_desc weighting_;
    dnnl::primitive score_;
    dnnl::primitive normalise_;
    dnnl::primitive weigh_;
    Buffers kept_;
};

}  // namespace

Attempt try_attention(const KernelDesc& op, Mode mode) {
    const AttentionParams& params = op.attention();
    if (params.has_sinks || params.max_bias > 0 || params.soft_cap != 0)
        return {"oneDNN's softmax has no sinks, ALiBi or soft cap"};
    if (params.has_key_rows || op.pairing() != Pairing::none)
        return {"oneDNN's matmul reads no beams and rotates nothing"};
    if (params.is_causal && !op.expression.terms.empty()) return {"it takes one mask"};
    if (op.output.count() == 0) return {"there is no output"};
    auto attention = std::make_shared<Attention>(op, mode);
    if (auto reason = attention->create()) return {reason};
    return {.body = [attention](const cpu::Pointers& pointers) { attention->run(pointers); }};
}

}  // namespace keel::onednn
