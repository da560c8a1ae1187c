// Reads what OpenVINO saved, exported or cached of a model with Keel's ops.
#pragma once

#include <openvino/core/extension.hpp>

#include "hosts/openvino/engine.hpp"

namespace keel::openvino {

/// Whether this thread is reading the body of an op of Keel's, whose layers must stay as they are.
bool is_reading_body();

/// `engine` is that of the environment, which has `device` and `properties`.
std::vector<ov::Extension::Ptr> loading_extensions(const std::shared_ptr<Engine>& engine, const std::string& device,
                                                   const Properties& properties);

}  // namespace keel::openvino
