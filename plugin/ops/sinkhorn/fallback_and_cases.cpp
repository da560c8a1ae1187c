// Sinkhorn's iteration on the host: its shape rule, its fallback, and the cases for its kernel.
#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "backends/cpu/fallback.hpp"
#include "ops/case.hpp"
#include "ops/kernel_operation.hpp"

namespace keel::sinkhorn_shape {
namespace {

Shape output_shape(const KernelParams& /*params*/, const std::vector<Shape>& inputs) {
    const Shape& shape = inputs[0];
    if (shape.size() < 2 || shape.back() != shape.end()[-2] || shape.back() < 1 || shape.back() > largest_sinkhorn_side)
        refuse("it takes square matrices of 1 to {} rows, not {}", largest_sinkhorn_side, shape_text(shape));
    return shape;
}

const Registered<ShapeRule> registered(OpKind::sinkhorn, {output_shape});

}  // namespace
}  // namespace keel::sinkhorn_shape

namespace keel::cpu::sinkhorn_fallback {
namespace {

void softmax_of(std::span<double> row, double epsilon) {
    const double largest = std::max(std::ranges::max(row), std::numeric_limits<double>::lowest());
    for (double& x : row) x = std::exp(x - largest);
    const double sum = std::max(std::accumulate(row.begin(), row.end(), 0.0), 1.0);
    for (double& x : row) x = x / sum + epsilon;
}

void sinkhorn(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    const SinkhornParams& params = op.sinkhorn();
    const std::int64_t side = op.output.inner_size();
    const std::int64_t count = side * side;
    for_each_index(op.output.block_count(2), 4 * count * params.iterations, [&](std::int64_t matrix) {
        std::vector<double> shares(count);
        const TensorView& logits = op.inputs[0];
        for (std::int64_t i = 0; i < count; ++i)
            shares[i] = load_double(logits.type, pointers.inputs[0], logits.block_offset(matrix * count + i, 0));
        for (std::int64_t row = 0; row < side; ++row)
            softmax_of(std::span(shares).subspan(row * side, side), params.epsilon);
        const auto divide_lines = [&](std::int64_t across, std::int64_t along) {
            for (std::int64_t line = 0; line < side; ++line) {
                double sum = params.epsilon;
                for (std::int64_t i = 0; i < side; ++i) sum += shares[line * across + i * along];
                for (std::int64_t i = 0; i < side; ++i) shares[line * across + i * along] /= sum;
            }
        };
        for (std::int32_t iteration = 0; iteration < params.iterations; ++iteration) {
            if (iteration > 0) divide_lines(side, 1);
            divide_lines(1, side);
        }
        for (std::int64_t i = 0; i < count; ++i)
            store_result(op, pointers, op.output.block_offset(matrix * count + i, 0), shares[i]);
    });
}

const Registered<Fallback> registered(OpKind::sinkhorn, {.run = sinkhorn});

}  // namespace
}  // namespace keel::cpu::sinkhorn_fallback

namespace keel::check::sinkhorn_cases {
namespace {

Case& add(std::vector<Case>& cases, const std::string& name, const SinkhornParams& params, const Shape& shape,
          const Fill& logits, Layout layout = Layout::padded) {
    Case& made = cases.emplace_back(fmt::format("{} at {}", name, shape_text(shape)), OpKind::sinkhorn);
    made.op.params = params;
    made.add_input(ElementType::f32, shape, logits, layout);
    made.set_output(ElementType::f32, shape, layout);
    // Each pass, and the softmax, costs a sum and a division. No pass makes an earlier error larger.
    made.relative_tolerance = static_cast<double>((2 * params.iterations + 1) * (shape.back() + 4)) * f32_roundoff;
    return made;
}

void add_random(std::vector<Case>& cases, const Shape& shape) {
    const std::int64_t side = std::clamp<std::int64_t>(shape[1], 1, largest_sinkhorn_side);
    add(cases, "20 iterations", {1e-6F, 20}, {shape[0], side, side}, uniform(-2, 2, 1));
    add(cases, "1 iteration, transposed", {0.25F, 1}, {2, shape[0], side, side}, uniform(-2, 2, 2), Layout::transposed);
}

void add_hard(std::vector<Case>& cases) {
    add(cases, "large logits", {0, 3}, {1, 2, 2}, repeating({1e30, 0, -1e30, 500})).expected = {1, 0, 0, 1};
    add(cases, "all minus infinity", {1, 1}, {1, 3, 3}, constant(-infinity)).expected = {0.25};
    add(cases, "a NaN", {0, 1}, {1, 2, 2}, repeating({not_a_number, 0, 0, 0})).expected = {not_a_number};
}

const Registered<CaseSet> registered(OpKind::sinkhorn,
                                     {.random = add_random, .hard = add_hard, .shapes = {{1, 4}, {70, 4}, {5, 3}}});

}  // namespace
}  // namespace keel::check::sinkhorn_cases
