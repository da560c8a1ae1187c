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

/// A member of the unary family, as terms on term `x`.
struct Formula {
    int number = 0;
    std::string_view name;
    std::function<int(Expression&, int x, const ggml_tensor*)> terms;
};
const std::vector<Formula>& unary_formulas();

/// A member of the GLU family.
struct Gate {
    int number = 0;
    std::string_view name;
    std::function<int(Expression&, int gate, int up, const ggml_tensor*)> terms;
};
const std::vector<Gate>& gates();

void add_elementwise_rules(std::vector<Rule>& rules);
void add_matmul_rules(std::vector<Rule>& rules);
void add_movement_rules(std::vector<Rule>& rules);
void add_update_rules(std::vector<Rule>& rules);
void add_row_rules(std::vector<Rule>& rules);
void add_attention_rules(std::vector<Rule>& rules);
void add_rope_rules(std::vector<Rule>& rules);

/// f32, f16 or bf16.
bool holds_floats(const ggml_tensor* tensor);
bool has_only_floats(const ggml_tensor* node);

/// A view of a tensor that repeats by modulo to fill `shape`, as a value that broadcasts to it.
ValueId read_repeated(Builder& builder, const ggml_tensor* tensor, const TensorView& view, const Shape& shape);

/// The elements in order, whatever the two shapes and types are.
void move_elements(Lowering& lowering, TensorRef from, const TensorRef& to);

/// Of `table` [.., rows, L], the row that each of `indices` [.., count] names, as floats.
TensorRef take_rows(Lowering& lowering, const TensorRef& table, const TensorRef& indices);

/// Where a ROPE made all of a tensor's root, its x [1, T, H, D] and its tables [1, T, 1, D].
struct Rotation {
    ValueId x = 0;
    ValueId cos = 0;
    ValueId sin = 0;
    Pairing pairing = Pairing::none;
};
std::optional<Rotation> rotation_behind(const Builder& builder, const ggml_tensor* tensor);

}  // namespace keel::ggml
