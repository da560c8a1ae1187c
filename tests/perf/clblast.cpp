#include "backends/ocl/queue.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"
#include "tests/perf/peers.hpp"

#ifdef KEEL_HAS_CLBLAST
#include <clblast.h>

namespace keel::sweep {
namespace {

class ClblastTask : public Task {
public:
    explicit ClblastTask(KernelDesc op) : Task({"cl", "clblast_sgemm"}), op_(std::move(op)) {}

    void run(Queue& queue, const Bindings& bindings) override {
        const auto size = [](std::int64_t value) { return static_cast<std::size_t>(value); };
        const auto memory = [](Buffer* buffer) { return static_cast<ocl::ClBuffer*>(buffer)->handle->get(); };
        const TensorView& a = op_.inputs[0];
        const TensorView& b = op_.inputs[1];
        const TensorView& c = op_.output;
        const std::size_t m = size(c.inner_size(1));
        const std::size_t n = size(c.inner_size());
        const std::size_t k = size(a.inner_size());
        cl_command_queue commands = static_cast<ocl::ClQueue&>(queue).commands()();
        using clblast::Layout;
        using clblast::Transpose;
        const auto status =
            c.block_count(2) == 1
                ? clblast::Gemm<float>(Layout::kRowMajor, Transpose::kNo, Transpose::kNo, m, n, k, 1,
                                       memory(bindings.inputs[0]), size(a.offset), k, memory(bindings.inputs[1]),
                                       size(b.offset), n, 0, memory(bindings.output), size(c.offset), n, &commands)
                : clblast::GemmStridedBatched<float>(
                      Layout::kRowMajor, Transpose::kNo, Transpose::kNo, m, n, k, 1, memory(bindings.inputs[0]),
                      size(a.offset), k, m * k, memory(bindings.inputs[1]), size(b.offset), n, k * n, 0,
                      memory(bindings.output), size(c.offset), n, m * n, size(c.block_count(2)), &commands);
        if (status != clblast::StatusCode::kSuccess) fail("CLBlast gave status {}", static_cast<int>(status));
    }

private:
    KernelDesc op_;
};

}  // namespace

std::unique_ptr<Task> clblast_task(const KernelDesc& op) {
    const auto is_plain = [](const TensorView& view) { return view.type == ElementType::f32 && view.is_dense(); };
    if (op.kind() != OpKind::gemm || !std::ranges::all_of(op.inputs, is_plain) || !is_plain(op.output)) return nullptr;
    return std::make_unique<ClblastTask>(op);
}

}  // namespace keel::sweep

#else

std::unique_ptr<keel::Task> keel::sweep::clblast_task(const KernelDesc& op) {
    if (op.kind() == OpKind::gemm) warn_once("clblast", "CLBlast was not found at build time, so it is no peer");
    return nullptr;
}

#endif
