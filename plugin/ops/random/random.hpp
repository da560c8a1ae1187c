// Random numbers. The device makes their bits with Philox, from a key and a count that the executor moves on.
#pragma once

#include "graph/operation.hpp"

namespace keel {

/// With no key, the numbers are the executor's choice, and new in each inference.
struct Seed {
    enum class Sequence {
        continues,  ///< each inference has new numbers
        repeats,    ///< each has the same
        mersenne,   ///< each has the same, which are PyTorch's on a CPU
    };
    std::optional<std::uint64_t> key;
    std::uint64_t stream = 0;
    Sequence sequence = Sequence::continues;
};

class RandomOperation : public Operation {
public:
    RandomOperation(ElementType type, const Seed& seed) : type_(type), seed_(seed.key ? seed : Seed{}) {}

    ElementType output_type(std::size_t /*output*/, const Values& /*inputs*/) const override { return type_; }
    bool is_random() const override { return true; }
    bool rounds_output() const override { return false; }

protected:
    /// u32, in this shape and then an axis of `words`.
    TensorRef bits(Lowering& lowering, const Shape& shape, std::int64_t words) const;

    ElementType type_;
    Seed seed_;
};

/// The inputs are the output's shape, the least value, and a bound above the values. These are the numbers of
/// TensorFlow, or of PyTorch where the seed says so.
class RandomUniform : public RandomOperation {
public:
    RandomUniform(ElementType type, const Seed& seed);

    bool reads_on_host(std::size_t input) const override { return input == 0 || !is_float(type_); }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

private:
    TensorRef integers(Lowering& lowering, const Shape& shape, std::int64_t low, std::int64_t high) const;
};

/// The inputs are the output's shape, the mean and the standard deviation.
class RandomNormal : public RandomOperation {
public:
    RandomNormal(ElementType type, const Seed& seed);

    bool reads_on_host(std::size_t input) const override { return input == 0; }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;
};

/// Weights [B, C], which need not sum to 1, and a count S -> the indices [B, S] of classes that are drawn by them.
class Multinomial : public RandomOperation {
public:
    Multinomial(ElementType type, const Seed& seed, bool has_logarithms, bool replaces)
        : RandomOperation(type, seed), has_logarithms_(has_logarithms), replaces_(replaces) {}

    bool reads_on_host(std::size_t input) const override { return input == 1; }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

private:
    TensorRef with_replacement(Lowering& lowering, TensorRef weights, const Shape& shape) const;
    TensorRef without_replacement(Lowering& lowering, const TensorRef& weights, const Shape& shape) const;

    bool has_logarithms_;
    bool replaces_;
};

}  // namespace keel
