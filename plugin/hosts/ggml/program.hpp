// One of ggml's graphs, bound to the host's buffers.
#pragma once

#include "hosts/ggml/memory.hpp"

namespace keel::ggml {

/// Packs the graph's weights. The caller holds the device's mutex alone.
std::unique_ptr<BoundProgram> make_program(const ggml_cgraph& source, Device& device);

}  // namespace keel::ggml
