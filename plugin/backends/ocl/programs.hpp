// The program cache: in memory for a device, and on disk.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "backends/ocl/connection.hpp"
#include "backends/ocl/disk_cache.hpp"
#include "kernel_selector/launch.hpp"
#include "kernel_selector/templates.hpp"

namespace keel::ocl {

struct Program {
    Owned<cl::Program> handle;
    std::optional<std::string> failure;  ///< the compiler's log
    std::int64_t largest_group = 0;

    /// A build can fail for want of memory or disk, so a failure answers only so many look-ups before another try.
    std::int64_t patience = 0;
    mutable std::atomic<std::int64_t> look_ups = 0;
};

/// Whether a program that was kept can answer one more look-up.
inline bool still_serves(const std::shared_ptr<const Program>& program) {
    return program && (!program->failure || program->look_ups++ < program->patience);
}

/// An open device, with the programs that any model has built on it.
class Device : public Connection {
public:
    using Connection::Connection;

    /// Several sources are compiled apart and linked. Sets `built` where the program came from source.
    std::shared_ptr<const Program> program(const std::string& kernel, const std::vector<std::string>& sources,
                                           const DiskCache& disk, bool& built);

    /// For the programs of a plan that has had its trial, why it failed. One trial runs at a time.
    std::mutex trials_mutex;
    std::map<std::vector<std::shared_ptr<const Program>>, std::optional<std::string>> verdicts;

private:
    std::shared_ptr<Program> from_binary(const std::string& kernel, const std::string& binary) const;
    std::shared_ptr<Program> from_sources(const std::string& kernel, const std::vector<std::string>& sources) const;
    void compile_and_link(Program& program, const std::vector<std::string>& sources) const;
    cl::Program create_program(const std::string& source) const;
    void inspect(Program& program, const std::string& kernel) const;

    std::mutex mutex_;
    /// By the cache folder too, so that a model fills its own whatever ran before it.
    std::map<std::pair<os::Path, std::string>, std::shared_ptr<const Program>> programs_;
};

/// One model's way to its programs. It expands a template once for each set of constants.
class Programs {
public:
    Programs(std::shared_ptr<Device> device, Templates templates, DiskCache disk)
        : device_(std::move(device)), templates_(std::move(templates)), disk_(std::move(disk)) {}

    std::shared_ptr<const Program> find(const Launch& launch);
    std::shared_ptr<const Program> link(const std::string& kernel, const std::vector<std::string>& sources);
    const Templates& templates() const { return templates_; }
    const Device& device() const { return *device_; }
    int built() const { return built_; }

private:
    std::shared_ptr<Device> device_;
    Templates templates_;
    DiskCache disk_;
    std::mutex mutex_;
    std::map<std::string, std::shared_ptr<const Program>> by_constants_;
    std::atomic<int> built_ = 0;
};

}  // namespace keel::ocl
