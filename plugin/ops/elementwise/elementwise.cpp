#include "ops/elementwise/elementwise.hpp"

#include <cmath>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "frontends/openvino/layer.hpp"
#include "ops/steps.hpp"

namespace keel {
namespace {

using enum ScalarOp;
constexpr ElementType boolean = ElementType::boolean;

OperationPtr finish(Expression expression, ScalarOp op, std::vector<int> arguments, ElementType type) {
    expression.apply(op, std::move(arguments), type);
    return std::make_shared<Elementwise>(std::move(expression));
}

OperationPtr on_all_inputs(const Layer& layer, ScalarOp op, ElementType type) {
    layer.require_same_types();
    return finish(operands_of(layer), op, layer.input_types.size() == 1 ? std::vector{0} : std::vector{0, 1}, type);
}

OperationPtr arithmetic(const Layer& layer, ScalarOp op) {
    if (layer.input_types[0] == boolean) refuse("it takes numbers, not booleans");
    return on_all_inputs(layer, op, layer.input_types[0]);
}

/// Integers go through a float type that holds them, and round back.
OperationPtr real_function(const Layer& layer, ScalarOp op) {
    const ElementType type = layer.input_types[0];
    if (!is_integer(type)) return arithmetic(layer, op);
    Expression expression = operands_of(layer);
    if (op == floor || op == ceil || op == round_even || op == round_away)
        return finish(expression, convert, {0}, type);
    const ElementType real = bit_width(type) > 16 ? ElementType::f64 : ElementType::f32;
    const int result = expression.apply(op, {expression.apply(convert, {0}, real)}, real);
    const int rounded = expression.apply(round_away, {result}, real);
    return finish(expression, convert, {rounded}, type);
}

OperationPtr logic(const Layer& layer, ScalarOp op) {
    if (layer.input_types[0] != boolean) refuse("it takes booleans, not {}", to_string(layer.input_types[0]));
    return on_all_inputs(layer, op, boolean);
}

OperationPtr with_parameter(const Layer& layer, ScalarOp op, double parameter) {
    layer.require_float(0);
    Expression expression = operands_of(layer);
    const int literal_term = add_literal(expression, storage_type(layer.input_types[0]), parameter);
    return finish(expression, op, {0, literal_term}, layer.input_types[0]);
}

OperationPtr make_convert(const Layer& layer) {
    const ElementType type = layer.element_type("destination_type");
    if (is_weight_only(type)) refuse("Keel does not convert to {}", to_string(type));
    return finish(operands_of(layer), convert, {0}, type);
}

OperationPtr make_clamp(const Layer& layer) {
    const ElementType type = layer.input_types[0];
    Expression expression = operands_of(layer);
    const auto bound = [&](double real, double whole) {
        return add_literal(expression, type, is_integer(type) ? whole : real);
    };
    const int least = bound(layer.real("min"), std::ceil(layer.real("min")));
    const int most = bound(layer.real("max"), std::floor(layer.real("max")));
    const int raised = expression.apply(maximum, {0, least}, type);
    return finish(expression, minimum, {raised, most}, type);
}

OperationPtr make_select(const Layer& layer) {
    if (layer.input_types[0] != boolean)
        refuse("its condition must be boolean, not {}", to_string(layer.input_types[0]));
    layer.require_same_types(1);
    return finish(operands_of(layer), select, {0, 1, 2}, layer.input_types[1]);
}

/// A slope with one value for each channel lies along axis 1, not along the last.
class PRelu : public Operation {
public:
    explicit PRelu(const Layer& layer) : plain_((layer.require_float(0), arithmetic(layer, prelu))) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override { return {inputs[0].shape()}; }
    bool rounds_output() const override { return false; }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        Values aligned = inputs;
        TensorView& slope = aligned[1].tensor.view;
        if (slope.rank() == 1 && inputs[0].rank() >= 2 && slope.sizes[0] == inputs[0].shape()[1]) {
            while (slope.rank() + 1 < inputs[0].rank()) slope = slope.with_new_axis(1);
        }
        plain_->lower(lowering, aligned, outputs);
    }

private:
    OperationPtr plain_;
};

using Named = std::initializer_list<std::pair<const char*, ScalarOp>>;

void add_family(LayerRules& rules, std::size_t inputs, OperationPtr (*make)(const Layer&, ScalarOp), Named family) {
    for (const auto& [type, op] : family) {
        rules[type] = {inputs, inputs, [make, op = op](const Layer& layer) { return make(layer, op); }};
    }
}

void add_bitwise(LayerRules& rules, const char* type, std::size_t inputs, ScalarOp on_integers, ScalarOp on_booleans) {
    rules[type] = {inputs, inputs, [=](const Layer& layer) {
                       if (layer.input_types[0] == boolean) return logic(layer, on_booleans);
                       layer.require_integer(0);
                       return arithmetic(layer, on_integers);
                   }};
}

}  // namespace

Expression operands_of(const Layer& layer) {
    layer.choice("auto_broadcast", {"numpy", "none", "explicit"});
    Expression expression;
    for (std::size_t i = 0; i < layer.input_types.size(); ++i)
        expression.operand(static_cast<int>(i), layer.input_types[i]);
    return expression;
}

