#include "frontends/ggml/rules.hpp"

#include <algorithm>

#include "base/elements.hpp"

namespace keel::ggml {

const std::vector<Rule>& op_rules() {
    static const std::vector<Rule> rules = [] {
        const auto always = [](const ggml_tensor*) { return true; };
        std::vector<Rule> all = {KEEL_GGML_RULE(NONE, 0, 0, always), KEEL_GGML_RULE(RESHAPE, 0, 0, always),
                                 KEEL_GGML_RULE(VIEW, 0, 0, always), KEEL_GGML_RULE(PERMUTE, 0, 0, always),
                                 KEEL_GGML_RULE(TRANSPOSE, 0, 0, always)};
        for (const auto add : {add_elementwise_rules, add_matmul_rules, add_movement_rules, add_update_rules,
                               add_row_rules, add_attention_rules, add_rope_rules})
            add(all);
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
    if (rule == nullptr) return "Keel does not have this op";
    if (rule->translate == nullptr) return std::nullopt;
    const auto is_set = [](auto value) { return static_cast<bool>(value); };
    if (std::ranges::any_of(std::span(node->src).subspan(rule->sources), is_set))
        return "it has a source that Keel does not know";
    if (std::ranges::any_of(std::span(node->op_params).subspan(rule->parameters), is_set))
        return "it has a parameter that Keel does not know";
    const auto is_readable = [](const ggml_tensor* source) { return source == nullptr || has_view(source); };
    if (!has_view(node) || !std::ranges::all_of(node->src, is_readable))
        return "it has a type or a layout that Keel does not read";
    if (!rule->accepts(node)) return "Keel does not have this form of the op";
    return std::nullopt;
}

bool is_wanted(const ggml_tensor* node) {
    if (why_not_node(node)) return false;
    if (rule_for(node)->translate == nullptr) return true;

    // The scheduler never moves the tensor that a node writes in place. So where another backend will make that
    // tensor, it must have this node too.
    const ggml_tensor* root = root_of(node);
    if (root != node && root->buffer == nullptr && !is_wanted(root)) return false;

    if (node->op != GGML_OP_MUL_MAT && node->op != GGML_OP_MUL_MAT_ID) return true;
    const ggml_tensor* matrix = root_of(node->src[0]);
    const bool is_weights = (matrix == node->src[0] && matrix->op == GGML_OP_NONE) ||
                            (matrix->buffer != nullptr && matrix->buffer->usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    return !is_weights || !is_only_for_caches(type_of(matrix));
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
