// One of Keel's devices, as the host sees it.
#pragma once

#include <atomic>
#include <mutex>

#include "audit/host_audit.hpp"
#include "frontends/ggml/host.hpp"
#include "hosts/ggml/timeline.hpp"
#include "runtime/devices.hpp"
#include "runtime/shared_ops.hpp"

namespace keel::ggml {

class Device {
public:
    /// `id` is a resolved device of Keel's.
    Device(std::string id, std::size_t number, const HostSettings& chosen, audit::HostAudit& shared_audit);

    /// Opens the device on first use, since a host lists devices that it will never use.
    Backend& backend();

    /// It opens the device too.
    Timeline& timeline();

    /// For all work so far. The caller holds `mutex`.
    void wait() noexcept;

    /// Unlike a driver, it finds out now whether the memory is there. The caller holds `mutex`.
    std::unique_ptr<Buffer> allocate(std::size_t bytes);

    /// Pinned where that helps and can be had, and else ordinary memory.
    std::shared_ptr<std::byte> allocate_on_host(std::size_t bytes);

    /// Free and total.
    std::pair<std::size_t, std::size_t> memory() const;

    const HostSettings& configuration;
    audit::HostAudit* const audit;  ///< null unless the settings ask for it
    std::string name;
    std::string host_name;  ///< of its host buffers
    std::string description;
    std::string pci_address;  ///< by which the host knows a card that another of its backends lists too
    bool is_integrated = true;
    bool is_gpu = false;        ///< otherwise it runs on the host's own cores
    std::int64_t least_tokens;  ///< of a node that is worth sending its weights for
    std::size_t largest_buffer = SIZE_MAX;
    ggml_backend_device handle{};
    ggml_backend_buffer_type buffer_type{};
    ggml_backend_buffer_type host_buffer_type{};

    /// For the timeline, the programs, and the layout of each buffer.
    std::mutex mutex;

    /// For a change that leaves them wrong: a buffer that is freed, packed or unpacked. They may also keep it alive.
    void drop_programs();
    std::map<const void*, std::function<void()>> program_droppers;  ///< by stream, under `mutex`

    SharedOps shared_ops;

    /// For CopiedWeights.
    struct Scratch {
        std::unique_ptr<Buffer> buffer;
        std::shared_ptr<const Storage> storage;
        std::size_t least_refused = SIZE_MAX;
    } packed_copies;

    std::atomic<std::size_t> allocated = 0;

    /// The host cannot be told of work that failed behind its back, so graphs fail while a buffer that it hit exists.
    std::atomic<int> damaged_buffers = 0;

private:
    std::string id_;
    std::mutex opening_;
    std::shared_ptr<Backend> backend_;
    std::optional<Timeline> timeline_;
    std::atomic<bool> is_open_ = false;
    std::atomic<std::size_t> pinned_ = 0;
};

/// Those that KEEL_DEVICE lists, or else every GPU, or else the best CPU runtime. It refuses where there is none.
std::vector<std::string> choose_devices();

}  // namespace keel::ggml
