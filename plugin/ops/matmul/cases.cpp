// Random matmuls over the weight formats, layouts and contracts.
#include "ops/matmul/cases.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "kernel_selector/arithmetic.hpp"

namespace keel::check {
namespace {

using enum ElementType;

/// Values in [-1, 1] whose groups differ in size. None lies near a tie between two codes, where a device's division
/// may round either way.
Fill activations(std::int64_t rows, std::int64_t depth, const Promise& promise) {
    const Fill random = uniform(-1, 1, 1);
    const Fill size = uniform(0.25, 1, 2);
    const std::int64_t group = std::max(promise.activation_group, 1);
    const int largest_code = Arithmetic{.types = promise.narrowest ? promise.contract : all_f32}.largest_code();
    std::vector<double> values(rows * depth);
    for (std::int64_t row = 0; row < rows; ++row) {
        for (std::int64_t first = row * depth; first < (row + 1) * depth; first += group) {
            const std::span<double> run(values.data() + first, std::min(group, (row + 1) * depth - first));
            double step = 0;
            for (std::int64_t i = 0; i < std::ssize(run); ++i)
                step = std::max(step, std::fabs(run[i] = random(first + i) * size(first)) / largest_code);
            for (double& x : run)
                x = std::fabs(x / step - std::round(x / step)) > 0.45 ? std::round(x / step) * step : x;
        }
    }
    return repeating(std::move(values));
}

/// gelu(result + bias) + residual
void add_epilogue(Case& made) {
    const Shape shape = made.op.output.sizes;
    made.name += " + bias, gelu, residual";
    made.add_input(f32, {shape.back()}, uniform(-1, 1, 7), Layout::padded, shape);
    made.add_input(f32, shape, uniform(-1, 1, 8));
    Expression& expression = made.op.expression;
    const auto node = [&](ScalarOp op, std::vector<int> arguments) {
        return expression.add({.op = op, .arguments = std::move(arguments), .store = made.op.promise.contract.store});
    };
    const int activated = node(
        ScalarOp::gelu_erf, {node(ScalarOp::add, {expression.add({.op = ScalarOp::result}), expression.operand(0)})});
    node(ScalarOp::add, {activated, expression.operand(1)});
    made.absolute_tolerance *= 2;
}

/// swish(gate) * up, of rows after a norm. Each row of an RMS norm has one magnitude, so that the gain alone decides
/// how near its activations lie to a tie between two codes.
Case gated_after_norm(const WeightFormat& format, const Shape& shape, bool is_layer_norm) {
    const std::int64_t columns = round_up(shape[1], packed_columns);
    const Shape rows = {shape[0], round_up(shape[2], format.depth_step())};
    Case made(format.name() + " gated after a norm", OpKind::fully_connected);
    made.op.promise = promise_for(format.codes);
    made.op.matmul() = {.normalises = true, .has_gain = true, .has_bias = is_layer_norm, .results = 2};
    made.op.matmul().norm = {.epsilon = 0.5F, .subtract_mean = is_layer_norm};
    made.add_input(f32, rows, [&, random = uniform(-1, 2, 9)](std::int64_t i) {
        const std::int64_t row = i / rows[1];
        return is_layer_norm ? random(i) : std::copysign(static_cast<double>(1 + row), random(i));
    });
    made.add_input(f32, {rows[1]}, activations(1, rows[1], made.op.promise), Layout::padded, rows);
    if (is_layer_norm) made.add_input(f32, {rows[1]}, uniform(-0.5, 0.5, 10), Layout::padded, rows);
    set_random_weights(made, format, 2 * columns, rows[1]);
    made.set_output(f32, {shape[0], columns});
    Expression& gate = made.op.expression;
    const int activated = gate.apply(ScalarOp::swish, {gate.add({.op = ScalarOp::result}), gate.literal(1)});
    gate.apply(ScalarOp::multiply, {activated, gate.add({.op = ScalarOp::result, .integer = 1})});
    // The error of each sum is multiplied by the other sum, of about sqrt(K).
    set_tolerance(made, rows[1]);
    made.absolute_tolerance *= 2 * std::sqrt(static_cast<double>(rows[1]));
    return made;
}

/// Three experts, of which each batch takes one or none.
Case with_experts(ElementType type, const Shape& shape, OpKind kind) {
    const std::vector<double> ids = {2, -1, 0, 2};
    const std::int64_t batches = std::ssize(ids);
    const std::int64_t columns = kind == OpKind::gemm ? shape[1] : round_up(shape[1], packed_columns);
    const std::int64_t depth = round_up(shape[2], block_format(type).length);
    Case made(std::string(to_string(type)) + " experts", kind);
    made.op.promise = promise_for(type);
    made.op.matmul() = {
        .right_is_constant = true, .experts = 3, .expert_bytes = columns * block_format(type).row_bytes(depth)};
    made.add_input(f32, {batches, shape[0], depth}, activations(batches * shape[0], depth, made.op.promise));
    if (kind == OpKind::gemm) {
        made.add_random_blocks(type, {made.op.experts(), columns, depth});
        TensorView& right = made.op.inputs.back();
        right = right.without_axis(0).with_last_axes_swapped().broadcast_to({batches, depth, columns});
    } else {
        made.set_random_blocks(type, made.op.experts() * columns, depth);
        made.op.weights.columns = columns;
    }
    made.add_input(i32, {batches, 1, 1}, repeating(ids));
    made.set_output(f32, {batches, shape[0], columns});
    set_tolerance(made, depth);
    return made;
}

void add_fully_connected_cases(std::vector<Case>& cases, const Shape& shape) {
    const auto add = [&](const WeightFormat& format, const PrecisionSettings& settings = {},
                         const Contract& stated = {}, Layout layout = Layout::padded) -> Case& {
        cases.push_back(random_fully_connected(format, shape, promise_for(format.codes, settings, stated), layout));
        if (settings.narrowest) cases.back().name += " narrowest";
        return cases.back();
    };
    add({f32});
    add({f16}, {}, {}, Layout::transposed);
    add_epilogue(add({bf16}));
    add({u8, 0, true});
    add({i8, 0}, {.activation_group = 128}, {}, Layout::transposed);
    add_epilogue(add({i8, 16, true, false}, {.activation_group = 64}));
    add({u4, 128, true});
    add({i4, 32});
    add({nf4, 64});
    add({f4e2m1, 12, false, false});
    add({f8e4m3, 0});
    add({.codes = f4e2m1, .group = 32, .exponent_scales = true}, {.shared_exponents = true});
    add({.codes = i8, .group = 32, .exponent_scales = true}, {.narrowest = true, .shared_exponents = true},
        {.src = Precision::q4});
    add_epilogue(add({f16}, half_gpu));
    add({u4, 0, true}, {.activation_group = 256, .narrowest = true}, {.acc = Precision::bf16, .src = Precision::q4});
    add({nf4, 64}, {.narrowest = true});
    // With the experts, these have each kind of code, offset and factor. The ggml tests take every type.
    for (const ElementType type : {q5_k, q6_k, mxfp4, q3_k, q2_k, iq4_xs, iq3_s, iq2_xs}) add({type});
    cases.push_back(with_experts(q4_1, shape, OpKind::fully_connected));

    cases.push_back(gated_after_norm({u4, 32, true}, shape, false));
    cases.push_back(gated_after_norm({f16}, shape, true));

    // Rows that do not collapse into one axis.
    Case& batched = add({u4, 128, true});
    batched.name += " batched";
    batched.op.inputs[0] = batched.op.inputs[0].broadcast_to({2, shape[0], batched.op.weights.depth});
    batched.set_output(f32, {2, shape[0], shape[1]});
}

void add_gemm_cases(std::vector<Case>& cases, const Shape& shape) {
    cases.push_back(random_gemm({2, 2}, shape, Layout::padded, Layout::transposed));
    cases.push_back(random_gemm({}, shape, Layout::transposed, Layout::padded));
    add_epilogue(cases.emplace_back(random_gemm({2}, shape, Layout::padded, Layout::padded, f16, promise_for(f16))));
    cases.push_back(with_experts(q4_k, shape, OpKind::gemm));

    cases.emplace_back(random_gemm({2}, shape, Layout::padded, Layout::padded, f32, promise_for(f32, half_gpu))).name +=
        " narrowest";
}

const std::vector<Shape> products = {{1, 83, 301}, {7, 16, 32}, {8, 1, 5}, {67, 83, 301}, {197, 19, 40}};
const Registered<CaseSet> registered_fully_connected(OpKind::fully_connected, {.random = add_fully_connected_cases,
                                                                               .hard = add_hard_fully_connected_cases,
                                                                               .shapes = products});
const Registered<CaseSet> registered_gemm(OpKind::gemm,
                                          {.random = add_gemm_cases, .hard = add_hard_gemm_cases, .shapes = products});

}  // namespace

Case random_fully_connected(const WeightFormat& format, Shape shape, const Promise& promise, Layout layout) {
    shape[2] = round_up(shape[2], format.depth_step());
    Case made(format.name(), OpKind::fully_connected);
    made.op.promise = promise;
    made.add_input(f32, {shape[0], shape[2]}, activations(shape[0], shape[2], promise), layout);
    set_random_weights(made, format, shape[1], shape[2]);
    made.set_output(f32, {shape[0], shape[1]}, layout);
    set_tolerance(made, shape[2]);
    return made;
}

Case random_gemm(const Shape& batch, const Shape& shape, Layout left, Layout right, ElementType right_type,
                 const Promise& promise) {
    const auto matrices = [](Shape sizes, std::int64_t rows, std::int64_t columns) {
        sizes.insert(sizes.end(), {rows, columns});
        return sizes;
    };
    Shape shared_batch = batch;
    if (batch.size() > 1) shared_batch.back() = 1;
    Case made("gemm with " + std::string(to_string(right_type)) + (right == Layout::transposed ? " transposed" : ""),
              OpKind::gemm);
    made.op.promise = promise;
    made.add_input(f32, matrices(batch, shape[0], shape[2]), uniform(-1, 1, 1), left);
    made.add_input(right_type, matrices(shared_batch, shape[2], shape[1]), uniform(-1, 1, 2), right,
                   matrices(batch, shape[2], shape[1]));
    made.set_output(f32, matrices(batch, shape[0], shape[1]), left);
    set_tolerance(made, shape[2]);
    return made;
}

}  // namespace keel::check
