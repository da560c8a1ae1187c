#include "backends/cpu/fallback.hpp"

#include "backends/cpu/doubles.hpp"
#include "backends/cpu/ops.hpp"
#include "base/elements.hpp"

namespace keel::cpu {

void load_row(const TensorView& view, const std::byte* data, std::int64_t row, float* values) {
    const std::int64_t start = view.block_offset(row, 1);
    if (is_block(view.type))
        return block_format(view.type).dequantise(data + start, {values, static_cast<std::size_t>(view.inner_size())});
    const std::int64_t stride = view.inner_stride();
    for (std::int64_t i = 0, length = view.inner_size(); i < length; ++i)
        values[i] = load_float(view.type, data, start + i * stride);
}

Arithmetic fallback_arithmetic(const KernelDesc& op) {
    return why_not_float_sums(op) ? integer_arithmetic(op) : float_arithmetic(op);
}

void run(const KernelDesc& op, const Arithmetic& arithmetic, const Pointers& pointers) {
    if (op.output.count() == 0) return;
    const KernelDesc merged = with_merged_axes(op);
    if (run_in_f64(merged, pointers)) return;
    switch (op.kind()) {
        case OpKind::fully_connected:
        case OpKind::gemm:
            if (!is_float(op.inputs[0].type)) return integer_gemm(merged, pointers);
            return write_output(merged, pointers, matmul(merged, arithmetic, pointers).data());
        case OpKind::softmax: return write_output(merged, pointers, softmax(merged, pointers).data());
        case OpKind::norm: return write_output(merged, pointers, norm(merged, pointers).data());
        case OpKind::embedding: return write_output(merged, pointers, embedding(merged, pointers).data());
        case OpKind::reduce: return reduce(merged, pointers);
        case OpKind::gather: return gather(merged, pointers);
        case OpKind::attention: return attention(merged, pointers);
        case OpKind::rope: return rope(merged, pointers);
        case OpKind::convolution: return convolution(merged, pointers);
        case OpKind::pooling: return pooling(merged, pointers);
        case OpKind::resample: return resample(merged, pointers);
        case OpKind::argmax: return argmax(merged, pointers);
        case OpKind::top_k: return top_k(merged, pointers);
        case OpKind::scan: return scan(merged, pointers);
        case OpKind::scatter: return scatter(merged, pointers);
        case OpKind::block_float: return block_float(merged, pointers);
        case OpKind::copy:
        case OpKind::elementwise: return write_output(merged, pointers, nullptr);
    }
}

}  // namespace keel::cpu
