#include <fmt/core.h>

#include "ops/case.hpp"

namespace keel::check::regions_cases {
namespace {

using enum RegionPooling;

constexpr std::int64_t images = 2;
constexpr std::int64_t height = 5;
constexpr std::int64_t width = 7;

/// `shape` is the count of lattices and of channels.
Case& add(std::vector<Case>& cases, const std::string& name, RegionSamplingParams params, const Shape& shape,
          const Fill& lattices, const Fill& data = uniform(-1, 1, 1), Layout layout = Layout::padded) {
    Case& made = cases.emplace_back(fmt::format("{}, {}", name, shape_text(shape)), OpKind::region_sampling);
    made.add_input(ElementType::f32, {images, height, width, shape[1]}, data, layout);
    TensorView& view = made.op.inputs[0];
    params.images = {images, view.strides[0]};
    params.rows = {height, view.strides[1]};
    params.columns = {width, view.strides[2]};
    params.most_x += width - 1;
    params.most_y += height - 1;
    made.op.params = params;
    view.sizes = shape;
    view.strides = {0, view.strides[3]};
    made.add_input(ElementType::f32, {shape[0], lattice_fields}, lattices, layout);
    made.set_output(ElementType::f32, shape);
    made.absolute_tolerance = 16 * f32_roundoff;
    return made;
}

/// Whole eighths, so that positions are exact and some lie on a bound.
Fill random_lattices(double largest_angle) {
    return [=, place = whole_numbers(-16, 56, 2), step = whole_numbers(-4, 12, 3), count = whole_numbers(0, 4, 4),
            image = whole_numbers(0, images - 1, 5), angle = uniform(-1, 1, 6)](std::int64_t i) {
        const std::int64_t field = i % lattice_fields;
        if (field <= LatticeField::y_step) return (field <= LatticeField::y ? place(i) : step(i)) / 8;
        return field == LatticeField::angle   ? angle(i) * largest_angle
               : field == LatticeField::image ? image(i)
                                              : count(i);
    };
}

void add_random(std::vector<Case>& cases, const Shape& shape) {
    constexpr RegionSamplingParams wide = {.least_position = -1, .most_x = 1, .most_y = 1};
    const Fill upright = random_lattices(0);
    for (const RegionPooling pooling : {mean, mean_of_inside, maximum, maximum_of_taps}) {
        RegionSamplingParams params = wide;
        params.pooling = pooling;
        add(cases, fmt::format("pooling {}", static_cast<int>(pooling)), params, shape, upright);
    }
    add(cases, "narrow, transposed", {}, shape, upright, uniform(-1, 1, 1), Layout::transposed);

    // Zeros make the values continuous, so a turned point that rounds across a bound changes nothing.
    RegionSamplingParams padded = wide;
    padded.pads_with_zeros = true;
    add(cases, "turned, padded with zeros", padded, shape, random_lattices(4)).absolute_tolerance = 256 * f32_roundoff;
}

void add_hard(std::vector<Case>& cases) {
    add(cases, "channels past a work-item", {}, {5, 4101}, random_lattices(0));
    // Only the image's 35 pixels are among the 2^40 points.
    Case& huge = add(cases, "far larger than the image", {}, {1, 1},
                     repeating({-0x1p19, -0x1p19, 1, 1, 0x1p20, 0x1p20, 1, 0}), constant(0x1p40));
    huge.expected = {height * width};
    add(cases, "no points", {.pooling = maximum}, {4, 3},
        repeating({0,
                   0,
                   1,
                   1,
                   2,
                   2,
                   not_a_number,
                   0,
                   not_a_number,
                   0,
                   1,
                   1,
                   2,
                   2,
                   0,
                   0,
                   0,
                   0,
                   0,
                   0,
                   infinity,
                   -3,
                   0,
                   0,
                   0,
                   0,
                   1,
                   1,
                   not_a_number,
                   2,
                   0,
                   0}))
        .expected = {0};
    add(cases, "an infinite neighbour", {}, {1, 1}, repeating({0, 0, 1, 1, 1, 1, 0, 0}), repeating({3, infinity}))
        .expected = {3};
}

const Registered<CaseSet> registered(OpKind::region_sampling,
                                     {.random = add_random, .hard = add_hard, .shapes = {{70, 1}, {40, 19}}});

}  // namespace
}  // namespace keel::check::regions_cases
