// GridSample on the host: its shape rule, its fallback, and the cases that check its kernel.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "backends/cpu/fallback.hpp"
#include "ops/case.hpp"
#include "ops/kernel_operation.hpp"

namespace keel::grid_sample_shape {
namespace {

Shape output_shape(const KernelParams& /*params*/, const std::vector<Shape>& inputs) {
    const Shape& data = inputs[0];
    const Shape& grid = inputs[1];
    const auto agree = [](std::int64_t a, std::int64_t b) { return a == b || a == dynamic_dim || b == dynamic_dim; };
    if (data.size() != 4 || grid.size() != 4 || !agree(data[0], grid[0]) || !agree(grid[3], 2)) {
        refuse("it takes data [N,C,H,W] and a grid [N,Ho,Wo,2], not {} and {}", shape_text(data), shape_text(grid));
    }
    Shape output = {data[0] == dynamic_dim ? grid[0] : data[0], data[1], grid[1], grid[2]};
    if ((data[2] == 0 || data[3] == 0) && std::ranges::min(output) > 0)
        refuse("the data {} has no pixel to sample", shape_text(data));
    return output;
}

const Registered<ShapeRule> registered(OpKind::grid_sample, {output_shape});

}  // namespace
}  // namespace keel::grid_sample_shape

namespace keel::cpu::grid_sample_fallback {
namespace {

/// The pixel that a tap reads, or -1 for a zero.
std::int64_t padded_index(std::int64_t index, std::int64_t size, const GridSampleParams& params) {
    if (params.padding == GridPadding::zeros) return index >= 0 && index < size ? index : -1;
    if (params.padding == GridPadding::border) return std::clamp<std::int64_t>(index, 0, size - 1);
    // A mirror at the edge repeats the outer pixel, and one at its centre does not.
    const std::int64_t repeated = params.align_corners ? 0 : 1;
    const std::int64_t period = std::max<std::int64_t>(2 * (size - 1 + repeated), 1);
    const std::int64_t phase = (index % period + period) % period;
    return phase < size ? phase : period - repeated - phase;
}

/// Along one axis. Taps that the interpolation does not use have no pixel.
template <typename Real>
struct Taps {
    std::array<std::int64_t, 4> indices = {-1, -1, -1, -1};
    std::array<Real, 4> weights = {1};
};

template <typename Real>
std::optional<Taps<Real>> find_taps(Real coordinate, std::int64_t size, const GridSampleParams& params) {
    constexpr Real farthest = farthest_grid_position;
    const auto length = static_cast<Real>(params.align_corners ? size - 1 : size);
    const Real exact = ((coordinate + 1) * length - (params.align_corners ? 0 : 1)) / 2;
    if (std::isnan(exact) || (params.padding == GridPadding::reflection && std::abs(exact) >= farthest))
        return std::nullopt;
    const Real position = std::clamp(exact, -farthest, farthest);
    const Real whole =
        params.interpolation == GridInterpolation::nearest ? std::nearbyint(position) : std::floor(position);
    const Real after = position - whole;
    const Real before = 1 - after;

    Taps<Real> taps;
    if (params.interpolation == GridInterpolation::bilinear) taps.weights = {before, after};
    if (params.interpolation == GridInterpolation::bicubic) {
        constexpr Real a = -0.75;  // of Keys' cubic
        const auto inner = [](Real distance) { return ((a + 2) * distance - (a + 3)) * distance * distance + 1; };
        taps.weights = {a * after * before * before, inner(after), inner(before), a * before * after * after};
    }
    const auto count = static_cast<std::int64_t>(params.interpolation);
    for (std::int64_t tap = 0; tap < count; ++tap)
        taps.indices[tap] = padded_index(static_cast<std::int64_t>(whole) - (count - 1) / 2 + tap, size, params);
    return taps;
}

template <typename Real>
void sample_pixel(const KernelDesc& op, const Pointers& pointers, std::int64_t pixel) {
    const TensorView& data = op.inputs[0];
    const TensorView& grid = op.inputs[1];
    const auto load = [&](std::size_t input, std::int64_t place) {
        return static_cast<Real>(load_double(op.inputs[input].type, pointers.inputs[input], place));
    };
    const std::int64_t point = grid.block_offset(pixel, 1);
    const auto xs = find_taps(load(1, point), data.sizes[3], op.grid_sample());
    const auto ys = find_taps(load(1, point + grid.inner_stride()), data.sizes[2], op.grid_sample());
    const auto interpolate = [&](std::int64_t plane) {
        if (!xs || !ys) return std::numeric_limits<Real>::quiet_NaN();
        Real sum = 0;
        for (std::size_t y = 0; y < ys->indices.size(); ++y) {
            for (std::size_t x = 0; x < xs->indices.size(); ++x) {
                if (ys->indices[y] < 0 || xs->indices[x] < 0) continue;
                const std::int64_t place = plane + ys->indices[y] * data.strides[2] + xs->indices[x] * data.strides[3];
                sum += ys->weights[y] * xs->weights[x] * load(0, place);
            }
        }
        return sum;
    };
    const std::int64_t channels = data.sizes[1];
    const std::int64_t pixels = grid.sizes[1] * grid.sizes[2];
    for (std::int64_t channel = 0; channel < channels; ++channel) {
        const std::int64_t plane = pixel / pixels * channels + channel;
        store_result(op, pointers, op.output.block_offset(plane * pixels + pixel % pixels, 0),
                     interpolate(data.block_offset(plane, 2)));
    }
}

void grid_sample(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    const bool is_wide = op.output.type == ElementType::f64 || op.inputs[1].type == ElementType::f64;
    for_each_index(op.inputs[1].block_count(1), op.output.sizes[1] * 64, [&](std::int64_t pixel) {
        is_wide ? sample_pixel<double>(op, pointers, pixel) : sample_pixel<float>(op, pointers, pixel);
    });
}

const Registered<Fallback> registered(OpKind::grid_sample, {.run = grid_sample, .run_in_f64 = grid_sample});

}  // namespace
}  // namespace keel::cpu::grid_sample_fallback

