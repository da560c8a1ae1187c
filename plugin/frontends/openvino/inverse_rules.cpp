// Identity matrices and inverses, of a matrix and of the error function.
#include <limits>

#include "base/errors.hpp"
#include "frontends/openvino/layer.hpp"
#include "ops/elementwise/elementwise.hpp"
#include "ops/inverse/inverse.hpp"

namespace keel {
namespace {

using enum Takes;
using enum ScalarOp;

/// x times a polynomial in w = -log(1 - x²), or far from 0 in the root of w. The coefficients are M. Giles's for f32.
OperationPtr make_inverse_erf(const Layer& layer) {
    const ElementType type = layer.input_types[0];
    if (type == ElementType::f64) refuse("Keel cannot compute it in f64");
    Expression e;
    const auto polynomial = [&](int of, float centre, std::initializer_list<float> coefficients) {
        const int distance = e.apply(subtract, {of, e.literal(centre)});
        int sum = -1;
        for (const float coefficient : coefficients)
            sum = sum < 0 ? e.literal(coefficient)
                          : e.apply(add, {e.apply(multiply, {sum, distance}), e.literal(coefficient)});
        return sum;
    };
    const int x = e.operand(0, type);
    const int one = e.literal(1);
    const int rest = e.apply(multiply, {e.apply(subtract, {one, x}), e.apply(add, {one, x})});
    const int w = e.apply(negate, {e.apply(log, {rest})});
    const int central = polynomial(w, 2.5F,
                                   {2.81022636e-8F, 3.43273939e-7F, -3.5233877e-6F, -4.39150654e-6F, 2.1858087e-4F,
                                    -1.25372503e-3F, -4.17768164e-3F, 0.246640727F, 1.50140941F});
    const int outer = polynomial(e.apply(sqrt, {w}), 3,
                                 {-2.00214257e-4F, 1.00950558e-4F, 1.34934322e-3F, -3.67342844e-3F, 5.73950773e-3F,
                                  -7.6224613e-3F, 9.43887047e-3F, 1.00167406F, 2.83297682F});
    const int finite = e.apply(select, {e.apply(less, {w, e.literal(5)}, ElementType::boolean), central, outer});
    const int is_end = e.apply(equal, {rest, e.literal(0)}, ElementType::boolean);
    e.apply(multiply, {x, e.apply(select, {is_end, e.literal(std::numeric_limits<float>::infinity()), finite})}, type);
    return make<Elementwise>(std::move(e));
}

}  // namespace

void add_inverse_rules(LayerRules& rules) {
    rules["ErfInv"] = {{floats}, make_inverse_erf};
    rules["Inverse"] = {{floats}, [](const Layer& layer) { return make_inverse(layer.flag("adjoint", false)); }};
    rules["Eye"] = {{integers, integers, integers, optionally, integers},
                    [](const Layer& layer) { return make_eye(layer.element_type("output_type")); }};
}

}  // namespace keel
