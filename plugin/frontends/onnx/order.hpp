// An order in which nodes can run. ONNX asks for one, but tools that rewrite models often leave another.
#pragma once

#include "frontends/onnx/model.hpp"

namespace keel::onnx {

/// The places of the nodes. An order that is right already stays. It refuses a cycle.
std::vector<std::size_t> running_order(const std::vector<NodeProto>& nodes);

}  // namespace keel::onnx
