#include "hosts/onnxruntime/host.hpp"

#include "base/terminal.hpp"

namespace keel::ort {

void Host::check(OrtStatus* status) const {
    if (status == nullptr) return;
    const Owned<OrtStatus> owned(status, api.ReleaseStatus);
    fail("{}", api.GetErrorMessage(status));
}

bool Host::is_host_memory(const OrtMemoryDevice* device) const {
    return ep.MemoryDevice_GetDeviceType(device) == OrtMemoryInfoDeviceType_CPU ||
           ep.MemoryDevice_GetMemoryType(device) == OrtDeviceMemoryType_HOST_ACCESSIBLE;
}

Shape Host::shape_of(const OrtTensorTypeAndShapeInfo* info) const {
    Shape shape(get<std::size_t>(api.GetDimensionsCount, info));
    if (!shape.empty()) check(api.GetDimensions(info, shape.data(), shape.size()));
    for (std::int64_t& size : shape) size = std::max(size, dynamic_dim);
    return shape;
}

HostTensor Host::tensor(const OrtValue* value) const {
    const Owned<OrtTensorTypeAndShapeInfo> info(get<OrtTensorTypeAndShapeInfo*>(api.GetTensorTypeAndShape, value),
                                                api.ReleaseTensorTypeAndShapeInfo);
    HostTensor tensor{get<ONNXTensorElementDataType>(api.GetTensorElementType, info.get()), shape_of(info.get())};
    if (tensor.data_type == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) return tensor;
    tensor.data = static_cast<std::byte*>(const_cast<void*>(get<const void*>(api.GetTensorData, value)));
    tensor.bytes = get<std::size_t>(api.GetTensorSizeInBytes, value);
    tensor.is_on_device = !is_host_memory(ep.Value_GetMemoryDevice(value));
    return tensor;
}

Owned<OrtKeyValuePairs> Host::pairs(const std::vector<std::pair<std::string, std::string>>& entries) const {
    OrtKeyValuePairs* made = nullptr;
    api.CreateKeyValuePairs(&made);
    for (const auto& [key, value] : entries) api.AddKeyValuePair(made, key.c_str(), value.c_str());
    return {made, api.ReleaseKeyValuePairs};
}

void Host::log(const OrtLogger* logger, OrtLoggingLevel level, const std::string& message) const {
    check(api.Logger_LogMessage(logger, level, printable(message).c_str(), ORT_TSTR("keel"), 0, provider_name));
}

}  // namespace keel::ort
