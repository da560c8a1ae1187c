// Runs a job in worker processes, so that a crash or a hang loses one row. journal.hpp is the worker's side.
#pragma once

#include <chrono>

#include "base/json.hpp"
#include "base/os.hpp"

namespace keel {

using Deadline = std::chrono::steady_clock::time_point;

inline double seconds_until(Deadline time) {
    return std::chrono::duration<double>(time - Deadline::clock::now()).count();
}

inline Deadline in_seconds(double seconds) {
    return Deadline::clock::now() +
           std::chrono::duration_cast<Deadline::duration>(std::chrono::duration<double>(seconds));
}

/// The command is `program`, `before`, the job's folder, and `after`.
struct Worker {
    os::Path program;
    std::vector<std::string> before;
    std::vector<std::string> after;
};

struct Outcome {
    /// By name. A row that failed, crashed or hung has that "status", a "message", and maybe a "log".
    Json rows = Json::object();

    /// Of the job itself: "done", "late", "absent", or the status of a fault outside any row.
    std::string status = "late";
    std::string message;
    std::string log;  ///< the end of the last worker's standard error
    bool is_bad_input = false;
};

/// After a row's fault, a new worker goes on without that row. Workers should end by `due`, and are killed at `limit`.
Outcome run_job(const Worker& worker, Json job, Deadline due, Deadline limit);

inline bool is_fault(const std::string& status) {
    return status == "failed" || status == "crashed" || status == "hung";
}

}  // namespace keel
