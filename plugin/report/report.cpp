#include "report/report.hpp"

#include <mutex>

#include "base/errors.hpp"
#include "base/os_account.hpp"
#include "base/os_staging.hpp"
#include "base/text.hpp"
#include "base/workers.hpp"
#include "jobs/run_job.hpp"
#include "report/privacy.hpp"
#include "tune/from_report.hpp"

namespace keel::report {
namespace {

constexpr std::string_view torch_script =
#include "torch_peer.inc"
    ;

constexpr std::size_t most_workers = 16;
constexpr double longest_deadline = 7 * 24 * 3600;

// Kept back from the deadline, to kill a worker and write the files once more.
constexpr double closing_seconds = 1.5;

// Opening a device takes about as long as building a program, so a worker checks a few variants.
constexpr std::size_t variants_for_a_worker = 4;

// After each pass of the check, this many of a variant's programs have run.
constexpr std::size_t programs_by_pass[] = {1, 3, 8, 20, 50};

Json problem(const std::string& name, const Outcome& outcome) {
    Json row = {{"name", name}, {"status", outcome.status}, {"message", outcome.message}};
    if (!outcome.log.empty()) row["log"] = outcome.log;
    return row;
}

Json& row_named(Json& rows, const std::string& name) {
    const auto found = std::ranges::find_if(rows, [&](const Json& row) { return row.at("name") == name; });
    return found != rows.end() ? *found : rows.emplace_back(Json{{"name", name}, {"status", "not run"}});
}

std::vector<std::size_t> rows_not_run(const Json& rows) {
    std::vector<std::size_t> numbers;
    for (std::size_t number = 0; number < rows.size(); ++number) {
        if (rows[number].at("status") == "not run") numbers.push_back(number);
    }
    return numbers;
}

std::vector<os::Path> folders_of(const Request& request) {
    std::error_code ignored;
    std::vector<os::Path> folders = {std::filesystem::absolute(request.folder, ignored)};
    for (const auto& property : request.properties)
        folders.push_back(std::filesystem::absolute(property.second, ignored));
    return folders;
}

// In the order in which they run, each with its share of the time. What a part does not use goes to those after it.
constexpr std::pair<const char*, double> parts[] = {
    {"check", 22}, {"roofline", 8}, {"decoders", 26}, {"kernels", 34}, {"peers", 10}};

std::vector<std::string> all_parts() {
    std::vector<std::string> names;
    for (const auto& part : parts) names.emplace_back(part.first);
    return names;
}

void check_request(const Request& request) {
    const Options& options = request.options;
    for (const auto& [name, seconds] : {std::pair("deadline", options.deadline), {"patience", options.patience}}) {
        if (!(seconds >= 1 && seconds <= longest_deadline))
            refuse("the {} is a number of seconds from 1 to {:g}, not {}", name, longest_deadline, seconds);
    }
    for (const std::string& part : options.parts) {
        if (std::ranges::count(all_parts(), part) == 0)
            refuse("a report has no part '{}': use some of {}", part, join(all_parts(), ", "));
    }
    const std::vector<std::string> taken = {"CACHE_DIR", "KEEL_AS_GPU", "KEEL_KERNEL_DIR"};
    for (const auto& property : request.properties) {
        if (std::ranges::count(taken, property.first) == 0)
            refuse("a report runs at the default settings, and takes {} but not {}", join(taken, ", "), property.first);
    }
    os::make_folder(request.folder);
    if (!os::can_read_and_write(request.folder)) refuse("{}: cannot write to the folder", request.folder.string());
}

class Coordinator {
public:
    explicit Coordinator(const Request& request)
        : request_(request),
          end_(in_seconds(request.options.deadline - closing_seconds)),
          redactor_(folders_of(request)) {
        for (const auto& [name, value] : request.properties) worker_.after.push_back(fmt::format("{}={}", name, value));
        const Options& options = request.options;
        report_ = {{"keel_report", tune::report_version},
                   {"keel", request.release},
                   {"is_finished", false},
                   {"deadline_s", options.deadline},
                   {"parts", options.parts.empty() ? all_parts() : options.parts},
                   {"variant_filter", options.variant},
                   {"is_scaled_down", false},
                   {"has_edited_kernels",
                    request.properties.contains("KEEL_KERNEL_DIR") || os::environment("KEEL_KERNEL_DIR").has_value()},
                   {"device", Json::object()},
                   {"roofline", Json::object()}};
        for (const char* list : {"missing_gpus", "probes", "check", "decoders", "kernels", "peers", "jobs"})
            report_[list] = Json::array();
    }