namespace keel::check::grid_sample_cases {
namespace {

using enum ElementType;
using enum GridInterpolation;
using enum GridPadding;

struct Sampling {
    Shape data;
    Shape points;  ///< Ho and Wo
    Fill values = uniform(-1, 1, 1);

    /// Whole 64ths, so that positions are exact and some tie. They reach past the second reflection.
    Fill coordinates = [steps = whole_numbers(-250, 250, 2)](std::int64_t i) { return steps(i) / 64; };
    ElementType type = f32;
    Layout layout = Layout::padded;
};

Case& add(std::vector<Case>& cases, const std::string& name, const GridSampleParams& params, const Sampling& sampling) {
    constexpr std::array paddings = {"zeros", "border", "reflection"};
    Case& made = cases.emplace_back(
        fmt::format("{}, {} taps, {}{}", name, static_cast<int>(params.interpolation),
                    paddings[static_cast<std::size_t>(params.padding)], params.align_corners ? ", aligned" : ""),
        OpKind::grid_sample);
    const Shape& data = sampling.data;
    made.op.params = params;
    made.add_input(sampling.type, data, sampling.values, sampling.layout);
    made.add_input(sampling.type, {data[0], sampling.points[0], sampling.points[1], 2}, sampling.coordinates,
                   sampling.layout);
    made.set_output(f32, {data[0], data[1], sampling.points[0], sampling.points[1]}, sampling.layout);
    // Each of 16 taps rounds its weight, a product and a sum, and the weights add up to less than 2 in size.
    if (params.interpolation != nearest) made.absolute_tolerance = 32 * f32_roundoff;
    return made;
}

void add_random(std::vector<Case>& cases, const Shape& shape) {
    for (const GridInterpolation interpolation : {nearest, bilinear, bicubic}) {
        for (const GridPadding padding : {zeros, border, reflection}) {
            for (const bool aligned : {false, true})
                add(cases, "f32", {interpolation, padding, aligned}, {{2, 3, shape[0], shape[1]}, {shape[0] + 4, 9}});
        }
    }
}

void add_hard(std::vector<Case>& cases) {
    add(cases, "channels past a work-item", {bicubic, border}, {.data = {1, 4101, 3, 4}, .points = {2, 1}});
    add(cases, "bf16, transposed", {},
        {.data = {2, 70, 5, 6}, .points = {3, 7}, .type = bf16, .layout = Layout::transposed});
    Case& half = add(cases, "stored in half", {.align_corners = true},
                     {{1, 1, 1, 2}, {1, 1}, repeating({2048, 2050}), constant(0), f16});
    half.op.promise = promise_for(std::nullopt, half_gpu);
    half.expected = {2048};

    // The image is (1, 2, 3, 4) in both of its rows. 2^26 is 2^27 pixels away, which is whole periods of 8.
    const Fill distant =
        repeating({not_a_number, 0, 0, not_a_number, infinity, 0, -infinity, 0, 3e38, 0, -1e30, 0, 0x1p26, 0});
    for (const GridInterpolation interpolation : {nearest, bilinear, bicubic}) {
        const auto expect = [&](GridPadding padding, std::vector<double> expected) {
            add(cases, "far away", {interpolation, padding}, {{1, 1, 2, 4}, {1, 7}, repeating({1, 2, 3, 4}), distant})
                .expected = std::move(expected);
        };
        expect(zeros, {NAN, NAN, 0, 0, 0, 0, 0});
        expect(border, {NAN, NAN, 4, 1, 4, 1, 4});
        expect(reflection, {NAN, NAN, NAN, NAN, NAN, NAN, 1});
    }
}

const Registered<CaseSet> registered(OpKind::grid_sample,
                                     {.random = add_random, .hard = add_hard, .shapes = {{1, 1}, {5, 2}, {33, 70}}});

}  // namespace
}  // namespace keel::check::grid_sample_cases
