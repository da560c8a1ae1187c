#include "ops/convolution/cases.hpp"

#include <cmath>

namespace keel::check::quantised_cases {
namespace {

using enum ElementType;

struct ProductSpec {
    Shape image;  ///< [B, D, H, W, C]
    std::int64_t columns = 1;
    WindowParams window;
    Layout layout = Layout::dense;
};

/// What makes a program differ.
enum class Form {
    sums,        ///< u8 by i8 weights with no zero points, to i32
    block,       ///< i8 by u8 weights with zero points, then a bias, a residual of codes and a ReLU
    from_input,  ///< the filters are an input
};

std::int64_t depth_of(const ProductSpec& spec, Form form) {
    const std::int64_t channels = spec.image.back() / spec.window.groups;
    return spec.window.taps() * (form == Form::from_input ? channels : round_up(channels, quad_codes));
}

Case without_filters(std::string name, const ProductSpec& spec, ElementType type, const Fill& codes, double zero,
                     ElementType output) {
    Case made(std::move(name), OpKind::integer_convolution);
    made.op.window() = spec.window;
    made.op.promise = promise_for(i8);
    made.add_input(type, spec.image, codes, spec.layout);
    made.add_input(type == i8 ? i8 : f32, {1}, constant(zero));
    Shape shape = windowed(spec.image, spec.window);
    shape.back() = spec.columns;
    made.set_output(output, shape, spec.layout);
    return made;
}

/// Mostly small, as trained weights are, so that on AVX2 some quads pair up, some go alone and some are split.
Fill mostly_small(double middle) {
    return [middle, small = whole_numbers(-30, 30, 3), any = whole_numbers(-128, 127, 4),
            dice = uniform(0, 1, 5)](std::int64_t i) { return middle + (dice(i) < 0.03 ? any(i) : small(i)); };
}

Case sums(std::string name, const ProductSpec& spec, const Fill& codes, double zero, const Fill& weights) {
    Case made = without_filters(std::move(name), spec, u8, codes, zero, i32);
    made.set_weights({i8}, spec.columns, depth_of(spec, Form::sums), weights, constant(1), {});
    made.op.weights.scales = f32;
    return made;
}

Case block(const std::string& name, const ProductSpec& spec) {
    Case made =
        without_filters(name + ", zero points + bias, residual, relu", spec, i8, whole_numbers(-128, 127, 1), -37, f32);
    // Scales that are powers of two keep each step exact.
    made.set_weights({u8, 0, true}, spec.columns, depth_of(spec, Form::block), mostly_small(128),
                     repeating({0x1p-3, 0x1p-1, -0x1p-2}), whole_numbers(120, 135, 6));
    made.op.weights.scales = f32;
    const Shape shape = made.op.output.sizes;
    made.add_input(f32, {shape.back()}, whole_numbers(-99, 99, 7), Layout::padded, shape);
    made.add_input(u8, shape, whole_numbers(0, 255, 8), spec.layout);
    made.add_input(f32, {1}, constant(2), Layout::padded, shape);
    Expression& expression = made.op.expression;
    const int biased =
        expression.apply(ScalarOp::add, {expression.add({.op = ScalarOp::result}), expression.operand(0)});
    const int code = expression.apply(ScalarOp::convert, {expression.operand(1, u8)});
    const int residual = expression.apply(ScalarOp::multiply, {code, expression.operand(2)});
    expression.apply(ScalarOp::relu, {expression.apply(ScalarOp::add, {biased, residual})});
    return made;
}

Case from_input(const std::string& name, const ProductSpec& spec) {
    Case made = without_filters(name + ", filters as an input", spec, u8, whole_numbers(0, 255, 1), 101, i32);
    made.add_input(u8, {depth_of(spec, Form::from_input), spec.columns}, whole_numbers(0, 255, 2), Layout::transposed);
    made.add_input(u8, {spec.columns}, whole_numbers(0, 255, 3));
    return made;
}

void add_forms(std::vector<Case>& cases, const std::string& name, const ProductSpec& spec) {
    cases.push_back(sums(name, spec, whole_numbers(0, 255, 1), 101, mostly_small(0)));
    cases.push_back(block(name, spec));
    cases.push_back(from_input(name, spec));
}

/// One pair of products, or two, just within and just past the 16 bits in which AVX2 sums them.
void add_extremes(std::vector<Case>& cases) {
    const ProductSpec spec = {{1, 1, 1, 5, 64}, 16};
    const std::vector<std::vector<double>> patterns = {
        {127}, {-128}, {64}, {-64}, {65, 64}, {-65, -64}, {32}, {-32}, {33, 32, 32, 32, 32, 32, 32, 32}, {-33, -32}};
    for (const std::vector<double>& weights : patterns) {
        Case& made = cases.emplace_back(sums("codes of 255 by " + std::to_string(std::lround(weights[0])), spec,
                                             constant(255), 0, repeating(weights)));
        made.expected = {0};
        for (std::int64_t k = 0; k < spec.image.back(); ++k) made.expected[0] += 255 * repeating(weights)(k);
    }
    // Small codes allow long spans. The one large code is in the last pixel, at a depth that a vector reads twice.
    const ProductSpec line = {{1, 1, 1, 11, 140}, 16};
    for (const double small : {1, 8, 9, 16, 17, 33, 65, 129}) {
        const auto codes = [small, count = element_count(line.image)](std::int64_t i) {
            return i + 9 == count ? 255 : small;
        };
        for (const double weight : {127, -128})
            cases.push_back(
                sums("codes of " + std::to_string(std::lround(small)) + " by " + std::to_string(std::lround(weight)),
                     line, codes, 0, constant(weight)));
    }
    Case& odd = cases.emplace_back(sums("a sum past 2^24", {{1, 1, 1, 1, 1027}, 3}, constant(255), 0, constant(127)));
    odd.expected = {1027 * 255 * 127};
}

void add_hard_products(std::vector<Case>& cases) {
    const WindowParams padded = square_window({.taps = 3, .pad_begin = 1, .pad_end = 1});
    const std::pair<std::string, ProductSpec> specs[] = {
        {"3 x 3 past a panel", {{2, 1, 7, 5, 176}, 83, padded}},
        {"3 x 3 past a work-item", {{1, 1, 23, 23, 16}, 17, padded}},
        {"1 x 1 with a stride", {{2, 1, 7, 6, 48}, 19, square_window({.stride = 2})}},
        {"one row", {{1, 1, 1, 1, 301}, 70}},
        {"stem", {{1, 1, 13, 12, 3}, 17, square_window({7, 2, 1, 3, 3}), Layout::transposed}},
        {"3-D with uneven pads", {{2, 4, 5, 6, 3}, 5, {{{{2, 1, 2, 2, 0}, {3, 2, 1, 0, 4}, {2, 1, 1, -1, 1}}}}}},
        {"depthwise", {{1, 1, 4, 5, 7}, 14, {padded.axes, 7}}},
        {"groups of 64", {{1, 1, 3, 4, 10}, 128, {padded.axes, 2}}},
    };
    for (const auto& [name, spec] : specs) add_forms(cases, name, spec);
    cases.push_back(from_input("no channels", {{1, 1, 2, 2, 0}, 3}));
    add_extremes(cases);

    Case& codes = cases.emplace_back(block("to codes", specs[0].second));
    Expression& expression = codes.op.expression;
    const int last = static_cast<int>(expression.terms.size()) - 1;
    const int quotient = expression.apply(ScalarOp::multiply, {last, expression.literal(0x1p-7F)});
    expression.apply(ScalarOp::convert, {expression.apply(ScalarOp::round_even, {quotient})}, u8);
    codes.set_output(u8, Shape(codes.op.output.sizes), Layout::dense);
}

void add_random_products(std::vector<Case>& cases, const Shape& shape) {
    const ConvolutionSpec like = convolution_like(shape);
    add_forms(cases, "at " + shape_text(shape), {like.image, like.columns, like.window});
}

Case range_of(std::string name, std::int64_t length, const Fill& fill, std::vector<double> expected = {}) {
    Case made(std::move(name), OpKind::code_range);
    made.add_input(f32, {length}, fill);
    made.set_output(f32, {2});
    made.expected = std::move(expected);
    // One subtraction, and a division that OpenCL lets err by 2.5 units in the last place.
    made.relative_tolerance = 8 * f32_roundoff;
    return made;
}

void add_random_ranges(std::vector<Case>& cases, const Shape& shape) {
    cases.push_back(range_of("at " + shape_text(shape), element_count(shape), uniform(-1, 3, 1)));
}

void add_hard_ranges(std::vector<Case>& cases) {
    const auto ends_last = [](std::int64_t i) { return i == 300000 ? -55 : i == 299999 ? 200 : 1; };
    cases.push_back(range_of("the ends come last, past one part", 300001, ends_last, {1, 55}));
    cases.push_back(range_of("all above 0", 9, repeating({510, 300}), {2, 0}));
    cases.push_back(range_of("all below 0", 9, repeating({-510, -300}), {2, 255}));
    cases.push_back(range_of("zeros", 9, repeating({0.0, -0.0}), {1, 0}));
    cases.push_back(range_of("no elements", 0, constant(0), {1, 0}));
    cases.push_back(range_of("NaN", 9, repeating({1, NAN, -1}), {NAN, 0}));
    cases.push_back(range_of("an infinity", 9, repeating({1, -infinity}), {NAN, 0}));
}

const Registered<CaseSet> products(OpKind::integer_convolution,
                                   {.random = add_random_products, .hard = add_hard_products, .shapes = {}});
const Registered<CaseSet> ranges(OpKind::code_range, {.random = add_random_ranges, .hard = add_hard_ranges});

}  // namespace
}  // namespace keel::check::quantised_cases
