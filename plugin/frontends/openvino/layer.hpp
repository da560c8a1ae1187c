// A layer as a model describes it, and the table that turns one into an operation.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "graph/operation.hpp"

namespace keel {

/// Each getter refuses text that it cannot read, and a missing attribute that has no default.
/// It also notes the attribute as read: one that nothing reads is refused, never skipped.
struct Layer {
    std::string type;
    std::map<std::string, std::string> attributes;
    std::vector<ElementType> input_types;
    int opset = 1;
    std::size_t output_count = 1;
    mutable std::set<std::string> read_attributes;

    /// Notes an attribute that, by the specification, has no effect on this layer.
    void ignore(const std::string& name) const { read_attributes.insert(name); }
    void refuse_unread_attributes() const;

    std::string exact_text(const std::string& name) const;

    /// In lower case.
    std::string text(const std::string& name, const std::optional<std::string>& otherwise = std::nullopt) const;
    std::string choice(const std::string& name,
                       const std::vector<std::string>& choices) const;  ///< the first is the default
    std::int64_t integer(const std::string& name, std::optional<std::int64_t> otherwise = std::nullopt) const;
    Shape integers(const std::string& name) const;  ///< empty by default
    double real(const std::string& name) const;
    bool flag(const std::string& name, bool otherwise) const;
    ElementType element_type(const std::string& name, std::optional<ElementType> otherwise = std::nullopt) const;

    void require_float(std::size_t input) const;
    void require_integer(std::size_t input) const;
    void require_same_types(std::size_t first_input = 0) const;
};

using OperationPtr = std::shared_ptr<const Operation>;

struct LayerRule {
    std::size_t least_inputs = 1;
    std::size_t most_inputs = 1;
    std::function<OperationPtr(const Layer&)> make;
    int oldest_opset = 1;
};
using LayerRules = std::map<std::string, LayerRule>;

/// The rule for an operation whose constructor takes the layer.
template <typename Kind>
LayerRule rule_for(std::size_t least_inputs, std::size_t most_inputs) {
    return {least_inputs, most_inputs, [](const Layer& layer) { return std::make_shared<Kind>(layer); }};
}

void add_elementwise_rules(LayerRules& rules);
void add_matmul_rules(LayerRules& rules);
void add_row_rules(LayerRules& rules);
void add_shape_rules(LayerRules& rules);
void add_view_rules(LayerRules& rules);
void add_slice_rules(LayerRules& rules);
void add_movement_rules(LayerRules& rules);
void add_attention_rules(LayerRules& rules);
void add_convolution_rules(LayerRules& rules);
void add_pooling_rules(LayerRules& rules);
void add_resample_rules(LayerRules& rules);
void add_ranking_rules(LayerRules& rules);
void add_scan_rules(LayerRules& rules);
void add_scatter_rules(LayerRules& rules);
void add_padding_rules(LayerRules& rules);
void add_formula_rules(LayerRules& rules);
void add_normalisation_rules(LayerRules& rules);
void add_rearrangement_rules(LayerRules& rules);
void add_indexing_rules(LayerRules& rules);
void add_einsum_rules(LayerRules& rules);

/// By the type's name as OpenVINO spells it.
LayerRules layer_rules();

/// The number in a version such as "opset8".
int opset_of(std::string_view version);

/// For an op that Keel lacks, at least in this version, its name as a message gives it.
std::optional<std::string> unknown_op(const std::string& type, std::string_view version);

OperationPtr make_operation(const Layer& layer);

}  // namespace keel