    Json run() {
        if (describe_device()) {
            double shares = 0;
            for (const auto& [part, share] : parts) shares += wants(part) ? share : 0;
            for (const auto& [part, share] : parts) {
                if (!wants(part)) continue;
                run_part(part, in_seconds(seconds_until(end_) * share / shares));
                shares -= share;
            }
            use_the_rest();
        }
        record([&] { report_["is_finished"] = true; });
        return published_;
    }

private:
    /// Takes the outcome of a job into the report.
    using Take = void (Coordinator::*)(const Json&, const Outcome&);

    bool wants(const std::string& part) const { return std::ranges::count(report_.at("parts"), Json(part)) != 0; }

    void run_part(std::string_view part, Deadline end) {
        if (part == "check") check_pass(0, end);
        if (part == "roofline") roofline(end);
        if (part == "decoders") decoders(end);
        if (part == "kernels") kernels(end);
        if (part == "peers") peers(end);
    }

    Outcome run(Json job, Deadline due, Deadline limit) const {
        job["patience"] = request_.options.patience;
        job["variant"] = lower_case(request_.options.variant);
        if (!setup_.is_null()) job["setup"] = setup_;
        return run_job(worker_, std::move(job), due, limit);
    }

    void show(const std::string& work) const {
        request_.progress(
            fmt::format("[{:.0f} of {:g} s] {}", -seconds_until(start_), request_.options.deadline, work));
    }

    /// Changes the report, from any thread, and writes its files.
    void record(const std::function<void()>& change) {
        const std::lock_guard lock(mutex_);
        change();
        report_["seconds"] = -seconds_until(start_);
        published_ = with_conclusions(report_);
        redactor_.redact(published_);
        os::write_file(request_.folder / "report.json", {json_text(published_), "\n"});
        os::write_file(request_.folder / "report.html", {page_of(published_)});
    }

    /// Runs them at once, and then one by one those that could not start, since a GPU may admit only one process.
    void run_together(const std::vector<Json>& jobs, Deadline end, Take take) {
        std::vector<Json> refused;
        const bool is_alone = workers_ == 1 || jobs.size() == 1;
        run_side_by_side(
            jobs.size(), workers_, [&](std::size_t i, std::size_t /*done*/) { show(jobs[i].at("title")); },
            [&](std::size_t i) {
                if (seconds_until(end) < 1) return;
                const Outcome outcome = run(jobs[i], end, end);
                record([&] {
                    is_fault(outcome.status) && !is_alone ? refused.push_back(jobs[i])
                                                          : (this->*take)(jobs[i], outcome);
                });
            });
        if (refused.empty()) return;
        workers_ = 1;
        run_together(refused, end, take);
    }

    bool describe_device() {
        show("Probing the device");
        const Json job = {{"kind", "device"}, {"device", request_.device}, {"is_small", request_.options.is_small}};
        const Outcome outcome = run(job, end_, end_);
        if (outcome.is_bad_input) refuse("{}", outcome.message);
        record([&] {
            const Json& rows = outcome.rows;
            if (rows.contains("missing_gpus")) report_["missing_gpus"] = rows.at("missing_gpus").at("causes");
            if (rows.contains("device")) report_["device"] = rows.at("device").at("facts");
            if (outcome.status != "done") return report_["jobs"].push_back(problem("device", outcome));
            const Json& plan = rows.at("plan");
            setup_ = plan.at("setup");
            report_["is_scaled_down"] = setup_.at("is_small");
            report_["probes"] = plan.at("probes");
            if (plan.contains("as_gpu")) report_["as_gpu"] = plan.at("as_gpu");
            for (const char* part : {"check", "decoders"}) {
                if (wants(part)) report_[part] = plan.at(part);
            }
            if (wants("kernels") || wants("peers")) report_["kernels"] = plan.at("kernels");
            const auto memory = report_.at("device").at("memory").get<std::size_t>();
            workers_ = worker_count(std::min(most_workers, memory / bytes_for_a_worker));
        });
        return !setup_.is_null();
    }

