// The `onednn` device: the fallback, with oneDNN's primitives wherever they keep the contract.
#include <algorithm>
#include <future>

#include "backends/onednn/loader.hpp"
#include "backends/onednn/primitives.hpp"
#include "base/errors.hpp"
#include "base/os_process.hpp"

namespace keel::onednn {
namespace {

Attempt attempt(const KernelDesc& op, const Way& way, bool forced) try {
    if (op.promise.narrowest) return {"oneDNN cannot round as KEEL_NARROWEST asks"};
    if (op.output.type == ElementType::f64) return {"oneDNN does not compute in f64"};
    if (op.experts() != 0) return {"oneDNN does not choose experts"};
    if (is_block(op.weights.codes) || std::ranges::any_of(op.inputs, is_block, &TensorView::type))
        return {"oneDNN does not read ggml's blocks"};
    if (!way.breach.empty() && !forced) return {std::string(way.breach)};
    if (way.mode == Mode::q8 && !forced && integer_arithmetic(op).refinement != Refinement::none)
        return {"oneDNN cannot refine the codes beside an outlier, which a default src needs"};
    if (op.kind() == OpKind::convolution) return try_convolution(op);
    if (op.kind() == OpKind::attention) return try_attention(op, way.mode);
    return op.kind() == OpKind::softmax ? try_softmax(op, way.mode) : try_matmul(op, way.mode);
} catch (const dnnl::error& error) {
    return {fmt::format("oneDNN refused it: {}", error.what())};
}

class OnednnBackend : public cpu::CpuBackend {
public:
    std::string name() const override { return "onednn"; }
    bool joins_matmuls() const override { return false; }

    std::unique_ptr<Task> prepare(const KernelDesc& op, const std::vector<std::string>& forced) override {
        std::vector<Rejection> rejected;
        for (const bool is_forced : {true, false}) {
            for (const Way& way : ways) {
                const std::string variant(way.name);
                if (!way.serves(op.kind()) || (std::ranges::count(forced, variant) != 0) != is_forced) continue;
                Attempt made = attempt(op, way, is_forced);
                if (made.why_not) {
                    rejected.push_back({variant, *made.why_not});
                    continue;
                }
                return std::make_unique<cpu::HostTask>(Choice{name(), variant, made.arithmetic, rejected}, op,
                                                       with_keel_errors(std::move(made.body)));
            }
        }
        return cpu::fallback_task(op, cpu::fallback_arithmetic(op), std::move(rejected));
    }

private:
    static cpu::HostTask::Body with_keel_errors(cpu::HostTask::Body body) {
        static const unsigned forks_at_first = os::fork_count();
        return [body = std::move(body)](const cpu::Pointers& pointers) {
            try {
                // After a fork, GNU OpenMP waits for ever for this thread's lost workers. A new thread gets new ones.
                if (os::fork_count() != forks_at_first)
                    return std::async(std::launch::async, std::cref(body), std::cref(pointers)).get();
                body(pointers);
            } catch (const dnnl::error& error) {
                fail("oneDNN failed: {}", error.what());
            }
        };
    }
};

}  // namespace
}  // namespace keel::onednn

extern "C" KEEL_API keel::Backend* keel_create_onednn_backend() {
    return new keel::onednn::OnednnBackend;
}
