#include "backends/ocl/ocl_backend.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "backends/cpu/cpu_backend.hpp"
#include "backends/ocl/kernel_task.hpp"
#include "backends/ocl/probe.hpp"
#include "backends/ocl/queue.hpp"
#include "backends/ocl/trials.hpp"
#include "backends/ocl/tuning_file.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"
#include "kernel_selector/lengths.hpp"

namespace keel::ocl {
namespace {

// Each helper that starts before it has work costs a second of a core, and a model may have only a few programs.
constexpr std::size_t most_early_helpers = 4;

/// Such a step makes positions or a mask. It rounds nothing, so the fallback can stand in for it.
bool holds_only_indices(const KernelDesc& op) {
    const auto is_index = [](ElementType type) {
        return type == ElementType::i32 || type == ElementType::i64 || type == ElementType::boolean;
    };
    return (op.kind() == OpKind::elementwise || op.kind() == OpKind::copy || op.kind() == OpKind::gather) &&
           !op.promise.audited && is_index(op.output.type) &&
           std::ranges::all_of(op.inputs, is_index, &TensorView::type) &&
           std::ranges::all_of(op.expression.terms, is_index, &Term::type);
}

DeviceFacts without_routes(DeviceFacts facts) {
    facts.dot = facts.sub_groups = facts.block_reads = facts.half = Route::none;
    facts.matrix = facts.async_copy = facts.images = Route::none;
    return facts;
}

class ClBackend : public Backend {
public:
    ClBackend(const std::shared_ptr<Device>& device, const BackendOptions& options)
        : device_(device),
          options_(options),
          facts_(options.facts ? *options.facts
                               : derive_facts(find_devices()[device->index], [](Route) { return false; })),
          disk_(options.cache_directory, options.most_cache_bytes, options.shipped_caches),
          programs_(std::make_shared<Programs>(
              device, Templates(options.kernel_directory), disk_,
              Programs::Options{options.build_ahead == BuildAhead::background && facts_.kind == DeviceClass::cpu,
                                options.shows_progress})) {
        facts_.chains_launches &= options.chains_launches;
        if (!options.facts && builds_in_helpers(device->index))
            probes_ = start_probes(device->index, disk_, device->pool(), options.shows_progress);
        if (probes_.empty()) {
            probed();
        } else if (options.build_ahead != BuildAhead::no && disk_.is_enabled()) {
            start_helpers();
        }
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
        return make_task(op, forced, true, false);
    }

    std::unique_ptr<Task> try_prepare(const KernelDesc& op, const std::vector<std::string>& forced,
                                      bool lengths_vary) override {
        return make_task(op, forced, false, lengths_vary);
    }

    void finish_other_lengths(const Queue& queue) override {
        std::unique_lock lock(mutex_);
        while (!other_lengths_.empty()) {
            queue.check_cancelled();
            const KernelDesc op = std::move(other_lengths_.back());
            other_lengths_.pop_back();
            lock.unlock();
            prepare(op, {});
            lock.lock();
        }
    }

    std::unique_ptr<Task> prepare_packing(const KernelPlan& plan) override {
        const auto fits = [&](const Launch& launch) { return launch.items_per_group() <= facts_.largest_group; };
        if (facts_.kind != DeviceClass::gpu || !std::ranges::all_of(plan.launches, fits)) return nullptr;
        ProgramList programs;
        find_programs(plan, true, programs);
        if (const WhyNot failure = failure_of(programs)) {
            const std::string message = fmt::format("{}.cl failed to build on {}", plan.launches.back().kernel, name());
            warn_once(message, fmt::format("{}, so the host packs the weights:\n{}", message, *failure));
            return nullptr;
        }
        if (why_too_large(plan, programs)) return nullptr;
        return std::make_unique<KernelTask>(Choice{name(), plan.launches.back().kernel}, plan, std::move(programs),
                                            programs_->templates());
    }

private:
    /// No probe has run, so no program is cached either. The compilers get ready while the weights load.
    void start_helpers() {
        for (std::size_t i = probes_.size(); i < std::min(device_->pool().most_threads(), most_early_helpers); ++i) {
            const auto start = std::make_shared<Build>();
            start->work = [](Builder& builder, Urgency urgency) {
                builder.ask(start_request(), urgency);
                return nullptr;
            };
            device_->pool().add_with_thread(start);
        }
    }

    /// The facts with the routes that work. The first call waits for the probes, and sets up what depends on them.
    const DeviceFacts& probed() {
        check_not_forked();
        const std::lock_guard lock(probing_mutex_);
        if (probed_) return *probed_;
        for (const std::shared_ptr<Build>& probe : probes_) device_->pool().wait(*probe);
        const DeviceFacts facts = options_.facts ? facts_ : probed_facts(device_->index, disk_);
        if (options_.tries_vendor_kernels && facts.kind == DeviceClass::gpu)
            trials_.emplace(device_, facts, programs_->templates(), disk_, options_.shows_progress);
        if (options_.tuning_directory)
            tuning_ = load_tuning(*options_.tuning_directory, find_devices()[device_->index], facts);
        return probed_.emplace(facts);
    }

