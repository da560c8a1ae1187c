#include "jobs/run_job.hpp"

#include <future>
#include <thread>

#include "base/text.hpp"
#include "base/workers.hpp"

namespace keel {
namespace {

constexpr std::size_t most_log_bytes = 4000;
constexpr int ended_by_signal = 128;

/// A process that is stuck in a driver may outlive even a kill, so the wait for it has its own time limit.
std::optional<int> run_within(const os::Path& program, const std::vector<std::string>& arguments, int seconds) {
    std::packaged_task<std::optional<int>()> run([=] { return os::run_program(program, arguments, seconds); });
    std::future<std::optional<int>> status = run.get_future();
    std::thread(std::move(run)).detach();
    const bool has_ended = status.wait_for(std::chrono::seconds(seconds + 1)) == std::future_status::ready;
    return has_ended ? status.get() : std::nullopt;
}

std::string read_if_there(const os::Path& file) {
    std::error_code ignored;
    return std::filesystem::exists(file, ignored) ? os::read_file(file) : std::string();
}

/// Whole lines only: a report removes user names from logs, and would not recognise one that is cut in two.
std::string end_of(const std::string& log) {
    const std::size_t start = log.size() <= most_log_bytes ? 0 : log.find('\n', log.size() - most_log_bytes);
    return std::string(trim(log.substr(std::min(start, log.size()))));
}

std::string how_it_ended(int status) {
    return status > ended_by_signal ? fmt::format("its process was ended by signal {}", status - ended_by_signal)
                                    : fmt::format("its process ended with status {} and no result", status);
}

/// Gives the name of the row that the worker was at when it ended, if any.
std::string run_worker(const Worker& worker, const Json& job, int seconds, Outcome& outcome) {
    const JobFolder folder;
    os::write_file(folder.path / "job", {json_text(job)});
    std::vector<std::string> arguments = worker.before;
    arguments.push_back(folder.path.string());
    arguments.insert(arguments.end(), worker.after.begin(), worker.after.end());
    const Deadline limit = in_seconds(seconds);
    const std::optional<int> status = run_within(worker.program, arguments, seconds);

    const bool is_late = !status && seconds_until(limit) <= 0;
    outcome.status = is_late ? "late" : status ? "crashed" : "failed";
    outcome.message = is_late ? "" : status ? how_it_ended(*status) : "its process did not start";
    outcome.log = end_of(read_if_there(folder.path / "log"));
    std::string current;
    for (const std::string& text : split(read_if_there(folder.path / "journal"), '\n')) {
        // The last line may have been cut short.
        const Json line = Json::parse(text, nullptr, false);
        if (line.contains("begin")) {
            current = line.at("begin");
        } else if (line.contains("row")) {
            outcome.rows[line.at("row").at("name").get<std::string>()].merge_patch(line.at("row"));
            current.clear();
        } else if (line.contains("end")) {
            outcome.status = line.at("end");
            outcome.message = line.value("message", "");
            outcome.is_bad_input = line.value("is_bad_input", false);
        }
    }
    return current;
}

}  // namespace

Outcome run_job(const Worker& worker, Json job, Deadline due, Deadline limit) {
    Outcome outcome;
    if (!job.contains("skip")) job["skip"] = Json::object();
    for (int seconds = 0; (seconds = static_cast<int>(seconds_until(limit))) > 0;) {
        job["seconds"] = seconds_until(due);
        const std::string lost = run_worker(worker, job, seconds, outcome);
        if (!is_fault(outcome.status) || lost.empty() || job["skip"].contains(lost)) break;
        Json& row = outcome.rows[lost];
        row.merge_patch({{"name", lost}, {"status", outcome.status}, {"message", outcome.message}});
        if (!outcome.log.empty()) row["log"] = outcome.log;
        for (const auto& settled : outcome.rows.items()) job["skip"][settled.key()] = true;
        outcome = {.rows = std::move(outcome.rows)};
    }
    return outcome;
}

}  // namespace keel
