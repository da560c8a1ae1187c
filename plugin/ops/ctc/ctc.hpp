// Connectionist temporal classification: decoding, and the loss. Unless an input names it, the blank is the last class.
#pragma once

#include "graph/operation.hpp"

namespace keel {

/// Scores [B, T, C], lengths [B] and optionally the blank -> each frame's best class, less the blanks, as [B, T] that
/// is padded with -1, and how many each sequence has.
class CtcGreedyDecoder : public Operation {
public:
    CtcGreedyDecoder(bool merges_repeats, ElementType class_type, ElementType count_type)
        : merges_repeats_(merges_repeats), class_type_(class_type), count_type_(count_type) {}

    ElementType output_type(std::size_t output, const Values& /*inputs*/) const override {
        return output == 0 ? class_type_ : count_type_;
    }
    bool rounds_output() const override { return false; }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

private:
    bool merges_repeats_;
    ElementType class_type_;
    ElementType count_type_;
};

/// The same from scores [T, B, C] and a mask [T, B], whose first 0 ends a sequence. It gives [B, T, 1, 1] as floats.
class MaskedCtcGreedyDecoder : public Operation {
public:
    explicit MaskedCtcGreedyDecoder(bool merges_repeats) : merges_repeats_(merges_repeats) {}

    bool rounds_output() const override { return false; }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

private:
    bool merges_repeats_;
};

struct CtcLossAttributes {
    CtcLossParams params;
    bool collapses_labels = false;   ///< whether a run of one label first becomes one
    bool has_unique_labels = false;  ///< whether only the first of each label stays
};

/// Logits [B, T, C], their lengths [B], labels [B, L], their lengths [B], and optionally the blank -> [B].
class CtcLoss : public Operation {
public:
    explicit CtcLoss(const CtcLossAttributes& attributes) : attributes_(attributes) {}

    bool rounds_output() const override { return false; }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

private:
    CtcLossAttributes attributes_;
};

}  // namespace keel
