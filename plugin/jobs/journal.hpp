// What a worker tells the coordinator: lines of JSON in a file, which outlive a crash. run_job.cpp reads them.
#pragma once

#include <chrono>
#include <fstream>
#include <functional>
#include <mutex>
#include <optional>

#include "base/json.hpp"
#include "base/os.hpp"

namespace keel {

/// Ends the process where a step takes more than `patience` seconds. A thread watches it, so it is never destroyed.
class Journal {
public:
    Journal(const os::Path& file, double patience);

    /// From now on, a crash or an error counts against this row. With `is_watched`, so does a hang.
    void begin(const std::string& name, bool is_watched = true);

    /// A row has a "name", and adds to any earlier row of that name.
    void add(const Json& row);

    /// Writes the last line, and leaves at once: a driver may also hang as it is unloaded.
    [[noreturn]] void end(const Json& line);

private:
    using Clock = std::chrono::steady_clock;

    void write(const Json& line);

    std::recursive_mutex mutex_;
    std::ofstream file_;
    std::chrono::duration<double> patience_;
    std::string current_;
    std::optional<Clock::time_point> watched_since_;
};

/// The main function of a worker: does the job in a folder, and ends the process.
[[noreturn]] void serve_job(const os::Path& folder, const std::function<void(const Json&, Journal&)>& work);

}  // namespace keel
