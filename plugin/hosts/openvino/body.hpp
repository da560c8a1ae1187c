// The nodes that an op of Keel's stands for, kept in OpenVINO's own form so that OpenVINO can save them.
#pragma once

#include <openvino/core/model.hpp>

#include "hosts/openvino/translator.hpp"

namespace keel::openvino {

struct Body {
    std::shared_ptr<ov::Model> model;
    ov::NodeVector nodes;  ///< each after its inputs, without the parameters and the results
};

/// Copies nodes out of a model.
class BodyBuilder {
public:
    /// Each input of the node that the body does not yet have becomes a parameter. `copy` replaces its clone.
    void add(const std::shared_ptr<ov::Node>& node, const Contract& contract, std::shared_ptr<ov::Node> copy = nullptr);
    bool has(const Output& output) const { return copies_.contains(output); }

    Body finish(const std::vector<Output>& outputs) const;

    std::vector<Output> sources;  ///< for each parameter, the output of the model that feeds it

private:
    std::map<Output, Output> copies_;
    ov::ParameterVector parameters_;
    ov::NodeVector nodes_;
};

/// The body of a saved op, from the model that was read for it.
Body body_of(std::shared_ptr<ov::Model> model);

/// With `any_shapes`, the graph takes inputs of other shapes than the parameters have.
Graph translate(const Body& body, std::string name, bool any_shapes);

}  // namespace keel::openvino
