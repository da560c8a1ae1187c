#include <cmath>

#include "ops/convolution/cases.hpp"

namespace keel::check::pooling_cases {
namespace {

using enum ElementType;

struct PoolingSpec {
    std::string name;
    Shape image;
    WindowParams window;
    Layout layout = Layout::padded;
    std::int64_t extra_columns = 0;  ///< windows that reach past the padding, as rounding up makes
};

Case pooling_case(const PoolingSpec& spec, Pooling pooling, const std::string& name, const Fill& fill) {
    Case made(name + ", " + spec.name, OpKind::pooling);
    made.op.window() = spec.window;
    made.op.pooling().pooling = pooling;
    std::ranges::copy(TensorView::dense(i64, spec.image).strides, made.op.pooling().index_strides.begin());
    made.add_input(f32, spec.image, fill, spec.layout);
    Shape output = windowed(spec.image, spec.window);
    output[3] += spec.extra_columns;
    made.set_output(pooling == Pooling::index_of_maximum ? i64 : f32, output, spec.layout);
    // Each partial sum is at most the number of taps, by which the mean then divides.
    if (pooling == Pooling::mean || pooling == Pooling::mean_with_pads)
        made.absolute_tolerance = f32_roundoff * static_cast<double>(spec.window.taps() + 4);
    return made;
}

void add_poolings(std::vector<Case>& cases, const PoolingSpec& spec) {
    // Values below 0 show padding that was taken for zeros, and whole numbers make ties.
    cases.push_back(pooling_case(spec, Pooling::maximum, "maximum", uniform(-2, 0.5, 1)));
    cases.push_back(pooling_case(spec, Pooling::index_of_maximum, "index", whole_numbers(-4, -1, 2)));
    cases.push_back(pooling_case(spec, Pooling::mean, "mean", uniform(-1, 1, 3)));
    cases.push_back(pooling_case(spec, Pooling::mean_with_pads, "mean with pads", uniform(-1, 1, 4)));
}

void add_special_values(std::vector<Case>& cases) {
    const PoolingSpec pairs = {"special values", {1, 1, 1, 10, 1}, {{{{}, {}, {.taps = 2, .stride = 2}}}}};
    const Fill line = repeating({NAN, 1, 1, NAN, -infinity, -infinity, NAN, NAN, 40000, 40000});
    const auto add = [&](Pooling pooling, const std::string& name, std::vector<double> expected) {
        cases.emplace_back(pooling_case(pairs, pooling, name, line)).expected = std::move(expected);
    };
    add(Pooling::maximum, "maximum", {NAN, NAN, -infinity, NAN, 40000});
    add(Pooling::index_of_maximum, "index", {0, 3, 4, 6, 8});
    add(Pooling::mean, "mean", {NAN, NAN, -infinity, NAN, 40000});

    Case& narrow =
        cases.emplace_back(pooling_case(pairs, Pooling::mean, "stored in half", repeating({2049, 2049, 40000, 40000})));
    narrow.op.promise = promise_for(std::nullopt, half_gpu);
    narrow.expected = {2048, 40000};
}

constexpr WindowParams halving = square_window({3, 2, 1, 1, 1});

void add_random(std::vector<Case>& cases, const Shape& shape) {
    add_poolings(cases, {"at " + shape_text(shape), {1, 1, shape[0], shape[0], shape[1]}, halving});
}

void add_hard(std::vector<Case>& cases) {
    const PoolingSpec specs[] = {
        {"3 x 3", {2, 1, 9, 8, 67}, halving},
        {"3 x 3, channels apart", {1, 1, 6, 8, 9}, halving, Layout::transposed, 1},
        {"the whole image", {2, 1, 7, 7, 16}, square_window({.taps = 7}), Layout::dense},
        {"3-D, dilated", {2, 5, 4, 9, 3}, {{{{2, 1, 2, 1, 0}, {2, 2, 1, 0, 1}, {3, 2, 3, 2, 1}}}}, Layout::padded, 1},
        {"windows of only padding", {1, 1, 2, 3, 5}, square_window({2, 2, 1, 2, 3})},
        {"a line past a span", {1, 1, 1, 1500, 41}, {{{{}, {}, {.taps = 2}}}}},
    };
    for (const PoolingSpec& spec : specs) add_poolings(cases, spec);
    add_special_values(cases);
    Case& codes = cases.emplace_back("maximum of i8", OpKind::pooling);
    codes.op.window() = halving;
    codes.add_input(i8, specs[0].image, whole_numbers(-128, 20, 5));
    codes.set_output(i8, windowed(specs[0].image, halving));
}

const Registered<CaseSet> registered(OpKind::pooling, {.random = add_random, .hard = add_hard, .shapes = {}});

}  // namespace
}  // namespace keel::check::pooling_cases
