#include "backends/ocl/ocl_backend.hpp"

#include <algorithm>
#include <utility>

#include "backends/cpu/cpu_backend.hpp"
#include "backends/ocl/probe.hpp"
#include "backends/ocl/recording.hpp"
#include "backends/ocl/trials.hpp"
#include "backends/ocl/tuning_file.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"
#include "kernel_selector/plan_source.hpp"

namespace keel::ocl {
namespace {

using ProgramList = std::vector<std::shared_ptr<const Program>>;

class KernelTask : public Task {
public:
    KernelTask(Choice made, KernelPlan plan, ProgramList programs, Templates templates)
        : Task(std::move(made)),
          plan_(std::move(plan)),
          programs_(std::move(programs)),
          templates_(std::move(templates)) {}

    void run(Queue& queue, const Bindings& bindings) override {
        auto& device_queue = static_cast<ClQueue&>(queue);
        device_queue.reserve_scratch(plan_.scratch_bytes);
        for (std::size_t i = 0; i < programs_.size(); ++i)
            device_queue.launch(plan_.launches[i], programs_[i], bindings);
    }

    bool amend(Recording& recording, int step, const Task& before) const override {
        const auto& recorded = static_cast<const KernelTask&>(before);
        return programs_ == recorded.programs_ &&
               static_cast<LaunchRecording&>(recording).amend(step, plan_, recorded.plan_);
    }

    bool is_shareable() const override { return true; }

    std::string source() const override { return plan_source(plan_, choice.kernel, templates_); }

private:
    KernelPlan plan_;
    ProgramList programs_;
    Templates templates_;
};

DeviceFacts without_routes(DeviceFacts facts) {
    facts.dot = facts.sub_groups = facts.block_reads = facts.half = Route::none;
    facts.matrix = facts.async_copy = facts.images = Route::none;
    return facts;
}

class ClBackend : public Backend {
public:
    ClBackend(const std::shared_ptr<Device>& device, const BackendOptions& options)
        : device_(device),
          facts_(options.facts ? *options.facts : probed_facts(device->index, DiskCache(options.cache_directory))),
          programs_(std::make_shared<Programs>(device, Templates(options.kernel_directory),
                                               DiskCache(options.cache_directory, options.most_cache_bytes))) {
        facts_.chains_launches &= options.chains_launches;
        if (options.tries_vendor_kernels && facts_.kind == DeviceClass::gpu) {
            trials_.emplace(device, facts_, programs_->templates(),
                            DiskCache(options.cache_directory, options.most_cache_bytes));
        }
        if (options.tuning_directory)
            tuning_ = load_tuning(*options.tuning_directory, find_devices()[device->index], facts_);
    }

    std::string name() const override { return fmt::format("cl:{}", device_->index); }
    std::unique_ptr<Buffer> allocate(std::size_t bytes) override { return std::make_unique<ClBuffer>(*device_, bytes); }
    std::unique_ptr<Buffer> wrap(std::byte* memory, std::size_t bytes) override {
        if (!facts_.works_in_place || bytes > largest_buffer()) return nullptr;
        return std::make_unique<ClBuffer>(*device_, bytes, std::shared_ptr<std::byte>(memory, [](std::byte*) {}));
    }
    std::unique_ptr<Queue> create_queue(bool profiling) override {
        return std::make_unique<ClQueue>(device_, programs_, facts_, profiling);
    }
    std::size_t largest_buffer() const override {
        return facts_.largest_buffer != 0 ? static_cast<std::size_t>(facts_.largest_buffer) : Backend::largest_buffer();
    }
    std::shared_ptr<Device> opencl_device() const override { return device_; }
    int programs_built() const override { return programs_->built(); }
    bool keeps_halves() const override { return facts_.kind == DeviceClass::gpu; }

