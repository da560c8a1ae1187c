// The unary, binary and GLU families. Each becomes an expression, which the passes fuse.
#include <algorithm>

#include "frontends/ggml/compose.hpp"
#include "frontends/ggml/rules.hpp"

namespace keel::ggml {
namespace {

using enum ScalarOp;
using Terms = decltype(Formula::terms);

constexpr float quick_gelu_slope = 1.702F;

template <ScalarOp Op>
int plain(Expression& terms, int x, const ggml_tensor* /*node*/) {
    return terms.apply(Op, {x});
}

Terms with_number(ScalarOp op, float number) {
    return [=](Expression& terms, int x, const ggml_tensor*) { return terms.apply(op, {x, terms.literal(number)}); };
}

int is_positive(Expression& terms, int x) {
    return terms.apply(greater, {x, terms.literal(0)}, ElementType::boolean);
}

int clamped(Expression& terms, int x, float least, float most) {
    const int below = terms.apply(minimum, {x, terms.literal(most)});
    return terms.apply(maximum, {below, terms.literal(least)});
}

/// An ELU is exact near 0, where exp(x) - 1 would cancel.
int exp_minus_one(Expression& terms, int x, const ggml_tensor* /*node*/) {
    const int below = terms.apply(negate, {terms.apply(abs, {x})});
    const int small = terms.apply(elu, {below, terms.literal(1)});
    const int large = terms.apply(multiply, {terms.apply(negate, {small}), terms.apply(exp, {x})});
    return terms.apply(select, {is_positive(terms, x), large, small});
}

int step(Expression& terms, int x, const ggml_tensor* /*node*/) {
    return terms.apply(convert, {is_positive(terms, x)});
}

int truncated(Expression& terms, int x, const ggml_tensor* /*node*/) {
    return terms.apply(select, {is_positive(terms, x), terms.apply(floor, {x}), terms.apply(ceil, {x})});
}

int xielu(Expression& terms, int x, const ggml_tensor* node) {
    const auto times = [&](int term, std::size_t parameter) {
        return terms.apply(multiply, {term, terms.literal(real_parameter(node, parameter))});
    };
    const int above = times(terms.apply(multiply, {x, x}), 2);
    const int curve = exp_minus_one(terms, terms.apply(minimum, {x, terms.literal(real_parameter(node, 4))}), node);
    const int below = times(terms.apply(subtract, {curve, x}), 1);
    const int chosen = terms.apply(select, {is_positive(terms, x), above, below});
    return terms.apply(add, {chosen, times(x, 3)});
}

Terms gated_by(const Terms& activation) {
    return [activation](Expression& terms, int gate, const ggml_tensor* node) {
        return terms.apply(multiply, {activation(terms, gate, node), 1});
    };
}

int limited_swiglu(Expression& terms, int gate, const ggml_tensor* node) {
    const bool is_openais = node->op_params[0] == GGML_GLU_OP_SWIGLU_OAI;
    const float limit = real_parameter(node, 3);
    gate = terms.apply(minimum, {gate, terms.literal(limit)});
    gate = terms.apply(swish, {gate, terms.literal(is_openais ? real_parameter(node, 2) : 1)});
    const int up = clamped(terms, 1, -limit, limit);
    return terms.apply(multiply, {gate, is_openais ? terms.apply(add, {up, terms.literal(1)}) : up});
}

int squared(Expression& terms, int x, const ggml_tensor* /*node*/) {
    return terms.apply(multiply, {x, x});
}

int scaled(Expression& terms, int x, const ggml_tensor* node) {
    const int product = terms.apply(multiply, {x, terms.literal(real_parameter(node, 0))});
    return real_parameter(node, 1) != 0 ? terms.apply(add, {product, terms.literal(real_parameter(node, 1))}) : product;
}

int clamp(Expression& terms, int x, const ggml_tensor* node) {
    return clamped(terms, x, real_parameter(node, 0), real_parameter(node, 1));
}

int leaky_relu(Expression& terms, int x, const ggml_tensor* node) {
    return terms.apply(prelu, {x, terms.literal(real_parameter(node, 0))});
}

/// The first parameter names the member of the family.
template <const std::vector<Formula>& (*Family)()>
int member_of(Expression& terms, int x, const ggml_tensor* node) {
    return std::ranges::find(Family(), node->op_params[0], &Formula::number)->terms(terms, x, node);
}

/// `make` finds input i as term i.
void define(Builder& builder, const ggml_tensor* node, const std::vector<ValueId>& inputs,
            const std::function<void(Expression&)>& make) {
    builder.define(builder.compute(inputs, [&](Expression& terms) {
        make(terms);
        if (node->type != GGML_TYPE_F32)
            terms.apply(convert, {static_cast<int>(terms.terms.size()) - 1}, type_of(node));
    }));
}

template <int (*Make)(Expression&, int, const ggml_tensor*)>
void translate_unary(Builder& builder, const ggml_tensor* node) {
    define(builder, node, {builder.read(node->src[0])}, [&](Expression& terms) { Make(terms, 0, node); });
}

template <ScalarOp Op>
void translate_binary(Builder& builder, const ggml_tensor* node) {
    TensorView left = view_of(node->src[0]);
    TensorView right = view_of(node->src[1]);
    if (!broadcasts_to(right.sizes, left.sizes)) {
        left = in_repeats(left, right.sizes);
        right = in_repeats(right, right.sizes);
    }
    define(builder, node, {builder.read(node->src[0], left), builder.read(node->src[1], right)},
           [](Expression& terms) { terms.apply(Op, {0, 1}); });
}

/// Quantised rows are decoded, and the sum is quantised again.
void translate_add(Builder& builder, const ggml_tensor* node) {
    if (holds_floats(node->src[0])) return translate_binary<add>(builder, node);
    const ValueId rows = read_f32(builder, node->src[0]);
    const ValueId added = read_repeated(builder, node->src[1], view_of(node->src[1]), shape_of(node));
    define_result(builder, node, sum_of_products(builder, {{rows}, {added}}));
}

void translate_repeat(Builder& builder, const ggml_tensor* node) {
    define_copy(builder, node, builder.read(node->src[0], repeated(view_of(node->src[0]), shape_of(node))));
}

void translate_glu(Builder& builder, const ggml_tensor* node) {
    const ggml_tensor* source = node->src[0];
    const auto half = [&](bool is_second) {
        return builder.read(source, view_of(source).sliced(3, is_second ? node->ne[0] : 0, node->ne[0]));
    };
    const bool is_swapped = node->op_params[1] != 0;
    define(builder, node,
           node->src[1] != nullptr ? std::vector{builder.read(source), builder.read(node->src[1])}
                                   : std::vector{half(is_swapped), half(!is_swapped)},
           [&](Expression& terms) { member_of<gates>(terms, 0, node); });
}

/// An id of -1 adds nothing.
void translate_add_id(Builder& builder, const ggml_tensor* node) {
    const TensorView id_view = view_of(node->src[2]).without_axis(0);
    const ValueId rows =
        builder.add(std::make_shared<TakeRows>(), {builder.read(node->src[1]), builder.read(node->src[2], id_view)});
    const ValueId ids = builder.read(node->src[2], id_view.with_new_axis(3));
    define(builder, node, {builder.read(node->src[0]), rows, ids}, [](Expression& terms) {
        const int is_skipped = terms.apply(less, {terms.apply(convert, {2}), terms.literal(0)}, ElementType::boolean);
        terms.apply(select, {is_skipped, 0, terms.apply(add, {0, 1})});
    });
}

bool accepts_add(const ggml_tensor* node) {
    if (holds_floats(node->src[0])) return has_only_floats(node);
    return is_float(type_of(node->src[0])) && holds_floats(node->src[1]) && is_writable(type_of(node));
}

bool accepts_repeat(const ggml_tensor* node) {
    return node->type == node->src[0]->type && !is_weight_only(type_of(node));
}

bool accepts_unary(const ggml_tensor* node) {
    const bool has_parameters =
        std::ranges::any_of(std::span(node->op_params).subspan(1), [](int value) { return value != 0; });
    return has_only_floats(node) && std::ranges::count(unary_formulas(), node->op_params[0], &Formula::number) != 0 &&
           (!has_parameters || node->op_params[0] == GGML_UNARY_OP_XIELU);
}

bool accepts_glu(const ggml_tensor* node) {
    const int kind = node->op_params[0];
    return has_only_floats(node) && std::ranges::count(gates(), kind, &Formula::number) != 0 &&
           (node->op_params[2] == 0 || kind == GGML_GLU_OP_SWIGLU_OAI) &&
           (node->op_params[3] == 0 || kind == GGML_GLU_OP_SWIGLU_OAI || kind == GGML_GLU_OP_SWIGLU_CLAMP);
}

}  // namespace

const std::vector<Formula>& unary_formulas() {
#define FORMULA(op, terms)             \
    {                                  \
        GGML_UNARY_OP_##op, #op, terms \
    }
    static const std::vector<Formula> all = {
        FORMULA(ABS, plain<abs>),
        FORMULA(SGN, plain<sign>),
        FORMULA(NEG, plain<negate>),
        FORMULA(STEP, step),
        FORMULA(TANH, plain<tanh>),
        FORMULA(ELU, with_number(elu, 1)),
        FORMULA(RELU, plain<relu>),
        FORMULA(SIGMOID, plain<sigmoid>),
        FORMULA(GELU, plain<gelu_tanh>),
        FORMULA(GELU_QUICK, with_number(swish, quick_gelu_slope)),
        FORMULA(SILU, with_number(swish, 1)),
        FORMULA(HARDSWISH, plain<hswish>),
        FORMULA(HARDSIGMOID, plain<hsigmoid>),
        FORMULA(EXP, plain<exp>),
        FORMULA(EXPM1, exp_minus_one),
        FORMULA(SOFTPLUS, plain<softplus>),
        FORMULA(GELU_ERF, plain<gelu_erf>),
        FORMULA(XIELU, xielu),
        FORMULA(FLOOR, plain<floor>),
        FORMULA(CEIL, plain<ceil>),
        FORMULA(ROUND, plain<round_away>),
        FORMULA(TRUNC, truncated),
    };
    return all;
}

const std::vector<Formula>& gates() {
#define GATE(op, terms)              \
    {                                \
        GGML_GLU_OP_##op, #op, terms \
    }
    static const std::vector<Formula> all = {
        GATE(REGLU, gated_by(plain<relu>)),
        GATE(GEGLU, gated_by(plain<gelu_tanh>)),
        GATE(SWIGLU, gated_by(with_number(swish, 1))),
        GATE(SWIGLU_OAI, limited_swiglu),
        GATE(GEGLU_ERF, gated_by(plain<gelu_erf>)),
        GATE(GEGLU_QUICK, gated_by(with_number(swish, quick_gelu_slope))),
#ifndef KEEL_GGML_BEFORE_1
        GATE(SWIGLU_CLAMP, limited_swiglu),
#endif
    };
    return all;
}

void add_elementwise_rules(std::vector<Rule>& rules) {
    const auto accepts_add_id = [](const ggml_tensor* node) {
        return holds_floats(node) && holds_floats(node->src[1]);
    };
    rules.insert(rules.end(),
                 {
                     KEEL_GGML_RULE(ADD, 2, 0, accepts_add, translate_add),
                     KEEL_GGML_RULE(SUB, 2, 0, has_only_floats, translate_binary<subtract>),
                     KEEL_GGML_RULE(MUL, 2, 0, has_only_floats, translate_binary<multiply>),
                     KEEL_GGML_RULE(DIV, 2, 0, has_only_floats, translate_binary<divide>),
                     KEEL_GGML_RULE(ADD_ID, 3, 0, accepts_add_id, translate_add_id),
                     KEEL_GGML_RULE(REPEAT, 1, 0, accepts_repeat, translate_repeat),
                     KEEL_GGML_RULE(SQR, 1, 0, has_only_floats, translate_unary<squared>),
                     KEEL_GGML_RULE(SQRT, 1, 0, has_only_floats, translate_unary<plain<sqrt>>),
                     KEEL_GGML_RULE(LOG, 1, 0, has_only_floats, translate_unary<plain<log>>),
                     KEEL_GGML_RULE(SIN, 1, 0, has_only_floats, translate_unary<plain<sin>>),
                     KEEL_GGML_RULE(COS, 1, 0, has_only_floats, translate_unary<plain<cos>>),
                     KEEL_GGML_RULE(SCALE, 1, 2, has_only_floats, translate_unary<scaled>),
                     KEEL_GGML_RULE(CLAMP, 1, 2, has_only_floats, translate_unary<clamp>),
                     KEEL_GGML_RULE(LEAKY_RELU, 1, 1, has_only_floats, translate_unary<leaky_relu>),
                     KEEL_GGML_RULE(UNARY, 1, 5, accepts_unary, translate_unary<member_of<unary_formulas>>),
                     KEEL_GGML_RULE(GLU, 2, 4, accepts_glu, translate_glu),
                 });
}

}  // namespace keel::ggml
