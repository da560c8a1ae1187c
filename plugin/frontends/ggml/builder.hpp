// Makes Keel's graph from ggml's. ggml's nodes act on memory, so each root has a value that stands for what it holds
// now. An operation that is added here never gives a view of memory that a Store may write: only `alias` does.
#pragma once

#include <unordered_map>

#include "frontends/ggml/translation.hpp"
#include "frontends/ggml/uses.hpp"

namespace keel::ggml {

class Builder {
public:
    Builder(const ggml_cgraph& source, Buffers& buffers);

    Translation result;

    /// What a tensor holds at this point, or any other view of its root.
    ValueId read(const ggml_tensor* tensor) { return read(tensor, view_of(tensor)); }
    ValueId read(const ggml_tensor* tensor, const TensorView& view);
    ValueId alias(ValueId value, const TensorView& view);
    ValueId reshaped(ValueId value, const Shape& shape);

    /// The whole tiles of a tensor's first matrix, where it is packed. Its other matrices follow.
    std::shared_ptr<const Weights> packed(const ggml_tensor* tensor) const;

    /// Nodes take the name and the contract of the ggml node in hand. It gives the first output: the others follow it.
    ValueId add(OperationPtr operation, std::vector<ValueId> inputs, Precision store = Precision::undefined);

    /// `make` finds input i as term i.
    ValueId compute(const std::vector<ValueId>& inputs, const std::function<void(Expression&)>& make,
                    Precision store = Precision::undefined);

    ValueId constant(const TensorRef& tensor);
    ValueId integers(const Shape& list);

    /// Makes a value once for each key.
    ValueId once(const Shape& key, const std::function<ValueId()>& make);

    /// The result of the node in hand: its elements in order, or for blocks its bytes.
    void define(ValueId value);

    /// Writes in place into a tensor's root. `inputs` are those of the Store after its first.
    void store(const ggml_tensor* target, std::shared_ptr<const Store> operation, std::vector<ValueId> inputs);

    const Shape& shape(ValueId value) const { return result.graph.values[value].shape(); }
    ElementType type(ValueId value) const { return result.graph.values[value].type; }

private:
    struct Root {
        ValueId value = 0;
        bool is_input = false;         ///< otherwise it is a result of this graph, which Keel places
        std::vector<ValueId> readers;  ///< what was made from it since it was last written
    };

    Root& open(const ggml_tensor* tensor, const TensorView& view);
    void set_value(const ggml_tensor* root, ValueId value);

    Buffers& buffers_;
    const ggml_tensor* node_ = nullptr;
    std::string name_;
    std::unordered_map<const ggml_tensor*, Root> roots_;
    std::unordered_map<ValueId, const ggml_tensor*> owners_;  ///< the root whose memory a value lies in
    std::unordered_map<const ggml_tensor*, std::shared_ptr<const Weights>> weights_;
    std::map<Shape, ValueId> made_;
};

}  // namespace keel::ggml
