#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "keel/port.hpp"
#include "keel/precision.hpp"
#include "keel/tensor.hpp"

namespace keel {

struct Graph;

/// An IR that is in no file. A Model that is read from it shares the weights, which must not change while it lives.
struct ModelInMemory {
    std::string name;  ///< for messages
    std::string xml;
    std::vector<Tensor> weights;  ///< laid end to end, their bytes are the .bin. Each constant lies within one
};

/// A node of a model. A setter that returns false has changed nothing.
class KEEL_API ModelNode {
public:
    const std::string& get_name() const;
    const std::string& get_type_name() const;

    /// What the node itself states. Fields that it leaves to the properties and the defaults are undefined.
    Contract get_contract() const;

    /// Takes f32, bf16 or f16, on a matmul, a convolution or attention.
    bool set_acc(Precision precision);

    /// Takes any rank, on a matmul. As in ggml the activations have index 1, and no other index is taken.
    bool set_src(Precision precision, int index);

    /// Takes f32, bf16 or f16, on a node whose output is floats.
    bool set_store(Precision precision);

    /// Takes any order, on a matmul.
    bool set_scale_order(ScaleOrder order);

private:
    friend class Model;
    ModelNode(std::shared_ptr<Graph> graph, std::size_t index) : graph_(std::move(graph)), index_(index) {}

    std::shared_ptr<Graph> graph_;
    std::size_t index_;
};

/// A change to a model has no effect on what was compiled from it before.
class KEEL_API Model {
public:
    std::vector<Port> inputs() const;
    std::vector<Port> outputs() const;

    /// Each node comes after those that it reads.
    std::vector<ModelNode> get_ops() const;
    ModelNode get_node(const std::string& name) const;

    /// Makes an output of a node one more output of the model, under the node's name, and gives its index.
    /// One that is an output already only gains the name. Where another output has that name, it is "name.port".
    std::size_t add_output(const std::string& node, std::size_t port = 0);

    /// Sets the shapes that the named inputs take, and works out those of the outputs. A refusal changes nothing.
    void reshape(const std::map<std::string, PartialShape>& shapes);

private:
    friend class Core;
    explicit Model(std::shared_ptr<Graph> graph) : graph_(std::move(graph)) {}

    std::shared_ptr<Graph> graph_;
};

}  // namespace keel
