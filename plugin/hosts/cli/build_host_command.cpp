// keel build-host: compiles a plugin's module for the user's own release of its host, against this install.
#include <algorithm>
#include <cstdio>

#include "api/host_modules.hpp"
#include "base/errors.hpp"
#include "base/os_private.hpp"
#include "base/os_staging.hpp"
#include "base/terminal.hpp"
#include "base/text.hpp"
#include "base/workers.hpp"
#include "hosts/cli/commands.hpp"

namespace keel::cli {
namespace {

constexpr int most_build_seconds = 3600;

os::Path find_cmake() {
    std::error_code ignored;
    for (const std::string& folder : split(os::environment("PATH").value_or(""), ':')) {
        os::Path program = os::Path(folder) / "cmake";
        if (!folder.empty() && std::filesystem::is_regular_file(program, ignored)) return program;
    }
    refuse("there is no cmake on the PATH: install CMake 3.22 or later, as `pip install cmake` does");
}

/// It keeps the whole log, and quotes the first error.
[[noreturn]] void fail_with_log(const os::Path& log, const os::Path& kept) {
    const std::string text = os::read_file(log);
    os::write_file(kept, {text});
    const std::vector<std::string> lines = split(text, '\n');
    const auto first = std::ranges::find_if(lines, [](const std::string& line) {
        return line.find("error: ") != std::string::npos || line.find("undefined reference") != std::string::npos ||
               line.find("ld: cannot") != std::string::npos;
    });
    fail("the build failed, and {} has its output{}", kept.string(), first != lines.end() ? ": " + *first : "");
}

}  // namespace

int build_host(const Options& options) {
    const os::Path script = os::install_prefix() / "share" / "keel" / "hosts" / "build.cmake";
    if (!std::filesystem::exists(script)) refuse("there is no {}: install Keel with pip or CMake", script.string());
    if (options.host == "llama" && options.host_source.empty())
        refuse("give the source tree of your llama.cpp with --source");
    const std::optional<os::Path> prefix = host_modules::user_prefix();
    if (!prefix) refuse("there is no home folder: set KEEL_HOSTS_DIR to a folder for the module");
    const os::Path cmake = find_cmake();
    const bool is_shared = host_modules::is_shared();
    (is_shared ? os::make_folder : os::make_private_directory)(*prefix / "lib");

    const JobFolder job;
    const os::Path source = options.host_source.empty() ? "" : std::filesystem::absolute(options.host_source);
    for (const os::Path& path : {source, job.path, script}) {
        if (path.string().find(';') != std::string::npos)
            refuse("CMake takes the semicolon in {} for the end of the path", path.string());
    }
    ProgressLine progress;
    progress.show("compiling, for up to a minute");
    const std::optional<int> status =
        os::run_program(cmake,
                        {"-DFOLDER=" + job.path.string(), "-DKEEL_PREFIX=" + os::install_prefix().string(),
                         "-DKEEL_HOST=" + options.host, "-DKEEL_HOST_SOURCE=" + source.string(), "-P", script.string()},
                        most_build_seconds);
    progress.show("");
    if (std::filesystem::exists(job.path / "refusal")) refuse("{}", trim(os::read_file(job.path / "refusal")));
    if (!std::filesystem::exists(job.path / "log"))
        refuse("{} did not run the build: it needs CMake 3.22 or later", cmake.string());
    if (status != 0) fail_with_log(job.path / "log", *prefix / (options.host + ".log"));

    // A process that has loaded the module before keeps its own.
    const os::Path built = std::filesystem::directory_iterator(job.path / "lib")->path();
    const os::Path module = *prefix / "lib" / built.filename();
    (is_shared ? os::write_file : os::write_private_file)(module, {os::read_file(built)});
    std::printf("%s\n", printable(module.string()).c_str());
    return exit_success;
}

}  // namespace keel::cli
