// ONNX Runtime's C API, with exceptions in the place of statuses.
#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <string>
#include <vector>

#include "base/errors.hpp"
#include "keel/element_type.hpp"

namespace keel::ort {

inline constexpr const char* provider_name = "KeelExecutionProvider";

/// Marks the memory of Keel's devices. A GPU's own vendor would make it pass for that of CUDA or ROCm.
inline constexpr std::uint32_t keel_vendor = 0x4B45454C;

template <typename Object>
using Owned = std::unique_ptr<Object, void(ORT_API_CALL*)(Object*)>;

/// A tensor of the host's.
struct HostTensor {
    std::int64_t data_type = 0;
    Shape shape;
    std::byte* data = nullptr;
    std::size_t bytes = 0;
    bool is_on_device = false;  ///< `data` is then an address that only DeviceMemory can read
};

/// It is no global, since a process may hold two copies of ONNX Runtime, as Python's and GenAI's are, and neither
/// takes the other's objects.
class Host {
public:
    explicit Host(const OrtApi& functions) : api(functions), ep(*functions.GetEpApi()) {}

    const OrtApi& api;
    const OrtEpApi& ep;

    void check(OrtStatus* status) const;

    /// Calls a function whose last parameter is its result.
    template <typename Result, typename Function, typename... Arguments>
    Result get(Function function, Arguments... arguments) const {
        Result result{};
        check(function(arguments..., &result));
        return result;
    }

    /// The same for a pair of functions, of which the first counts what the second lists.
    template <typename Item, typename Object, typename Count, typename Fill>
    std::vector<const Item*> list(const Object* object, Count count, Fill fill) const {
        std::vector<const Item*> items(get<std::size_t>(count, object));
        if (!items.empty()) check(fill(object, items.data(), items.size()));
        return items;
    }

    /// Runs the body of a callback, since no exception may reach the host.
    template <typename Body>
    OrtStatus* status_of(const Body& body) const noexcept {
        try {
            body();
            return nullptr;
        } catch (const InputError& error) {
            return api.CreateStatus(ORT_INVALID_ARGUMENT, error.what());
        } catch (const std::exception& error) {
            return api.CreateStatus(ORT_EP_FAIL, error.what());
        }
    }

    bool is_host_memory(const OrtMemoryDevice* device) const;
    Shape shape_of(const OrtTensorTypeAndShapeInfo* info) const;
    HostTensor tensor(const OrtValue* value) const;
    Owned<OrtKeyValuePairs> pairs(const std::vector<std::pair<std::string, std::string>>& entries) const;
    void log(const OrtLogger* logger, OrtLoggingLevel level, const std::string& message) const;
};

}  // namespace keel::ort
