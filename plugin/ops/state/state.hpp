// Operations on what a request keeps from one inference to the next.
#pragma once

#include "graph/operation.hpp"

namespace keel {

/// The inputs are the variable, and what to give after a reset, where that is not zeros.
class ReadValue : public Operation {
public:
    ReadValue(std::size_t index, std::optional<Shape> declared) : variable(index), declared_(std::move(declared)) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;
    bool only_moves_data() const override { return true; }
    bool lowers_like(const Operation& other) const override {
        const auto* read = dynamic_cast<const ReadValue*>(&other);
        return read != nullptr && read->declared_ == declared_;
    }

    std::size_t variable;

private:
    std::optional<Shape> declared_;
};

class Assign : public Operation {
public:
    explicit Assign(std::size_t index) : variable(index) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override { return {inputs[0].shape()}; }
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;
    bool only_moves_data() const override { return true; }
    bool writes_state() const override { return true; }

    std::size_t variable;
};

/// ReadValue -> Gather -> Concat -> Assign for both K and V, with no copy of the past.
/// The inputs are the past K and V and the new K and V, then the beams, then the cos and sin that rotate the new K.
/// The outputs are all of K and V, and their table of rows. Only attention can read them.
class CacheAppend : public Operation {
public:
    CacheAppend(std::size_t cache, ElementType stored, bool has_beams)
        : stored_type(stored), cache_(cache), has_beams_(has_beams) {}

    ElementType output_type(std::size_t output, const Values& inputs) const override {
        return output < 2 ? inputs[0].type : ElementType::i32;
    }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;
    bool reads_on_host(std::size_t input) const override { return has_beams_ && input == beams_input; }
    bool writes_state() const override { return true; }
    bool lowers_like(const Operation& other) const override {
        const auto* append = dynamic_cast<const CacheAppend*>(&other);
        return append != nullptr && append->stored_type == stored_type && append->pairing == pairing &&
               append->has_beams_ == has_beams_;
    }

    ElementType stored_type;
    Pairing pairing = Pairing::none;

private:
    static constexpr std::size_t beams_input = 4;

    /// The tables of the rotation may broadcast them.
    Shape new_keys_shape(const Values& inputs) const;

    std::size_t cache_;
    bool has_beams_;
};

/// Stands for an operation of whose output only the shape is read.
class ShapeOnly : public Operation {
public:
    explicit ShapeOnly(OperationPtr original) : original_(std::move(original)) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override { return original_->output_shapes(inputs); }
    void lower(Lowering& /*lowering*/, const Values& /*inputs*/, Values& /*outputs*/) const override {}
    bool reads_on_host(std::size_t input) const override { return original_->reads_on_host(input); }
    bool lowers_like(const Operation& other) const override {
        const auto* shape = dynamic_cast<const ShapeOnly*>(&other);
        return shape != nullptr && original_->lowers_like(*shape->original_);
    }

private:
    OperationPtr original_;
};

/// The shape of a variable that holds nothing yet.
Shape empty_shape(const std::optional<Shape>& declared);

}  // namespace keel
