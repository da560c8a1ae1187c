// The library's entry: it lists Keel's devices, and makes a provider for each session.
#include <list>

#include "backends/ocl/devices.hpp"
#include "base/text.hpp"
#include "hosts/onnxruntime/provider.hpp"
#include "runtime/devices.hpp"

namespace keel::ort {
namespace {

constexpr std::pair<std::int64_t, std::int64_t> oldest_host = {1, 27};
constexpr const char* device_key = "device";

/// Never destroyed: a driver may be gone by the time that static destructors run, and a tensor may outlive its factory.
template <typename Object>
Object& lasting() {
    static auto* const object = new Object();
    return *object;
}

std::shared_ptr<Backend> create_backend(const std::string& device, const Settings& settings) {
    return lasting<Devices>().create_backend(device, settings);
}

/// Null for a device that is not OpenCL's.
const DeviceReport* report_of(const std::string& device) {
    const auto index = opencl_index(device);
    return index ? &ocl::find_devices()[*index] : nullptr;
}

int number_of(const std::string& device) {
    return static_cast<int>(opencl_index(device).value_or(0));
}

/// Those of KEEL_DEVICE, else every GPU, else the best there is. Some programs take all devices of a provider at once,
/// and the host refuses a mix of GPUs and others.
Names choose_devices() {
    Names devices;
    for (const std::string& name : split(os::environment("KEEL_DEVICE").value_or(""), ',')) {
        if (lower_case(name) != "auto")
            append_unique(devices, {in_context([] { return "KEEL_DEVICE"; }, [&] { return resolve_device(name); })});
    }
    if (!devices.empty()) return devices;
    const std::vector<DeviceReport>& found = ocl::find_devices();
    for (std::size_t index = 0; index < found.size(); ++index) {
        if (!found[index].is_cpu && ocl::why_unavailable(index).empty() && !is_simulated(found[index]))
            devices.push_back(fmt::format("cl:{}", index));
    }
    return devices.empty() ? Names{resolve_device("auto")} : devices;
}

/// All copies of ONNX Runtime share it, so that no address is given out twice.
DeviceMemory& memory_of(const std::string& device) {
    using Memories = std::map<std::string, DeviceMemory>;
    const std::lock_guard lock(lasting<std::mutex>());
    const auto open = [device] { return create_backend(device, read_settings(properties_from_environment())); };
    return lasting<Memories>().try_emplace(device, open).first->second;
}

class Factory : public OrtEpFactory {
public:
    Factory(const OrtApi& api, Names devices);

    void drop_idle_buffers() {
        for (auto& entry : allocators_) entry.second.memory.drop_idle_buffers();
    }

private:
    static Factory& self(OrtEpFactory* factory) { return *static_cast<Factory*>(factory); }

    const OrtHardwareDevice* hardware_for(const std::string& device, std::span<const OrtHardwareDevice* const> found);
    OrtEpDevice* describe(const std::string& device, std::span<const OrtHardwareDevice* const> found);
    OrtEp* create_provider(const OrtKeyValuePairs* metadata, const OrtSessionOptions* options, const OrtLogger* logger);
    OrtAllocator* find_allocator(const OrtMemoryInfo* info);

