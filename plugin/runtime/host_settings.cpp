#include "runtime/host_settings.hpp"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <utility>

#include "base/errors.hpp"
#include "base/os_staging.hpp"
#include "base/terminal.hpp"
#include "base/text.hpp"
#include "runtime/plan_file.hpp"
#include "runtime/request.hpp"
#include "runtime/step_json.hpp"

namespace keel {
namespace {

constexpr std::size_t most_names_shown = 5;

/// ffn_up-12 is ffn_up in all layers.
std::string without_numbers(std::string name) {
    std::erase_if(name, [](char letter) { return letter == '-' || (letter >= '0' && letter <= '9'); });
    return name;
}

}  // namespace

HostSettings::HostSettings(Settings read)
    : settings(std::move(read)), fallback_nodes_(std::exchange(settings.fallback_nodes, {})) {
    if (const auto file = std::exchange(settings.plan_file, std::nullopt)) plan = read_plan_file(*file);
    for (const auto& entry : plan) unused_names_.emplace("KEEL_PLAN", entry.first);
    for (const std::string& name : fallback_nodes_) unused_names_.emplace("KEEL_FALLBACK", name);
    if (const auto& folder = settings.explain_directory) os::make_folder(*folder);
}

void HostSettings::apply(Node& node, const std::string& other_name) const {
    const std::lock_guard lock(mutex_);
    for (const std::string& name : fallback_nodes_) {
        if (!is_named_by(node, name) && name != other_name) continue;
        node.uses_fallback = true;
        unused_names_.erase({"KEEL_FALLBACK", name});
    }
    for (const std::string& name : {node.name, other_name}) {
        if (name.empty() || !plan.contains(name)) continue;
        node.stated = combine(node.stated, plan.at(name));
        unused_names_.erase({"KEEL_PLAN", name});
    }
}

void HostSettings::report_unused_names() const {
    const std::lock_guard lock(mutex_);
    for (const auto& [property, name] : unused_names_)
        warn_once(property + name, fmt::format("{} names '{}', and Keel ran no such node", property, printable(name)));
}

void HostSettings::explain(const std::string& device, Request& request, const std::vector<TensorRef>& inputs,
                           const std::vector<TensorRef>& targets) const {
    if (!settings.explain_directory) return;
    const std::vector<StepInfo> steps = describe(request.schedule_for(inputs, targets));
    // For the process, in which several models may share a folder.
    static std::atomic<int> written = 0;
    os::write_file(*settings.explain_directory / fmt::format("steps-{}.json", written++),
                   {json_text(explanation(device, steps)), "\n"});
}

void Workspaces::lend(Backend& backend, const Settings& settings,
                      const std::function<void(const std::shared_ptr<Workspace>&)>& body) {
    std::unique_lock lock(mutex_);
    if (idle_.empty()) idle_.push_back(std::make_shared<Workspace>(backend, settings));
    const std::shared_ptr<Workspace> workspace = std::move(idle_.back());
    idle_.pop_back();
    lock.unlock();
    const std::shared_ptr<void> give_back(nullptr, [&](void*) {
        lock.lock();
        idle_.push_back(workspace);
    });
    body(workspace);
}

void StepTimes::add(const std::vector<StepInfo>& steps) {
    const std::lock_guard lock(mutex_);
    for (const StepInfo& step : steps) {
        std::vector<std::string> names;
        for (std::size_t i = 0; i < std::min(step.nodes.size(), most_names_shown); ++i)
            names.push_back(without_numbers(step.nodes[i]));
        auto& [count, milliseconds] =
            totals_[fmt::format("{:5} {:32} acc {:4} src {:4} {}", step.device, step.kernel, to_string(step.used.acc),
                                to_string(step.used.src), printable(join(names, ", ")))];
        ++count;
        milliseconds += step.milliseconds;
    }
}

void StepTimes::print(const std::string& title) const {
    const std::lock_guard lock(mutex_);
    if (!totals_.empty()) std::fprintf(stderr, "keel: %s\n", title.c_str());
    for (const auto& [step, total] : totals_)
        std::fprintf(stderr, "keel: %10.3f ms %7d x  %s\n", total.second, total.first, step.c_str());
}

}  // namespace keel
