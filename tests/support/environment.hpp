// What tests need of the machine.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include "base/os.hpp"

/// Skips a test whose dependency is missing. In CI that is a failure.
#define KEEL_REQUIRE(present, why)                                     \
    if (!(present)) {                                                  \
        if (keel::os::environment("CI")) FAIL() << "in CI: " << (why); \
        GTEST_SKIP() << (why);                                         \
    }

namespace keel::test {

class TemporaryFolder {
public:
    TemporaryFolder() {
        std::string pattern = (std::filesystem::temp_directory_path() / "keel-test-XXXXXX").string();
        path = mkdtemp(pattern.data());
    }
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;
    ~TemporaryFolder() { std::filesystem::remove_all(path); }

    os::Path write(const std::string& name, std::string_view content) const {
        std::filesystem::create_directories((path / name).parent_path());
        os::write_file(path / name, {content});
        return path / name;
    }

    os::Path path;
};

}  // namespace keel::test