    const Host host_;
    const Names devices_;
    std::map<std::string, Allocator> allocators_;  ///< of the GPUs
    std::optional<DataTransfer> transfer_;
    std::vector<Owned<OrtHardwareDevice>> added_hardware_;
};

Factory::Factory(const OrtApi& api, Names devices)
    : OrtEpFactory{.ort_version_supported = ORT_API_VERSION}, host_(api), devices_(std::move(devices)) {
    std::vector<const Allocator*> allocators;
    for (const std::string& device : devices_) {
        if (const DeviceReport* report = report_of(device); report == nullptr || report->is_cpu) continue;
        allocators.push_back(
            &allocators_.try_emplace(device, host_, memory_of(device), number_of(device)).first->second);
    }
    if (!allocators.empty()) transfer_.emplace(host_, std::move(allocators));

    GetName = [](const OrtEpFactory*) noexcept { return provider_name; };
    GetVendor = [](const OrtEpFactory*) noexcept { return "Keel"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return keel_vendor; };
    GetVersion = [](const OrtEpFactory*) noexcept { return KEEL_VERSION; };
    GetSupportedDevices = [](OrtEpFactory* own, const OrtHardwareDevice* const* found, std::size_t count,
                             OrtEpDevice** listed, std::size_t room, std::size_t* length) noexcept {
        Factory& factory = self(own);
        return factory.host_.status_of([&] {
            for (*length = 0; *length < std::min(room, factory.devices_.size()); ++*length)
                listed[*length] = factory.describe(factory.devices_[*length], {found, count});
        });
    };
    // A session runs on one device: the first of those that it was given.
    CreateEp = [](OrtEpFactory* own, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const* metadata,
                  std::size_t count, const OrtSessionOptions* options, const OrtLogger* logger, OrtEp** made) noexcept {
        return self(own).host_.status_of([&] {
            if (count == 0) refuse("the session was given no device");
            *made = self(own).create_provider(metadata[0], options, logger);
        });
    };
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept { delete static_cast<Provider*>(provider); };
    CreateAllocator = [](OrtEpFactory* own, const OrtMemoryInfo* info, const OrtKeyValuePairs*,
                         OrtAllocator** allocator) noexcept -> OrtStatus* {
        *allocator = self(own).find_allocator(info);
        return nullptr;
    };
    ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
    CreateDataTransfer = [](OrtEpFactory* own, OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
        *transfer = self(own).transfer_ ? &*self(own).transfer_ : nullptr;
        return nullptr;
    };

    // The host calls some of these without a check for null.
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
    CreateSyncStreamForDevice = [](OrtEpFactory*, const OrtMemoryDevice*, const OrtKeyValuePairs*,
                                   OrtSyncStreamImpl** stream) noexcept -> OrtStatus* {
        *stream = nullptr;
        return nullptr;
    };
    ValidateCompiledModelCompatibilityInfo = [](OrtEpFactory*, const OrtHardwareDevice* const*, std::size_t,
                                                const char*,
                                                OrtCompiledModelCompatibility* answer) noexcept -> OrtStatus* {
        *answer = OrtCompiledModelCompatibility_EP_NOT_APPLICABLE;
        return nullptr;
    };
    GetHardwareDeviceIncompatibilityDetails = [](OrtEpFactory*, const OrtHardwareDevice*,
                                                 OrtDeviceEpIncompatibilityDetails*) noexcept -> OrtStatus* {
        return nullptr;
    };
    CreateExternalResourceImporterForDevice = [](OrtEpFactory*, const OrtEpDevice*,
                                                 OrtExternalResourceImporterImpl** importer) noexcept -> OrtStatus* {
        *importer = nullptr;
        return nullptr;
    };
    GetNumCustomOpDomains = [](OrtEpFactory*, std::size_t* count) noexcept -> OrtStatus* {
        *count = 0;
        return nullptr;
    };
    GetCustomOpDomains = [](OrtEpFactory*, OrtCustomOpDomain**, std::size_t) noexcept -> OrtStatus* { return nullptr; };
}

/// The host finds only GPUs on a PCI bus, and so no Mali or Adreno.
const OrtHardwareDevice* Factory::hardware_for(const std::string& device,
                                               std::span<const OrtHardwareDevice* const> found) {
    const OrtApi& api = host_.api;
    const DeviceReport* report = report_of(device);
    const bool is_gpu = allocators_.contains(device);
    const OrtHardwareDeviceType type = is_gpu ? OrtHardwareDeviceType_GPU : OrtHardwareDeviceType_CPU;
    for (const OrtHardwareDevice* hardware : found) {
        if (api.HardwareDevice_Type(hardware) != type) continue;
        const char* address = api.GetKeyValue(api.HardwareDevice_Metadata(hardware), "pci_bus_id");
        if (!is_gpu || (address != nullptr && lower_case(address) == report->pci_address)) return hardware;
    }
    const auto metadata = host_.pairs({{"Discrete", is_gpu && !report->shares_host_memory ? "1" : "0"}});
    auto* added = host_.get<OrtHardwareDevice*>(host_.ep.CreateHardwareDevice, type, 0U,
                                                static_cast<std::uint32_t>(number_of(device)),
                                                report != nullptr ? report->vendor.c_str() : "", metadata.get());
    return added_hardware_.emplace_back(added, host_.ep.ReleaseHardwareDevice).get();
}

OrtEpDevice* Factory::describe(const std::string& device, std::span<const OrtHardwareDevice* const> found) {
    const DeviceReport* report = report_of(device);
    const auto metadata = host_.pairs({{device_key, device},
                                       {"device_id", std::to_string(number_of(device))},
                                       {"name", report != nullptr ? report->name : device}});
    Owned<OrtEpDevice> described(
        host_.get<OrtEpDevice*>(host_.ep.CreateEpDevice, this, hardware_for(device, found), metadata.get(), nullptr),
        host_.ep.ReleaseEpDevice);
    if (allocators_.contains(device))
        host_.check(host_.ep.EpDevice_AddAllocatorInfo(described.get(), allocators_.at(device).info.get()));
    return described.release();
}

OrtEp* Factory::create_provider(const OrtKeyValuePairs* metadata, const OrtSessionOptions* options,
                                const OrtLogger* logger) {
    const char* device = host_.api.GetKeyValue(metadata, device_key);
    if (device == nullptr) refuse("the session was given a device that is not Keel's");
    Settings settings = read_options(host_, options, std::to_string(number_of(device)));
    std::shared_ptr<Backend> backend = create_backend(device, settings);
    DeviceMemory* memory = allocators_.contains(device) ? &allocators_.at(device).memory : nullptr;
    return new Provider(host_, logger, std::move(settings), std::move(backend), memory);
}

/// Null means the host's own.
OrtAllocator* Factory::find_allocator(const OrtMemoryInfo* info) {
    if (info == nullptr) return nullptr;
    for (auto& [device, allocator] : allocators_) {
        if (host_.ep.MemoryDevice_AreEqual(allocator.device, host_.ep.MemoryInfo_GetMemoryDevice(info)))
            return &allocator;
    }
    return nullptr;
}

bool is_too_old(const std::string& release) {
    const Names parts = split(release, '.');
    const auto number = [&](std::size_t i) { return i < parts.size() ? parse_integer(parts[i]).value_or(0) : 0; };
    return std::pair(number(0), number(1)) < oldest_host;
}

}  // namespace

extern "C" KEEL_API OrtStatus* CreateEpFactories(const char* /*name*/, const OrtApiBase* base,
                                                 const OrtLogger* /*logger*/, OrtEpFactory** factories,
                                                 std::size_t room, std::size_t* count) noexcept {
    if (is_too_old(base->GetVersionString())) {
        // Every release has the first version of the API.
        const std::string message = fmt::format("Keel needs ONNX Runtime {}.{} or later, and this is {}",
                                                oldest_host.first, oldest_host.second, base->GetVersionString());
        return base->GetApi(1)->CreateStatus(ORT_FAIL, message.c_str());
    }
    const OrtApi& api = *base->GetApi(ORT_API_VERSION);
    return Host(api).status_of([&] {
        if (room == 0) fail("ONNX Runtime has no room for a provider");
        auto factory = std::make_unique<Factory>(api, choose_devices());
        const std::lock_guard lock(lasting<std::mutex>());
        factories[0] = lasting<std::list<std::unique_ptr<Factory>>>().emplace_back(std::move(factory)).get();
        *count = 1;
    });
}

/// The factory stays, since the host calls its allocator for as long as any tensor lives.
extern "C" KEEL_API OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) noexcept {
    static_cast<Factory*>(factory)->drop_idle_buffers();
    return nullptr;
}

}  // namespace keel::ort
