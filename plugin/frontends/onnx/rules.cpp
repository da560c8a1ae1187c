#include "frontends/onnx/rules.hpp"

namespace keel::onnx {

Rule giving(std::function<ValueId(Call&)> make, int oldest_opset) {
    return {[make = std::move(make)](Call& call) { call.define(0, make(call)); }, oldest_opset};
}

const Rules& rules() {
    static const Rules all = [] {
        Rules table;
        add_attention_rules(table);
        add_block_weight_rules(table);
        add_control_flow_rules(table);
        add_detection_rules(table);
        add_elementwise_rules(table);
        add_fused_rules(table);
        add_image_rules(table);
        add_indexing_rules(table);
        add_linear_attention_rules(table);
        add_movement_rules(table);
        add_norm_rules(table);
        add_patch_rules(table);
        add_quantised_rules(table);
        add_resampling_rules(table);
        add_rotary_rules(table);
        add_sequence_rules(table);
        add_summing_rules(table);
        return table;
    }();
    return all;
}

const Rule& rule_for(const std::string& type, int opset) {
    const auto rule = rules().find(type);
    if (rule == rules().end()) {
        const auto declined = declined_ops().find(type);
        if (declined == declined_ops().end()) refuse("Keel does not have the op {}", type);
        refuse("Keel does not have the op {}: {}", type, declined->second);
    }
    if (const int newest = type.find('.') == std::string::npos ? newest_opset : 1; opset > newest)
        refuse("it is of opset {}, and Keel knows that domain up to {}", opset, newest);
    if (opset < rule->second.oldest_opset)
        refuse("Keel takes {} from opset {} on, and the model has opset {}", type, rule->second.oldest_opset, opset);
    return rule->second;
}

}  // namespace keel::onnx
