// One of ggml's graphs, bound to the host's buffers.
#pragma once

#include "hosts/ggml/offload.hpp"

namespace keel::ggml {

struct Program {
    std::shared_ptr<Executable> executable;
    std::unique_ptr<Request> request;
    std::vector<TensorRef> inputs;
    std::vector<TensorRef> targets;
    CopiedWeights copied_weights;
    std::set<Memory*> written;
};

/// Packs the graph's weights. The caller holds the device's mutex.
Program make_program(const ggml_cgraph& source, Device& device, const std::shared_ptr<Workspace>& workspace);

}  // namespace keel::ggml
