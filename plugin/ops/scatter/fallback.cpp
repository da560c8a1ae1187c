#include "backends/cpu/fallback.hpp"
#include "backends/cpu/scalar_ops.hpp"

namespace keel::cpu::scatter_fallback {
namespace {

void make_update(const KernelDesc& op, const Pointers& pointers, std::int64_t from, std::int64_t to) {
    const ElementType type = op.output.type;
    const std::optional<ScalarOp>& join = op.scatter().join;
    if (is_integer(type)) {
        const std::int64_t update = load_integer(op.inputs[2].type, pointers.inputs[2], from);
        store_integer(type, pointers.output, to,
                      join ? apply_to_integers(*join, type, load_integer(type, pointers.output, to), update) : update);
    } else {
        const double update = load_double(op.inputs[2].type, pointers.inputs[2], from);
        store_double(type, pointers.output, to,
                     join ? apply_to_doubles(*join, load_double(type, pointers.output, to), update) : update);
    }
}

void scatter(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    const TensorView& data = op.inputs[0];
    run({.params = CopyParams{}, .inputs = {data}, .output = op.output, .expression = Expression::identity(data.type)},
        {}, pointers);

    const TensorView& indices = op.inputs[1];
    const TensorView& updates = op.inputs[2];
    const std::int64_t size = op.output.inner_size();
    for (std::int64_t row = 0, rows = op.output.block_count(1); row < rows; ++row) {
        const std::int64_t index_start = indices.block_offset(row, 1);
        const std::int64_t update_start = updates.block_offset(row, 1);
        const std::int64_t output_start = op.output.block_offset(row, 1);
        for (std::int64_t turn = 0; turn < updates.inner_size(); ++turn) {
            const std::int64_t index =
                load_index(indices.type, pointers.inputs[1], index_start + turn * indices.inner_stride());
            make_update(op, pointers, update_start + turn * updates.inner_stride(),
                        output_start + checked_index(index, size) * op.output.inner_stride());
        }
    }
}

const Registered<Fallback> registered(OpKind::scatter, {.run = scatter, .run_in_f64 = scatter});

}  // namespace
}  // namespace keel::cpu::scatter_fallback
