#include "frontends/ggml/rules.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/elements.hpp"
#include "frontends/ggml/declined.hpp"

namespace keel::ggml {
namespace {

/// Of a type that the host may not know either, if it came through RPC.
std::string type_name(const ggml_tensor* tensor) {
    const char* name = tensor->type >= 0 && tensor->type < GGML_TYPE_COUNT ? host().type_name(tensor->type) : nullptr;
    return name != nullptr ? name : std::to_string(tensor->type);
}

WhyNot why_not_tensor(const ggml_tensor* tensor) {
    if (tensor == nullptr || has_view(tensor)) return std::nullopt;
    if (!known_types().contains(tensor->type)) return fmt::format("Keel does not have the type {}", type_name(tensor));
    return fmt::format("a view of {} changes the type, or starts or steps inside an element", type_name(tensor));
}

std::string declined_form(const Rule& rule, const ggml_tensor* node) {
    std::string sources;
    for (const ggml_tensor* source : node->src) {
        if (source != nullptr) sources += (sources.empty() ? " from " : ", ") + type_name(source);
    }
    return fmt::format("Keel does not have this form of it{} to {}{}{}", sources, type_name(node),
                       rule.forms.empty() ? "" : ". It takes ", rule.forms);
}

}  // namespace

const std::vector<Rule>& op_rules() {
    static const std::vector<Rule> rules = [] {
        const auto always = [](const ggml_tensor*) { return true; };
        std::vector<Rule> all = {KEEL_GGML_RULE(NONE, 0, 0, always), KEEL_GGML_RULE(RESHAPE, 0, 0, always),
                                 KEEL_GGML_RULE(VIEW, 0, 0, always), KEEL_GGML_RULE(PERMUTE, 0, 0, always),
                                 KEEL_GGML_RULE(TRANSPOSE, 0, 0, always)};
        for (const auto add :
             {add_elementwise_rules, add_matmul_rules, add_movement_rules, add_update_rules, add_row_rules,
              add_attention_rules, add_sparse_rules, add_recurrent_rules, add_rope_rules})
            add(all);
        for (const auto add :
             {add_window_rules, add_resizing_rules, add_position_rules, add_matrix_rules, add_hyper_connection_rules})
            add(all);
        std::erase_if(all, [](const Rule& rule) { return rule.number == GGML_OP_COUNT; });
        return all;
    }();
    return rules;
}

const Rule* rule_for(const ggml_tensor* node) {
    const auto rule = std::ranges::find(op_rules(), static_cast<int>(node->op), &Rule::number);
    return rule != op_rules().end() ? &*rule : nullptr;
}

WhyNot why_not_node(const ggml_tensor* node) {
    const Rule* rule = rule_for(node);
    if (rule == nullptr) {
        const auto declined = std::ranges::find(declined_ops(), static_cast<int>(node->op), &DeclinedOp::number);
        return std::string(declined != declined_ops().end() ? declined->reason
                                                            : "Keel does not know this op in this version of ggml");
    }
    if (rule->translate == nullptr) return std::nullopt;
    const auto is_set = [](auto value) { return static_cast<bool>(value); };
    if (std::ranges::any_of(std::span(node->src).subspan(rule->sources), is_set))
        return "it has a source that Keel does not know";
    if (std::ranges::any_of(std::span(node->op_params).subspan(rule->parameters), is_set))
        return "it has a parameter that Keel does not know";
    for (const ggml_tensor* source : node->src) {
        if (WhyNot reason = why_not_tensor(source)) return reason;
    }
    if (WhyNot reason = why_not_tensor(node)) return reason;
    // An empty result is no work, in any form.
    if (std::ranges::count(node->ne, 0) == 0 && !rule->accepts(node)) return declined_form(*rule, node);
    return std::nullopt;
}

bool is_wanted(const ggml_tensor* node) {
    if (why_not_node(node)) return false;
    if (rule_for(node)->translate == nullptr) return true;

    // The scheduler never moves the tensor that a node writes in place. So where another backend will make that
    // tensor, it must have this node too.
    const ggml_tensor* root = root_of(node);
    return root == node || root->buffer != nullptr || is_wanted(root);
}

bool holds_floats(const ggml_tensor* tensor) {
    return is_float(type_of(tensor)) && !is_weight_only(type_of(tensor));
}

bool has_only_floats(const ggml_tensor* node) {
    return holds_floats(node) && std::ranges::all_of(node->src, [](const ggml_tensor* source) {
               return source == nullptr || holds_floats(source);
           });
}

}  // namespace keel::ggml
