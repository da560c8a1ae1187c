// Keel in one session: it claims regions of each graph that the host offers, and compiles them.
#pragma once

#include "hosts/onnxruntime/partition.hpp"
#include "hosts/onnxruntime/program.hpp"

namespace keel::ort {

/// The provider's options, over the properties of the environment.
Settings read_options(const Host& host, const OrtSessionOptions* options, const std::string& device_id);

class Provider : public OrtEp {
public:
    Provider(const Host& host, const OrtLogger* logger, Settings settings, std::shared_ptr<Backend> backend,
             DeviceMemory* memory);
    ~Provider();
    Provider(const Provider&) = delete;
    Provider& operator=(const Provider&) = delete;

private:
    void claim(const OrtGraph* graph, OrtEpGraphSupportInfo* support);
    void report(const onnx::GraphProto& graph, const Partition& parts, const NodeNumbers& taken);
    void check_plan() const;

    const Host& host_;
    const OrtLogger* logger_;
    Session session_;
    std::set<std::string> node_names_;
    std::set<std::string> logged_;
    bool has_compiled_ = false;

    // Of the graph that was offered last, which is the one that the host compiles next.
    bool is_main_graph_ = false;
    std::map<std::string, onnx::ValueInfo> region_inputs_;
};

}  // namespace keel::ort
