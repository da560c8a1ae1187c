// The solving of a lower triangular system on the host: its shape rule, its fallback, and the cases for its kernel.
#include <fmt/core.h>

#include "backends/cpu/fallback.hpp"
#include "ops/case.hpp"
#include "ops/kernel_operation.hpp"

namespace keel::triangular_solve_shape {
namespace {

Shape output_shape(const KernelParams& /*params*/, const std::vector<Shape>& inputs) {
    Shape square = inputs[1];
    if (square.size() >= 2) square.back() = square.end()[-2];
    const auto agree = [](std::int64_t a, std::int64_t b) { return a == b || a == dynamic_dim || b == dynamic_dim; };
    if (square.size() < 2 || !std::ranges::equal(inputs[0], square, agree))
        refuse("it takes [...,N,N] and [...,N,K], not {} and {}", shape_text(inputs[0]), shape_text(inputs[1]));
    return inputs[1];
}

const Registered<ShapeRule> registered(OpKind::triangular_solve, {output_shape});

}  // namespace
}  // namespace keel::triangular_solve_shape

namespace keel::cpu::triangular_solve_fallback {
namespace {

void triangular_solve(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    const std::int64_t rows = op.output.inner_size(1);
    const std::int64_t columns = op.output.inner_size();
    for_each_index(op.output.block_count(2) * columns, rows * rows, [&](std::int64_t index) {
        const auto reader = [&](const TensorView& view, const std::byte* data) {
            return [&view, data, start = view.block_offset(index / columns, 2)](std::int64_t i, std::int64_t j) {
                return load_double(view.type, data, start + i * view.inner_stride(1) + j * view.inner_stride());
            };
        };
        const auto matrix = reader(op.inputs[0], pointers.inputs[0]);
        const auto input = reader(op.inputs[1], pointers.inputs[1]);
        const auto solved = reader(op.output, pointers.output);
        const std::int64_t column = index % columns;
        const std::int64_t top = op.output.block_offset(index / columns, 2) + column * op.output.inner_stride();
        for (std::int64_t i = 0; i < rows; ++i) {
            double rest = input(i, column);
            for (std::int64_t j = 0; j < i; ++j) rest -= matrix(i, j) * solved(j, column);
            store_result(op, pointers, top + i * op.output.inner_stride(1), rest / matrix(i, i));
        }
    });
}

const Registered<Fallback> registered(OpKind::triangular_solve, {.run = triangular_solve});

}  // namespace
}  // namespace keel::cpu::triangular_solve_fallback

namespace keel::check::triangular_solve_cases {
namespace {

using enum ElementType;

Case& add(std::vector<Case>& cases, const std::string& name, const Shape& shape, const Fill& matrix, const Fill& input,
          Layout layout = Layout::padded) {
    Case& made = cases.emplace_back(fmt::format("{} at {}", name, shape_text(shape)), OpKind::triangular_solve);
    made.add_input(f32, {shape[0], shape[1], shape[1]}, matrix, layout);
    made.add_input(f32, shape, input, layout);
    made.set_output(f32, shape, layout);
    return made;
}

void add_random(std::vector<Case>& cases, const Shape& shape) {
    const std::int64_t rows = shape[0];
    // The rest of a row sums to under half of its diagonal. So no result is over 2, and errors at most double.
    const Fill matrix = [rows, random = uniform(-0.5, 0.5, 1)](std::int64_t place) {
        const std::int64_t below = place / rows % rows - place % rows;
        return below < 0 ? not_a_number : below == 0 ? 1.5 + random(place) : random(place) / static_cast<double>(rows);
    };
    for (const Layout layout : {Layout::padded, Layout::transposed}) {
        add(cases, layout == Layout::padded ? "rows" : "transposed", {2, rows, shape[1]}, matrix, uniform(-1, 1, 2),
            layout)
            .absolute_tolerance = 4 * static_cast<double>(rows + 4) * f32_roundoff;
    }
}

void add_hard(std::vector<Case>& cases) {
    add(cases, "whole numbers", {1, 3, 1}, repeating({2, 9, 9, 1, 4, 9, -3, 2, 1}), repeating({2, 9, 4})).expected = {
        1, 2, 3};
    Case& singular = add(cases, "a zero on the diagonal", {1, 2, 1}, repeating({1, 0, 1, 0}), repeating({1, 2}));
    singular.expected = {1, infinity};
}

const Registered<CaseSet> registered(OpKind::triangular_solve,
                                     {.random = add_random, .hard = add_hard, .shapes = {{1, 1}, {70, 67}, {3, 4101}}});

}  // namespace
}  // namespace keel::check::triangular_solve_cases
