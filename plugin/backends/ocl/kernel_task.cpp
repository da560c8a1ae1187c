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

/// No run with a stand-in is recorded, so `before` is built.
bool KernelTask::amend(Recording& recording, int step, const Task& before) const {
    const auto& recorded = static_cast<const KernelTask&>(before);
    return is_built() && programs_ == recorded.programs_ &&
           static_cast<LaunchRecording&>(recording).amend(step, plan_, recorded.plan_);
}

std::string KernelTask::source() const {
    return plan_source(plan_, choice.kernel, templates_);
}

void InterimTask::look_for_programs() {
    const std::lock_guard lock(mutex_);
    if (is_built_) return;
    programs_.clear();
    for (const Launch& launch : plan_.launches)
        programs_.push_back(model_programs_->find_or_start(launch, Urgency::background));
    if (std::ranges::count(programs_, nullptr) != 0) return;
    const WhyNot failure = failure_of(programs_);
    is_built_ = !failure;
    if (!failure) return;
    const std::string message = fmt::format("{} failed to build on {}", choice.kernel, choice.device);
    warn_once(message, fmt::format("{}, and gives way to {}:\n{}", message, stand_in_->choice.kernel, *failure));
}

void InterimTask::run(Queue& queue, const Bindings& bindings) {
    look_for_programs();
    if (is_built_) return KernelTask::run(queue, bindings);
    static_cast<ClQueue&>(queue).note_stand_in();
    stand_in_->run(queue, bindings);
}

}  // namespace keel::ocl
