// Ops that become an expression on each element.
#include <cmath>
#include <limits>

#include "base/elements.hpp"
#include "frontends/onnx/rules.hpp"
#include "ops/elementwise/bit_cast.hpp"
#include "ops/elementwise/formula.hpp"

namespace keel::onnx {
namespace {

using enum ScalarOp;
using enum ElementType;
constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr float selu_alpha = 1.67326319F;
constexpr float selu_gamma = 1.05070102F;

using Reader = ValueId (Call::*)(std::size_t);
using Named = std::initializer_list<std::pair<const char*, ScalarOp>>;

void add_family(Rules& rules, Reader read, int operands, Named family) {
    for (const auto& [type, op] : family) {
        rules[type] = giving([=, op = op](Call& call) {
            ValueIds inputs = {(call.*read)(0)};
            if (operands == 2) inputs.push_back(call.input_like(1, inputs[0]));
            return apply(call, op, inputs);
        });
    }
}

ValueId fold_inputs(Call& call, ScalarOp op) {
    ValueId result = call.number_input(0);
    for (std::size_t i = 1; i < call.input_count(); ++i) result = apply(call, op, {result, call.input_like(i, result)});
    return result;
}

/// An op that is a short formula of input 0, which is term 0.
Rule formula_rule(void (*write)(Formula&, Call&)) {
    return giving([write](Call& call) {
        const ValueId x = call.float_input(0);
        Formula formula({call.type(x)});
        write(formula, call);
        return call.add(formula.finish(), {x});
    });
}

void is_inf(Formula& f, Call& call) {
    // Nothing equals NaN.
    const auto equals = [&](const std::string& attribute, double value) {
        return f.test(equal, {0, f.real(call.flag(attribute, true) ? value : std::nan(""))});
    };
    f.test(logical_or, {equals("detect_positive", infinity), equals("detect_negative", -infinity)});
}

/// Elu is exp(x) - 1 at full precision below 0, and exp(x) - 1 = exp(x) * (1 - exp(-x)).
void exp_minus_one(Formula& f, Call& /*call*/) {
    const int one = f.real(1);
    const int above = f(multiply, {f(exp, {0}), f(negate, {f(elu, {f(negate, {0}), one})})});
    f(select, {f.test(greater, {0, f.real(0)}), above, f(elu, {0, one})});
}

/// The quotient makes up for the rounding of 1 + x.
void log_one_plus(Formula& f, Call& /*call*/) {
    const int sum = f(add, {0, f.real(1)});
    const int rounded = f(subtract, {sum, f.real(1)});
    const int logarithm = f(log, {sum});
    const int mended =
        f(select, {f.test(equal, {rounded, 0}), logarithm, f(multiply, {logarithm, f(divide, {0, rounded})})});
    f(select, {f.test(equal, {sum, f.real(1)}), 0, mended});
}

void shrink(Formula& f, Call& call) {
    const int bias = f.real(call.real("bias", 0.0F));
    const float limit = call.real("lambd", 0.5F);
    const int upper = f(select, {f.test(greater, {0, f.real(limit)}), f(subtract, {0, bias}), f.real(0)});
    f(select, {f.test(less, {0, f.real(-limit)}), f(add, {0, bias}), upper});
}

void add_formulas(Rules& rules) {
    rules["IsInf"] = formula_rule(is_inf);
    rules["Expm1"] = formula_rule(exp_minus_one);
    rules["Log1p"] = formula_rule(log_one_plus);
    rules["Shrink"] = formula_rule(shrink);
    rules["IsNaN"] = formula_rule([](Formula& f, Call&) { f.test(not_equal, {0, 0}); });
    rules["Softsign"] = formula_rule([](Formula& f, Call&) { f(divide, {0, f(add, {f(abs, {0}), f.real(1)})}); });
    rules["Elu"] = formula_rule([](Formula& f, Call& call) { f(elu, {0, f.real(call.real("alpha", 1.0F))}); });
    rules["LeakyRelu"] = formula_rule([](Formula& f, Call& call) { f(prelu, {0, f.real(call.real("alpha", 0.01F))}); });
    rules["Selu"] = formula_rule([](Formula& f, Call& call) {
        f(multiply, {f(elu, {0, f.real(call.real("alpha", selu_alpha))}), f.real(call.real("gamma", selu_gamma))});
    });
    rules["Celu"] = formula_rule([](Formula& f, Call& call) {
        const int alpha = f.real(call.real("alpha", 1.0F));
        f(select, {f.test(greater, {0, f.real(0)}), 0, f(elu, {f(divide, {0, alpha}), alpha})});
    });
    rules["HardSigmoid"] = formula_rule([](Formula& f, Call& call) {
        const int line = f(add, {f(multiply, {0, f.real(call.real("alpha", 0.2F))}), f.real(call.real("beta", 0.5F))});
        f(minimum, {f(relu, {line}), f.real(1)});
    });
    rules["ThresholdedRelu"] = formula_rule([](Formula& f, Call& call) {
        f(select, {f.test(greater, {0, f.real(call.real("alpha", 1.0F))}), 0, f.real(0)});
    });
}

ValueId gelu(Call& call) {
    return apply(call, call.choice("approximate", {"none", "tanh"}) == "tanh" ? gelu_tanh : gelu_erf,
                 {call.float_input(0)});
}

ValueId swish_of(Call& call) {
    return apply(call, swish, call.float_input(0), call.real("alpha", 1.0F));
}

Rule gated(ValueId (*gate)(Call&)) {
    return giving(
        [gate](Call& call) { return apply(call, multiply, {gate(call), call.input_like(1, call.input(0))}); });
}

/// The exponent may have another type.
ValueId raise(Call& call) {
    const ValueId base = call.number_input(0);
    const ValueId exponent = call.number_input(1);
    const ElementType type = call.type(base);
    if (call.type(exponent) == type) return apply(call, power, {base, exponent});
    const ElementType wide = is_float(type)                  ? storage_type(type)
                             : is_float(call.type(exponent)) ? ElementType::f64
                                                             : ElementType::i64;
    const ValueId result = cast(call, apply(call, power, {cast(call, base, wide), cast(call, exponent, wide)}), type);
    if (!is_float(type) || !is_integer(call.type(exponent))) return result;
    constexpr float all_even_from = 0x1p24F;
    const auto keeps_parity = [](float value) { return std::abs(value) < all_even_from; };
    if (call.is_constant(exponent) && std::ranges::all_of(call.folded(exponent).floats(), keeps_parity)) return result;
    // A large integer becomes an even float.
    const ValueId is_odd = cast(call, apply(call, bitwise_and, exponent, 1), boolean);
    const ValueId is_negative = apply(call, logical_and, {is_odd, apply(call, less, base, 0)});
    return apply(call, select, {is_negative, apply(call, negate, {apply(call, abs, {result})}), result});
}

ValueId clip(Call& call) {
    ValueId x = call.number_input(0);
    const auto bound = [&](ScalarOp op, const char* attribute, std::size_t input) {
        if (call.has(attribute)) x = apply(call, op, x, call.real(attribute));
        if (call.has_input(input)) x = apply(call, op, {x, reshape(call, call.input_like(input, x), {})});
    };
    bound(maximum, "min", 1);
    bound(minimum, "max", 2);
    return x;
}

ValueId cast_to(Call& call, ElementType type) {
    // Both apply only to a conversion into 8-bit floats, which is refused.
    call.ignore("saturate");
    call.ignore("round_mode");
    return cast(call, call.packed_input(0), type);
}

ValueId parametric_relu(Call& call) {
    const ValueId x = call.number_input(0);
    const ValueId slope = call.input_like(1, x);
    if (is_float(call.type(x))) return apply(call, prelu, {x, slope});
    return apply(call, select, {apply(call, less, x, 0), apply(call, multiply, {x, slope}), x});
}

void dropout(Call& call) {
    const ValueId x = call.float_input(0);
    const auto is_zero = [&](std::size_t input) {
        return call.is_constant(call.input(input)) && call.folded(call.input(input)).floats() == std::vector{0.0F};
    };
    if (call.has_input(2) && !is_zero(2) && !(call.has_input(1) && is_zero(1)))
        refuse("it may drop elements, as in training, and Keel only infers");
    call.ignore_input(1);
    call.ignore("ratio");
    call.ignore("seed");
    call.define(0, x);
    constexpr int boolean_masks_from = 10;
    const ElementType mask_type = call.opset < boolean_masks_from ? call.type(x) : boolean;
    if (call.wants(1)) call.define(1, broadcast_to(call, number(call, mask_type, 1), shape_of(call, x)));
}

}  // namespace

void add_elementwise_rules(Rules& rules) {
    add_family(rules, &Call::number_input, 1, {{"Abs", abs}, {"Neg", negate}, {"Sign", sign}, {"Relu", relu}});
    add_family(rules, &Call::float_input, 1,
               {{"Floor", floor}, {"Ceil", ceil},         {"Round", round_even}, {"Sqrt", sqrt}, {"Exp", exp},
                {"Log", log},     {"Sin", sin},           {"Cos", cos},          {"Tan", tan},   {"Asin", asin},
                {"Acos", acos},   {"Atan", atan},         {"Sinh", sinh},        {"Cosh", cosh}, {"Asinh", asinh},
                {"Acosh", acosh}, {"Atanh", atanh},       {"Tanh", tanh},        {"Erf", erf},   {"Sigmoid", sigmoid},
                {"Mish", mish},   {"Softplus", softplus}, {"HardSwish", hswish}});
    add_family(rules, &Call::number_input, 2, {{"Add", add}, {"Sub", subtract}, {"Mul", multiply}, {"Div", divide}});
    add_family(rules, &Call::input, 2,
               {{"Equal", equal},
                {"Less", less},
                {"LessOrEqual", less_equal},
                {"Greater", greater},
                {"GreaterOrEqual", greater_equal}});
    add_family(rules, &Call::boolean_input, 1, {{"Not", logical_not}});
    add_family(rules, &Call::boolean_input, 2, {{"And", logical_and}, {"Or", logical_or}, {"Xor", logical_xor}});
    add_family(rules, &Call::integer_input, 1, {{"BitwiseNot", bitwise_not}});
    add_family(rules, &Call::integer_input, 2,
               {{"BitwiseAnd", bitwise_and}, {"BitwiseOr", bitwise_or}, {"BitwiseXor", bitwise_xor}});
    add_formulas(rules);

    rules["Sum"] = giving([](Call& call) { return fold_inputs(call, add); });
    rules["Max"] = giving([](Call& call) { return fold_inputs(call, maximum); });
    rules["Min"] = giving([](Call& call) { return fold_inputs(call, minimum); });
    rules["Mean"] = giving([](Call& call) {
        call.float_input(0);
        return apply(call, divide, fold_inputs(call, add), static_cast<double>(call.input_count()));
    });
    rules["Reciprocal"] = giving([](Call& call) {
        const ValueId x = call.float_input(0);
        return apply(call, divide, {number_like(call, x, 1), x});
    });
    rules["Mod"] = giving([](Call& call) {
        const ValueId x = call.number_input(0);
        return apply(call, call.flag("fmod", false) ? mod : floor_mod, {x, call.input_like(1, x)});
    });
    rules["BitShift"] = giving([](Call& call) {
        const ValueId x = call.integer_input(0);
        call.text("direction");
        const bool is_left = call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
        return apply(call, is_left ? shift_left : shift_right, {x, call.input_like(1, x)});
    });
    rules["Where"] = giving([](Call& call) {
        return apply(call, select, {call.boolean_input(0), call.input(1), call.input_like(2, call.input(1))});
    });
    rules["Pow"] = giving(raise);
    rules["Clip"] = giving(clip);
    rules["PRelu"] = giving(parametric_relu, 7);
    rules["Gelu"] = giving(gelu);
    rules["Swish"] = giving(swish_of);
    rules["GeGLU"] = gated(gelu);
    rules["SwiGLU"] = gated(swish_of);
    rules["Dropout"] = {dropout, 7};
    rules["Cast"] = giving([](Call& call) { return cast_to(call, element_type(call.integer("to"))); }, 6);
    rules["CastLike"] = giving([](Call& call) { return cast_to(call, call.type(call.packed_input(1))); });
    rules["BitCast"] = giving([](Call& call) {
        const ValueId x = call.input(0);
        return call.add(call.shared<BitCast>(call.type(x), element_type(call.integer("to"))), {x});
    });
}

}  // namespace keel::onnx
