// One of Keel's devices, as the host sees it.
#pragma once

#include <atomic>
#include <mutex>
#include <shared_mutex>

#include "audit/host_audit.hpp"
#include "frontends/ggml/host.hpp"
#include "runtime/devices.hpp"

namespace keel::ggml {

class Device {
public:
    /// `id` is a resolved device of Keel's.
    Device(std::string id, std::size_t number, const HostSettings& chosen, audit::HostAudit& shared_audit);

    /// Opens the device on first use, since a host lists devices that it will never use.
    Backend& backend();

    /// For the host's own reads and writes. The caller holds `mutex` alone.
    Queue& transfers();

    /// Free and total.
    std::pair<std::size_t, std::size_t> memory() const;

    const HostSettings& configuration;
    audit::HostAudit* const audit;  ///< null unless the settings ask for it
    std::string name;
    std::string description;
    std::string pci_address;  ///< by which the host knows a card that another of its backends lists too
    bool is_integrated = true;
    std::size_t largest_buffer = SIZE_MAX;
    ggml_backend_device handle{};
    ggml_backend_buffer_type buffer_type{};

    /// Programs share it while they run. A transfer, or a change of a buffer's layout, has it alone.
    std::shared_mutex mutex;

    /// For a change that leaves them wrong: a buffer that is freed, packed or unpacked. They may also keep it alive.
    void drop_programs();
    std::map<const void*, std::function<void()>> program_droppers;  ///< by stream, under `mutex`

    std::atomic<std::size_t> allocated = 0;

    /// The host cannot be told that a transfer failed, so graphs fail for as long as a buffer that it hit exists.
    std::atomic<int> damaged_buffers = 0;

private:
    std::string id_;
    std::mutex opening_;
    std::shared_ptr<Backend> backend_;
    std::unique_ptr<Queue> transfers_;
};

/// Those that KEEL_DEVICE lists, or else every GPU, or else the best CPU runtime. It refuses where there is none.
std::vector<std::string> choose_devices();

}  // namespace keel::ggml
