// The op that stands in an OpenVINO model for a graph of Keel's.
#pragma once

#include <openvino/op/op.hpp>

#include "hosts/openvino/definition.hpp"

namespace keel::openvino {

/// An input that only has a type. Where OpenVINO changes a type, as i64 to i32, the op finds the new one here.
Output witness(const ov::element::Type& type);

class Op : public ov::op::Op {
public:
    Op(const ov::OutputVector& inputs, std::shared_ptr<Definition> definition, std::string name = {},
       Contract marks = {});

    const ov::DiscreteTypeInfo& get_type_info() const override { return definition_->type; }
    void validate_and_infer_types() override;
    bool visit_attributes(ov::AttributeVisitor& visitor) override;
    std::shared_ptr<ov::Node> clone_with_new_inputs(const ov::OutputVector& inputs) const override;
    bool has_evaluate() const override { return true; }
    using ov::op::Op::evaluate;
    bool evaluate(ov::TensorVector& outputs, const ov::TensorVector& inputs) const override;

    /// For an op that is being read: whether the file holds it, or the extension has just made it from a layer.
    bool was_saved() const { return !definition_->is_one_layer() || !name_.empty(); }

private:
    /// OpenVINO sets a layer's name and marks after creating it. A clone stores them, as passes may change them.
    const std::string& layer_name() const { return name_.empty() ? get_friendly_name() : name_; }
    Contract layer_marks() const { return combine(marks_, marks_of(*this)); }

    std::shared_ptr<Definition> definition_;
    std::string name_;
    Contract marks_;
};

}  // namespace keel::openvino
