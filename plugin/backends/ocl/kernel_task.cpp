#include "backends/ocl/kernel_task.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "backends/ocl/recording.hpp"
#include "base/text.hpp"
#include "kernel_selector/plan_source.hpp"

namespace keel::ocl {

WhyNot failure_of(const ProgramList& programs) {
    const auto failed =
        std::ranges::find_if(programs, [](const auto& program) { return program->failure.has_value(); });
    return failed != programs.end() ? (*failed)->failure : std::nullopt;
}

void KernelTask::run(Queue& queue, const Bindings& bindings) {
    auto& device_queue = static_cast<ClQueue&>(queue);
    device_queue.reserve_scratch(plan_.scratch_bytes);
    for (std::size_t i = 0; i < programs_.size(); ++i) device_queue.launch(plan_.launches[i], programs_[i], bindings);
}

/// No run with a stand-in is recorded, so `before` has settled.
bool KernelTask::amend(Recording& recording, int step, const Task& before) const {
    const KernelTask* const own = settled();
    const KernelTask& recorded = *static_cast<const KernelTask&>(before).settled();
    return own != nullptr && own->programs_ == recorded.programs_ &&
           static_cast<LaunchRecording&>(recording).amend(step, own->plan_, recorded.plan_);
}

std::string KernelTask::source() const {
    return plan_source(plan_, choice.kernel, templates_);
}

void InterimTask::try_to_settle() {
    const std::lock_guard lock(mutex_);
    if (settled_ != nullptr) return;
    ProgramList programs;
    for (const Launch& launch : own_plan_.launches)
        programs.push_back(source_of_programs_->find_or_start(launch, Urgency::background));
    if (std::ranges::count(programs, nullptr) != 0) return;
    if (const WhyNot failure = failure_of(programs)) {
        const std::string message = fmt::format("{} failed to build on {}", choice.kernel, choice.device);
        warn_once(message, fmt::format("{}, and gives way to the next variant:\n{}", message, *failure));
        settled_ = this;
    } else {
        settled_ = &own_.emplace(Choice{}, own_plan_, std::move(programs), source_of_programs_->templates());
    }
}

void InterimTask::run(Queue& queue, const Bindings& bindings) {
    try_to_settle();
    KernelTask* const task = settled_;
    if (task == nullptr) static_cast<ClQueue&>(queue).note_stand_in();
    (task != nullptr ? task : this)->KernelTask::run(queue, bindings);
}

std::string InterimTask::source() const {
    return plan_source(own_plan_, choice.kernel, source_of_programs_->templates());
}

}  // namespace keel::ocl
