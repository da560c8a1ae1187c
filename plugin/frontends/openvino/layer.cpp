#include "frontends/openvino/layer.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "ops/opaque.hpp"

namespace keel {
namespace {

constexpr std::string_view opset_prefix = "opset";

// OpenVINO is still adding to the opset after this one, so there a known name could come to mean something new.
constexpr int last_complete_opset = 16;
constexpr std::array known_in_next_opset = {"bgrtonv12",     "rgbtonv12", "convert", "erfinv",
                                            "groupedmatmul", "parameter", "shapeof"};

// The reader builds these itself.
constexpr std::array structural_types = {"Parameter", "Const", "Constant", "Result",        "ReadValue",
                                         "Assign",    "If",    "Loop",     "TensorIterator"};

template <typename T, typename Parse>
T parse_attribute(const Layer& layer, const std::string& name, std::optional<T> otherwise, std::string_view expected,
                  const Parse& parse) {
    if (otherwise && !layer.attributes.contains(name)) return *otherwise;
    const std::optional<T> value = parse(layer.text(name));
    if (!value) refuse("attribute {} is '{}', which is not {}", name, layer.attributes.at(name), expected);
    return *value;
}

/// Old converters spell a type as they spell the precision of a port.
std::optional<ElementType> parse_either_spelling(const std::string& name) {
    if (name == "bool") return ElementType::boolean;
    return parse_element_type(name.starts_with("fp") ? "f" + name.substr(2) : name);
}

/// By type in lower case, which also covers old spellings such as SoftMax and ReLU.
LayerRules all_rules() {
    const LayerRules spelled = layer_rules();
    LayerRules rules;
    for (const auto& [type, rule] : spelled) rules[lower_case(type)] = rule;
    return rules;
}

const LayerRule* find_rule(const std::string& type) {
    static const LayerRules rules = all_rules();
    const auto found = rules.find(lower_case(type));
    return found == rules.end() ? nullptr : &found->second;
}

void check_inputs(const Layer& layer, Signature signature) {
    const std::size_t count = layer.input_types.size();
    const auto least = static_cast<std::size_t>(std::ranges::find(signature, Takes::optionally) - signature.begin());
    std::erase(signature, Takes::optionally);
    if (signature.back() == Takes::more) {
        signature.pop_back();
        signature.resize(count, signature.back());
    }
    if (count < least) refuse("it has {} inputs, and needs {}", count, least);
    if (count > signature.size()) refuse("it has {} inputs, and takes at most {}", count, signature.size());
    for (std::size_t input = 0; input < count; ++input) {
        const ElementType type = layer.input_types[input];
        if (signature[input] == Takes::floats) layer.require_float(input);
        if (signature[input] == Takes::integers) layer.require_integer(input);
        if (signature[input] == Takes::alike) layer.require_same_type(0, input);
        if (signature[input] == Takes::numbers && type == ElementType::boolean)
            refuse("it takes numbers, not booleans");
    }
}

}  // namespace

void Layer::refuse_unread_attributes() const {
    std::vector<std::string> unread;
    for (const auto& attribute : attributes) {
        if (!read_attributes.contains(attribute.first)) unread.push_back(attribute.first);
    }
    if (!unread.empty())
        refuse("Keel does not act on its attribute{} {}", unread.size() > 1 ? "s" : "", join(unread, ", "));
}

std::string Layer::exact_text(const std::string& name) const {
    const auto attribute = attributes.find(name);
    if (attribute == attributes.end()) refuse("attribute {} is missing", name);
    read_attributes.insert(name);
    return attribute->second;
}

std::string Layer::text(const std::string& name, const std::optional<std::string>& otherwise) const {
    return otherwise && !attributes.contains(name) ? *otherwise : lower_case(trim(exact_text(name)));
}

std::string Layer::choice(const std::string& name, const std::vector<std::string>& choices) const {
    std::string value = text(name, choices[0]);
    if (std::ranges::count(choices, value) == 0)
        refuse("attribute {} is '{}', and Keel takes {}", name, value, join(choices, " or "));
    return value;
}

std::int64_t Layer::integer(const std::string& name, std::optional<std::int64_t> otherwise) const {
    return parse_attribute(*this, name, otherwise, "an integer", parse_integer);
}

Shape Layer::integers(const std::string& name) const {
    Shape values;
    for (const std::string& part : split(text(name, ""), ',')) {
        const auto value = parse_integer(part);
        if (!value) refuse("attribute {} is '{}', which is not a list of integers", name, text(name));
        values.push_back(*value);
    }
    return values;
}

double Layer::real(const std::string& name) const {
    return parse_attribute<double>(*this, name, std::nullopt, "a number", parse_real);
}

float Layer::single(const std::string& name, std::optional<float> otherwise) const {
    return static_cast<float>(parse_attribute<double>(*this, name, otherwise, "a number", parse_real));
}

std::vector<float> Layer::singles(const std::string& name) const {
    std::vector<float> values;
    for (const std::string& part : split(text(name, ""), ',')) {
        const auto value = parse_real(part);
        if (!value) refuse("attribute {} is '{}', which is not a list of numbers", name, text(name));
        values.push_back(static_cast<float>(*value));
    }
    if (std::ssize(values) > limits::list_length) refuse("attribute {} has over {} values", name, limits::list_length);
    return values;
}

std::int64_t Layer::integer_within(const std::string& name, std::int64_t least, std::int64_t most,
                                   std::optional<std::int64_t> otherwise) const {
    const std::int64_t value = integer(name, otherwise);
    if (value < least || value > most)
        refuse("attribute {} is {}, which is not from {} to {}", name, value, least, most);
    return value;
}

bool Layer::flag(const std::string& name, bool otherwise) const {
    return parse_attribute<bool>(*this, name, otherwise, "true or false", parse_boolean);
}

ElementType Layer::element_type(const std::string& name, std::optional<ElementType> otherwise) const {
    return parse_attribute(*this, name, otherwise, "an element type that Keel has", parse_either_spelling);
}

ElementType Layer::index_type(const std::string& name, ElementType otherwise) const {
    const ElementType given = element_type(name, otherwise);
    if (given != ElementType::i32 && given != ElementType::i64)
        refuse("attribute {} is {}, and Keel takes i32 or i64", name, to_string(given));
    return given;
}

void Layer::require_float(std::size_t input) const {
    if (!is_float(input_types[input]))
        refuse("input {} must hold floats, not {}", input, to_string(input_types[input]));
}

void Layer::require_integer(std::size_t input) const {
    if (input < input_types.size() && !is_integer(input_types[input])) {
        refuse("input {} must hold integers, not {}", input, to_string(input_types[input]));
    }
}

void Layer::require_same_type(std::size_t first, std::size_t second) const {
    if (input_types[first] != input_types[second])
        refuse("its inputs have different types, {} and {}", to_string(input_types[first]),
               to_string(input_types[second]));
}

LayerRules layer_rules() {
    LayerRules spelled;
    for (const auto add : {add_elementwise_rules, add_image_rules, add_movement_rules, add_summing_rules}) add(spelled);
    for (const auto add : {add_inverse_rules, add_patch_rules, add_segment_rules, add_sequence_rules}) add(spelled);
    for (const auto add : {add_colour_rules, add_detection_rules, add_region_rules}) add(spelled);
    return spelled;
}

int opset_of(std::string_view version) {
    const auto opset =
        version.starts_with(opset_prefix) ? parse_integer(version.substr(opset_prefix.size())) : std::nullopt;
    if (!opset || !std::in_range<int>(*opset) || *opset < 1) refuse("its version '{}' names no opset", version);
    return static_cast<int>(*opset);
}

std::optional<std::string> unknown_op(const std::string& type, std::string_view version) {
    // A layer of another set of ops may share a standard name and mean something else.
    if (!version.starts_with(opset_prefix)) return fmt::format("{} of '{}'", type, version);
    const LayerRule* rule = find_rule(type);
    if (rule == nullptr && std::ranges::count(structural_types, type) == 0) return type;
    const int opset = opset_of(version);
    const int newest = last_complete_opset + (std::ranges::count(known_in_next_opset, lower_case(type)) != 0 ? 1 : 0);
    if (opset > newest || (rule != nullptr && opset < rule->oldest_opset))
        return fmt::format("{} of {}", type, version);
    return std::nullopt;
}

OperationPtr make_operation(const Layer& layer) {
    const auto unknown = unknown_op(layer.type, fmt::format("{}{}", opset_prefix, layer.opset));
    const LayerRule* found = find_rule(layer.type);
    if (unknown || found == nullptr) refuse("unknown op: Keel has no {}", unknown.value_or(layer.type));
    check_inputs(layer, found->inputs);
    OperationPtr operation = kept_wide(found->make(layer), layer.input_types);
    if (layer.read_attributes.contains("auto_broadcast") && layer.text("auto_broadcast") != "numpy")
        operation = without_broadcast(operation);
    layer.refuse_unread_attributes();
    return operation;
}

}  // namespace keel
