#include "ops/convolution/cases.hpp"

#include <cmath>

namespace keel::check {
namespace {

using enum ElementType;

constexpr WindowAxis three_padded = {.taps = 3, .pad_begin = 1, .pad_end = 1};
constexpr PrecisionSettings narrowest = {.narrowest = true};

/// Values in [-1, 1]. Each group of channels has its largest first, and no value lies near a tie between two codes.
Fill pixels(std::int64_t channels) {
    return [=, code = whole_numbers(-126, 126, 1), error = uniform(-0.4, 0.4, 2),
            size = uniform(0.25, 1, 3)](std::int64_t i) {
        const std::int64_t place = i % channels % default_activation_group;
        return size(i - place) * (place == 0 ? 1 : (code(i) + error(i)) / 127);
    };
}

WindowParams grouped(WindowParams window, std::int64_t groups) {
    window.groups = groups;
    return window;
}

/// relu(result + bias + residual), with 8-bit weights.
Case compressed_block(const std::string& name, ConvolutionSpec spec, const PrecisionSettings& settings = {}) {
    spec.packed = {u8, 0, true};
    spec.promise = promise_for(u8, settings);
    Case made = random_convolution(name + ", u8 + bias, residual, relu", spec);
    const Shape shape = made.op.output.sizes;
    made.add_input(f32, {shape.back()}, uniform(-1, 1, 7), Layout::padded, shape);
    made.add_input(f32, shape, uniform(-1, 1, 8), spec.layout);
    Expression& expression = made.op.expression;
    const int biased =
        expression.apply(ScalarOp::add, {expression.add({.op = ScalarOp::result}), expression.operand(0)});
    expression.apply(ScalarOp::relu, {expression.apply(ScalarOp::add, {biased, expression.operand(1)})});
    made.absolute_tolerance *= 2;
    return made;
}

Case half_filters(const std::string& name, ConvolutionSpec spec) {
    spec.packed.reset();
    spec.promise = promise_for(f32, half_gpu);
    return random_convolution(name + ", filters as an input, narrowest", spec);
}

/// Over the weights, the epilogue and the contract.
void add_forms(std::vector<Case>& cases, const std::string& name, const ConvolutionSpec& spec) {
    cases.push_back(random_convolution(name, spec));
    cases.push_back(compressed_block(name, spec));
    cases.push_back(half_filters(name, spec));
}

void add_geometries(std::vector<Case>& cases) {
    const WindowParams padded = square_window(three_padded);
    const WindowParams halving = square_window({.taps = 3, .stride = 2, .pad_end = 1});
    const WindowAxis spreading = {.taps = 4, .stride = 2, .pad_begin = 1, .pad_end = 1};
    const std::pair<std::string, ConvolutionSpec> specs[] = {
        {"3 x 3 past a panel", {{2, 1, 7, 5, 35}, 83, padded}},
        {"3 x 3, dense, past a work-item", {{1, 1, 29, 29, 4}, 32, padded, {{f32}}, Layout::dense}},
        {"1 x 1 with a stride", {{2, 1, 7, 6, 40}, 19, square_window({.stride = 2})}},
        {"one pixel", {{1, 1, 1, 1, 301}, 1}},
        {"stem", {{1, 1, 13, 12, 3}, 17, square_window({7, 2, 1, 3, 3}), {{f32}}, Layout::transposed}},
        {"patches", {{2, 1, 9, 8, 3}, 16, square_window({.taps = 4, .stride = 4}), {{f32}}, Layout::dense}},
        {"one channel, dilated", {{1, 1, 1, 40, 1}, 9, {{{{}, {}, {5, 3, 2, 0, 0}}}}, {{f32}}, Layout::dense}},
        {"3-D with uneven pads", {{2, 4, 5, 6, 3}, 5, {{{{2, 1, 2, 2, 0}, {3, 2, 1, 0, 4}, {2, 1, 1, -1, 1}}}}}},
        {"depthwise", {{2, 1, 6, 7, 37}, 37, grouped(padded, 37)}},
        {"depthwise with a multiplier", {{1, 1, 7, 7, 11}, 33, grouped(halving, 11)}},
        {"groups of 4", {{1, 1, 5, 4, 20}, 20, grouped(padded, 5)}},
        {"groups of 8", {{1, 1, 3, 4, 6}, 24, grouped(padded, 3)}},
        {"groups of 48", {{2, 1, 5, 4, 15}, 144, grouped(halving, 3)}},
        {"groups of 16 in one pixel", {{1, 1, 1, 1, 12}, 48, {.groups = 3}, {{f32}}, Layout::dense}},
        {"transposed", {{2, 1, 4, 3, 9}, 18, {.axes = {{{}, spreading, {3, 3, 2, 0, 1}}}, .is_transposed = true}}},
        {"transposed groups", {{1, 1, 3, 3, 4}, 32, {{{{}, spreading, spreading}}, 2, true}}},
    };
    for (const auto& [name, spec] : specs) add_forms(cases, name, spec);
    cases.push_back(compressed_block("q8 pixels, narrowest", {{1, 1, 4, 5, 70}, 19, padded}, narrowest));
    cases.push_back(half_filters("no channels", {{1, 1, 3, 3, 0}, 5, padded}));
}

/// Channels in whole runs of 32, which matrix units take.
void add_wide_images(std::vector<Case>& cases) {
    const WindowParams padded = square_window(three_padded);
    const WindowAxis spreading = {.taps = 2, .stride = 2, .pad_begin = 1};
    const std::pair<std::string, ConvolutionSpec> specs[] = {
        {"64 channels", {{2, 1, 9, 8, 64}, 83, padded}},
        {"32 channels, 1 x 1", {{1, 1, 3, 5, 32}, 19, {}, {{f32}}, Layout::dense}},
        {"transposed groups of 32", {{1, 1, 3, 4, 96}, 48, {{{{}, spreading, spreading}}, 3, true}}},
    };
    for (auto [name, spec] : specs) {
        cases.push_back(compressed_block(name, spec));
        spec.packed = {bf16};
        spec.promise = promise_for(bf16);
        cases.push_back(random_convolution(name + ", bf16", spec));
        spec.packed.reset();
        spec.promise = promise_for(f16);
        cases.push_back(random_convolution(name + ", f16 filters as an input", spec));
    }
}

/// What the depthwise and Winograd kernels take, work that a CPU's cores share out, and transposed windows by phases.
void add_special_windows(std::vector<Case>& cases) {
    const WindowParams padded = square_window(three_padded);
    const auto line = [](const WindowAxis& axis, bool is_transposed = false) {
        return WindowParams{{{{}, {}, axis}}, 1, is_transposed};
    };
    const std::pair<std::string, ConvolutionSpec> specs[] = {
        {"depthwise 5 x 5 with a stride", {{2, 1, 9, 23, 48}, 48, grouped(square_window({5, 2, 1, 2, 2}), 48)}},
        {"depthwise, 24 channels", {{1, 1, 3, 3, 24}, 24, grouped(square_window({3, 1, 2, 2, 2}), 24)}},
        {"depthwise, past a work-item", {{1, 1, 9, 37, 304}, 304, grouped(padded, 304)}},
        {"1 x 1, with more filters than pixels", {{1, 1, 7, 7, 300}, 136, {}, {{f32}}, Layout::dense}},
        {"3 x 3 past a panel of channels", {{1, 1, 7, 7, 144}, 37, padded}},
        {"3 x 3, dilated, past a work-item", {{2, 1, 15, 14, 32}, 136, square_window({3, 1, 2, 1, 3})}},
        {"a line of 7, dilated", {{2, 1, 1, 41, 32}, 32, line({7, 1, 3, 9, 9})}},
        {"a line of 5", {{1, 1, 2, 17, 32}, 40, line({5, 1, 1, 2, 2}), {{f32}}, Layout::transposed}},
        {"a transposed line", {{2, 1, 1, 9, 72}, 20, line({10, 4, 1, 7, 2}, true)}},
    };
    for (const auto& [name, spec] : specs) cases.push_back(random_convolution(name, spec));
    cases.push_back(compressed_block(specs[0].first, specs[0].second));
}

/// One line of pixels, through one filter.
Case exact_line(std::string name, const std::vector<double>& line, std::int64_t taps, double weight,
                std::vector<double> expected, bool in_half = false) {
    Case made(std::move(name), OpKind::convolution);
    made.op.window().axes[2].taps = taps;
    const Shape image = {1, 1, 1, std::ssize(line), 1};
    made.add_input(f32, image, repeating(line), Layout::dense);
    if (in_half) {
        made.op.promise = promise_for(f32, half_gpu);
        made.add_input(f16, {taps, 1}, constant(weight));
    } else {
        made.set_weights({f32}, 1, taps, constant(weight), {}, {});
    }
    made.set_output(f32, windowed(image, made.op.window()));
    made.expected = std::move(expected);
    return made;
}

void add_exact_lines(std::vector<Case>& cases) {
    const std::vector<double> ones(2049, 1);
    cases.push_back(exact_line("2049 ones", ones, 2049, 1, {2049}));
    cases.push_back(exact_line("2049 ones in half", ones, 2049, 1, {2048}, true));
    cases.push_back(exact_line("a sum past half", {40000, 40000, -40000}, 3, 1, {40000}));
    cases.push_back(exact_line("a sum past half, in half", {40000, 40000, -40000}, 3, 1, {infinity}, true));
    cases.push_back(exact_line("a pixel past half", {70000}, 1, 0x1p-10, {70000 * 0x1p-10}));
    cases.push_back(exact_line("a pixel past half, in half", {70000}, 1, 0x1p-10, {infinity}, true));
    cases.push_back(exact_line("NaN stays in its windows", {1, 2, NAN, 3, 4}, 2, 1, {3, NAN, NAN, 7}));
}

/// Sums of pixels, as Winograd's method makes, must not spoil what plain sums of products give.
void add_extreme_pixels(std::vector<Case>& cases) {
    constexpr std::int64_t channels = 32;
    constexpr std::int64_t depth = 9 * channels;
    const Shape image = {1, 1, 8, 8, channels};
    const auto add = [&](std::string name, const Fill& fill) {
        Case& made = cases.emplace_back(std::move(name), OpKind::convolution);
        made.op.window() = square_window(three_padded);
        made.add_input(f32, image, fill);
        made.set_weights({f32}, channels, depth, uniform(0x1p-12, 0x1p-10, 2), {}, {});
        made.set_output(f32, image);
        made.relative_tolerance = sum_error(depth);
    };
    add("one infinite pixel", [](std::int64_t i) { return i == 27 * channels ? infinity : 1; });
    add("pixels whose sums overflow", uniform(2e38, 3e38, 1));
}

void add_hard(std::vector<Case>& cases) {
    add_geometries(cases);
    add_wide_images(cases);
    add_special_windows(cases);
    add_extreme_pixels(cases);
    add_exact_lines(cases);
}

void add_random(std::vector<Case>& cases, const Shape& shape) {
    ConvolutionSpec spec = convolution_like(shape);
    add_forms(cases, "one group", spec);
    spec.window.groups = 2;
    spec.image.back() *= 2;
    spec.columns *= 2;
    cases.push_back(random_convolution("two groups", spec));
}

const Registered<CaseSet> registered(OpKind::convolution, {.random = add_random, .hard = add_hard, .shapes = {}});

}  // namespace

Shape windowed(Shape image, const WindowParams& window) {
    for (std::size_t i = 0; i < image_axes; ++i) {
        const WindowAxis& axis = window.axes[i];
        const std::int64_t border = axis.span() - axis.pad_begin - axis.pad_end;
        std::int64_t& size = image[i + 1];
        size = window.is_transposed ? (size - 1) * axis.stride + border : (size - border) / axis.stride + 1;
    }
    return image;
}

Case random_convolution(std::string name, const ConvolutionSpec& spec) {
    const std::int64_t depth = spec.window.taps() * spec.image.back() / spec.window.groups;
    Case made(std::move(name), OpKind::convolution);
    made.op.window() = spec.window;
    made.op.promise = spec.promise;
    made.add_input(f32, spec.image, pixels(spec.image.back()), spec.layout);
    if (spec.packed) {
        set_random_weights(made, *spec.packed, spec.columns, depth);
    } else {
        made.add_input(f16, {depth, spec.columns}, uniform(-1, 1, 4), Layout::transposed);
    }
    Shape output = windowed(spec.image, spec.window);
    output.back() = spec.columns;
    made.set_output(f32, output, spec.layout);
    set_tolerance(made, depth);
    return made;
}

ConvolutionSpec convolution_like(const Shape& product) {
    auto height = static_cast<std::int64_t>(std::sqrt(static_cast<double>(product[0])));
    while (product[0] % height != 0) --height;
    const WindowParams window = product.back() % 9 == 0 ? square_window(three_padded) : WindowParams{};
    return {{1, 1, height, product[0] / height, product.back() / window.taps()}, product[1], window};
}

}  // namespace keel::check
