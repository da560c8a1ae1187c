// Makes Keel's graph from ggml's. ggml's nodes act on memory, so each root has a value that stands for what it holds
// now.
#pragma once

#include <unordered_map>

#include "frontends/ggml/uses.hpp"
#include "hosts/ggml/memory.hpp"
#include "ops/alias/aliases.hpp"

namespace keel::ggml {

using Tensors = std::vector<TensorRef>;

class Builder {
public:
    /// Packs the graph's weights. The caller holds the device's mutex alone.
    Builder(const ggml_cgraph& source, Device& device);

    std::unique_ptr<BoundProgram> program() &&;

    /// What a tensor holds at this point, or any other view of its root.
    ValueId read(const ggml_tensor* tensor) { return read(tensor, view_of(tensor)); }
    ValueId read(const ggml_tensor* tensor, const TensorView& view);
    ValueId alias(ValueId value, const TensorView& view);

    /// The whole tiles of a tensor's first matrix, where it is packed. Its other matrices follow.
    std::shared_ptr<const Weights> packed(const ggml_tensor* tensor) const;

    /// Nodes take the name and the contract of the ggml node in hand.
    ValueId add(std::shared_ptr<const Operation> operation, std::vector<ValueId> inputs);
    ValueId add(ElementType type, Shape shape, std::vector<ValueId> inputs, Recipe::Make make);

    /// Makes a value once for each key.
    ValueId once(const Shape& key, const std::function<ValueId()>& make);

    /// The result of the node in hand: its elements in order, or for blocks its bytes.
    void define(ValueId value);

    /// Writes into the root of the node in hand.
    void store(const TensorView& place, std::vector<ValueId> inputs, Store::Write write) {
        store_in(node_, place, std::move(inputs), std::move(write));
    }

    /// Copies a value's elements to a place in any tensor's root.
    void overwrite(const ggml_tensor* tensor, const TensorView& place, ValueId value);

    /// The node that made all of a tensor's root, if nothing that it read has been written over since.
    const Node* maker_of(const ggml_tensor* tensor) const;

    const Shape& shape(ValueId value) const { return graph_.values[value].shape(); }

private:
    struct Root {
        ValueId value = 0;
        std::shared_ptr<const Region> region;  ///< null for a result of this graph, which Keel places
        std::vector<ValueId> readers;          ///< what was made from it since it was last written
    };

    void pack_weights();
    void translate(const ggml_tensor* node);
    std::shared_ptr<const Region> region_of(const ggml_tensor* root) const;
    Root& open(const ggml_tensor* tensor, const TensorView& view);
    void store_in(const ggml_tensor* target, const TensorView& place, std::vector<ValueId> inputs, Store::Write write);
    void set_value(const ggml_tensor* root, ValueId value);

    const ggml_cgraph& source_;
    Device& device_;
    Graph graph_;
    const ggml_tensor* node_ = nullptr;
    std::unordered_map<const ggml_tensor*, Root> roots_;
    std::vector<const ggml_tensor*> results_;
    std::unordered_map<ValueId, const ggml_tensor*> owners_;  ///< the root whose memory a value lies in
    std::unordered_map<const ggml_tensor*, std::shared_ptr<const Weights>> weights_;
    std::map<Shape, ValueId> made_;
};

}  // namespace keel::ggml
