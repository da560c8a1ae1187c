#include "backends/cpu/scalar_ops.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>

#include "base/errors.hpp"

namespace keel::cpu {
namespace {

using enum ScalarOp;

double logistic(double x) {
    return 1 / (1 + std::exp(-x));
}
double soft_plus(double x) {
    return std::max(x, 0.0) + std::log1p(std::exp(-std::fabs(x)));
}
double hard_sigmoid(double x) {
    return std::clamp(x + 3, 0.0, 6.0) / 6;
}

template <typename Number>
bool compare(ScalarOp op, Number a, Number b) {
    switch (op) {
        case equal: return a == b;
        case not_equal: return a != b;
        case less: return a < b;
        case less_equal: return a <= b;
        case greater: return a > b;
        case greater_equal: return a >= b;
        case logical_not: return a == 0;
        case logical_and: return a != 0 && b != 0;
        case logical_or: return a != 0 || b != 0;
        case logical_xor: return (a != 0) != (b != 0);
        default: fail("{} is not defined for this type", to_string(op));
    }
}

std::uint64_t bits(std::int64_t value) {
    return static_cast<std::uint64_t>(value);
}
std::int64_t wrapped(std::uint64_t value) {
    return static_cast<std::int64_t>(value);
}

std::int64_t integer_division(ScalarOp op, std::int64_t a, std::int64_t b) {
    if (b == 0) refuse("an integer is divided by zero");
    const std::int64_t quotient = b == -1 ? wrapped(-bits(a)) : a / b;
    const std::int64_t rest = b == -1 ? 0 : a % b;
    const bool step_down = (op == floor_divide || op == floor_mod) && rest != 0 && (rest < 0) != (b < 0);
    if (op == divide || op == floor_divide) return step_down ? quotient - 1 : quotient;
    return step_down ? rest + b : rest;
}

std::uint64_t wrapping_power(std::uint64_t base, std::uint64_t exponent) {
    std::uint64_t result = 1;
    for (; exponent != 0; exponent >>= 1, base *= base) {
        if ((exponent & 1) != 0) result *= base;
    }
    return result;
}

std::int64_t integer_power(std::int64_t base, std::int64_t exponent) {
    if (exponent >= 0 || base == 1 || base == -1) return wrapped(wrapping_power(bits(base), bits(exponent)));
    return integer_division(divide, 1, base);
}

/// The ops whose result depends on whether the top bit is a sign.
std::optional<std::uint64_t> apply_to_u64(ScalarOp op, std::uint64_t a, std::uint64_t b) {
    switch (op) {
        case abs:
        case relu: return a;
        case sign: return a != 0 ? 1 : 0;
        case divide:
        case floor_divide:
        case mod:
        case floor_mod:
            if (b == 0) refuse("an integer is divided by zero");
            return op == divide || op == floor_divide ? a / b : a % b;
        case power: return wrapping_power(a, b);
        case minimum: return std::min(a, b);
        case maximum: return std::max(a, b);
        case shift_right: return b < 64 ? a >> b : 0;
        case less:
        case less_equal:
        case greater:
        case greater_equal: return compare(op, a, b) ? 1 : 0;
        default: return std::nullopt;
    }
}

}  // namespace

double apply_to_doubles(ScalarOp op, double a, double b) {
    switch (op) {
        case same: return a;
        case abs: return std::fabs(a);
        case negate: return -a;
        case sign: return a > 0 ? 1 : a < 0 ? -1 : a;
        case floor: return std::floor(a);
        case ceil: return std::ceil(a);
        case round_even: return std::nearbyint(a);
        case round_away: return std::round(a);
        case sqrt: return std::sqrt(a);
        case exp: return std::exp(a);
        case log: return std::log(a);
        case sin: return std::sin(a);
        case cos: return std::cos(a);
        case tan: return std::tan(a);
        case asin: return std::asin(a);
        case acos: return std::acos(a);
        case atan: return std::atan(a);
        case sinh: return std::sinh(a);
        case cosh: return std::cosh(a);
        case asinh: return std::asinh(a);
        case acosh: return std::acosh(a);
        case atanh: return std::atanh(a);
        case tanh: return std::tanh(a);
        case erf: return std::erf(a);
        case relu: return a < 0 ? 0 : a;
        case sigmoid: return logistic(a);
        case gelu_erf: return a * std::erfc(-a / std::numbers::sqrt2) / 2;
        case gelu_tanh: return a * logistic(std::sqrt(8 / std::numbers::pi) * (a + 0.044715 * a * a * a));
        case softplus: return soft_plus(a);
        case mish: return a * std::tanh(soft_plus(a));
        case hswish: return a * hard_sigmoid(a);
        case hsigmoid: return hard_sigmoid(a);
        case add: return a + b;
        case subtract: return a - b;
        case multiply: return a * b;
        case divide: return a / b;
        case mod: return std::fmod(a, b);
        case floor_mod: {
            const double rest = std::fmod(a, b);
            return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
        }
        case power: return std::pow(a, b);
        case minimum: return a < b || std::isnan(a) ? a : b;
        case maximum: return a > b || std::isnan(a) ? a : b;
        case squared_difference: return (a - b) * (a - b);
        case swish: return a * logistic(a * b);
        case elu: return a > 0 ? a : b * std::expm1(a);
        case prelu: return a < 0 ? a * b : a;
        default: return compare(op, a, b) ? 1 : 0;
    }
}

std::int64_t apply_to_integers(ScalarOp op, ElementType type, std::int64_t a, std::int64_t b) {
    if (type == ElementType::u64) {
        if (const auto result = apply_to_u64(op, bits(a), bits(b))) return wrapped(*result);
    }
    switch (op) {
        case same: return a;
        case abs: return a < 0 ? wrapped(-bits(a)) : a;
        case negate: return wrapped(-bits(a));
        case sign: return std::clamp<std::int64_t>(a, -1, 1);
        case relu: return std::max<std::int64_t>(a, 0);
        case bitwise_not: return ~a;
        case add: return wrapped(bits(a) + bits(b));
        case subtract: return wrapped(bits(a) - bits(b));
        case multiply: return wrapped(bits(a) * bits(b));
        case divide:
        case floor_divide:
        case mod:
        case floor_mod: return integer_division(op, a, b);
        case power: return integer_power(a, b);
        case minimum: return std::min(a, b);
        case maximum: return std::max(a, b);
        case squared_difference: return wrapped((bits(a) - bits(b)) * (bits(a) - bits(b)));
        case bitwise_and: return a & b;
        case bitwise_or: return a | b;
        case bitwise_xor: return a ^ b;
        case shift_left: return bits(b) < 64 ? wrapped(bits(a) << b) : 0;
        case shift_right: return a >> std::min<std::uint64_t>(bits(b), 63);
        default: return compare(op, a, b) ? 1 : 0;
    }
}

}  // namespace keel::cpu
