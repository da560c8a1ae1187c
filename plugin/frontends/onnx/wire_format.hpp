// From the protobuf bytes of a model to its parts. Tensors that are stored packed are not copied.
#pragma once

#include "frontends/onnx/external_data.hpp"

namespace keel::onnx {

ModelProto decode(const std::shared_ptr<const os::MappedFile>& file, ExternalData& external);

}  // namespace keel::onnx
