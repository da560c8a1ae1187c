#include "backends/cpu/fallback.hpp"

#include <bit>

namespace keel::cpu {
namespace {

[[noreturn]] void refuse_f64(const KernelDesc& op) {
    refuse("Keel cannot compute this {} in f64", to_string(op.kind()));
}

}  // namespace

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
    const Fallback& fallback = Registered<Fallback>::of(op.kind());
    const Fallback::Function function = op.output.type == ElementType::f64 ? fallback.run_in_f64 : fallback.run;
    if (function == nullptr) refuse_f64(op);
    function(with_merged_axes(op), arithmetic, pointers);
}

void store_result(const KernelDesc& op, const Pointers& pointers, std::int64_t place, double value) {
    const ElementType type = op.output.type;
    if (type == ElementType::f64 || is_integer(type)) return store_double(type, pointers.output, place, value);
    store_float(type, pointers.output, place, pointers.stages.store(final_store(op), static_cast<float>(value)));
}

std::vector<float> map_rows(const KernelDesc& op, const Pointers& pointers,
                            const std::function<void(std::int64_t, std::span<float>)>& body) {
    constexpr std::int64_t cost_of_an_element = 16;
    const std::int64_t length = op.output.inner_size();
    std::vector<float> results(op.output.count());
    for_each_index(op.output.block_count(1), length * cost_of_an_element, [&](std::int64_t row) {
        const std::span<float> values = std::span(results).subspan(row * length, length);
        load_row(op.inputs[0], pointers.inputs[0], row, values.data());
        body(row, values);
    });
    return results;
}

void require_unfused(const KernelDesc& op) {
    if (!op.expression.terms.empty() || op.has_weights() || op.experts() != 0) refuse_f64(op);
}

std::int64_t checked_index(std::int64_t index, std::int64_t size) {
    if (index < -size || index >= size) refuse("{}", index_error(size));
    return index < 0 ? index + size : index;
}

float alibi_slope(std::int64_t head, std::int64_t heads, float max_bias) {
    if (max_bias <= 0) return 1;
    const auto index = static_cast<double>(head);
    const auto power_of_two = static_cast<double>(std::bit_floor(static_cast<std::uint64_t>(heads)));
    const double steps = index < power_of_two ? index + 1 : index - power_of_two + 0.5;
    return static_cast<float>(std::exp2(-max_bias * steps / power_of_two));
}

}  // namespace keel::cpu
