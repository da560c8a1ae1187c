#include "check/workers.hpp"

#include <algorithm>
#include <future>
#include <list>
#include <thread>

#include "base/errors.hpp"
#include "base/json.hpp"
#include "base/os_staging.hpp"
#include "base/text.hpp"
#include "check/cases.hpp"
#include "ocl/devices.hpp"
#include "ocl/ocl_backend.hpp"
#include "ocl/probe.hpp"

namespace keel::check {
namespace {

namespace fs = std::filesystem;

// Each worker holds a context on the device, and a compiler.
constexpr std::size_t most_workers = 8;
constexpr std::size_t bytes_for_a_worker = std::size_t{1} << 30;
constexpr int minutes_for_a_variant = 30;
constexpr std::chrono::milliseconds poll_interval{10};

std::size_t worker_count() {
    const std::size_t room = os::available_memory().value_or(SIZE_MAX) / bytes_for_a_worker;
    return std::clamp<std::size_t>(std::min<std::size_t>(std::thread::hardware_concurrency(), room), 1, most_workers);
}

class TemporaryFolder {
public:
    TemporaryFolder() : path(os::temporary_name(fs::temp_directory_path() / "keel-check")) {
        os::make_private_directory(path);
    }
    ~TemporaryFolder() {
        std::error_code ignored;
        fs::remove_all(path, ignored);
    }
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;

    const os::Path path;
};

bool has_temporary_folder() try {
    const TemporaryFolder tried;
    return true;
} catch (const std::runtime_error&) {
    return false;
}

std::string why_no_result(std::optional<int> status) {
    return status
               ? fmt::format("its process ended with status {} and no result, so the driver may have crashed", *status)
               : fmt::format("its process did not start, or gave no result in {} minutes", minutes_for_a_variant);
}

CheckResult run_worker(const os::Path& helper, const WorkerDevice& device, const Subject& subject) {
    CheckResult result = subject.blank_result();
    if (!result.why_skipped.empty()) return result;
    const TemporaryFolder folder;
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
    answer.at("passed").get_to(result.passed);
    answer.at("failures").get_to(result.failures);
    answer.at("skipped").get_to(result.why_skipped);
    return result;
}

CheckResult do_job(const os::Path& folder) {
    const Json job = Json::parse(os::read_file(folder / "job"));
    const auto index = ocl::device_with_identity(job.at("device"), job.at("index"));
    const Variant* variant = find_variant(job.at("variant").get<std::string>());
    if (!index || variant == nullptr) fail("keel-checker does not find this device or this variant");
    const auto routes = job.at("routes").get<std::vector<Route>>();
    ocl::BackendOptions options = {.facts = facts_to_check(ocl::find_devices()[*index], routes)};
    if (fs::exists(folder / "templates")) options.kernel_directory = os::read_file(folder / "templates");
    return check_variant(*ocl::create_backend(ocl::open_device(*index), options), options.facts,
                         {variant->op, variant->name}, cases_for(variant->op));
}

}  // namespace

std::optional<std::vector<CheckResult>> check_in_workers(const WorkerDevice& device,
                                                         const std::vector<Subject>& subjects,
                                                         const Progress& progress) {
    const os::Path helper = os::helper_path("keel-checker");
    if (std::error_code ignored; !fs::exists(helper, ignored) || !has_temporary_folder()) return std::nullopt;

    const std::size_t workers = worker_count();
    std::vector<CheckResult> results(subjects.size());
    std::list<std::future<void>> running;
    const auto wait_until_at_most = [&](std::size_t count) {
        while (running.size() > count) {
            running.remove_if([](std::future<void>& worker) {
                if (worker.wait_for(poll_interval) != std::future_status::ready) return false;
                worker.get();
                return true;
            });
        }
    };
    for (std::size_t i = 0; i < subjects.size(); ++i) {
        wait_until_at_most(workers - 1);
        if (progress) progress(i - running.size(), subjects.size(), subjects[i].variant);
        running.push_back(
            std::async(std::launch::async, [&, i] { results[i] = run_worker(helper, device, subjects[i]); }));
    }
    wait_until_at_most(0);
    return results;
}

void serve_job(const os::Path& folder) {
    CheckResult result;
    try {
        result = do_job(folder);
    } catch (const Error& error) {
        result.failures = {error.what()};
    }
    os::write_file(
        folder / "result",
        {json_text({{"passed", result.passed}, {"failures", result.failures}, {"skipped", result.why_skipped}})});
}

}  // namespace keel::check
