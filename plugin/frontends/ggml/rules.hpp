// Which of ggml's nodes Keel takes, and what each becomes.
#pragma once

#include "frontends/ggml/builder.hpp"

namespace keel::ggml {

struct Rule {
    int number = 0;
    std::string_view name;
    std::size_t sources = 0;     ///< any more are unknown
    std::size_t parameters = 0;  ///< the same for op_params that are not zero
    bool (*accepts)(const ggml_tensor*) = nullptr;
    void (*translate)(Builder&, const ggml_tensor*) = nullptr;
    std::string_view forms;  ///< what `accepts` takes, for the line that tells of a declined node
};
#define KEEL_GGML_RULE(op, ...)        \
    Rule {                             \
        GGML_OP_##op, #op, __VA_ARGS__ \
    }

const std::vector<Rule>& op_rules();
const Rule* rule_for(const ggml_tensor* node);

/// It answers for tensors that have no memory yet.
WhyNot why_not_node(const ggml_tensor* node);

/// Whether the host should give it to Keel. That leaves out some nodes that Keel could run, were their tensors its own.
bool is_wanted(const ggml_tensor* node);

/// A member of the unary family or of the GLU family, as terms on term `x`. For a GLU that is the gate, and term 1 is
/// what it lets through.
struct Formula {
    int number = 0;
    std::string_view name;
    std::function<int(Expression&, int x, const ggml_tensor*)> terms;
};
const std::vector<Formula>& unary_formulas();
const std::vector<Formula>& gates();

void add_elementwise_rules(std::vector<Rule>& rules);
void add_window_rules(std::vector<Rule>& rules);
void add_resizing_rules(std::vector<Rule>& rules);
void add_position_rules(std::vector<Rule>& rules);
void add_matrix_rules(std::vector<Rule>& rules);
void add_hyper_connection_rules(std::vector<Rule>& rules);
void add_matmul_rules(std::vector<Rule>& rules);
void add_movement_rules(std::vector<Rule>& rules);
void add_update_rules(std::vector<Rule>& rules);
void add_row_rules(std::vector<Rule>& rules);
void add_attention_rules(std::vector<Rule>& rules);
void add_sparse_rules(std::vector<Rule>& rules);
void add_recurrent_rules(std::vector<Rule>& rules);
void add_rope_rules(std::vector<Rule>& rules);

/// f32, f16 or bf16.
bool holds_floats(const ggml_tensor* tensor);
bool has_only_floats(const ggml_tensor* node);

/// A view of a tensor that repeats by modulo to fill `shape`, as a value that broadcasts to it.
ValueId read_repeated(Builder& builder, const ggml_tensor* tensor, const TensorView& view, const Shape& shape);

/// Whether Keel can round floats to this type.
bool is_writable(ElementType type);

/// The result of the node in hand is a copy of these elements, in its own type.
void define_copy(Builder& builder, const ggml_tensor* node, ValueId source);

}  // namespace keel::ggml
