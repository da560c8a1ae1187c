// Cases for the ops that treat each element alike: chains and copies.
#include <fmt/core.h>

#include "ops/case.hpp"

namespace keel::check::elementwise_cases {
namespace {

using enum ScalarOp;
using Type = ElementType;

/// Mostly moderate values, with the extremes at which activations and casts go wrong.
Fill awkward_reals(std::uint64_t seed) {
    const Fill extreme = repeating({0, -0.0, 100, -100, 12, 2.5, -3.5, 1e-4, 65519, 65520, 3e-8, 6e-5, 1e10, -1e19,
                                    1e19, infinity, -infinity, not_a_number, 2});
    return [=, choice = whole_numbers(0, 63, seed), usual = uniform(-4, 4, seed + 1)](std::int64_t i) {
        return choice(i) < 19 ? extreme(static_cast<std::int64_t>(choice(i))) : usual(i);
    };
}

/// One program for many ops: a third operand says which one each element takes.
class Menu {
public:
    Menu(const std::string& name, const Shape& shape, Type type, const Fill& first, const Fill& second)
        : made_(name, OpKind::elementwise), type_(type) {
        made_.add_input(type, shape, first);
        made_.add_input(type, shape, second, Layout::transposed);
        made_.set_output(type, shape);
        expression().operand(0, type);
        expression().operand(1, type);
        expression().operand(2);
    }

    Expression& expression() { return made_.op.expression; }

    void offer(int term) {
        if (expression().terms[term].type != type_) term = expression().apply(convert, {term}, type_);
        const int chosen =
            expression().apply(equal, {2, expression().literal(static_cast<float>(count_++))}, Type::boolean);
        last_ = expression().apply(select, {chosen, term, last_}, type_);
    }

    void offer(std::initializer_list<ScalarOp> ops, const std::vector<int>& arguments,
               std::optional<Type> result = std::nullopt) {
        for (const ScalarOp op : ops) offer(expression().apply(op, arguments, result.value_or(type_)));
    }

    Case finish() {
        made_.add_input(Type::f32, made_.op.output.sizes, whole_numbers(0, count_ - 1, 9));
        return made_;
    }

private:
    Case made_;
    Type type_;
    int last_ = 0;
    int count_ = 0;
};

constexpr std::initializer_list<ScalarOp> comparisons = {equal, not_equal, less, less_equal, greater, greater_equal};

Case float_ops(const Shape& shape) {
    Menu menu("every op on floats", shape, Type::f32, awkward_reals(1), awkward_reals(3));
    menu.offer({abs, negate, sign, floor, ceil,    round_even, round_away, sqrt,     exp,  log,    sin,
                cos, tanh,   erf,  relu,  sigmoid, gelu_erf,   gelu_tanh,  softplus, mish, hswish, hsigmoid},
               {0});
    menu.offer({tan, asin, acos, atan, sinh, cosh, asinh, acosh, atanh}, {0});
    menu.offer({add, subtract, multiply, divide, mod, floor_mod, power, minimum, maximum, squared_difference, swish,
                elu, prelu},
               {0, 1});
    menu.offer(comparisons, {0, 1}, Type::boolean);
    const std::vector<int> truths = {menu.expression().apply(convert, {0}, Type::boolean),
                                     menu.expression().apply(less, {0, 1}, Type::boolean)};
    menu.offer({logical_and, logical_or, logical_xor}, truths, Type::boolean);
    menu.offer({logical_not}, {truths[0]}, Type::boolean);
    for (const Type type : {Type::f16, Type::bf16, Type::u8, Type::i32, Type::i64}) menu.offer({convert}, {0}, type);
    Case made = menu.finish();
    // OpenCL allows pow 16 units in the last place, and the others fewer. Near zero, an activation's error is absolute.
    made.relative_tolerance = 32 * f32_roundoff;
    made.absolute_tolerance = 2 * f32_roundoff;
    return made;
}

Case integer_ops(const Shape& shape) {
    const auto mixed = [](std::uint64_t seed) {
        return [small = whole_numbers(-3, 3, seed),
                large = whole_numbers(-(std::int64_t{1} << 31), (std::int64_t{1} << 31) - 1, seed + 1)](
                   std::int64_t i) { return i % 3 == 0 ? small(i) : large(i); };
    };
    Menu menu("every op on integers", shape, Type::i32, mixed(1), mixed(3));
    menu.offer({abs, negate, sign, relu, bitwise_not}, {0});
    menu.offer({add, subtract, multiply, minimum, maximum, squared_difference, bitwise_and, bitwise_or, bitwise_xor},
               {0, 1});
    // The second operand is seldom a count that leaves any bit, so it is also cut down to one.
    const int count = menu.expression().apply(
        bitwise_and, {1, menu.expression().add({.op = literal, .type = Type::i32, .integer = 63})}, Type::i32);
    menu.offer({shift_left, shift_right}, {0, 1});
    menu.offer({shift_left, shift_right}, {0, count});
    menu.offer({divide, floor_divide, mod, floor_mod},
               {0, menu.expression().add({.op = literal, .type = Type::i32, .integer = 7})});
    menu.offer(comparisons, {0, 1}, Type::boolean);
    for (const Type type : {Type::i8, Type::u16, Type::boolean, Type::f32}) menu.offer({convert}, {0}, type);
    return menu.finish();
}

void add_elementwise_cases(std::vector<Case>& cases, const Shape& shape) {
    cases.push_back(float_ops(shape));
    cases.push_back(integer_ops(shape));

    Case& chain = cases.emplace_back("a broadcast chain, narrowest", OpKind::elementwise);
    const Shape full = {2, shape[0], shape[1]};
    chain.op.promise.narrowest = true;
    chain.add_input(Type::f32, {2, 1, shape[1]}, uniform(-400, 400, 1), Layout::padded, full);
    chain.add_input(Type::f32, {shape[0], 1}, uniform(-400, 400, 2), Layout::padded, full);
    chain.set_output(Type::f32, full);
    Expression& expression = chain.op.expression;
    const int product = expression.add(
        {.op = multiply, .arguments = {expression.operand(0), expression.operand(1)}, .store = Precision::f16});
    expression.add({.op = subtract, .arguments = {product, 1}, .store = Precision::bf16});
}

void add_copy_cases(std::vector<Case>& cases, const Shape& shape) {
    const auto add = [&](Type from, Type to, const Fill& fill, Layout source, Layout target) -> Case& {
        Case& made = cases.emplace_back(fmt::format("{} to {}", to_string(from), to_string(to)), OpKind::copy);
        made.add_input(from, shape, fill, source);
        made.set_output(to, shape, target);
        made.op.expression = Expression::identity(from);
        return made;
    };
    add(Type::f32, Type::f32, awkward_reals(1), Layout::dense, Layout::dense);
    add(Type::f32, Type::f16, awkward_reals(1), Layout::padded, Layout::transposed);
    add(Type::f16, Type::bf16, awkward_reals(1), Layout::transposed, Layout::padded);
    Case& reversed = add(Type::i64, Type::i64, whole_numbers(-(std::int64_t{1} << 52), std::int64_t{1} << 52, 1),
                         Layout::padded, Layout::padded);
    reversed.op.inputs[0] = reversed.op.inputs[0].sliced(1, shape[1] - 1, shape[1], -1);
}

const Registered<CaseSet> registered_elementwise(OpKind::elementwise, {.random = add_elementwise_cases});
const Registered<CaseSet> registered_copy(OpKind::copy, {.random = add_copy_cases});

}  // namespace
}  // namespace keel::check::elementwise_cases
