#include "hosts/ggml/device.hpp"

#include "backends/ocl/devices.hpp"
#include "backends/ocl/pinned.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"
#include "hosts/ggml/offload.hpp"

namespace keel::ggml {

Device::Device(std::string id, std::size_t number, const HostSettings& chosen, audit::HostAudit& shared_audit)
    : configuration(chosen),
      audit(chosen.settings.passes.precision.audited ? &shared_audit : nullptr),
      name(fmt::format("KEEL{}", number)),
      host_name(name + "_Host"),
      description("Keel's CPU fallback"),
      least_tokens(least_tokens_offloaded()),
      id_(std::move(id)) {
    const auto index = opencl_index(id_);
    if (!index) return;
    const DeviceReport& report = ocl::find_devices()[*index];
    description = report.name;
    pci_address = report.pci_address;
    is_integrated = report.is_cpu || report.shares_host_memory;
    is_gpu = !report.is_cpu;
    largest_buffer = static_cast<std::size_t>(report.largest_buffer);
}

Backend& Device::backend() {
    // Not call_once, which on some systems hangs after its function has thrown.
    const std::lock_guard lock(opening_);
    if (!is_open_) {
        backend_ = Devices().create_backend(id_, configuration.settings);
        if (audit != nullptr) backend_ = std::make_shared<audit::ShadowBackend>(backend_);
        timeline_.emplace(*this, backend_->create_queue(configuration.settings.profiling));
        is_open_ = true;
    }
    return *backend_;
}

Timeline& Device::timeline() {
    if (!is_open_) backend();
    return *timeline_;
}

void Device::wait() noexcept {
    if (is_open_) timeline_->wait();
}

std::unique_ptr<Buffer> Device::allocate(std::size_t bytes) {
    std::unique_ptr<Buffer> buffer = backend().allocate(bytes);
    wait();
    // A GPU's driver may look for the memory only when it is first used.
    timeline_->queue->fill(*buffer, 0, std::byte{0}, std::min<std::size_t>(bytes, 1));
    timeline_->queue->finish();
    return buffer;
}

std::shared_ptr<std::byte> Device::allocate_on_host(std::size_t bytes) {
    // OpenCL lets a driver keep a twin of a pinned buffer on the card, and the host does not plan for that.
    constexpr std::size_t pinned_share = 16;
    const auto index = opencl_index(id_);
    const std::size_t most =
        is_gpu && index ? static_cast<std::size_t>(ocl::find_devices()[*index].memory) / pinned_share : 0;
    const std::shared_ptr<ocl::Device> opened = is_gpu ? backend().opencl_device() : nullptr;
    if (!opened || bytes > most || pinned_ > most - bytes) return os::allocate(bytes);
    std::shared_ptr<std::byte> memory;
    try {
        memory = ocl::allocate_pinned(*opened, bytes);
    } catch (const Error& error) {
        warn_once("pinned", fmt::format("transfers are slower without pinned memory: {}", error.what()));
        return os::allocate(bytes);
    }
    pinned_ += bytes;
    return {memory.get(), [this, memory, bytes](std::byte*) { pinned_ -= bytes; }};
}

void Device::drop_programs() {
    wait();
    for (const auto& entry : program_droppers) entry.second();
}

std::pair<std::size_t, std::size_t> Device::memory() const {
    const auto index = opencl_index(id_);
    const std::optional<std::size_t> reported = index ? ocl::free_memory(*index) : os::available_memory();
    const std::size_t used = allocated;
    const std::size_t total =
        index ? static_cast<std::size_t>(ocl::find_devices()[*index].memory) : reported.value_or(0) + used;
    return {std::min(total - std::min(used, total), reported.value_or(total)), total};
}

std::vector<std::string> choose_devices() {
    std::vector<std::string> ids;
    for (const std::string& name : split(os::environment("KEEL_DEVICE").value_or(""), ',')) {
        if (lower_case(name) == "auto") continue;
        if (lower_case(name) == "onednn") refuse("KEEL_DEVICE: onednn does not read ggml's types. Use cl:N or cpu");
        const std::string id = in_context([] { return "KEEL_DEVICE"; }, [&] { return resolve_device(name); });
        // "CPU" means oneDNN where there is no OpenCL runtime.
        ids.push_back(id == "onednn" ? "cpu" : id);
    }
    if (!ids.empty()) return ids;

    const std::vector<DeviceReport>& found = ocl::find_devices();
    for (std::size_t index = 0; index < found.size(); ++index) {
        const bool is_wanted =
            why_unusable(found[index]).empty() && !is_simulated(found[index]) && (!found[index].is_cpu || ids.empty());
        if (is_wanted) ids.push_back(fmt::format("cl:{}", index));
    }
    if (ids.empty())
        refuse("{}. `keel devices` shows more", ocl::with_driver_advice("there is no usable OpenCL device"));
    return ids;
}

}  // namespace keel::ggml
