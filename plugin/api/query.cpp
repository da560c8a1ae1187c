// Which nodes of a model Keel runs. Every device runs the same ones, since the fallback takes what no kernel does.
#include "base/errors.hpp"
#include "base/model_files.hpp"
#include "frontends/onnx/reader.hpp"
#include "frontends/openvino/reader.hpp"
#include "keel/core.hpp"
#include "runtime/devices.hpp"
#include "runtime/settings.hpp"

namespace keel {
namespace {

/// A name that several nodes share is listed only where Keel takes them all.
SupportedOpsMap on_device(const ir::Survey& nodes, const std::string& device, const Properties& properties) {
    read_settings(properties);
    const std::string id = resolve_device(device);
    SupportedOpsMap supported;
    for (const auto& node : nodes) supported[node.first] = id;
    for (const auto& [name, is_taken] : nodes) {
        if (!is_taken) supported.erase(name);
    }
    return supported;
}

}  // namespace

SupportedOpsMap Core::query_model(const std::shared_ptr<const Model>& model, const std::string& device,
                                  const Properties& properties) const {
    if (!model) refuse("there is no model to query");
    ir::Survey nodes;
    for (const ModelNode& node : model->get_ops()) nodes.emplace_back(node.get_name(), true);
    return on_device(nodes, device, properties);
}

SupportedOpsMap Core::query_model(const std::filesystem::path& file, const std::string& device,
                                  const Properties& properties) const {
    const os::Path path = find_model(file);
    return on_device(is_onnx(path) ? onnx::survey_file(path) : ir::survey(path), device, properties);
}

SupportedOpsMap Core::query_model(const ModelInMemory& model, const std::string& device,
                                  const Properties& properties) const {
    return on_device(ir::survey(model), device, properties);
}

}  // namespace keel
