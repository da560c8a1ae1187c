// Files are written under a temporary name and then renamed, so that they appear whole or not at all.
#pragma once

#include "base/os.hpp"

namespace keel::os {

/// For a user's files, with any missing parents. It refuses a path that cannot be one.
void make_folder(const Path& folder);

/// Beside `path`, and like no other thread's or process's.
Path temporary_name(const Path& path);

/// Removes what was left under such names by writers that were killed.
void remove_abandoned_files(const Path& folder);

/// Several files of one folder, which appear together or not at all.
class StagedFiles {
public:
    explicit StagedFiles(Path folder);
    ~StagedFiles();
    StagedFiles(const StagedFiles&) = delete;
    StagedFiles& operator=(const StagedFiles&) = delete;

    /// Where to write the file that will have this name.
    Path add(const std::string& name);

    /// Where it throws, the folder is as it was. The first file is the first to go and the last to come, so even after
    /// a kill it shows that the others are there, and no earlier file is left among them.
    void publish();

private:
    Path folder_;
    Path stage_;
    std::vector<std::string> names_;
};

}  // namespace keel::os
