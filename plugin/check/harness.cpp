#include "check/harness.hpp"

#include <algorithm>
#include <cmath>

#include "backends/cpu/cache_rows.hpp"
#include "backends/cpu/cpu_backend.hpp"
#include "backends/ocl/device_packing.hpp"
#include "base/elements.hpp"
#include "base/errors.hpp"

namespace keel::check {

namespace {

/// Like `take_elements`.
std::vector<double> take_blocks(const TensorView& view, Bytes& bytes) {
    std::vector<double> values;
    std::vector<float> decoded(view.inner_size());
    for (std::int64_t row = 0; row < view.block_count(1); ++row) {
        cpu::load_cache_row(view, bytes.data(), row, decoded);
        values.insert(values.end(), decoded.begin(), decoded.end());
        std::fill_n(bytes.begin() + view.block_offset(row, 1), stored_row_length(view.type, view.inner_size()), canary);
    }
    return values;
}

}  // namespace

LoadedCase::LoadedCase(const Case& loaded, Backend& backend, Queue& queue)
    : case_(loaded), backend_(backend), queue_(queue) {
    for (const Bytes& input : loaded.inputs)
        queue.write(*bindings.inputs.emplace_back(add_buffer(input.size())), 0, input.data(), input.size());
    if (loaded.op.has_weights()) bindings.weights = add_weights();
    bindings.output = add_buffer(loaded.output_bytes);
    queue.finish();
}

Buffer* LoadedCase::add_buffer(std::size_t bytes) {
    return buffers_.emplace_back(backend_.allocate(bytes)).get();
}

Buffer* LoadedCase::add_weights() {
    WeightLayout all = case_.op.weights;
    all.columns *= std::max<std::int64_t>(case_.op.experts(), 1);
    Buffer* buffer = add_buffer(all.bytes());
    if (!ocl::DevicePacker(backend_, queue_).pack(case_.weights, all, 0, *buffer, 0))
        cpu::pack(case_.weights, all, queue_.map(*buffer, Access::overwrite).get());
    return buffer;
}

std::vector<double> LoadedCase::run(Task& task) {
    Bytes bytes(case_.output_bytes, canary);
    queue_.write(*bindings.output, 0, bytes.data(), bytes.size());
    queue_.finish();
    task.run(queue_, bindings);
    queue_.read(*bindings.output, 0, bytes.data(), bytes.size());
    if (queue_.finish()) fail("{}", index_error(case_.op));

    TensorView written = case_.op.output;
    if (case_.op.row_index() == RowIndex::of_output)
        written.strides[written.rank() - 2] = case_.op.indexed_axis().stride;
    const bool has_blocks =
        is_block(written.type) || (case_.op.kind() == OpKind::rope && written.type == ElementType::i8);
    std::vector<double> values = has_blocks ? take_blocks(written, bytes) : take_elements(written, bytes);
    const auto stray = std::ranges::find_if(bytes, [](std::byte value) { return value != canary; });
    if (stray != bytes.end()) fail("it wrote outside its output, at byte {}", stray - bytes.begin());
    return values;
}

std::vector<double> run_once(const Case& tested, Backend& backend, Task& task) {
    const std::unique_ptr<Queue> queue = backend.create_queue(false);
    return LoadedCase(tested, backend, *queue).run(task);
}

std::vector<double> right_answer(const Case& tested, const Arithmetic& arithmetic) {
    if (!tested.expected.empty()) return tested.expected;
    cpu::CpuBackend fallback;
    return run_once(tested, fallback, *cpu::fallback_task(tested.op, arithmetic));
}

WhyNot compare(const Case& tested, const std::vector<double>& got, const std::vector<double>& right,
               const Arithmetic& used) {
    const Precision src = used.types.src;
    const bool chose_halves = !tested.op.promise.narrowest && (src == Precision::f16 || src == Precision::bf16);
    const double roundoff = chose_halves ? unit_roundoff(src) : 0;
    const double absolute =
        tested.absolute_tolerance * (1 + tested.cost_of_halves * roundoff / unit_roundoff(Precision::f16));
    const double relative = tested.relative_tolerance + roundoff;
    for (std::size_t i = 0; i < got.size(); ++i) {
        const double wanted = right[i % right.size()];
        const double allowed = absolute + relative * std::fabs(wanted);
        const bool same_special = got[i] == wanted || (std::isnan(got[i]) && std::isnan(wanted)) ||
                                  (tested.any_non_finite_matches && !std::isfinite(got[i]));
        if (std::isfinite(wanted) ? std::fabs(got[i] - wanted) <= allowed : same_special) continue;
        return fmt::format("element {} is {:.9g}, not {:.9g} within {:.2g}", i, got[i], wanted, allowed);
    }
    return std::nullopt;
}

}  // namespace keel::check
