#include "backends/cpu/ops.hpp"
#include "base/elements.hpp"
#include "base/parallel.hpp"

namespace keel::cpu {

void resample(const KernelDesc& op, const Pointers& pointers) {
    const TensorView& data = op.inputs[0];
    const TensorView& indices = op.inputs[1];
    const TensorView& weights = op.inputs[2];
    std::vector<float> results(op.output.count());
    parallel_for(op.output.count(), indices.inner_size() * 16, [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t i = begin; i < end; ++i) {
            const std::int64_t start = data.block_offset(i, 0);
            const std::int64_t first_index = indices.block_offset(i, 1);
            const std::int64_t first_weight = weights.block_offset(i, 1);
            for (std::int64_t tap = 0; tap < indices.inner_size(); ++tap) {
                const std::int64_t index =
                    load_integer(indices.type, pointers.inputs[1], first_index + tap * indices.inner_stride());
                if (index < 0 || index >= op.indexed_axis().size) continue;
                results[i] +=
                    load_float(weights.type, pointers.inputs[2], first_weight + tap * weights.inner_stride()) *
                    load_float(data.type, pointers.inputs[0], start + index * op.indexed_axis().stride);
            }
        }
    });
    write_output(op, pointers, results.data());
}

}  // namespace keel::cpu
