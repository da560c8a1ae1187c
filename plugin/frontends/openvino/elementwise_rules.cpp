// Layers that become an expression on each element.
#include <cmath>
#include <limits>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "frontends/openvino/layer.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/elementwise/promotion.hpp"
#include "ops/elementwise/unfused.hpp"
#include "ops/quantised/quantisers.hpp"

namespace keel {
namespace {

using enum Takes;
using enum ScalarOp;
constexpr ElementType boolean = ElementType::boolean;
constexpr double infinity = std::numeric_limits<double>::infinity();

/// make_operation acts on the last two, which mean the same.
void check_broadcast(const Layer& layer) {
    layer.choice("auto_broadcast", {"numpy", "none", "explicit"});
}

/// Input i is term i.
Expression operands_of(const Layer& layer) {
    check_broadcast(layer);
    Expression expression;
    for (std::size_t i = 0; i < layer.input_types.size(); ++i)
        expression.operand(static_cast<int>(i), layer.input_types[i]);
    return expression;
}

OperationPtr finish(Expression expression, ScalarOp op, std::vector<int> arguments, ElementType type) {
    expression.apply(op, std::move(arguments), type);
    return make<Elementwise>(std::move(expression));
}

OperationPtr on_all_inputs(const Layer& layer, ScalarOp op, ElementType type) {
    return finish(operands_of(layer), op, layer.input_types.size() == 1 ? std::vector{0} : std::vector{0, 1}, type);
}

OperationPtr arithmetic(const Layer& layer, ScalarOp op) {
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
    Expression expression = operands_of(layer);
    const int literal_term = add_literal(expression, storage_type(layer.input_types[0]), parameter);
    return finish(expression, op, {0, literal_term}, layer.input_types[0]);
}

ElementType destination(ElementType type) {
    if (is_weight_only(type)) refuse("Keel does not convert to {}", to_string(type));
    return type;
}

OperationPtr make_promotion(const Layer& layer) {
    layer.ignore("promote_unsafe");  // it only decides which layers OpenVINO agrees to build
    for (const ElementType type : layer.input_types) destination(type);
    return make<PromoteTypes>(layer.flag("pytorch_scalar_promotion", false),
                              destination(layer.element_type("u64_integer_promotion_target", ElementType::f32)));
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
    layer.require_same_type(1, 2);
    return finish(operands_of(layer), select, {0, 1, 2}, layer.input_types[1]);
}

OperationPtr make_fake_quantize(const Layer& layer) {
    check_broadcast(layer);
    Formula f(layer.input_types);
    enum { x, input_low, input_high, output_low, output_high };
    const std::int64_t levels = layer.integer("levels");
    if (levels < 2) refuse("levels is {}, and must be at least 2", levels);
    const int steps = f.real(static_cast<double>(levels - 1));
    const int share = f(divide, {f(subtract, {x, input_low}), f(subtract, {input_high, input_low})});
    const int rounded = f(divide, {f(round_even, {f(multiply, {share, steps})}), steps});
    const int inside = f(add, {f(multiply, {rounded, f(subtract, {output_high, output_low})}), output_low});
    const int capped = f(select, {f.test(greater, {x, f(maximum, {input_low, input_high})}), output_high, inside});
    f(select, {f.test(less_equal, {x, f(minimum, {input_low, input_high})}), output_low, capped});
    return make<FakeQuantise>(f.expression(), levels);
}

struct Float8 {
    int fraction_bits;
    int least_exponent;  ///< of a normal number
    double largest;
};
constexpr Float8 f8e4m3 = {3, -6, 448};
constexpr Float8 f8e5m2 = {2, -14, 57344};

/// To nearest, ties to even, saturating. Every product is by a power of two, and so is exact on any device.
int round_to_float8(Formula& f, int x, const Float8& format) {
    const int clamped = f(maximum, {f(minimum, {x, f.real(format.largest)}), f.real(-format.largest)});
    const int size = f(abs, {clamped});
    const int spacings_in_binade = f.real(std::ldexp(1.0, format.fraction_bits));

    // A binary search for the binade gives 1 / the spacing of the numbers in it.
    int density = f.real(std::ldexp(1.0, format.fraction_bits - format.least_exponent));
    for (int step = format.least_exponent < f8e4m3.least_exponent ? 16 : 8; step > 0; step /= 2) {
        const int coarser = f(multiply, {density, f.real(std::ldexp(1.0, -step))});
        density =
            f(select, {f.test(greater_equal, {f(multiply, {size, coarser}), spacings_in_binade}), coarser, density});
    }
    return f(divide, {f(round_even, {f(multiply, {clamped, density})}), density});
}

void fake_convert(Formula& f, const Layer& layer) {
    enum { x, scale, shift };
    const Float8& format = layer.choice("destination_type", {"f8e4m3", "f8e5m2"}) == "f8e4m3" ? f8e4m3 : f8e5m2;
    const bool has_shift = layer.input_types.size() > shift;
    const int scaled = f(multiply, {x, scale});
    const int rounded = round_to_float8(f, has_shift ? f(subtract, {scaled, shift}) : scaled, format);
    f(divide, {has_shift ? f(add, {rounded, shift}) : rounded, scale});
}

void is_inf(Formula& f, const Layer& layer) {
    // Nothing equals NaN.
    const auto equals = [&](const std::string& attribute, double value) {
        return f.test(equal,
                      {0, f.real(layer.flag(attribute, true) ? value : std::numeric_limits<double>::quiet_NaN())});
    };
    f.test(logical_or, {equals("detect_positive", infinity), equals("detect_negative", -infinity)});
}

LayerRule formula_rule(Signature inputs, void (*write)(Formula&, const Layer&)) {
    return {std::move(inputs), [write](const Layer& layer) {
                check_broadcast(layer);
                Formula formula(layer.input_types);
                write(formula, layer);
                return formula.finish();
            }};
}

using Named = std::initializer_list<std::pair<const char*, ScalarOp>>;

void add_family(LayerRules& rules, const Signature& inputs, OperationPtr (*build)(const Layer&, ScalarOp),
                Named family) {
    for (const auto& [type, op] : family) {
        rules[type] = {inputs, [build, op = op](const Layer& layer) { return build(layer, op); }};
    }
}

void add_bitwise(LayerRules& rules, const char* type, const Signature& inputs, ScalarOp on_integers,
                 ScalarOp on_booleans) {
    rules[type] = {inputs, [=](const Layer& layer) {
                       if (layer.input_types[0] == boolean) return logic(layer, on_booleans);
                       layer.require_integer(0);
                       return arithmetic(layer, on_integers);
                   }};
}

void add_choice(LayerRules& rules, const char* type, const char* attribute, const std::vector<std::string>& modes,
                ScalarOp first, ScalarOp second) {
    rules[type] = {{numbers}, [=](const Layer& layer) {
                       return real_function(layer, layer.choice(attribute, modes) == modes[0] ? first : second);
                   }};
}

}  // namespace

void add_elementwise_rules(LayerRules& rules) {
    add_family(rules, {numbers}, arithmetic, {{"Abs", abs}, {"Negative", negate}, {"Sign", sign}, {"Relu", relu}});
    add_family(
        rules, {numbers}, real_function,
        {{"Floor", floor}, {"Ceiling", ceil},  {"Sqrt", sqrt},        {"Exp", exp},         {"Log", log},
         {"Sin", sin},     {"Cos", cos},       {"Tan", tan},          {"Asin", asin},       {"Acos", acos},
         {"Atan", atan},   {"Sinh", sinh},     {"Cosh", cosh},        {"Asinh", asinh},     {"Acosh", acosh},
         {"Atanh", atanh}, {"Tanh", tanh},     {"Erf", erf},          {"Sigmoid", sigmoid}, {"SoftPlus", softplus},
         {"Mish", mish},   {"HSwish", hswish}, {"HSigmoid", hsigmoid}});
    add_family(rules, {numbers, alike}, arithmetic,
               {{"Add", add},
                {"Subtract", subtract},
                {"Multiply", multiply},
                {"Mod", mod},
                {"FloorMod", floor_mod},
                {"Power", power},
                {"Minimum", minimum},
                {"Maximum", maximum},
                {"SquaredDifference", squared_difference}});
    add_family(rules, {any, alike}, [](const Layer& layer, ScalarOp op) { return on_all_inputs(layer, op, boolean); },
               {{"Equal", equal},
                {"NotEqual", not_equal},
                {"Less", less},
                {"LessEqual", less_equal},
                {"Greater", greater},
                {"GreaterEqual", greater_equal}});
    add_family(rules, {any}, logic, {{"LogicalNot", logical_not}});
    add_family(
        rules, {any, alike}, logic,
        {{"LogicalAnd", logical_and}, {"LogicalOr", logical_or}, {"LogicalXor", logical_xor}, {"Xor", logical_xor}});
    add_family(rules, {integers, alike}, arithmetic,
               {{"BitwiseLeftShift", shift_left}, {"BitwiseRightShift", shift_right}});
    add_bitwise(rules, "BitwiseNot", {any}, bitwise_not, logical_not);
    add_bitwise(rules, "BitwiseAnd", {any, alike}, bitwise_and, logical_and);
    add_bitwise(rules, "BitwiseOr", {any, alike}, bitwise_or, logical_or);
    add_bitwise(rules, "BitwiseXor", {any, alike}, bitwise_xor, logical_xor);

    rules["Divide"] = {{numbers, alike}, [](const Layer& layer) {
                           const bool rounds_down = layer.flag("m_pythondiv", true);
                           return arithmetic(layer,
                                             is_integer(layer.input_types[0]) && rounds_down ? floor_divide : divide);
                       }};
    add_choice(rules, "Round", "mode", {"half_to_even", "half_away_from_zero"}, round_even, round_away);
    add_choice(rules, "Gelu", "approximation_mode", {"erf", "tanh"}, gelu_erf, gelu_tanh);
    rules["Swish"] = {{floats, optionally, alike}, [](const Layer& layer) {
                          return layer.input_types.size() == 2 ? arithmetic(layer, swish)
                                                               : with_parameter(layer, swish, 1);
                      }};
    rules["Elu"] = {{floats}, [](const Layer& layer) { return with_parameter(layer, elu, layer.real("alpha")); }};
    rules["PRelu"] = {{floats, alike}, [](const Layer& layer) {
                          check_broadcast(layer);
                          return make<PRelu>();
                      }};
    rules["Selu"] = {{floats, alike, alike}, plain<Selu>};
    rules["ConvertLike"] = {{any, any},
                            [](const Layer& layer) { return make<ConvertLike>(destination(layer.input_types[1])); }};
    rules["ConvertPromoteTypes"] = {{any, any}, make_promotion};
    rules["Convert"] = {{any}, [](const Layer& layer) {
                            return finish(operands_of(layer), convert, {0},
                                          destination(layer.element_type("destination_type")));
                        }};
    rules["Clamp"] = {{any}, make_clamp};
    rules["Select"] = {{any, any, any}, make_select};
    rules["FakeQuantize"] = {{floats, alike, alike, alike, alike}, make_fake_quantize};
    rules["FakeConvert"] = formula_rule({floats, alike, optionally, alike}, fake_convert);
    rules["IsInf"] = formula_rule({floats}, is_inf);
    rules["IsNaN"] = formula_rule({floats}, [](Formula& f, const Layer&) { f.test(not_equal, {0, 0}); });
    rules["IsFinite"] =
        formula_rule({floats}, [](Formula& f, const Layer&) { f.test(less, {f(abs, {0}), f.real(infinity)}); });
    rules["SoftSign"] =
        formula_rule({floats}, [](Formula& f, const Layer&) { f(divide, {0, f(add, {f(abs, {0}), f.real(1)})}); });
    rules["HardSigmoid"] = formula_rule({floats, alike, alike}, [](Formula& f, const Layer&) {
        f(minimum, {f(relu, {f(add, {f(multiply, {0, 1}), 2})}), f.real(1)});
    });
}

}  // namespace keel
