#include "backends/cpu/fallback.hpp"

namespace keel::cpu::resample_fallback {
namespace {

/// `Real` is the type of the sums.
template <typename Real>
void resample(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    const IndexedAxis& axis = op.resample().axis;
    const TensorView& data = op.inputs[0];
    const TensorView& indices = op.inputs[1];
    const TensorView& weights = op.inputs[2];
    const auto load = [&](std::size_t input, std::int64_t place) {
        return static_cast<Real>(load_double(op.inputs[input].type, pointers.inputs[input], place));
    };
    for_each_index(op.output.count(), indices.inner_size() * 16, [&](std::int64_t i) {
        const std::int64_t start = data.block_offset(i, 0);
        const std::int64_t first_index = indices.block_offset(i, 1);
        const std::int64_t first_weight = weights.block_offset(i, 1);
        Real sum = 0;
        for (std::int64_t tap = 0; tap < indices.inner_size(); ++tap) {
            const std::int64_t index =
                load_integer(indices.type, pointers.inputs[1], first_index + tap * indices.inner_stride());
            if (index < 0 || index >= axis.size) continue;
            sum += load(2, first_weight + tap * weights.inner_stride()) * load(0, start + index * axis.stride);
        }
        store_result(op, pointers, op.output.block_offset(i, 0), sum);
    });
}

const Registered<Fallback> registered(OpKind::resample, {.run = resample<float>, .run_in_f64 = resample<double>});

}  // namespace
}  // namespace keel::cpu::resample_fallback
