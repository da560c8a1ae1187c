// Block floating point, which must be exact.
#include <cmath>

#include "ops/case.hpp"

namespace keel::check::block_float_cases {
namespace {

Case& add(std::vector<Case>& cases, const std::string& name, const BlockFloatParams& params, const Shape& sizes,
          const Fill& fill) {
    Case& made = cases.emplace_back(name + " at " + shape_text(sizes), OpKind::block_float);
    made.op.block_float() = params;
    made.add_input(ElementType::f32, sizes, fill);
    made.set_output(ElementType::f32, sizes);
    return made;
}

void add_random(std::vector<Case>& cases, const Shape& sizes) {
    // Rows go from the subnormals to the largest floats.
    const Fill spread = [&, value = uniform(-1, 1, 1), size = whole_numbers(-12, 0, 2)](std::int64_t i) {
        return std::ldexp(value(i), static_cast<int>(size(i)) + static_cast<int>(i / sizes[1] * 4 % 280) - 149);
    };
    add(cases, "MXINT8", mx_int8, sizes, spread);
    add(cases, "MXFP8", mx_fp8, sizes, spread);
    add(cases, "MXFP4", mx_fp4, sizes, spread);
    add(cases, "2 bits", BlockFloatParams::integers(2, 5), sizes, spread);
    add(cases, "27 bits", BlockFloatParams::integers(27, 200), sizes, spread);
    add(cases, "flush", BlockFloatParams::integers(5, 3, true), sizes, spread);
}

void add_hard(std::vector<Case>& cases) {
    const Fill mixed = repeating({6, 3, 1.3, -0.7, 0.3, 0.1});
    add(cases, "the round rule", BlockFloatParams::integers(6, 32), {1, 6}, mixed).expected = {6,     3,    1.25,
                                                                                               -0.75, 0.25, 0};
    add(cases, "the flush rule", BlockFloatParams::integers(6, 32, true), {1, 6}, mixed).expected = {6, 0, 0, 0, 0, 0};
    add(cases, "saturation and ties", BlockFloatParams::integers(6, 32), {1, 4}, repeating({7.9, -7.9, 0.125, 0.375}))
        .expected = {7.75, -7.75, 0, 0.5};
    add(cases, "an infinity", BlockFloatParams::integers(8, 2), {1, 6}, repeating({1, HUGE_VAL, 0, 0, 1, 2}))
        .expected = {NAN, NAN, 0, 0, 1, 2};
}

const Registered<CaseSet> registered(OpKind::block_float,
                                     {.random = add_random, .hard = add_hard, .shapes = {{70, 83}}});

}  // namespace
}  // namespace keel::check::block_float_cases
