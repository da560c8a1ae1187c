// A region with its weights on the device, which any number of the host's threads run.
#pragma once

#include "hosts/onnxruntime/binder.hpp"
#include "hosts/onnxruntime/graphs.hpp"
#include "runtime/host_settings.hpp"

namespace keel::ort {

/// What the regions of one session share.
struct Session {
    const Host& host;
    const HostSettings chosen;
    const std::shared_ptr<Backend> backend;
    DeviceMemory* const memory;  ///< null where the device works in host memory
    Workspaces workspaces;
    StepTimes times;
};

class Program : public OrtNodeComputeInfo {
public:
    /// `known` has what was found of the inputs while the graph was partitioned.
    Program(Session& session, const OrtGraph* graph, const OrtNode* fused,
            const std::map<std::string, onnx::ValueInfo>& known);

private:
    void run(OrtKernelContext* context);

    Session& session_;
    std::shared_ptr<Executable> executable_;
    std::vector<std::size_t> input_numbers_;  ///< among those of the fused node
    std::mutex mutex_;
    std::map<const Workspace*, Binder> binders_;
};

}  // namespace keel::ort
