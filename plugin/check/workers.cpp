#include "check/workers.hpp"

#include "backends/ocl/devices.hpp"
#include "backends/ocl/ocl_backend.hpp"
#include "backends/ocl/probe.hpp"
#include "base/errors.hpp"
#include "base/json.hpp"
#include "base/workers.hpp"
#include "ops/case.hpp"

namespace keel::check {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_workers = 8;
constexpr int minutes_for_a_variant = 30;

bool has_temporary_folder() try {
    const JobFolder tried;
    return true;
} catch (const std::runtime_error&) {
    return false;
}

std::string why_no_result(std::optional<int> status) {
    return status
               ? fmt::format("its process ended with status {} and no result, so the driver may have crashed", *status)
               : fmt::format("its process did not start, or gave no result in {} minutes", minutes_for_a_variant);
}

/// Nothing, where the worker could not open the device.
std::optional<CheckResult> run_worker(const os::Path& helper, const WorkerDevice& device, const Subject& subject) {
    CheckResult result = subject.blank_result();
    if (!result.why_skipped.empty()) return result;
    const JobFolder folder;
    const Json job = {{"index", device.index},
                      {"device", ocl::device_identity(device.index)},
                      {"routes", device.working_routes},
                      {"variant", subject.variant}};
    os::write_file(folder.path / "job", {json_text(job)});
    // A path need not be UTF-8, as JSON must.
    if (device.kernel_directory) os::write_file(folder.path / "templates", {device.kernel_directory->string()});

    const auto status = os::run_program(helper, {folder.path.string()}, 60 * minutes_for_a_variant);
    if (!fs::exists(folder.path / "result")) {
        result.failures = {why_no_result(status)};
        return result;
    }
    const Json answer = Json::parse(os::read_file(folder.path / "result"));
    if (!answer.at("has_opened")) return std::nullopt;
    answer.at("passed").get_to(result.passed);
    answer.at("failures").get_to(result.failures);
    answer.at("skipped").get_to(result.why_skipped);
    return result;
}

CheckResult do_job(const os::Path& folder, bool& has_opened) {
    const Json job = Json::parse(os::read_file(folder / "job"));
    const auto index = ocl::device_with_identity(job.at("device"), job.at("index"));
    const Variant* variant = find_variant(job.at("variant").get<std::string>());
    if (!index || variant == nullptr) fail("keel-checker does not find this device or this variant");
    const auto routes = job.at("routes").get<std::vector<Route>>();
    ocl::BackendOptions options = {.facts = facts_to_check(ocl::find_devices()[*index], routes)};
    if (fs::exists(folder / "templates")) options.kernel_directory = os::read_file(folder / "templates");
    has_opened = false;
    const std::shared_ptr<ocl::Device> opened = ocl::open_device(*index);
    has_opened = true;
    return check_variant(*ocl::create_backend(opened, options), options.facts, {variant->op, variant->name},
                         cases_for(variant->op));
}

}  // namespace

std::optional<std::vector<CheckResult>> check_in_workers(const WorkerDevice& device,
                                                         const std::vector<Subject>& subjects,
                                                         const Progress& progress) {
    const os::Path helper = os::helper_path("keel-checker");
    if (std::error_code ignored; !fs::exists(helper, ignored) || !has_temporary_folder()) return std::nullopt;

    std::vector<std::optional<CheckResult>> answers(subjects.size());
    run_side_by_side(
        subjects.size(), worker_count(most_workers),
        [&](std::size_t i, std::size_t done) {
            if (progress) progress(done, subjects.size(), subjects[i].variant);
        },
        [&](std::size_t i) { answers[i] = run_worker(helper, device, subjects[i]); });
    // A GPU in exclusive-process mode takes one worker at a time, and none where this process holds it.
    std::vector<CheckResult> results;
    for (std::size_t i = 0; i < subjects.size(); ++i) {
        if (!answers[i] && progress) progress(i, subjects.size(), subjects[i].variant);
        if (!answers[i]) answers[i] = run_worker(helper, device, subjects[i]);
        if (!answers[i]) return std::nullopt;
        results.push_back(std::move(*answers[i]));
    }
    return results;
}

void serve_job(const os::Path& folder) {
    CheckResult result;
    bool has_opened = true;
    try {
        result = do_job(folder, has_opened);
    } catch (const Error& error) {
        result.failures = {error.what()};
    }
    os::write_file(folder / "result", {json_text({{"has_opened", has_opened},
                                                  {"passed", result.passed},
                                                  {"failures", result.failures},
                                                  {"skipped", result.why_skipped}})});
}

}  // namespace keel::check
