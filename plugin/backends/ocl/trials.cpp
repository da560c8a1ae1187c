#include "backends/ocl/trials.hpp"

#include <algorithm>

#include "backends/ocl/progress.hpp"
#include "backends/ocl/trial_answer.hpp"
#include "backends/ocl/trial_ops.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"

namespace keel::ocl {
namespace {

constexpr std::int64_t default_seconds = 60;
constexpr std::int64_t most_seconds = 86400;
constexpr double parts_of_a_split_launch = 3;

// What the cache holds for a trial. Any other text is the reason why it failed.
constexpr std::string_view passed = "passed";
constexpr std::string_view undecided = "undecided";

bool has_vendor_route(const Launch& launch) {
    static const std::vector<std::string> macros = [] {
        std::vector<std::string> names;
        for (auto route = static_cast<int>(Route::dot_ptx); route <= static_cast<int>(last_route); ++route) {
            if (static_cast<Route>(route) != Route::dot_signed_twin)
                names.push_back(upper_case(to_string(static_cast<Route>(route))));
        }
        return names;
    }();
    return std::ranges::any_of(macros, [&](const std::string& macro) { return launch.jit.defines(macro); });
}

/// Whether `small` gives work to each vendor program of `plan`.
bool runs_programs_of(const KernelPlan& small, const KernelPlan& plan) {
    return std::ranges::all_of(plan.launches, [&](const Launch& wanted) {
        const auto is_it = [&](const Launch& launch) {
            return launch.kernel == wanted.kernel && launch.jit.text() == wanted.jit.text() &&
                   (launch.group_count() != 0 || wanted.group_count() == 0);
        };
        return !has_vendor_route(wanted) || std::ranges::any_of(small.launches, is_it);
    });
}

int trial_seconds() {
    const std::optional<std::string> text = os::environment("KEEL_TRIAL_SECONDS");
    const std::optional<std::int64_t> seconds = text ? parse_integer(*text) : default_seconds;
    if (!seconds || *seconds < 1 || *seconds > most_seconds)
        refuse("KEEL_TRIAL_SECONDS is '{}', and must be a whole number from 1 to {}", text.value_or(""), most_seconds);
    return static_cast<int>(*seconds);
}

}  // namespace

bool has_vendor_route(const KernelPlan& plan) {
    return std::ranges::any_of(plan.launches, [](const Launch& launch) { return has_vendor_route(launch); });
}

std::optional<TrialPlan> plan_trial(const KernelDesc& op, const Selection& selection, const DeviceFacts& facts) {
    DeviceFacts one_unit = facts;
    one_unit.compute_units = 1;
    std::optional<TrialPlan> nearest;
    for (const KernelDesc& small : trial_ops(op, selection.variant->niche)) {
        TrialPlan trial{small};
        for (const DeviceFacts& device : {facts, one_unit}) {
            Selection made = select(small, device, {.forced = {selection.variant->name}});
            if (made.variant != selection.variant) continue;
            trial.has_same_programs = trial.has_same_programs || runs_programs_of(made.plan, selection.plan);
            trial.plans.push_back(std::move(made.plan));
        }
        if (trial.has_same_programs) {
            // Any other plan would cost a program that may never be used.
            std::erase_if(trial.plans, [&](const KernelPlan& plan) { return !runs_programs_of(plan, selection.plan); });
            return trial;
        }
        if (!nearest && !trial.plans.empty()) nearest = std::move(trial);
    }
    return nearest;
}

TrialJob job_of(const TrialPlan& trial, const Arithmetic& arithmetic, const Templates& templates,
                const DeviceFacts& facts) {
    TrialJob job{trial_data(trial.op, arithmetic), facts.largest_image};
    for (const KernelPlan& plan : trial.plans) {
        TrialRun& run = job.runs.emplace_back(TrialRun{.plan = plan});
        double most_operations = parts_of_a_split_launch;
        for (const Launch& launch : plan.launches) {
            run.sources.push_back(templates.source(launch.kernel, launch.jit));
            most_operations = std::max(most_operations, launch.operations);
        }
        // The last run is also cut into parts, as a long launch is.
        if (&plan == &trial.plans.back())
            run.launch_budget = static_cast<std::int64_t>(most_operations / parts_of_a_split_launch);
    }
    return job;
}

WhyNot Trials::why_unsafe(const KernelDesc& op, const Selection& selection,
                          const std::vector<std::shared_ptr<const Program>>& programs) {
    if (op.output.count() == 0 || !has_vendor_route(selection.plan)) return std::nullopt;
    const std::lock_guard lock(device_->trials_mutex);
    const auto known = device_->verdicts.find(programs);
    return known != device_->verdicts.end() ? known->second : device_->verdicts[programs] = verdict_of(op, selection);
}

WhyNot Trials::verdict_of(const KernelDesc& op, const Selection& selection) {
    std::vector<std::string> sources;
    for (const Launch& launch : selection.plan.launches)
        sources.push_back(templates_.source(launch.kernel, launch.jit));
    const std::string key =
        cache_key(find_devices()[device_->index], fmt::format("trial {}", build_options), join(sources, "\f"));
    if (const auto known = cache_.load(key); known && *known != undecided) {
        if (*known == passed) return std::nullopt;
        return fmt::format("{}. Remove {} to try it again", *known, (cache_.directory() / (key + ".bin")).string());
    }
    const std::optional<TrialPlan> trial = plan_trial(op, selection, facts_);
    if (!trial) return "there is no small case to try it on";
    const ShownWait shown(shows_progress_,
                          [&] { return "trying " + selection.variant->name + " on this driver, once"; });
    return hold_trial(*trial, selection.variant->arithmetic(op), key);
}

WhyNot Trials::hold_trial(const TrialPlan& trial, const Arithmetic& arithmetic, const std::string& key) {
    using enum TrialOutcome::Kind;
    const TrialJob job = job_of(trial, arithmetic, templates_, facts_);
    const int seconds = trial_seconds();
    TrialOutcome outcome = run_trial_job_apart(job, device_->index, cache_, seconds);
    // A verdict is kept for good, and a process can also be killed from outside.
    if (outcome.kind == crashed) outcome = run_trial_job_apart(job, device_->index, cache_, seconds);
    if (outcome.kind == not_started) outcome = run_here(job, key);
    // A driver can refuse a launch for want of what it has the next time.
    if (outcome.kind == failed) return outcome.error;

    WhyNot reason;
    if (outcome.kind == crashed) reason = "it crashed";
    if (outcome.kind == hung) reason = fmt::format("it did not end in {} seconds (KEEL_TRIAL_SECONDS)", seconds);
    if (outcome.kind == finished) {
        TrialAnswer answer(trial.op, arithmetic, job.data);
        for (std::size_t run = 0; !reason && run < outcome.outputs.size(); ++run)
            reason = answer.why_wrong(std::move(outcome.outputs[run]));
    }
    cache_.store(key, reason.value_or(std::string(passed)));
    return reason;
}

/// For where no helper can open the device, as in exclusive-process mode. A kernel that takes this process down leaves
/// its verdict behind, so it does that only once.
TrialOutcome Trials::run_here(const TrialJob& job, const std::string& key) try {
    const auto note_the_worst = [&] { cache_.store(key, "the process that ran it crashed or was stopped"); };
    return {TrialOutcome::Kind::finished, run_trial_job(job, device_, cache_, note_the_worst)};
} catch (const NoMemory&) {
    cache_.store(key, undecided);
    throw;
} catch (const Error& error) {
    if (device_->was_lost()) throw;
    cache_.store(key, undecided);
    return {.kind = TrialOutcome::Kind::failed, .error = error.what()};
}

}  // namespace keel::ocl
