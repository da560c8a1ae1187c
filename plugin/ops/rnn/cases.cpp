#include <cmath>

#include "ops/case.hpp"

namespace keel::check::rnn_cases {
namespace {

using Kind = RnnActivation::Kind;
using Activations = std::array<RnnActivation, 3>;

constexpr Activations usual = {{{Kind::sigmoid}, {Kind::tanh}, {Kind::tanh}}};

struct Sizes {
    std::int64_t steps;
    std::int64_t batch;
    std::int64_t units;
};

Case& add(std::vector<Case>& cases, const std::string& name, const RnnParams& params, const Sizes& sizes,
          const Fill& products = uniform(-2, 2, 1)) {
    using enum ElementType;
    const auto [steps, batch, units] = sizes;
    const std::int64_t directions = params.directions();
    Case& made = cases.emplace_back(name + " at " + shape_text({steps, batch, units}), OpKind::rnn);
    made.op.params = params;
    // Weights this small let no error grow from step to step.
    const double size = 1 / std::sqrt(static_cast<double>(units));
    const auto length = [=](std::int64_t row) { return static_cast<double>(steps - row * 2 % (steps + 1)); };
    made.add_input(f32, {steps, directions, batch, params.gates(), units}, products);
    made.add_input(f32, {directions, ceil_div(units, rnn_tile), units, params.gates(), rnn_tile},
                   uniform(-size, size, 2), Layout::dense);
    made.add_input(f32, {directions, params.biases(), units}, uniform(-1, 1, 3));
    made.add_input(i32, {batch}, length);
    made.add_input(f32, {directions, batch, units}, uniform(-1, 1, 4));
    made.add_input(f32, {directions, batch, units}, uniform(-1, 1, 5), Layout::transposed);
    made.add_input(f32, {directions, 3, units}, uniform(-0.5, 0.5, 6));
    made.set_output(f32, {steps + params.states(), directions, batch, units});
    made.absolute_tolerance = made.relative_tolerance = 4 * sum_error(units);
    return made;
}

RnnParams params_for(RnnCell cell, RnnDirection direction) {
    return {.cell = cell, .direction = direction, .activations = {usual, usual}};
}

void add_random(std::vector<Case>& cases, const Shape& shape) {
    const Sizes sizes = {4, shape[0], shape[1]};
    add(cases, "LSTM", params_for(RnnCell::lstm, RnnDirection::both), sizes);
    add(cases, "GRU", params_for(RnnCell::gru, RnnDirection::reverse), sizes);
}

void add_hard(std::vector<Case>& cases) {
    const RnnParams lstm = params_for(RnnCell::lstm, RnnDirection::both);
    add(cases, "many steps", lstm, {300, 1, 33});
    add(cases, "gates that saturate", lstm, {3, 1, 9}, repeating({1e30, -1e30, 200, -200, 1}));
    add(cases, "units in slices", params_for(RnnCell::gru, RnnDirection::forward), {3, 1, 523});

    const RnnParams unusual = {
        .cell = RnnCell::lstm,
        .direction = RnnDirection::both,
        .activations = {{{{{Kind::hard_sigmoid, 0.2F, 0.5F}, {Kind::scaled_tanh, 1.25F, 0.75F}, {Kind::softsign}}},
                         {{{Kind::affine, 0.125F, 0.5F}, {Kind::elu, 0.5F}, {Kind::leaky_relu, 0.25F}}}}},
        .clip = 1.5F,
        .gate_places = {.input = 0, .forget = 2, .candidate = 3, .output = 1},
        .has_peepholes = true};
    add(cases, "peepholes, a clip and other activations", unusual, {4, 1, 11});

    RnnParams linear = params_for(RnnCell::linear_gru, RnnDirection::both);
    linear.activations[1][1] = {Kind::softplus};
    add(cases, "reset after the product", linear, {4, 1, 11});
    add(cases, "plain",
        {.direction = RnnDirection::both, .activations = {{{{{Kind::relu}}}, {{{Kind::thresholded_relu}}}}}},
        {4, 1, 11});
}

const Registered<CaseSet> registered(OpKind::rnn,
                                     {.random = add_random, .hard = add_hard, .shapes = {{1, 70}, {11, 9}}});

}  // namespace
}  // namespace keel::check::rnn_cases
