#include "check/workers.hpp"

#include "backends/ocl/devices.hpp"
#include "backends/ocl/ocl_backend.hpp"
#include "backends/ocl/probe.hpp"
#include "base/errors.hpp"
#include "base/workers.hpp"
#include "jobs/journal.hpp"
#include "jobs/run_job.hpp"
#include "ops/case.hpp"

namespace keel::check {
namespace {

constexpr std::size_t most_workers = 8;
constexpr int minutes_for_a_variant = 30;

bool has_temporary_folder() try {
    const JobFolder tried;
    return true;
} catch (const std::runtime_error&) {
    return false;
}

/// Nothing, where the worker could not open the device.
std::optional<CheckResult> run_worker(const Worker& worker, const WorkerDevice& device, const Subject& subject) {
    CheckResult result = subject.blank_result();
    if (!result.why_skipped.empty()) return result;
    const Json job = {{"index", device.index},
                      {"device", ocl::device_identity(device.index)},
                      {"routes", device.working_routes},
                      {"variant", subject.variant},
                      {"patience", 60 * minutes_for_a_variant}};
    const Deadline limit = in_seconds(60 * minutes_for_a_variant);
    const Outcome outcome = run_job(worker, job, limit, limit);
    if (outcome.status == "absent") return std::nullopt;
    if (outcome.status == "late")
        result.failures = {fmt::format("it gave no result in {} minutes", minutes_for_a_variant)};
    if (outcome.status == "crashed") result.failures = {outcome.message + ", so the driver may have crashed"};
    if (outcome.status == "failed") result.failures = {outcome.message};
    for (const Json& row : outcome.rows) {
        row.at("passed").get_to(result.passed);
        for (const Json& failure : row.at("failures")) result.failures.push_back(failure);
        row.at("skipped").get_to(result.why_skipped);
    }
    return result;
}

}  // namespace

std::optional<std::vector<CheckResult>> check_in_workers(const WorkerDevice& device,
                                                         const std::vector<Subject>& subjects,
                                                         const Progress& progress) {
    Worker worker = {os::helper_path("keel-checker")};
    if (device.kernel_directory) worker.after = {device.kernel_directory->string()};
    if (std::error_code ignored; !std::filesystem::exists(worker.program, ignored) || !has_temporary_folder())
        return std::nullopt;

    std::vector<std::optional<CheckResult>> answers(subjects.size());
    run_side_by_side(
        subjects.size(), worker_count(most_workers),
        [&](std::size_t i, std::size_t done) {
            if (progress) progress(done, subjects.size(), subjects[i].variant);
        },
        [&](std::size_t i) { answers[i] = run_worker(worker, device, subjects[i]); });
    // A GPU in exclusive-process mode takes one worker at a time, and none where this process holds it.
    std::vector<CheckResult> results;
    for (std::size_t i = 0; i < subjects.size(); ++i) {
        if (!answers[i] && progress) progress(i, subjects.size(), subjects[i].variant);
        if (!answers[i]) answers[i] = run_worker(worker, device, subjects[i]);
        if (!answers[i]) return std::nullopt;
        results.push_back(std::move(*answers[i]));
    }
    return results;
}

void serve_check_job(const os::Path& folder, const std::optional<os::Path>& kernel_directory) {
    serve_job(folder, [&](const Json& job, Journal& journal) {
        const auto index = ocl::device_with_identity(job.at("device"), job.at("index"));
        const Variant* variant = find_variant(job.at("variant").get<std::string>());
        if (!index || variant == nullptr) fail("keel-checker does not find this device or this variant");
        const DeviceFacts facts =
            facts_to_check(ocl::find_devices()[*index], job.at("routes").get<std::vector<Route>>());
        std::shared_ptr<ocl::Device> device;
        try {
            device = ocl::open_device(*index);
        } catch (const Error&) {
            journal.end({{"end", "absent"}});
        }
        const auto backend = ocl::create_backend(device, {.kernel_directory = kernel_directory, .facts = facts});
        const CheckResult result = check_variant(*backend, facts, {variant->op, variant->name}, cases_for(variant->op));
        journal.add({{"name", variant->name},
                     {"passed", result.passed},
                     {"failures", result.failures},
                     {"skipped", result.why_skipped}});
    });
}

}  // namespace keel::check