    SelectionRules rules_for(const std::vector<std::string>& forced) const {
        return {.forced = forced, .tuning = tuning_.device.empty() && tuning_.family.empty() ? nullptr : &tuning_};
    }

    Choice choice_of(const KernelDesc& op, Selection& selection) const {
        return {name(), selection.variant->name, selection.variant->arithmetic(op), std::move(selection.rejected),
                std::string(selection.source)};
    }

    std::unique_ptr<Task> task_of(const KernelDesc& op, Selection& selection, ProgramList programs) const {
        return std::make_unique<KernelTask>(choice_of(op, selection), std::move(selection.plan), std::move(programs),
                                            programs_->templates());
    }

    /// Null only where it does not wait.
    std::unique_ptr<Task> make_task(const KernelDesc& op, const std::vector<std::string>& forced, bool waits,
                                    bool lengths_vary) {
        DeviceFacts facts = probed();
        SelectionRules rules = rules_for(forced);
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
            if (forced.empty() && rules.excluded.empty()) {
                const bool comes_in_lengths = note_lengths(op, selection.plan, lengths_vary);
                std::unique_ptr<Task> stand_in;
                if (holds_only_indices(op) && can_wait(selection.plan)) {
                    stand_in = cpu::fallback_task(op, cpu::fallback_arithmetic(op));
                } else if (auto other = comes_in_lengths && can_wait(selection.plan)
                                            ? select_stand_in(op, selection, facts)
                                            : std::nullopt) {
                    if (!find_programs(other->plan, waits, programs)) return nullptr;
                    if (!failure_of(programs)) stand_in = task_of(op, *other, programs);
                }
                if (stand_in)
                    return std::make_unique<InterimTask>(choice_of(op, selection), std::move(selection.plan),
                                                         std::move(stand_in), programs_);
            }
            if (!find_programs(selection.plan, waits, programs)) return nullptr;
            const WhyNot failure = failure_of(programs);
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
            if (!failure) return task_of(op, selection, std::move(programs));
            const std::string message = fmt::format("{} failed to build on {}", variant, name());
            if (std::ranges::count(forced, variant) != 0) fail("{}:\n{}", message, *failure);
            warn_once(message, fmt::format("{}, and gives way to the next variant:\n{}", message, *failure));
            rules.excluded.push_back({variant, "failed to build: " + *failure});
        }
    }

    /// Whether an op with these programs is known to come in other lengths. The first such op starts their builds.
    bool note_lengths(const KernelDesc& op, const KernelPlan& plan, bool lengths_vary) {
        if (options_.build_ahead == BuildAhead::no || !has_other_lengths(op)) return false;
        const auto is_new = [&](const KernelPlan& met, bool adds) {
            std::string key;
            for (const Launch& launch : met.launches) key += constants_of(launch);
            const std::lock_guard lock(mutex_);
            return adds ? plans_in_lengths_.insert(std::move(key)).second : !plans_in_lengths_.contains(key);
        };
        if (!is_new(plan, lengths_vary)) return true;
        if (!lengths_vary) return false;
        for (KernelDesc& other : at_other_lengths(op)) {
            const Selection selection = select(other, probed(), rules_for({}));
            if (selection.variant == nullptr || !is_new(selection.plan, true)) continue;
            if (make_task(other, {}, false, false) && !trials_) continue;
            const std::lock_guard lock(mutex_);
            other_lengths_.push_back(std::move(other));
        }
        return true;
    }

    /// Whether the plan lacks a program, which the background could build.
    bool can_wait(const KernelPlan& plan) const {
        return programs_->builds_in_background() &&
               !std::ranges::all_of(plan.launches, [&](const Launch& launch) { return programs_->has(launch); });
    }

    /// It starts all their builds, and is false where it does not wait for one.
    bool find_programs(const KernelPlan& plan, bool waits, ProgramList& programs) {
        programs.clear();
        for (const Launch& launch : plan.launches) programs.push_back(programs_->find_or_start(launch, Urgency::now));
        for (std::size_t i = 0; waits && i < programs.size(); ++i) {
            if (!programs[i]) programs[i] = programs_->find(plan.launches[i]);
        }
        return std::ranges::count(programs, nullptr) == 0;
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
    BackendOptions options_;
    DeviceFacts facts_;  ///< they may lack the routes
    DiskCache disk_;
    std::shared_ptr<Programs> programs_;

    std::mutex probing_mutex_;
    std::vector<std::shared_ptr<Build>> probes_;
    std::optional<DeviceFacts> probed_;
    Tuning tuning_;
    std::optional<Trials> trials_;

    std::mutex mutex_;
    std::set<std::string> plans_in_lengths_;
    std::vector<KernelDesc> other_lengths_;  ///< whose builds have started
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