ElementType Fusable::output_type(const Values& inputs) const {
    return expression.terms.empty() ? inputs[0].type : expression.terms.back().type;
}

Shape Fusable::broadcast_with_operands(Shape shape, const Values& inputs) const {
    for (std::size_t i = own_inputs(inputs.size()); i < inputs.size(); ++i)
        shape = broadcast_shapes(shape, inputs[i].shape());
    return shape;
}

void Fusable::append_operands(std::vector<TensorRef>& tensors, const Values& inputs, const Shape& shape) const {
    for (std::size_t i = own_inputs(inputs.size()); i < inputs.size(); ++i) {
        tensors.push_back(inputs[i].tensor.viewed(inputs[i].tensor.view.broadcast_to(shape)));
    }
}

void Elementwise::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    std::vector<TensorRef> operands;
    append_operands(operands, inputs, outputs[0].shape());
    outputs[0].tensor = lowering.allocate_for(outputs[0]);
    lowering.emit({.params = ElementwiseParams{}, .expression = expression}, operands, outputs[0].tensor);
}

bool Elementwise::is(ScalarOp op) const {
    const Term& last = expression.terms.back();
    return last.op == op && last.arguments.size() + 1 == expression.terms.size() &&
           last.arguments.size() == static_cast<std::size_t>(expression.operand_count());
}

void add_elementwise_rules(LayerRules& rules) {
    add_family(rules, 1, arithmetic, {{"Abs", abs}, {"Negative", negate}, {"Sign", sign}, {"Relu", relu}});
    add_family(
        rules, 1, real_function,
        {{"Floor", floor}, {"Ceiling", ceil},  {"Sqrt", sqrt},        {"Exp", exp},         {"Log", log},
         {"Sin", sin},     {"Cos", cos},       {"Tan", tan},          {"Asin", asin},       {"Acos", acos},
         {"Atan", atan},   {"Sinh", sinh},     {"Cosh", cosh},        {"Asinh", asinh},     {"Acosh", acosh},
         {"Atanh", atanh}, {"Tanh", tanh},     {"Erf", erf},          {"Sigmoid", sigmoid}, {"SoftPlus", softplus},
         {"Mish", mish},   {"HSwish", hswish}, {"HSigmoid", hsigmoid}});
    add_family(rules, 2, arithmetic,
               {{"Add", add},
                {"Subtract", subtract},
                {"Multiply", multiply},
                {"Mod", mod},
                {"FloorMod", floor_mod},
                {"Power", power},
                {"Minimum", minimum},
                {"Maximum", maximum},
                {"SquaredDifference", squared_difference}});
    add_family(rules, 2, [](const Layer& layer, ScalarOp op) { return on_all_inputs(layer, op, boolean); },
               {{"Equal", equal},
                {"NotEqual", not_equal},
                {"Less", less},
                {"LessEqual", less_equal},
                {"Greater", greater},
                {"GreaterEqual", greater_equal}});
    add_family(rules, 1, logic, {{"LogicalNot", logical_not}});
    add_family(rules, 2, logic, {{"LogicalAnd", logical_and}, {"LogicalOr", logical_or}, {"LogicalXor", logical_xor}});
    add_bitwise(rules, "BitwiseNot", 1, bitwise_not, logical_not);
    add_bitwise(rules, "BitwiseAnd", 2, bitwise_and, logical_and);
    add_bitwise(rules, "BitwiseOr", 2, bitwise_or, logical_or);
    add_bitwise(rules, "BitwiseXor", 2, bitwise_xor, logical_xor);

    rules["Divide"] = {2, 2, [](const Layer& layer) {
                           const bool rounds_down = layer.flag("m_pythondiv", true);
                           return arithmetic(layer,
                                             is_integer(layer.input_types[0]) && rounds_down ? floor_divide : divide);
                       }};
    rules["Round"] = {1, 1, [](const Layer& layer) {
                          return real_function(
                              layer, layer.choice("mode", {"half_to_even", "half_away_from_zero"}) == "half_to_even"
                                         ? round_even
                                         : round_away);
                      }};
    rules["Gelu"] = {1, 1, [](const Layer& layer) {
                         return real_function(layer, layer.choice("approximation_mode", {"erf", "tanh"}) == "erf"
                                                         ? gelu_erf
                                                         : gelu_tanh);
                     }};
    rules["Swish"] = {1, 2, [](const Layer& layer) {
                          layer.require_float(0);
                          return layer.input_types.size() == 2 ? arithmetic(layer, swish)
                                                               : with_parameter(layer, swish, 1);
                      }};
    rules["Elu"] = {1, 1, [](const Layer& layer) { return with_parameter(layer, elu, layer.real("alpha")); }};
    rules["PRelu"] = rule_for<PRelu>(2, 2);
    rules["Convert"] = {1, 1, make_convert};
    rules["Clamp"] = {1, 1, make_clamp};
    rules["Select"] = {3, 3, make_select};
}

}  // namespace keel
