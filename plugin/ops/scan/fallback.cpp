#include "backends/cpu/fallback.hpp"

namespace keel::cpu::scan_fallback {
namespace {

void scan(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    const TensorView& input = op.inputs[0];
    const TensorView& output = op.output;
    const bool exclusive = op.scan().exclusive;
    const auto scan_row = [&](std::int64_t row, auto sum, const auto& load, const auto& write) {
        const std::int64_t from = input.block_offset(row, 1);
        const std::int64_t to = output.block_offset(row, 1);
        for (std::int64_t i = 0; i < output.inner_size(); ++i) {
            const auto next = sum + load(input.type, pointers.inputs[0], from + i * input.inner_stride());
            write(to + i * output.inner_stride(), exclusive ? sum : next);
            sum = next;
        }
    };
    // Unsigned, so that it wraps.
    const auto write_integer = [&](std::int64_t place, std::uint64_t sum) {
        store_integer(output.type, pointers.output, place, static_cast<std::int64_t>(sum));
    };
    const auto write_float = [&](std::int64_t place, double sum) { store_result(op, pointers, place, sum); };
    for_each_index(output.block_count(1), output.inner_size() * 4, [&](std::int64_t row) {
        is_integer(output.type) ? scan_row(row, std::uint64_t{0}, load_integer, write_integer)
                                : scan_row(row, 0.0, load_double, write_float);
    });
}

const Registered<Fallback> registered(OpKind::scan, {.run = scan, .run_in_f64 = scan});

}  // namespace
}  // namespace keel::cpu::scan_fallback
