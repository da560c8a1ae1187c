#include <algorithm>
#include <limits>

#include "backends/cpu/fallback.hpp"
#include "backends/onednn/primitives.hpp"

namespace keel::onednn {
namespace {

/// scale * x + mask, as an op of the fallback that writes the output.
KernelDesc logits_op(const KernelDesc& op) {
    KernelDesc logits{.inputs = op.inputs, .output = op.output};
    Expression& expression = logits.expression;
    const int scaled =
        expression.apply(ScalarOp::multiply, {expression.operand(0), expression.literal(op.softmax().scale)});
    if (op.softmax().has_mask) expression.apply(ScalarOp::add, {scaled, expression.operand(1)});
    return logits;
}

}  // namespace

bool has_special_row(const dnnl::memory& logits) {
    constexpr float infinity = std::numeric_limits<float>::infinity();
    const Shape sizes = logits.get_desc().get_dims();
    const auto* row = static_cast<const float*>(logits.get_data_handle());
    for (const float* end = row + sizes[0] * sizes[1]; row != end; row += sizes[1]) {
        if (!std::all_of(row, row + sizes[1], [](float x) { return x < infinity; })) return true;
        if (std::all_of(row, row + sizes[1], [](float x) { return x == -infinity; })) return true;
    }
    return false;
}

dnnl::primitive softmax_of_rows(const dnnl::memory::desc& rows) {
    return dnnl::softmax_forward(dnnl::softmax_forward::primitive_desc(
        engine(), dnnl::prop_kind::forward_inference, dnnl::algorithm::softmax_accurate, rows, rows, 1));
}

Attempt try_softmax(const KernelDesc& op, Mode mode) {
    if (op.softmax().has_sinks || op.softmax().max_bias > 0) return {"oneDNN's softmax has no sinks or ALiBi"};
    if (op.output.type != ElementType::f32 || !op.output.is_dense()) return {"the output is not dense f32"};

    const TensorView& input = op.inputs[0];
    const bool is_plain =
        op.softmax().scale == 1 && !op.softmax().has_mask && input.type == ElementType::f32 && input.is_dense();
    const dnnl::memory::desc rows({op.output.block_count(1), op.output.inner_size()}, Type::f32, Tag::ab);
    const dnnl::primitive primitive = softmax_of_rows(rows);
    return {.body = [=, logits = logits_op(op)](const cpu::Pointers& pointers) {
        const dnnl::memory output = wrap(rows, pointers.output, op.output.offset);
        if (!is_plain) cpu::run(logits, {}, pointers);
        const dnnl::memory source = is_plain ? wrap(rows, pointers.inputs[0], op.inputs[0].offset) : output;
        if (mode == Mode::softmax && has_special_row(source)) return cpu::run(op, {}, pointers);
        execute(primitive, {{DNNL_ARG_SRC, source}, {DNNL_ARG_DST, output}});
    }};
}

}  // namespace keel::onednn