    void check_pass(std::size_t pass, Deadline end) {
        const std::size_t first = pass == 0 ? 0 : programs_by_pass[pass - 1];
        std::vector<Json> jobs;
        for (const Json& row : report_.at("check")) {
            const bool has_more = row.at("status") == "passed" && row.at("all_programs") > first;
            if (pass == 0 ? row.at("status") != "not run" : !has_more) continue;
            if (jobs.empty() || jobs.back().at("op") != row.at("op") ||
                jobs.back().at("variants").size() == variants_for_a_worker) {
                jobs.push_back({{"kind", "check"},
                                {"title", "Checking " + row.at("name").get<std::string>()},
                                {"op", row.at("op")},
                                {"first", first},
                                {"end", programs_by_pass[pass]}});
            }
            jobs.back()["variants"].push_back(row.at("name"));
        }
        run_together(jobs, end, &Coordinator::take_checks);
    }

    void take_checks(const Json& job, const Outcome& outcome) {
        if (is_fault(outcome.status)) report_["jobs"].push_back(problem(job.at("title"), outcome));
        for (Json result : outcome.rows) {
            Json& row = row_named(report_["check"], result.at("name"));
            if (result.at("status") == "skipped" && row.at("status") == "passed") continue;
            for (const char* count : {"cases", "programs"})
                result[count] = result.value(count, 0) + row.value(count, 0);
            row.merge_patch(result);
        }
    }

    void roofline(Deadline end) {
        show("Measuring the roofline");
        // It is short, and every share of the roofline needs it, so it may take longer than its part.
        const Outcome outcome = run({{"kind", "roofline"}}, end, std::max(end, in_seconds(seconds_until(end_) / 3)));
        record([&] {
            if (outcome.status != "done") report_["jobs"].push_back(problem("roofline", outcome));
            if (!outcome.rows.contains("roofline")) return;
            report_["roofline"] = outcome.rows.at("roofline");
            report_["roofline"].erase("name");
        });
    }

    void decoders(Deadline end) {
        const std::vector<std::size_t> numbers = rows_not_run(report_.at("decoders"));
        for (std::size_t done = 0; done < numbers.size() && seconds_until(end) >= 1; ++done) {
            const std::size_t number = numbers[done];
            const std::string name = report_["decoders"][number].at("name");
            show("Running " + name);
            const Deadline due = in_seconds(seconds_until(end) / static_cast<double>(numbers.size() - done));
            const Outcome outcome = run({{"kind", "decoder"}, {"number", number}}, due, end);
            record([&] {
                Json& row = report_["decoders"][number];
                if (outcome.rows.contains(name)) row.merge_patch(outcome.rows.at(name));
                if (is_fault(outcome.status)) row.merge_patch(problem(name, outcome));
                // The log has the warnings of variants that did not build, and were replaced.
                if (!outcome.log.empty()) row["log"] = outcome.log;
            });
        }
    }

    Json kernel_job(std::size_t number, bool only_builds) const {
        const Json& row = report_.at("kernels").at(number);
        Json skip = Json::object();
        // A hang takes long and may freeze the desktop, so a variant that hung is not run again.
        for (const Json* rows : {&report_.at("check"), &row.at("candidates")}) {
            for (const Json& variant : *rows) {
                if (variant.at("status") == "hung" || (rows != &report_.at("check") && is_fault(variant.at("status"))))
                    skip[variant.at("name").get<std::string>()] = true;
            }
        }
        return {{"kind", "kernels"},
                {"title", (only_builds ? "Building for " : "Timing ") + row.at("name").get<std::string>()},
                {"number", number},
                {"only_builds", only_builds},
                {"skip", skip}};
    }

