// What all of OpenVINO's clones of one op share: its body, its graph and its compiled programs.
#pragma once

#include "hosts/openvino/body.hpp"
#include "hosts/openvino/engine.hpp"
#include "hosts/openvino/record.hpp"

namespace keel::openvino {

/// The types of Keel's ops. Each lasts as long as the process.
struct OpTypes {
    ov::DiscreteTypeInfo matmul, softmax, attention, region;
};
const OpTypes& op_types();

class Definition {
public:
    /// Stands for the body's last node. The op has that node's inputs, with a witness for each constant.
    Definition(std::shared_ptr<Engine> engine, const ov::DiscreteTypeInfo& op_type, const Body& body);

    /// A region. The op has the body's inputs, and then a witness for each output.
    Definition(std::shared_ptr<Engine> engine, const std::string& name, const Body& body,
               std::vector<ov::PartialShape> shapes);

    /// Compiles on first use. For an op that stands for one layer, the last node gets this name and contract.
    Program& program(const std::string& name, const Contract& marks);

    bool is_one_layer() const { return type != op_types().region; }

    const ov::DiscreteTypeInfo& type;
    const std::int64_t id;
    Record record;
    std::size_t input_count = 0;
    std::vector<std::size_t> fed_by;    ///< for each input of the graph, the input of the op
    std::vector<std::size_t> typed_by;  ///< for each output, the input whose type it has
    std::vector<ElementType> input_types;
    std::function<std::vector<ov::PartialShape>(const ov::Node&)> output_shapes;

private:
    struct Compiled {
        std::string name;
        Contract marks;
        std::unique_ptr<Program> program;
    };

    Definition(std::shared_ptr<Engine> engine, const ov::DiscreteTypeInfo& op_type, const Body& body, Graph graph);

    std::shared_ptr<Engine> engine_;
    Graph graph_;
    std::mutex mutex_;
    std::vector<Compiled> compiled_;
};

}  // namespace keel::openvino
