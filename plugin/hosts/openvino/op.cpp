#include "hosts/openvino/op.hpp"

#include <openvino/op/constant.hpp>

#include <algorithm>
#include <limits>

#include "base/elements.hpp"
#include "base/errors.hpp"

namespace keel::openvino {
namespace {

/// The ends of i64 stand for "no limit", and become the ends of a narrower type.
std::int64_t narrowed(std::int64_t value, ElementType type) {
    using Limits = std::numeric_limits<std::int64_t>;
    if (value == Limits::min() || value == Limits::max()) return float_to_integer(type, static_cast<float>(value));
    if (type != ElementType::boolean && wrap_integer(type, value) != value)
        refuse("{} does not fit the {} in which OpenVINO passes it between ops", value, to_string(type));
    return value;
}

void copy_elements(const Tensor& from, const Tensor& to) {
    const ElementType source = from.get_element_type();
    const ElementType target = to.get_element_type();
    const auto* elements = static_cast<const std::byte*>(from.data());
    auto* places = static_cast<std::byte*>(to.data());
    // The host keeps u32 as the same bits in i32.
    if (source == target || (is_integer(source) && is_integer(target) && bit_width(source) == bit_width(target))) {
        std::copy_n(elements, from.get_byte_size(), places);
        return;
    }
    for (std::int64_t i = 0, count = static_cast<std::int64_t>(from.get_size()); i < count; ++i) {
        if (is_float(source)) {
            store_float(target, places, i, load_float(source, elements, i));
        } else {
            store_integer(target, places, i, narrowed(load_integer(source, elements, i), target));
        }
    }
}

Tensor borrowed(const ov::Tensor& tensor) {
    return {type_of(tensor.get_element_type()), Shape(tensor.get_shape().begin(), tensor.get_shape().end()),
            const_cast<void*>(tensor.data())};
}

Tensor as_type(const Tensor& tensor, ElementType type) {
    if (tensor.get_element_type() == type) return tensor;
    Tensor converted(type, tensor.get_shape());
    copy_elements(tensor, converted);
    return converted;
}

}  // namespace

Output witness(const ov::element::Type& type) {
    return ov::op::v0::Constant::create(type, ov::Shape{}, {0});
}

Op::Op(const ov::OutputVector& inputs, std::shared_ptr<Definition> definition, std::string name, Contract marks)
    : ov::op::Op(inputs), definition_(std::move(definition)), name_(std::move(name)), marks_(marks) {
    constructor_validate_and_infer_types();
}

void Op::validate_and_infer_types() {
    const std::vector<ov::PartialShape> shapes = definition_->output_shapes(*this);
    for (std::size_t i = 0; i < shapes.size(); ++i)
        set_output_type(i, get_input_element_type(definition_->typed_by[i]), shapes[i]);
}

/// The host merges ops that have the same type, inputs and attributes, as those of Q, K and V would without an id.
bool Op::visit_attributes(ov::AttributeVisitor& visitor) {
    std::int64_t id = definition_->id;
    visitor.on_attribute("id", id);
    Record record = definition_->record;
    if (definition_->is_one_layer()) {
        record.layer = layer_name();
        record.marks = layer_marks();
    }
    record.visit(visitor);
    return true;
}

std::shared_ptr<ov::Node> Op::clone_with_new_inputs(const ov::OutputVector& inputs) const {
    return std::make_shared<Op>(inputs, definition_, layer_name(), layer_marks());
}

bool Op::evaluate(ov::TensorVector& outputs, const ov::TensorVector& inputs) const {
    std::vector<Tensor> given;
    for (std::size_t i = 0; i < definition_->fed_by.size(); ++i)
        given.push_back(as_type(borrowed(inputs[definition_->fed_by[i]]), definition_->input_types[i]));
    definition_->program(layer_name(), layer_marks()).run(given, [&](const std::vector<Tensor>& results) {
        for (std::size_t i = 0; i < results.size(); ++i) {
            const ov::Shape shape(results[i].get_shape().begin(), results[i].get_shape().end());
            if (const ov::PartialShape& stated = get_output_partial_shape(i); stated.is_static() && stated != shape)
                fail("output {} has shape {}, and OpenVINO expects {}", i, shape.to_string(), stated.to_string());
            outputs[i].set_shape(shape);
            copy_elements(results[i], borrowed(outputs[i]));
        }
    });
    return true;
}

}  // namespace keel::openvino
