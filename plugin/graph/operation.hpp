// What a node does: its shape rule, and how it becomes op descriptions.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "backends/cpu/packing.hpp"
#include "graph/tensor_ref.hpp"
#include "kernel_selector/op.hpp"

namespace keel {

struct Graph;
class FoldingBudget;
class Operation;
using OperationPtr = std::shared_ptr<const Operation>;
using Bodies = std::vector<std::shared_ptr<const Graph>>;

/// Thrown by a shape rule that needs what only a request will tell.
struct Undecided {};

/// What is known of a tensor: at least its type before a request, and all of it while one is planned.
struct Value {
    ElementType type = ElementType::f32;
    std::optional<Shape> known_shape;
    TensorRef tensor;
    bool is_absent = false;  ///< as a variable is after a reset

    /// For a list of sizes that is only partly constant: each is positive, or dynamic.
    Shape known_sizes;

    const Shape& shape() const { return known_shape ? *known_shape : throw Undecided{}; }
    std::size_t rank() const { return shape().size(); }
    bool has_data() const { return tensor.is_on_host(); }

    /// The elements of a short list, such as axes or sizes.
    Shape integers() const;

    /// The only element.
    std::int64_t integer() const;

    /// The elements of a short list as sizes: dynamic where one is unknown, or is not positive.
    Shape sizes() const;
};
using Values = std::vector<Value>;

/// A matmul's or an embedding's constant, before it is packed onto a device.
struct Weights {
    cpu::WeightSource source;
    WeightLayout layout;
    std::shared_ptr<const Storage> storage;

    /// In the place of a source: matrices of one format, side by side. All but the last have whole tiles.
    std::vector<std::shared_ptr<const Weights>> parts;
};

/// What one inference adds to a KV cache. K and V are [batch, heads, length, size].
struct CacheAddition {
    std::size_t cache = 0;
    Shape past;  ///< of K
    Shape keys;
    Shape values;
    std::optional<Shape> beams;  ///< for each row of the batch, the row of the past that it continues
};

/// A cache with room for an addition.
struct CacheSpace {
    TensorRef keys;
    TensorRef values;
    TensorRef key_rows;       ///< with no storage, where each row of the batch holds its own past
    bool holds_past = false;  ///< false after a reset, when the past is yet to be written
};

/// Receives the op descriptions of a node, to run them at once or to plan them.
class Lowering {
public:
    virtual ~Lowering() = default;
    virtual TensorRef allocate(ElementType type, const Shape& shape) = 0;

    /// Fills the views of `op` from the tensors, and passes it on unless the output is empty.
    void emit(KernelDesc op, const std::vector<TensorRef>& inputs, const TensorRef& output,
              const std::shared_ptr<const Weights>& weights = nullptr);

    /// Dense, in the storage type of `value`.
    TensorRef allocate_for(const Value& value) { return allocate(storage_type(value.type), value.shape()); }

    /// The same, laid out so that it is dense once it is transposed by `order`, if that is given.
    TensorRef allocate_for(const Value& value, const Shape& order);

    void copy(const TensorRef& from, const TensorRef& to);

    /// A view where strides allow it, and otherwise a copy.
    TensorRef reshape(const TensorRef& tensor, const Shape& shape);

    /// Whether the node may change one of its inputs, and give it as one of its outputs. The caller has then bound both
    /// to the same place, and nothing else reads that input.
    virtual bool may_overwrite(std::size_t /*input*/, std::size_t /*output*/) { return false; }

    /// These take effect when the inference has succeeded. Only a request has state.
    virtual void assign(std::size_t variable, const TensorRef& tensor);
    virtual CacheSpace extend(const CacheAddition& addition);

    /// Runs a body of the node now. The outputs have their shapes, and stay on the device.
    virtual Values call(const Graph& body, const Values& inputs);

    /// The tensor where the host can read it, as it must a condition. It waits for the device.
    virtual TensorRef to_host(const TensorRef& tensor);

