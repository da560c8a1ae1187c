#include "base/os_staging.hpp"

#include <chrono>
#include <random>
#include <system_error>

#include "base/errors.hpp"

namespace keel::os {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view temporary_extension = ".keel-part";

// A process id would not tell: the writer may be on another machine, or in another container.
constexpr std::chrono::hours longest_write{1};

}  // namespace

void make_folder(const Path& folder) {
    std::error_code error;
    fs::create_directories(folder, error);
    if (error) refuse("{}: cannot make the folder: {}", folder.string(), error.message());
}

Path temporary_name(const Path& path) {
    std::random_device random;
    return Path(path) += fmt::format(".{:08x}{:08x}{}", random(), random(), temporary_extension);
}

void remove_abandoned_files(const Path& folder) {
    const auto long_ago = fs::file_time_type::clock::now() - longest_write;
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
        if (entry->path().extension() != temporary_extension) continue;
        std::error_code gone;
        if (entry->last_write_time(gone) < long_ago && !gone) fs::remove_all(entry->path(), gone);
    }
}

StagedFiles::StagedFiles(Path folder) : folder_(std::move(folder)), stage_(temporary_name(folder_ / "")) {
    remove_abandoned_files(folder_);
    std::error_code error;
    fs::create_directory(stage_, error);
    if (error) fail("{}: cannot write to the folder: {}", folder_.string(), error.message());
}

StagedFiles::~StagedFiles() {
    std::error_code ignored;
    fs::remove_all(stage_, ignored);
}

Path StagedFiles::add(const std::string& name) {
    return stage_ / names_.emplace_back(name);
}

void StagedFiles::publish() {
    std::vector<std::pair<Path, Path>> moves;
    std::error_code error;
    for (const std::string& name : names_) {
        const fs::file_status earlier = fs::symlink_status(folder_ / name, error);
        if (fs::is_directory(earlier)) fail("{}: cannot write the file: it is a folder", (folder_ / name).string());
        if (fs::exists(earlier)) moves.emplace_back(folder_ / name, temporary_name(stage_ / name));
    }
    for (auto name = names_.rbegin(); name != names_.rend(); ++name)
        moves.emplace_back(stage_ / *name, folder_ / *name);

    for (std::size_t done = 0; done < moves.size(); ++done) {
        fs::rename(moves[done].first, moves[done].second, error);
        if (!error) continue;
        const std::string cause = error.message();
        while (done-- > 0) fs::rename(moves[done].second, moves[done].first, error);
        fail("{}: cannot put the files in place: {}", folder_.string(), cause);
    }
}

}  // namespace keel::os
