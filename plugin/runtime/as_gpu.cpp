#include "runtime/as_gpu.hpp"

#include "backends/cpu/cpu_backend.hpp"
#include "base/errors.hpp"
#include "kernel_selector/plan_source.hpp"
#include "kernel_selector/templates.hpp"

namespace keel {
namespace {

class DescribedTask : public cpu::HostTask {
public:
    DescribedTask(const Choice& made, const KernelDesc& op, KernelPlan plan, Templates templates)
        : HostTask(made, op, [op, used = made.arithmetic](const cpu::Pointers& data) { cpu::run(op, used, data); }),
          plan_(std::move(plan)),
          templates_(std::move(templates)) {}

    std::string source() const override { return plan_source(plan_, choice.kernel, templates_); }

private:
    KernelPlan plan_;
    Templates templates_;
};

class DescribedGpu : public cpu::CpuBackend {
public:
    DescribedGpu(const NamedGpu& gpu, Templates templates)
        : gpu_(gpu.name), facts_(gpu.facts()), templates_(std::move(templates)) {}

    std::size_t largest_buffer() const override { return static_cast<std::size_t>(facts_.largest_buffer); }
    bool keeps_halves() const override { return true; }

    std::unique_ptr<Queue> create_queue(bool profiling) override {
        if (profiling) refuse("the steps of {} cannot be timed on `cpu`, which only describes them", gpu_);
        return CpuBackend::create_queue(profiling);
    }

    std::unique_ptr<Task> prepare(const KernelDesc& op, const std::vector<std::string>& forced) override {
        Selection selection = select(op, facts_, {.forced = forced});
        if (selection.variant == nullptr)
            return cpu::fallback_task(op, cpu::fallback_arithmetic(op), std::move(selection.rejected));
        const Choice choice{gpu_, selection.variant->name, selection.variant->arithmetic(op),
                            std::move(selection.rejected), std::string(selection.source)};
        return std::make_unique<DescribedTask>(choice, op, std::move(selection.plan), templates_);
    }

private:
    std::string gpu_;
    DeviceFacts facts_;
    Templates templates_;
};

class ImitatedGpu : public Backend {
public:
    ImitatedGpu(const NamedGpu& gpu, std::shared_ptr<Backend> twins)
        : gpu_(gpu.name), facts_(gpu.facts()), twins_(std::move(twins)) {}

    std::string name() const override { return twins_->name(); }
    std::unique_ptr<Buffer> allocate(std::size_t bytes) override { return twins_->allocate(bytes); }
    std::unique_ptr<Queue> create_queue(bool profiling) override { return twins_->create_queue(profiling); }
    std::unique_ptr<Task> prepare_packing(const KernelPlan& plan) override { return twins_->prepare_packing(plan); }
    std::size_t largest_buffer() const override { return twins_->largest_buffer(); }
    bool keeps_halves() const override { return twins_->keeps_halves(); }
    std::shared_ptr<ocl::Device> opencl_device() const override { return twins_->opencl_device(); }
    int programs_built() const override { return twins_->programs_built(); }

    std::unique_ptr<Task> prepare(const KernelDesc& op, const std::vector<std::string>& forced) override {
        Selection selection = select(op, facts_, {.forced = forced});
        if (selection.variant == nullptr)
            return cpu::fallback_task(op, cpu::fallback_arithmetic(op), std::move(selection.rejected));
        const std::string& variant = selection.variant->name;
        std::unique_ptr<Task> task = twins_->prepare(op, {variant});
        // Another variant would give a right answer too, and so pass for a run of this one.
        for (const Rejection& rejection : task->choice.rejected) {
            if (rejection.kernel == variant)
                fail("{} would get {}, whose twin cannot run on {}: {}", gpu_, variant, name(), rejection.reason);
        }
        task->choice.rejected = std::move(selection.rejected);
        task->choice.tuning = "forced";
        return task;
    }

private:
    std::string gpu_;
    DeviceFacts facts_;
    std::shared_ptr<Backend> twins_;
};

}  // namespace

std::shared_ptr<Backend> describe_gpu(const NamedGpu& gpu, const std::optional<os::Path>& kernel_directory) {
    return std::make_shared<DescribedGpu>(gpu, Templates(kernel_directory));
}

std::shared_ptr<Backend> imitate_gpu(const NamedGpu& gpu, std::shared_ptr<Backend> twins) {
    return std::make_shared<ImitatedGpu>(gpu, std::move(twins));
}

}  // namespace keel