    /// The input of a random_bits op, which the executor sets anew before each inference. The number of its first block
    /// starts at 0, and grows by `blocks` each time. With no key, the executor picks one. A node may draw once.
    virtual TensorRef draw(std::optional<std::uint64_t> key, std::uint64_t blocks);

protected:
    virtual void submit(KernelDesc op, const std::vector<TensorRef>& inputs, const TensorRef& output,
                        const std::shared_ptr<const Weights>& weights) = 0;
};

/// Runs each op at once in the fallback, in f32: for constants and for shape arithmetic.
class HostLowering : public Lowering {
public:
    TensorRef allocate(ElementType type, const Shape& shape) override { return TensorRef::on_host(type, shape); }

protected:
    void submit(KernelDesc op, const std::vector<TensorRef>& inputs, const TensorRef& output,
                const std::shared_ptr<const Weights>& weights) override;
};

/// A front end builds one from typed attributes, and checks the number and the types of its inputs.
class Operation {
public:
    virtual ~Operation() = default;

    virtual ElementType output_type(std::size_t /*output*/, const Values& inputs) const { return inputs[0].type; }

    /// The constant operand that is packed onto the device, and is no input of the node.
    virtual const Weights* packed_weights() const { return nullptr; }

    /// Whether a contract's `acc` and `src` apply.
    virtual bool sums_products() const { return false; }

    /// Whether it changes the request's state, and so runs even where nothing reads its outputs.
    virtual bool writes_state() const { return false; }

    /// Whether it calls Lowering::draw, so that its outputs are no constants even where its inputs are.
    virtual bool is_random() const { return false; }

    /// One rule serves both before a request, when sizes may be dynamic, and during one. It refuses inputs that do not
    /// fit.
    virtual std::vector<Shape> output_shapes(const Values& inputs) const = 0;

    /// Sets the tensor of each output, whose type and shape are given.
    virtual void lower(Lowering& lowering, const Values& inputs, Values& outputs) const = 0;

    /// Whether the shape rule or the lowering reads the elements of an input on the host.
    virtual bool reads_on_host(std::size_t /*input*/) const { return false; }

    /// Whether the sizes of its outputs depend on what its own steps compute. The shape rule leaves those dynamic, and
    /// lower() reads a count back through Lowering::to_host and sets the shape of every output.
    virtual bool finds_own_shapes() const { return false; }

    /// Whether the output holds only elements of the inputs, so that it rounds nothing by itself.
    virtual bool only_moves_data() const { return false; }

    /// Whether its op descriptions take the node's promise. Otherwise they run in f32.
    virtual bool rounds_output() const { return !only_moves_data(); }

    /// Whether it gives the same steps as `other` from the same inputs.
    virtual bool lowers_like(const Operation& other) const { return this == &other; }

    /// Whether it reads no element of its inputs, so that shape arithmetic on the host starts here.
    virtual bool reads_only_shapes() const { return false; }

    /// Value::known_sizes of its output, where that and the inputs it reads are short lists. Exporters join a shape
    /// from constants and from the sizes of other tensors, and the parts that are known tell the size of a head.
    virtual Shape known_sizes(const Values& /*inputs*/) const { return {}; }

    /// The graphs that it runs through Lowering::call. With any, lower() also sets the shapes of the outputs.
    virtual std::span<const std::shared_ptr<const Graph>> bodies() const { return {}; }
    virtual OperationPtr with_bodies(const Bodies& /*bodies*/) const { return nullptr; }

    /// Where it has bodies: the same operation, with their shapes worked out from those of these inputs.
    virtual OperationPtr fitted_to(const Values& /*inputs*/, FoldingBudget& /*budget*/) const { return nullptr; }
};

/// An axis in [0, rank), from one that may count from the end.
std::size_t normalise_axis(std::int64_t axis, std::size_t rank);

/// Sorted, without repeats.
Shape normalise_axes(const Shape& axes, std::size_t rank);

/// The order that undoes a permutation.
Shape inverse_order(const Shape& order);

/// Each size that is not positive becomes dynamic.
Shape positive_or_dynamic(Shape sizes);

/// The size that two axes share. Either may be dynamic.
std::optional<std::int64_t> common_size(std::int64_t first, std::int64_t second);

}  // namespace keel
