#include "graph/layer.hpp"

#include <algorithm>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"

namespace keel {
namespace {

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

}  // namespace

std::string Layer::text(const std::string& name, const std::optional<std::string>& otherwise) const {
    const auto attribute = attributes.find(name);
    if (attribute != attributes.end()) return lower_case(trim(attribute->second));
    if (!otherwise) refuse("attribute {} is missing", name);
    return *otherwise;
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

bool Layer::flag(const std::string& name, bool otherwise) const {
    return parse_attribute<bool>(*this, name, otherwise, "true or false", parse_boolean);
}

ElementType Layer::element_type(const std::string& name, std::optional<ElementType> otherwise) const {
    return parse_attribute(*this, name, otherwise, "an element type that Keel has", parse_either_spelling);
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

void Layer::require_same_types(std::size_t first_input) const {
    for (std::size_t i = first_input; i < input_types.size(); ++i) {
        if (input_types[i] != input_types[first_input]) {
            refuse("its inputs have different types, {} and {}", to_string(input_types[first_input]),
                   to_string(input_types[i]));
        }
    }
}

LayerRules layer_rules() {
    LayerRules spelled;
    for (const auto add : {add_elementwise_rules,   add_matmul_rules,        add_row_rules,      add_shape_rules,
                           add_view_rules,          add_slice_rules,         add_movement_rules, add_attention_rules,
                           add_convolution_rules,   add_pooling_rules,       add_resample_rules, add_ranking_rules,
                           add_scan_rules,          add_scatter_rules,       add_padding_rules,  add_formula_rules,
                           add_normalisation_rules, add_rearrangement_rules, add_indexing_rules, add_einsum_rules}) {
        add(spelled);
    }
    return spelled;
}

OperationPtr make_operation(const Layer& layer) {
    static const LayerRules rules = all_rules();
    const auto found = rules.find(lower_case(layer.type));
    if (found == rules.end()) refuse("unknown op: Keel has no {}", layer.type);
    const LayerRule& rule = found->second;
    const std::size_t count = layer.input_types.size();
    if (count < rule.least_inputs) refuse("it has {} inputs, and needs {}", count, rule.least_inputs);
    if (count > rule.most_inputs) refuse("it has {} inputs, and takes at most {}", count, rule.most_inputs);
    return rule.make(layer);
}

}  // namespace keel
