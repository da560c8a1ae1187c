#include "jobs/journal.hpp"

#include <cstdio>
#include <cstdlib>
#include <thread>
#include <utility>

#include "base/errors.hpp"

namespace keel {

Journal::Journal(const os::Path& file, double patience) : file_(file), patience_(patience) {
    if (!file_) fail("{}: cannot write the file", file.string());
    std::thread([this] {
        while (true) {
            std::this_thread::sleep_for(std::chrono::milliseconds(200));
            const std::lock_guard lock(mutex_);
            if (watched_since_ && Clock::now() - *watched_since_ > patience_)
                end({{"end", "hung"}, {"message", fmt::format("it gave no result in {:g} s", patience_.count())}});
        }
    }).detach();
}

void Journal::write(const Json& line) {
    file_ << line.dump(-1, ' ', true, Json::error_handler_t::replace) << '\n' << std::flush;
}

void Journal::begin(const std::string& name, bool is_watched) {
    const std::lock_guard lock(mutex_);
    watched_since_ = is_watched ? std::optional(Clock::now()) : std::nullopt;
    if (std::exchange(current_, name) != name) write({{"begin", name}});
}

void Journal::add(const Json& row) {
    const std::lock_guard lock(mutex_);
    current_.clear();
    watched_since_.reset();
    write({{"row", row}});
}

void Journal::end(const Json& line) {
    const std::lock_guard lock(mutex_);
    write(line);
    std::_Exit(0);
}

void serve_job(const os::Path& folder, const std::function<void(const Json&, Journal&)>& work) {
    // A compiler that aborts gives its reason only on standard error.
    if (std::freopen((folder / "log").string().c_str(), "w", stderr) != nullptr)
        std::setvbuf(stderr, nullptr, _IONBF, 0);
    const Json job = Json::parse(os::read_file(folder / "job"));
    Journal journal(folder / "journal", job.at("patience"));
    try {
        work(job, journal);
    } catch (const std::exception& error) {
        const bool is_bad_input = dynamic_cast<const InputError*>(&error) != nullptr;
        journal.end({{"end", "failed"}, {"message", error.what()}, {"is_bad_input", is_bad_input}});
    }
    journal.end({{"end", "done"}});
}

}  // namespace keel