    void take_kernels(const Json& job, const Outcome& outcome) {
        Json& row = report_["kernels"][job.at("number").get<std::size_t>()];
        if (is_fault(outcome.status) && !job.at("only_builds")) row.merge_patch(problem(row.at("name"), outcome));
        for (const Json& result : outcome.rows) {
            if (result.at("name") == "work") {
                row.update({{"bytes", result.at("bytes")}, {"products", result.at("products")}});
                row["default"] = result.at("variants").at(0);
                for (const Json& name : result.at("variants")) row_named(row["candidates"], name);
            } else if (result.at("name") == "winner") {
                row["winner"] = result.at("entry");
            } else {
                row_named(row["candidates"], result.at("name")).merge_patch(result);
                if (result.at("status") == "timed") row["status"] = "timed";
            }
        }
    }

    void kernels(Deadline end) {
        const std::vector<std::size_t> numbers = rows_not_run(report_.at("kernels"));
        // A driver's compiler uses one core. Timing needs the device alone, and building does not.
        if (setup_.at("keeps_programs") && workers_ > 1) {
            std::vector<Json> builds;
            for (const std::size_t number : numbers) builds.push_back(kernel_job(number, true));
            run_together(builds, in_seconds(seconds_until(end) / 3), &Coordinator::take_kernels);
        }
        for (std::size_t done = 0; done < numbers.size() && seconds_until(end) >= 1; ++done) {
            const Json job = kernel_job(numbers[done], false);
            show(job.at("title"));
            // The first kernels get more time: they matter most, and build programs that the later ones reuse.
            const double seconds = seconds_until(end) * std::min(1.0, 1.5 / static_cast<double>(numbers.size() - done));
            const Outcome outcome = run(job, in_seconds(seconds), end);
            record([&] { take_kernels(job, outcome); });
        }
    }

    void take_peer(const std::string& peer, const Outcome& outcome) {
        report_["peers"].push_back(problem(peer, outcome));
        for (Json result : outcome.rows) {
            Json& row = row_named(report_["kernels"], result.at("name"));
            result["name"] = peer;
            row["peers"].push_back(result);
        }
    }

    Outcome run_pytorch(Deadline end) const {
        std::optional<os::Path> python = os::find_program("python3");
        if (!python) python = os::find_program("python");
        if (!python) return {.status = "absent", .message = "there is no python3 on the PATH"};
        const JobFolder folder;
        os::write_file(folder.path / "torch_peer.py", {torch_script});
        return run_job({*python, {(folder.path / "torch_peer.py").string()}},
                       {{"device", report_.at("device")}, {"kernels", report_.at("kernels")}}, end, end);
    }

    void peers(Deadline end) {
        show("Timing cuBLAS");
        const Deadline due = in_seconds(seconds_until(end) / 3);
        const Outcome cublas = setup_.at("has_cuda") ? run({{"kind", "cublas"}}, due, due)
                                                     : Outcome{.status = "absent", .message = "this is no NVIDIA GPU"};
        record([&] { take_peer("cuBLAS", cublas); });
        show("Timing PyTorch");
        const Outcome pytorch = run_pytorch(end);
        record([&] { take_peer("PyTorch", pytorch); });
    }

    /// Spends the time that is left on rows that have not run, and then on more programs of each variant.
    void use_the_rest() {
        check_pass(0, end_);
        // A decoder selects its own variants, and might select the one that hung.
        const auto has_hung = [](const Json& fault) { return fault.at("status") == "hung"; };
        if (std::ranges::none_of(published_.at("faults"), has_hung)) decoders(end_);
        if (wants("kernels")) kernels(end_);
        const std::size_t passes = setup_.at("is_small") ? 1 : std::size(programs_by_pass);
        for (std::size_t pass = 1; pass < passes; ++pass) check_pass(pass, end_);
    }

    const Request& request_;
    const Deadline start_ = Deadline::clock::now();
    const Deadline end_;
    const Redactor redactor_;
    Worker worker_ = {os::helper_path("keel-reporter")};
    Json setup_;
    std::size_t workers_ = 1;
    std::mutex mutex_;
    Json report_;
    Json published_;
};

}  // namespace

Json write_report(const Request& request) {
    check_request(request);
    return Coordinator(request).run();
}

}  // namespace keel::report
