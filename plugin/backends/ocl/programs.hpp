// The program cache: in memory for a device, and on disk.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "backends/ocl/build_pool.hpp"
#include "backends/ocl/compiler.hpp"
#include "backends/ocl/connection.hpp"
#include "backends/ocl/disk_cache.hpp"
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
    explicit Device(std::size_t number, cl_context given = nullptr);
    ~Device();

    /// From memory or from disk. Else null.
    std::shared_ptr<const Program> load(const Recipe& recipe, const DiskCache& disk);

    /// For a thread of the pool. It counts a program that came from source in `built`. In the background it gives null
    /// where only this process could build it, since PoCL would hold up every launch meanwhile.
    std::shared_ptr<const Program> build(const Recipe& recipe, const DiskCache& disk, Builder& builder, Urgency urgency,
                                         std::atomic<int>& built);

    BuildPool& pool() { return *pool_; }

    /// For the programs of a plan that has had its trial, why it failed. One trial runs at a time.
    std::mutex trials_mutex;
    std::map<std::vector<std::shared_ptr<const Program>>, std::optional<std::string>> verdicts;

private:
    struct Entry {
        std::mutex mutex;  ///< held while it is loaded or built
        std::shared_ptr<const Program> program;
    };

    std::string key_of(const Recipe& recipe) const;
    Entry& entry_of(const std::string& key, const DiskCache& disk);
    std::shared_ptr<Program> from_binary(const std::string& kernel, const std::optional<std::string>& binary) const;
    std::shared_ptr<Program> from_sources(const Recipe& recipe);
    void inspect(Program& program, const std::string& kernel) const;

    std::mutex mutex_;
    /// By the cache's folders too, so that a model fills its own whatever ran before it.
    std::map<std::tuple<os::Path, os::Path, std::string>, Entry> programs_;
    std::unique_ptr<BuildPool> pool_;
};

/// One model's way to its programs. It expands a template once for each set of constants.
class Programs {
public:
    struct Options {
        bool builds_in_background = false;
        bool shows_progress = false;
    };

    Programs(std::shared_ptr<Device> device, Templates templates, DiskCache disk)
        : Programs(std::move(device), std::move(templates), std::move(disk), Options{}) {}
    Programs(std::shared_ptr<Device> device, Templates templates, DiskCache disk, Options options);

    std::shared_ptr<const Program> find(const Launch& launch);

    /// Null while it is being built.
    std::shared_ptr<const Program> find_or_start(const Launch& launch, Urgency urgency);

    /// Whether `find` would give it at once.
    bool has(const Launch& launch);

    /// The program that runs these launches as a chain. Null while it is being built in the background.
    std::shared_ptr<const Program> find_chain(const std::vector<const Launch*>& parts, const DeviceFacts& facts);

    std::shared_ptr<const Program> link(const std::string& kernel, const std::vector<std::string>& sources);
    const Templates& templates() const { return templates_; }
    const Device& device() const { return *device_; }
    bool builds_in_background() const { return options_.builds_in_background; }
    int built() const { return *built_; }

private:
    /// The build, until a look-up has taken its result.
    struct Entry {
        std::shared_ptr<Build> build;
        std::shared_ptr<const Program> program;
    };

    /// `recipes` is asked only where there is something to do. What it gives may be called on another thread.
    using RecipeMaker = std::function<Recipe()>;
    std::shared_ptr<const Program> look_up(const std::string& key, const std::function<RecipeMaker()>& recipes,
                                           Urgency urgency, bool waits);
    std::shared_ptr<const Program> look_up(const Launch& launch, Urgency urgency, bool waits);
    void start(Entry& entry, RecipeMaker make_recipe, Urgency urgency);

    std::shared_ptr<Device> device_;
    Templates templates_;
    DiskCache disk_;
    Options options_;
    std::mutex mutex_;
    std::map<std::string, Entry> by_constants_;
    std::shared_ptr<std::atomic<int>> built_ = std::make_shared<std::atomic<int>>(0);
};

/// Equal for launches that have the same program.
std::string constants_of(const Launch& launch);

}  // namespace keel::ocl
