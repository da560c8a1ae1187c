// OpenVINO maps a model's .bin, and empties that file before it saves over it. So a model with Keel's ops keeps
// its own copy of its constants.
#pragma once

#include <openvino/core/model.hpp>
#include <openvino/op/constant.hpp>

namespace keel::openvino {

/// The same elements in memory that belongs to no file and no caller. Constants that shared their bytes still do.
std::shared_ptr<ov::op::v0::Constant> owned_copy(const ov::op::v0::Constant& constant);

/// Replaces each constant of the model, and of the bodies in it, with such a copy.
void own_constants(const ov::Model& model);

}  // namespace keel::openvino
