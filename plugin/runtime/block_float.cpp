#include "runtime/block_float.hpp"

#include "base/errors.hpp"

namespace keel {
namespace {

constexpr int least_bits = 2;
constexpr int most_bits = 32;

BlockFloatParams params_of(const BlockFloatFormat& format, std::int64_t row_length) {
    if (format.block < 1) refuse("a block has at least 1 element, not {}", format.block);
    const bool flushes = format.underflow == Underflow::flush;
    const std::int64_t block = std::min(format.block, std::max<std::int64_t>(row_length, 1));
    if (format.element == BlockElement::integer) {
        if (format.bits < least_bits || format.bits > most_bits)
            refuse("an element has {} to {} bits with its sign, not {}", least_bits, most_bits, format.bits);
        return BlockFloatParams::integers(format.bits, block, flushes);
    }
    if (flushes) refuse("the flush rule is for integer mantissas alone");
    BlockFloatParams params = format.element == BlockElement::e4m3 ? mx_fp8 : mx_fp4;
    params.block = block;
    return params;
}

}  // namespace

BlockFloatResult round_to_blocks(const Tensor& tensor, const BlockFloatFormat& format, Backend& backend) {
    if (!tensor || tensor.get_element_type() != ElementType::f32)
        refuse("block floating point starts from a tensor of f32");
    const std::int64_t length = tensor.get_shape().empty() ? 1 : tensor.get_shape().back();
    const BlockFloatParams params = params_of(format, length);
    BlockFloatResult result{Tensor(ElementType::f32, tensor.get_shape())};
    if (tensor.get_size() == 0) return result;

    const TensorView rows = TensorView::dense(ElementType::f32, {element_count(tensor.get_shape()) / length, length});
    const auto task = backend.prepare({.params = params, .inputs = {rows}, .output = rows}, {});
    const std::size_t bytes = tensor.get_byte_size();
    const auto input = backend.allocate(bytes);
    const auto output = backend.allocate(bytes);
    const auto queue = backend.create_queue(false);
    queue->write(*input, 0, tensor.data(), bytes);
    task->run(*queue, {.inputs = {input.get()}, .output = output.get()});
    queue->read(*output, 0, result.values.data(), bytes);
    queue->finish();

    const float* before = tensor.data<float>();
    const float* after = result.values.data<float>();
    for (std::size_t i = 0; i < bytes / sizeof(float); ++i)
        result.underflows += after[i] == 0 && before[i] != 0 ? 1 : 0;
    return result;
}

}  // namespace keel
