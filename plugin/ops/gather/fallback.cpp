#include "backends/cpu/fallback.hpp"
#include "backends/cpu/packing.hpp"

namespace keel::cpu::gather_fallback {
namespace {

void gather(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    const IndexedAxis& axis = op.gather().axis;
    const TensorView& data = op.inputs[0];
    const TensorView& indices = op.inputs[1];
    for (std::int64_t row = 0, rows = op.output.block_count(1); row < rows; ++row) {
        const std::int64_t data_start = data.block_offset(row, 1);
        const std::int64_t index_start = indices.block_offset(row, 1);
        const std::int64_t output_start = op.output.block_offset(row, 1);
        for (std::int64_t i = 0; i < op.output.inner_size(); ++i) {
            const std::int64_t index =
                load_index(indices.type, pointers.inputs[1], index_start + i * indices.inner_stride());
            const std::int64_t from =
                data_start + i * data.inner_stride() + checked_index(index, axis.size) * axis.stride;
            const std::int64_t to = output_start + i * op.output.inner_stride();
            is_integer(data.type)
                ? store_integer(op.output.type, pointers.output, to, load_integer(data.type, pointers.inputs[0], from))
                : store_double(op.output.type, pointers.output, to, load_double(data.type, pointers.inputs[0], from));
        }
    }
}

void embedding(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    const PackedWeights table(op.weights, pointers.weights);
    const TensorView& indices = op.inputs[0];
    std::vector<float> results(op.output.count(), -0.0F);
    for (std::int64_t row = 0, rows = op.output.block_count(1); row < rows; ++row) {
        const std::int64_t index = load_index(indices.type, pointers.inputs[0], indices.block_offset(row, 1));
        const std::int64_t held = checked_index(index, op.table_rows()) - op.embedding().first_held;
        if (held >= 0 && held < op.weights.columns)
            table.decode_column(held, results.data() + row * op.weights.depth, 1);
    }
    write_output(op, pointers, results.data());
}

const Registered<Fallback> registered_gather(OpKind::gather, {.run = gather, .run_in_f64 = gather});
const Registered<Fallback> registered_embedding(OpKind::embedding, {.run = embedding});

}  // namespace
}  // namespace keel::cpu::gather_fallback
