// The table that turns an ONNX node into operations.
#pragma once

#include "base/errors.hpp"
#include "frontends/onnx/compose.hpp"

namespace keel::onnx {

/// The newest opset of ONNX's own domain whose changes the rules follow.
inline constexpr int newest_opset = 29;

struct Rule {
    std::function<void(Call&)> translate;
    int oldest_opset = 1;
};

/// By full_type.
using Rules = std::map<std::string, Rule>;

/// For an op with one output, which `make` gives.
Rule giving(std::function<ValueId(Call&)> make, int oldest_opset = 1);

void add_attention_rules(Rules& rules);
void add_block_weight_rules(Rules& rules);
void add_control_flow_rules(Rules& rules);
void add_detection_rules(Rules& rules);
void add_elementwise_rules(Rules& rules);
void add_fused_rules(Rules& rules);
void add_image_rules(Rules& rules);
void add_indexing_rules(Rules& rules);
void add_linear_attention_rules(Rules& rules);
void add_movement_rules(Rules& rules);
void add_norm_rules(Rules& rules);
void add_patch_rules(Rules& rules);
void add_quantised_rules(Rules& rules);
void add_resampling_rules(Rules& rules);
void add_rotary_rules(Rules& rules);
void add_sequence_rules(Rules& rules);
void add_summing_rules(Rules& rules);

const Rules& rules();

/// It refuses an op that has none, at least in this opset.
const Rule& rule_for(const std::string& type, int opset);

/// The ops that Keel leaves out, each with the reason.
const std::map<std::string, std::string>& declined_ops();

}  // namespace keel::onnx
