// An op of Keel's as OpenVINO saves, exports and caches it.
#pragma once

#include <openvino/core/model.hpp>

#include "keel/precision.hpp"

namespace keel::openvino {

struct Record {
    std::shared_ptr<ov::Model> body;

    /// Of the body's nodes, by name. OpenVINO does not write every kind of rt_info.
    std::map<std::string, Contract> contracts;

    // Only for an op that stands for one layer.
    std::string layer;
    Contract marks;

    // Only for a region.
    std::vector<ov::PartialShape> output_shapes;
    std::map<std::string, std::string> properties;  ///< those that a model may set for itself
    std::string engine;                             ///< the key of the engine that it was compiled for

    /// Writes or reads, as the visitor does.
    void visit(ov::AttributeVisitor& visitor);
};

}  // namespace keel::openvino
