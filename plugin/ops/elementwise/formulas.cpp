// Element-wise layers that are short formulas of simpler ops, and so fuse like any other.
#include <cmath>
#include <limits>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "frontends/openvino/layer.hpp"
#include "ops/elementwise/elementwise.hpp"
#include "ops/steps.hpp"

namespace keel {
namespace {

using enum ScalarOp;
constexpr ElementType boolean = ElementType::boolean;
constexpr double infinity = std::numeric_limits<double>::infinity();

/// Input i is term i. Terms have the type of the inputs unless they are tests.
class Formula {
public:
    explicit Formula(const Layer& layer) : expression_(operands_of(layer)), type_(layer.input_types[0]) {
        layer.require_same_types();
    }

    int operator()(ScalarOp op, std::vector<int> arguments) {
        return expression_.apply(op, std::move(arguments), type_);
    }
    int test(ScalarOp op, std::vector<int> arguments) { return expression_.apply(op, std::move(arguments), boolean); }
    int real(double value) { return add_literal(expression_, storage_type(type_), value); }
    OperationPtr finish() const { return std::make_shared<Elementwise>(expression_); }

private:
    Expression expression_;
    ElementType type_;
};

void fake_quantize(Formula& f, const Layer& layer) {
    enum { x, input_low, input_high, output_low, output_high };
    const std::int64_t levels = layer.integer("levels");
    if (levels < 2) refuse("levels is {}, and must be at least 2", levels);
    const int steps = f.real(static_cast<double>(levels - 1));
    const int share = f(divide, {f(subtract, {x, input_low}), f(subtract, {input_high, input_low})});
    const int rounded = f(divide, {f(round_even, {f(multiply, {share, steps})}), steps});
    const int inside = f(add, {f(multiply, {rounded, f(subtract, {output_high, output_low})}), output_low});
    const int capped = f(select, {f.test(greater, {x, f(maximum, {input_low, input_high})}), output_high, inside});
    f(select, {f.test(less_equal, {x, f(minimum, {input_low, input_high})}), output_low, capped});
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

OperationPtr make_shift(const Layer& layer, ScalarOp op) {
    layer.require_integer(0);
    Formula f(layer);
    f(op, {0, 1});
    return f.finish();
}

/// Its two parameters have one axis each, which must not become an axis of the output.
class Selu : public Operation {
public:
    explicit Selu(const Layer& layer) {
        layer.require_float(0);
        layer.require_same_types();
    }

    std::vector<Shape> output_shapes(const Values& inputs) const override { return {inputs[0].shape()}; }
    bool rounds_output() const override { return false; }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        std::vector<TensorRef> tensors = {inputs[0].tensor};
        for (const Value& parameter : {inputs[1], inputs[2]}) {
            if (element_count(parameter.shape()) != 1)
                refuse("its parameters must be single numbers, and one has shape {}", shape_text(parameter.shape()));
            tensors.push_back(lowering.reshape(parameter.tensor, {}));
        }
        Expression scaled = operands_for(tensors);
        scaled.apply(multiply, {scaled.apply(elu, {0, 1}), 2});
        outputs[0].tensor = compute(lowering, scaled, tensors);
    }
};

/// The second input gives only its type.
class ConvertLike : public Operation {
public:
    explicit ConvertLike(const Layer& layer) : type_(layer.input_types[1]) {
        if (is_weight_only(type_)) refuse("Keel does not convert to {}", to_string(type_));
    }

    ElementType output_type(const Values& /*inputs*/) const override { return type_; }
    std::vector<Shape> output_shapes(const Values& inputs) const override { return {inputs[0].shape()}; }
    bool rounds_output() const override { return false; }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        Expression conversion = operands_for({inputs[0].tensor});
        conversion.apply(convert, {0}, type_);
        outputs[0].tensor =
            inputs[0].type == type_ ? inputs[0].tensor : compute(lowering, conversion, {inputs[0].tensor});
    }

private:
    ElementType type_;
};

}  // namespace

void add_formula_rules(LayerRules& rules) {
    const auto on_floats = [&](const char* type, std::size_t inputs, void (*write)(Formula&, const Layer&)) {
        rules[type] = {inputs, inputs, [write](const Layer& layer) {
                           layer.require_float(0);
                           Formula formula(layer);
                           write(formula, layer);
                           return formula.finish();
                       }};
    };
    on_floats("FakeQuantize", 5, fake_quantize);
    on_floats("FakeConvert", 3, fake_convert);
    rules["FakeConvert"].least_inputs = 2;
    on_floats("IsInf", 1, is_inf);
    on_floats("IsNaN", 1, [](Formula& f, const Layer&) { f.test(not_equal, {0, 0}); });
    on_floats("IsFinite", 1, [](Formula& f, const Layer&) { f.test(less, {f(abs, {0}), f.real(infinity)}); });
    on_floats("SoftSign", 1, [](Formula& f, const Layer&) { f(divide, {0, f(add, {f(abs, {0}), f.real(1)})}); });
    on_floats("HardSigmoid", 3,
              [](Formula& f, const Layer&) { f(minimum, {f(relu, {f(add, {f(multiply, {0, 1}), 2})}), f.real(1)}); });
    rules["BitwiseLeftShift"] = {2, 2, [](const Layer& layer) { return make_shift(layer, shift_left); }};
    rules["BitwiseRightShift"] = {2, 2, [](const Layer& layer) { return make_shift(layer, shift_right); }};
    rules["Selu"] = rule_for<Selu>(3, 3);
    rules["ConvertLike"] = rule_for<ConvertLike>(2, 2);
}

}  // namespace keel