    std::unique_ptr<Task> prepare(const KernelDesc& op, const std::vector<std::string>& forced) override {
        SelectionRules rules{.forced = forced,
                             .tuning = tuning_.device.empty() && tuning_.family.empty() ? nullptr : &tuning_};
        DeviceFacts facts = facts_;
        std::vector<Rejection> unsafe;
        while (true) {
            Selection selection = select(op, facts, rules);
            // Even the portable variant may have had a dot product or a norm from the vendor.
            if (selection.variant == nullptr && !unsafe.empty()) {
                facts = without_routes(facts);
                for (const Rejection& tried : std::exchange(unsafe, {}))
                    std::erase_if(rules.excluded, [&](const Rejection& other) { return other.kernel == tried.kernel; });
                continue;
            }
            if (selection.variant == nullptr)
                return cpu::fallback_task(op, cpu::fallback_arithmetic(op), std::move(selection.rejected));

            const std::string& variant = selection.variant->name;
            ProgramList programs;
            const WhyNot failure = build(selection.plan, programs);
            if (const WhyNot reason = failure ? std::nullopt : why_too_large(selection.plan, programs)) {
                rules.excluded.push_back({variant, *reason});
                continue;
            }
            if (const WhyNot reason =
                    failure || !trials_ ? std::nullopt : trials_->why_unsafe(op, selection, programs)) {
                const std::string message = fmt::format("{} failed its trial on {}", variant, name());
                if (std::ranges::count(forced, variant) != 0) fail("{}: {}", message, *reason);
                warn_once(message, fmt::format("{}, and gives way to the next variant: {}", message, *reason));
                rules.excluded.push_back(unsafe.emplace_back(Rejection{variant, "failed its trial: " + *reason}));
                continue;
            }
            if (!failure) {
                Choice choice{name(), variant, selection.variant->arithmetic(op), std::move(selection.rejected),
                              std::string(selection.source)};
                return std::make_unique<KernelTask>(std::move(choice), std::move(selection.plan), std::move(programs),
                                                    programs_->templates());
            }
            const std::string message = fmt::format("{} failed to build on {}", variant, name());
            if (std::ranges::count(forced, variant) != 0) fail("{}:\n{}", message, *failure);
            warn_once(message, fmt::format("{}, and gives way to the next variant:\n{}", message, *failure));
            rules.excluded.push_back({variant, "failed to build: " + *failure});
        }
    }

    std::unique_ptr<Task> prepare_packing(const KernelPlan& plan) override {
        const auto fits = [&](const Launch& launch) { return launch.items_per_group() <= facts_.largest_group; };
        if (facts_.kind != DeviceClass::gpu || !std::ranges::all_of(plan.launches, fits)) return nullptr;
        ProgramList programs;
        if (const WhyNot failure = build(plan, programs)) {
            const std::string message = fmt::format("{}.cl failed to build on {}", plan.launches.back().kernel, name());
            warn_once(message, fmt::format("{}, so the host packs the weights:\n{}", message, *failure));
            return nullptr;
        }
        if (why_too_large(plan, programs)) return nullptr;
        return std::make_unique<KernelTask>(Choice{name(), plan.launches.back().kernel}, plan, std::move(programs),
                                            programs_->templates());
    }

private:
    WhyNot build(const KernelPlan& plan, ProgramList& programs) {
        for (const Launch& launch : plan.launches) {
            const Program& program = *programs.emplace_back(programs_->find(launch));
            if (program.failure) return program.failure;
        }
        return std::nullopt;
    }

    /// A kernel that needs many registers may run only in smaller work-groups than the device's largest.
    WhyNot why_too_large(const KernelPlan& plan, const ProgramList& programs) const {
        for (std::size_t i = 0; i < programs.size(); ++i) {
            const Launch& launch = plan.launches[i];
            if (programs[i]->largest_group >= launch.items_per_group() ||
                !knows_group_limits_of_kernels(find_devices()[device_->index]))
                continue;
            return fmt::format("needs work-groups of {}, and {}.cl compiled for {}", launch.items_per_group(),
                               launch.kernel, programs[i]->largest_group);
        }
        return std::nullopt;
    }

    std::shared_ptr<Device> device_;
    DeviceFacts facts_;
    Tuning tuning_;
    std::shared_ptr<Programs> programs_;
    std::optional<Trials> trials_;
};

}  // namespace

std::shared_ptr<Device> open_device(std::size_t index, cl_context context) {
    return std::make_shared<Device>(index, context);
}

std::vector<std::size_t> devices_in(cl_context context) {
    check_not_forked();
    if (context == nullptr) refuse("the cl_context is null");
    std::size_t bytes = 0;
    check(clGetContextInfo(context, CL_CONTEXT_DEVICES, 0, nullptr, &bytes), "read the devices of a context");
    std::vector<cl_device_id> held(bytes / sizeof(cl_device_id));
    check(clGetContextInfo(context, CL_CONTEXT_DEVICES, bytes, static_cast<void*>(held.data()), nullptr),
          "read the devices of a context");
    std::vector<std::size_t> indices;
    for (std::size_t index = 0; index < find_devices().size(); ++index) {
        if (std::ranges::count(held, device_handle(index).get()) != 0) indices.push_back(index);
    }
    return indices;
}

cl_context context_of(const Device* device) {
    return device != nullptr ? device->context.get() : nullptr;
}

bool was_lost(const Device& device) {
    return device.was_lost();
}

std::unique_ptr<Backend> create_backend(const std::shared_ptr<Device>& device, const BackendOptions& options) {
    return std::make_unique<ClBackend>(device, options);
}

}  // namespace keel::ocl
