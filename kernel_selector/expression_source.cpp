#include "kernel_selector/expression_source.hpp"

#include <fmt/core.h>

#include <limits>

#include "base/elements.hpp"
#include "base/text.hpp"

namespace keel {
namespace {

bool divides(ScalarOp op) {
    return op == ScalarOp::divide || op == ScalarOp::floor_divide || op == ScalarOp::mod || op == ScalarOp::floor_mod;
}

std::string wrapped(ElementType type, const std::string& value) {
    if (!is_integer(type) || bit_width(type) == 64) return value;
    const int bits = bit_width(type);
    const std::string_view name = bits == 32 ? "int" : bits == 16 ? "short" : "char";
    return fmt::format("WRAP({}{}, {})", is_signed_integer(type) ? "" : "u", name, value);
}

std::string conversion(ElementType from, ElementType to, const std::string& value) {
    if (to == ElementType::boolean) {
        return fmt::format(fmt::runtime(is_integer(from) ? "INTEGER_TRUTH({} != 0L)" : "TRUTH({} != 0.0f)"), value);
    }
    if (is_integer(to)) {
        if (is_integer(from)) return wrapped(to, value);
        constexpr float infinity = std::numeric_limits<float>::infinity();
        return fmt::format("float_to_{}({}, {}, {})", bit_width(to) <= 16 ? "short" : "integer", value,
                           integer_literal(float_to_integer(to, -infinity)),
                           integer_literal(float_to_integer(to, infinity)));
    }
    std::string real = is_integer(from) ? "to_vfloat(" + value + ")" : value;
    if (to == ElementType::f16 || to == ElementType::bf16) return fmt::format("round_{}({})", to_string(to), real);
    return real;
}

std::string term_source(const KernelDesc& op, const Term& term) {
    if (term.op == ScalarOp::result) return term.integer == 0 ? "result" : "result1";
    if (term.op == ScalarOp::literal)
        return is_integer(term.type) ? integer_literal(term.integer) : float_literal(term.real);
    if (term.op == ScalarOp::operand) {
        const TensorView& view = op.inputs[op.first_operand() + static_cast<std::size_t>(term.integer)];
        return fmt::format("OPERAND({}, {})", term.integer, to_string(view.type));
    }
    std::vector<std::string> arguments;
    arguments.reserve(term.arguments.size());
    for (const int argument : term.arguments) arguments.push_back(fmt::format("t{}", argument));
    const ElementType from = op.expression.terms[term.arguments.back()].type;
    if (term.op == ScalarOp::convert) return conversion(from, term.type, arguments[0]);
    return wrapped(term.type, fmt::format("{}_{}({})", is_integer(from) ? "integer" : "op", to_string(term.op),
                                          join(arguments, ", ")));
}

}  // namespace

WhyNot why_not_in_kernel(const Expression& expression) {
    for (const Term& term : expression.terms) {
        if (term.type == ElementType::f64 || term.type == ElementType::u64)
            return fmt::format("kernels do not compute in {}", to_string(term.type));
        if (!is_integer(term.type)) continue;
        if (term.op == ScalarOp::power) return "integer powers have no kernel";
        if (!divides(term.op)) continue;
        const Term& divisor = expression.terms[term.arguments[1]];
        if (divisor.op != ScalarOp::literal || divisor.integer <= 0) {
            return "an integer divisor could be zero, which a kernel cannot report";
        }
    }
    return std::nullopt;
}

std::string rounding_function(Precision precision, bool scaled) {
    if (precision != Precision::f16 && precision != Precision::bf16) return "keep";
    return fmt::format("round_{}{}", scaled ? "scaled_" : "", to_string(precision));
}

void define_expression(Jit& jit, const KernelDesc& op) {
    std::string operands;
    for (std::size_t i = op.first_operand(); i < op.inputs.size(); ++i) {
        operands += fmt::format(" X({}, {})", i - op.first_operand(), to_string(op.inputs[i].type));
    }
    jit.code("FOR_EACH_OPERAND(X)", operands).type("OUTPUT_TYPE", op.output.type);

    // Node 0 is the op itself, and each term that rounds is one more.
    jit.symbol("STORE_ROUNDING_0", rounding_function(float_arithmetic(op).types.store));
    std::string source;
    std::string last = "result";
    std::string_view type = "vfloat";
    for (std::size_t i = 0; i < op.expression.terms.size(); ++i) {
        const Term& term = op.expression.terms[i];
        std::string value = term_source(op, term);
        if (is_float(term.type) && !term.arguments.empty()) {
            jit.symbol(fmt::format("STORE_ROUNDING_{}", i + 1), rounding_function(term_store(op, term)));
            value = fmt::format("KEEL_STORE({}, {})", i + 1, value);
        }
        type = is_integer(term.type) ? "vlong" : "vfloat";
        last = fmt::format("t{}", i);
        source += fmt::format("\\\n    const {} {} = {}; ", type, last, value);
    }
    jit.code("EXPRESSION", fmt::format("{}\\\n    const {} value = {};", source, type, last));
}

}  // namespace keel
