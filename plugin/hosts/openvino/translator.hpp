// Makes Keel's graph from nodes of OpenVINO's, by the rules of the IR reader.
#pragma once

#include <openvino/core/node.hpp>

#include "graph/graph.hpp"

namespace keel::openvino {

using Output = ov::Output<ov::Node>;

/// Refuses a type that Keel lacks.
ElementType type_of(const ov::element::Type& type);

/// Such a node gives other values in each inference, and so is no constant, whatever it reads.
bool is_random(const ov::Node& node);

/// What the node's rt_info states.
Contract marks_of(const ov::Node& node);
void set_marks(ov::Node& node, const Contract& contract);

/// Each method refuses what Keel does not take.
class Translator {
public:
    explicit Translator(std::string name) { graph.path = std::move(name); }

    bool has(const Output& output) const { return values_.contains(output); }
    void add_input(const Output& output, const ov::PartialShape& shape);

    /// What it reads and the graph lacks becomes an input.
    void add_node(const std::shared_ptr<ov::Node>& node);
    void add_output(const Output& output);

    Graph graph;

private:
    std::map<Output, ValueId> values_;
};

}  // namespace keel::openvino
